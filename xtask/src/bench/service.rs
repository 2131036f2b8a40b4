//! What it costs to attach, and whether memory stays level under a server.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use wait4::Wait4;
use xshell::{Shell, cmd};

pub(super) const ATTACHING: &str = "service: attaching, for each thread and CPU";
pub(super) const MEMORY: &str = "service: peak memory under forks and threads";

const THREADS: u32 = 1000;
const GOAL: Duration = Duration::from_micros(100);
const ROUNDS: [u32; 2] = [5000, 20_000];

/// Prints what a thousand more threads add to the shortest recording, with its end and its report.
pub(super) fn print_attaching(shell: &Shell, runs: usize) -> anyhow::Result<()> {
    let cpus = thread::available_parallelism()?.get() as u32;
    println!("\n| {ATTACHING} | 1 thread | {THREADS} more | each | goal |\n|---|---|---|---|---|");
    for tool in ["hitprof", "hitprof --wall", "read-values", "contention"] {
        let few = time_to_attach(shell, tool, 0, runs)?;
        let many = time_to_attach(shell, tool, THREADS, runs)?;
        let each = many.saturating_sub(few) / (THREADS * cpus);
        let verdict = if each < GOAL { "" } else { " **missed**" };
        println!("| `{tool}` | {few:.1?} | {many:.1?} | {each:.1?} | under {GOAL:?}{verdict} |");
    }
    Ok(())
}

/// The median over `runs`.
fn time_to_attach(
    shell: &Shell,
    tool: &str,
    threads: u32,
    runs: usize,
) -> anyhow::Result<Duration> {
    let (fixtures, threads) = (shell.var("FIXTURES")?, threads.to_string());
    let mut program = Command::from(cmd!(shell, "{fixtures}/outside/resources -1 {threads}"));
    let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let announcement = program.stdout.take().context("the program's output is piped")?;
    BufReader::new(announcement).read_line(&mut String::new())?;
    let pid = program.id().to_string();
    let mut times = Vec::new();
    for _ in 0..runs {
        let words = tool.split(' ');
        let attach = cmd!(shell, "env {words...} --duration 1ms --attach {pid}");
        let start = Instant::now();
        attach.quiet().ignore_stdout().ignore_stderr().run()?;
        times.push(start.elapsed());
    }
    // It ends with its input.
    program.wait()?;
    times.sort_unstable();
    Ok(times[times.len() / 2])
}

/// Prints the tool's largest resident size in a run, and in one four times as long.
pub(super) fn print_memory(shell: &Shell) -> anyhow::Result<()> {
    let [short, long] = ROUNDS;
    println!("\n| {MEMORY} | {short} rounds | {long} rounds | ratio |\n|---|---|---|---|");
    for tool in [
        "hitprof",
        "hitprof --wall",
        "alloc-sizes --frees --by site",
        "contention",
        "read-values --by program",
        "pprof-write -o flame.svg",
    ] {
        let (short, long) = (peak_mib(shell, tool, short)?, peak_mib(shell, tool, long)?);
        println!("| `{tool}` | {short:.1} MiB | {long:.1} MiB | {:.2} |", long / short);
    }
    Ok(())
}

fn peak_mib(shell: &Shell, tool: &str, rounds: u32) -> anyhow::Result<f64> {
    let (fixtures, words, rounds) = (shell.var("FIXTURES")?, tool.split(' '), rounds.to_string());
    let record = cmd!(shell, "env {words...} -- {fixtures}/service/churn rounds {rounds}");
    let ended =
        Command::from(record).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
    ensure!(ended.status.success(), "{tool} failed");
    Ok(ended.rusage.maxrss as f64 / f64::from(1 << 20))
}

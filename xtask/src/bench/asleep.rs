//! What it costs to watch threads that stay asleep.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use wait4::Wait4;
use xshell::{Shell, cmd};

pub(super) const NAME: &str = "record wall time: 1,000 sleeping threads";
const GOAL_PERCENT: f64 = 2.0;

/// Prints the tool's share of a core, from attaching to the end of its report.
pub(super) fn run(shell: &Shell) -> anyhow::Result<()> {
    let fixtures = shell.var("FIXTURES")?;
    let mut program = Command::from(cmd!(shell, "{fixtures}/outside/resources -1 1000"));
    let mut program = program.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let announcement = program.stdout.take().context("the program's output is piped")?;
    BufReader::new(announcement).read_line(&mut String::new())?;
    let pid = program.id().to_string();

    println!("\n{NAME}, for 20 s:");
    let no_perf = format!("{fixtures}/tasks/no-perf");
    for (means, prefix) in [("with perf events", "env"), ("without", &no_perf)] {
        let hitprof = cmd!(shell, "{prefix} hitprof --wall --duration 20s --attach {pid}");
        let mut hitprof = Command::from(hitprof);
        let start = Instant::now();
        let ended = hitprof.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?.wait4()?;
        ensure!(ended.status.success(), "hitprof failed {means}");
        let used = ended.rusage.utime + ended.rusage.stime;
        let percent = 100.0 * used.div_duration_f64(start.elapsed());
        let verdict = if percent < GOAL_PERCENT { "" } else { " **missed**" };
        println!("{means}: {percent:.2}% of a core; the goal is under {GOAL_PERCENT}%{verdict}");
    }
    // It ends with its input.
    program.wait()?;
    Ok(())
}

//! `contention --outside` and `--attach`, and the time that the other mode does not see.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use proftally_tests::{
    Output, Row, Run, fixture, optional_fixture, peer, scratch, tool, tool_path,
};
use regex::Regex;
use serde_json::Value;

use crate::{MS, assert_says, lines, record};

/// A fixture whose threads have come to rest. It is ended with the test.
struct Stuck(Child);

impl Stuck {
    fn start(program: &Path, scene: &str) -> Self {
        let mut child = Command::new(program).arg(scene).stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n");
        Self(child)
    }

    fn attach(&self, options: &str) -> Output {
        tool("contention").args(&format!("-o - {options} --attach {}", self.0.id())).ok()
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn without_ids(text: &str) -> String {
    Regex::new(r" \((thread )?\d+\)").unwrap().replace_all(text, "").into_owned()
}

/// The threads of each cycle that the warnings tell of.
fn cycles(warnings: &str) -> BTreeSet<String> {
    let threads = |cycle: &str| {
        let steps = cycle.split("; ").map(|step| step.split(' ').next().unwrap());
        Vec::from_iter(BTreeSet::from_iter(steps)).join(" ")
    };
    warnings.lines().filter_map(|line| Some(threads(line.split_once("deadlock: ")?.1))).collect()
}

fn staged_cycles() -> BTreeSet<String> {
    let pairs = "normal recursive checked adaptive robust inheriting writer reader stdio";
    let pairs = pairs.split(' ').map(|name| format!("{name}-a {name}-b"));
    pairs.chain(["self".into(), "joined joiner".into()]).collect()
}

/// The row with the most blocked time.
fn worst(output: &Output) -> Row {
    output.rows().into_iter().max_by_key(|row| row.number("blocked_ns")).unwrap()
}

/// Asserts that a time is within a fifth of what the fixture's own clock says.
#[track_caller]
fn assert_near_own_clock(output: &Output, nanoseconds: u64) {
    let line = output.stderr.lines().find_map(|line| line.strip_prefix("waited ")).unwrap();
    let own: u64 = line.split(' ').next().unwrap().parse().unwrap();
    assert!(own > 50 * MS && nanoseconds.abs_diff(own) < own / 5, "{nanoseconds} for {own}");
}

#[test]
fn attaching_to_a_deadlock_shows_every_cycle_and_ends() {
    let programs = [Some(fixture("watched/stuck")), optional_fixture("watched/stuck-static")];
    for program in programs.iter().flatten() {
        let output = Stuck::start(program, "cycles").attach("--format text --top 0");
        assert_eq!(cycles(&output.stderr), staged_cycles(), "{}", output.stdout);
        assert_says(&output.stderr, &["the process is deadlocked"]);
        let expected = [
            "(estimated)",
            "in no total: 21 threads still waiting for a lock",
            "normal-a waits for mutex normal+0x28, which normal-b holds",
            "reader-b waits for rwlock tree, which reader-a holds",
            "stdio-b waits for mutex stdio lock of stderr, which stdio-a holds",
            "self waits for mutex own_lock, which it holds itself",
            "joiner waits for joined to end",
            "orphan waits for mutex abandoned, whose holder has exited",
            "lock_for_writing (stuck.c:",
        ];
        assert_says(&without_ids(&output.stdout), &expected);
    }
}

#[test]
fn holders_are_the_owners_that_gdb_reads() {
    let Some(gdb) = peer("gdb") else { return };
    let stuck = Stuck::start(&fixture("watched/stuck"), "cycles");
    let report = stuck.attach("--format text --top 0").stdout;
    let mutexes = ["normal", "recursive", "checked", "adaptive", "robust", "inheriting"];
    let mut gdb = gdb.args(&format!("-nx -batch -readnever -p {}", stuck.0.id()));
    for mutex in mutexes {
        gdb = gdb.arg("-ex").arg(format!(r#"printf "owner %d\n", ((int *) &{mutex})[2]"#));
    }
    let printed = gdb.ok().stdout;
    let owners: Vec<_> = printed.lines().filter_map(|it| it.strip_prefix("owner ")).collect();
    assert_eq!(owners.len(), mutexes.len(), "{printed}");
    for (mutex, owner) in mutexes.into_iter().zip(owners) {
        assert_says(&report, &[&format!("mutex {mutex}, which {mutex}-a ({owner}) holds")]);
    }
}

#[test]
fn what_only_looks_like_a_deadlock_is_none() {
    let programs = [Some(fixture("watched/stuck")), optional_fixture("watched/stuck-static")];
    for program in programs.iter().flatten() {
        let output = Stuck::start(program, "lookalikes").attach("--format text --top 0");
        assert_eq!(cycles(&output.stderr), BTreeSet::new());
        assert_says(&output.stderr, &["a thread has been waiting for a lock since we attached"]);
        let text = without_ids(&output.stdout);
        let expected = [
            "timed-a waits with a timeout for mutex timed+0x28, which timed-b holds",
            "patient waits for mutex slow_lock, which napper holds",
            "by-hand-b waits for futex fake+0x50 (",
            "stocker waits for rwlock shelf (",
        ];
        assert_says(&text, &expected);
        assert_says(text.split_once("its holder is asleep in").unwrap().1, &["nap_for_good"]);
    }
}

#[test]
fn idle_threads_are_stuck_only_if_none_is_left_to_wake_them() {
    let forgotten = Stuck::start(&fixture("watched/stuck"), "forgotten").attach("--format csv");
    assert_says(&forgotten.stderr, &["every thread has been waiting for another"]);
    let expected = ["barrier|everybody|1", "cond-var|work_arrived|3", "semaphore|tickets|1"];
    assert_eq!(
        lines(&forgotten.rows(), "kind object open_waits"),
        expected.map(String::from).into()
    );

    // `timeout` has this status only if the recording was still going on.
    let idle = Stuck::start(&fixture("watched/stuck"), "idle");
    let run = Run::new("timeout").args("-s INT 1.5").arg(tool_path("contention"));
    run.args(&format!("--attach {}", idle.0.id())).exits(124);
}

#[test]
fn locks_without_an_owner_show_their_waiters() {
    let output = Stuck::start(&fixture("watched/rust"), "").attach("--format csv --by object,site");
    let expected =
        ["mutex|stuck::FIRST|stuck::take_both|1", "mutex|stuck::SECOND|stuck::take_both|1"];
    let rows = output.rows();
    assert_eq!(lines(&rows, "kind object site open_waits"), expected.map(String::from).into());
}

/// Ends a command once so many deadlocks were reported, and gives its last warnings. The periods
/// are long, so that none ends between the deaths of two processes.
fn interrupted_at(deadlocks: usize, scene: &str) -> String {
    let mut command = Command::new(tool_path("contention"));
    command.args("--outside --every 1s --format json -o - --".split(' '));
    command.arg(fixture("watched/stuck")).arg(scene).process_group(0);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut periods = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    periods.find(|period| period.matches("deadlock: ").count() == deadlocks).expect("a deadlock");
    Run::new("sh").arg("-c").arg(format!("kill -TERM -{}", child.id())).ok();
    let last: Value = serde_json::from_str(&periods.last().unwrap()).unwrap();
    child.wait().unwrap();
    let warnings = last["warnings"].as_array().unwrap().iter().filter_map(Value::as_str);
    Vec::from_iter(warnings).join("\n")
}

#[test]
fn a_deadlock_outlasts_the_end_of_its_command() {
    assert_eq!(cycles(&interrupted_at(staged_cycles().len(), "cycles")), staged_cycles());
    assert_eq!(cycles(&interrupted_at(1, "processes")), ["child parent".to_owned()].into());
}

#[test]
fn estimates_agree_with_the_programs_own_clock() {
    let scenes = [
        (Some(fixture("watched/busy")), "mutex", "cache_lock|fill|thread worker"),
        (Some(fixture("watched/busy")), "stdio", "stdio lock of /dev/null|log_line|thread worker"),
        (optional_fixture("watched/busy-static"), "mutex", "cache_lock|fill|thread worker"),
    ];
    for (program, scene, expected) in scenes {
        let Some(program) = program else { continue };
        let output = record("--outside --format csv --by object,site,holder", &program);
        let output = output.arg(scene).ok();
        assert_eq!(lines(&[worst(&output)], "object site holder"), [expected.to_owned()].into());
        assert_near_own_clock(&output, output.sums("kind", "blocked_ns")["mutex"]);
    }
}

#[test]
fn the_locks_of_malloc_and_openmp_are_seen() {
    let options = "--outside --format csv --by object,site";
    let row = worst(&record(options, &fixture("watched/busy")).arg("malloc").ok());
    assert_eq!((row.text("object"), row.text("site")), ("malloc arena", "allocate"));

    let Some(program) = optional_fixture("watched/busy-openmp") else { return };
    let output = record(options, &program).arg("openmp").env("OMP_WAIT_POLICY", "passive").ok();
    let row = worst(&output);
    assert_eq!(row.text("site"), "in_turn");
    assert_near_own_clock(&output, row.number("blocked_ns"));
}

#[test]
fn a_command_that_cannot_take_the_library_is_watched_with_a_note() {
    let causes = [("busy-static", "statically linked"), ("busy-asan", "AddressSanitizer")];
    for (program, cause) in causes {
        let Some(program) = optional_fixture(&format!("watched/{program}")) else { continue };
        let output = record("--format json", &program).arg("mutex").ok();
        assert_says(&output.stderr, &["was watched from outside", cause]);
        let json = output.json();
        assert_eq!(json["summary"]["estimated"], true);
        assert_eq!(json["rows"][0]["object"], "cache_lock");
    }
}

#[test]
fn go_keeps_its_advice() {
    let Some(go) = peer("go") else { return };
    let root = go.args("env GOROOT").ok().stdout;
    let gofmt = Path::new(root.trim()).join("bin/gofmt");
    for options in ["", "--outside"] {
        assert_says(&record(options, &gofmt).output().stderr, &["one of Go's own profiles"]);
    }
}

#[test]
fn no_mode_gives_an_all_clear_for_time_that_it_did_not_see() {
    let cases = [
        ("", "stdio", "unseen_futex_ns"),
        ("", "sleep", "unseen_blocked_ns"),
        ("--outside", "sleep", "unseen_blocked_ns"),
    ];
    for (mode, scene, figure) in cases {
        let output = record(&format!("--format json {mode}"), &fixture("watched/busy"));
        let output = output.arg(scene).ok();
        let summary = &output.json()["summary"];
        assert_eq!(summary["blocked_ns"], 0);
        // From inside, these times come from a few dozen looks.
        assert!(summary[figure].as_u64().unwrap() > 100 * MS, "{summary}");
        let command = if scene == "stdio" { "contention --outside" } else { "hitprof --wall" };
        assert_says(&output.stderr, &["outside these waits, threads were blocked", command]);
        if mode == "--outside" {
            assert_near_own_clock(&output, summary[figure].as_u64().unwrap());
        }
    }
}

#[test]
fn a_saved_estimate_reads_back_to_the_same_report() {
    let directory = scratch();
    let options = "--format text --top 0";
    let live =
        record(&format!("--outside {options} --save waits.pb.gz"), &fixture("watched/stuck"));
    let live = live.args("lookalikes 200").dir(&directory).ok();
    let read = tool("contention").dir(&directory).args(options).arg("waits.pb.gz").ok();
    assert_eq!(live.stdout, read.stdout);
}

#[test]
fn periods_do_not_cut_a_wait_into_several() {
    let run =
        record("--outside --format csv --by time,object --interval 20ms", &fixture("watched/busy"));
    let output = run.arg("mutex").ok();
    assert!((1..=3).contains(&output.sums("kind", "waits")["join"]), "{}", output.stdout);
    assert_near_own_clock(&output, output.sums("kind", "blocked_ns")["mutex"]);
}

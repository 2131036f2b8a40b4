//! Counts of threads whose names say how many pages they touch.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;
use std::time::Instant;

use proftally_tests::{Output, Run, fixture, scratch, skip, tool, with_stolen_time};

use crate::every_thread::wait_until_attached;
use crate::{
    IN_THE_BACKGROUND, counter_to_signal, csv, expect_line, has_perf_events, kill, spawn,
    without_perf,
};

fn count(options: &str, mode: &str) -> Run {
    csv("read-values").args(options).arg("--").arg(fixture("tasks/tasks")).args(mode)
}

/// Each row's thread name and page faults.
fn faults(output: &Output) -> Vec<(String, u64)> {
    let rows = output.rows().into_iter().filter(|row| row.text("event").starts_with("page-faults"));
    rows.map(|row| (row.text("thread").to_owned(), row.number("value"))).collect()
}

/// Starting a program or a thread takes a few faults of its own.
#[track_caller]
fn assert_touched(faults: &[(String, u64)], pages: &[u64]) {
    let mut found = Vec::new();
    for (name, count) in faults {
        let Some(touched) = name.strip_prefix("touch-") else { continue };
        let touched: u64 = touched.parse().unwrap();
        let slack = if touched == 4000 { 200 } else { 50 };
        assert!((touched..touched + slack).contains(count), "{faults:?}");
        found.push(touched);
    }
    found.sort();
    assert_eq!(found, pages, "{faults:?}");
}

#[test]
fn every_thread_has_its_own_page_faults_in_every_run() {
    if !has_perf_events() {
        return;
    }
    for mode in ["flat", "nested", "orphans"] {
        for _ in 0..10 {
            assert_touched(&faults(&count("", mode).ok()), &[1000, 2000, 3000, 4000]);
            // Where the kernel writes no count at a thread's end, there is a warning instead.
            let inherited = count("--no-ptrace", mode).ok();
            if !inherited.stderr.contains("unknown row") {
                assert_touched(&faults(&inherited), &[1000, 2000, 3000, 4000]);
            }
        }
    }
}

#[test]
fn thousands_of_short_threads_are_all_there() {
    if !has_perf_events() {
        return;
    }
    let mut faults = faults(&count("-e page-faults,task-clock", "many 2000").ok());
    faults.retain(|(name, _)| name != "tasks");
    assert_eq!(faults.len(), 2000);
    assert_touched(&faults, &[20; 2000]);
}

#[test]
fn a_threads_clock_is_its_cpu_time() {
    if !has_perf_events() {
        return;
    }
    let run = csv("read-values").args("-e task-clock --").arg(fixture("tasks/spinners")).arg("500");
    let (rows, stolen) = with_stolen_time(|| run.ok().rows());
    let milliseconds = Vec::from_iter(rows.iter().map(|it| it.number("value") / 1_000_000));
    assert_eq!(milliseconds.len(), 3);
    for (measured, spun) in milliseconds.iter().zip([300, 150, 50]) {
        // The task clock, unlike the thread's own, includes time that a hypervisor took away.
        let most = spun * 3 / 2 + stolen / 1_000_000;
        assert!((spun - 5..most).contains(measured), "{milliseconds:?}");
    }
}

#[test]
fn children_count_unless_they_are_left_out() {
    if !has_perf_events() {
        return;
    }
    assert_touched(&faults(&count("", "child").ok()), &[1000, 4000]);
    let alone = faults(&count("--no-inherit", "child").ok());
    assert_eq!(alone.len(), 1);
    assert_touched(&alone, &[4000]);
    assert_touched(&faults(&count("--no-inherit", "flat").ok()), &[1000, 2000, 3000, 4000]);
}

#[test]
fn a_child_that_outlives_the_command_is_not_charged_to_it() {
    if !has_perf_events() {
        return;
    }
    let (input, _keeps_the_daemon_alive) = std::io::pipe().unwrap();
    let output = count("-e page-faults", "daemon").stdin(input).ok();
    let faults = faults(&output);
    assert_touched(&faults, &[1000, 4000]);
    assert_eq!(faults.len(), 2);
}

/// An ordinary user's come from records of each switch, since the counter would read 0.
#[test]
fn context_switches_are_those_of_getrusage() {
    if !has_perf_events() {
        return;
    }
    for event in ["context-switches", "context-switches:u"] {
        let output = count(&format!("--no-ptrace -e {event}"), "naps 200").ok();
        let told = output.stderr.lines().find_map(|line| line.strip_prefix("switches "));
        let told: u64 = told.unwrap().parse().unwrap();
        let counted = output.sums("thread", "value")["napper"];
        assert!(told >= 100 && (told..told + 5).contains(&counted), "{counted} against {told}");
    }
}

#[test]
fn an_event_that_the_machine_lacks_is_never_zero() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    // No processor counts stores to its instruction cache.
    let events = "-e L1-icache-stores,page-faults";
    let live = tool("read-values").dir(&directory).args(events).args("--save s -- true").ok();
    let saved = tool("read-values").dir(&directory).arg("s").ok();
    assert!(live.stderr.contains("<not supported>") && saved.stdout.contains("<not supported>"));
    let rows = csv("read-values").args(events).args("-- true").ok().rows();
    assert!(rows[0].text("event").starts_with("L1-icache-stores"));
    assert_eq!((rows[0].text("value"), rows[0].text("scaled")), ("", ""));
}

#[test]
fn a_saved_run_reads_back_the_same() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    for form in ["csv", "text", "classic --names --totals", "csv --by process"] {
        let run = || tool("read-values").dir(&directory).args("-o - --format").args(form);
        let live = run().args("--save counts --").arg(fixture("tasks/tasks")).arg("child").ok();
        let saved = run().arg("counts").ok();
        assert_eq!((saved.stdout, saved.stderr), (live.stdout, String::new()), "{form}");
    }
}

#[test]
fn rows_are_filtered_grouped_ranked_and_divided() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    count("--save counts", "flat").dir(&directory).ok();
    let read = |options| csv("read-values").dir(&directory).args(options).arg("counts").ok();
    let names = |options| Vec::from_iter(faults(&read(options)).into_iter().map(|it| it.0));
    assert_eq!(names("--top 2"), ["touch-4000", "touch-3000"]);
    assert_eq!(names("--sort thread --thread [12]000"), ["touch-1000", "touch-2000"]);

    let total: u64 = faults(&read("")).iter().map(|it| it.1).sum();
    let by_program = read("-e page-faults --by program").sums("process", "value");
    assert_eq!(by_program, BTreeMap::from([("touch-4000".to_owned(), total)]));

    let ratio = "page-faults/task-clock";
    let rows = read("--by process -e page-faults,task-clock --ratio page-faults/task-clock").rows();
    let per_second = total as f64 * 1e9 / rows[0].number("value") as f64;
    assert!((rows[0].text(ratio).parse::<f64>().unwrap() - per_second).abs() < 0.001);

    for wrong in ["--sort cycles-per-fortnight", "--ratio page-faults/moons", "--raw --by process"]
    {
        tool("read-values").dir(&directory).args(wrong).arg("counts").exits(2);
    }
    tool("read-values").dir(&directory).args("--time 0..1s counts").exits(1);
}

#[test]
fn a_budget_judges_each_counter_of_rows_matched_by_name() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    count("-e page-faults --save before", "child").dir(&directory).ok();
    let guard = "-e page-faults --baseline before --fail-above 10";
    count(guard, "child").dir(&directory).ok();
    let changes = count(guard, "flat").dir(&directory).exits(4).rows();
    assert_eq!((changes[0].text("thread"), changes[0].number("before")), ("touch-3000", 0));
}

#[test]
fn only_the_time_window_counts() {
    if !has_perf_events() {
        return;
    }
    let script = "\"$0\" flat; sleep 3; exec \"$0\" child";
    let run =
        csv("read-values").args("--delay 2s -- sh -c").arg(script).arg(fixture("tasks/tasks"));
    assert_touched(&faults(&run.ok()), &[1000, 4000]);
}

#[test]
fn an_attached_process_is_counted_and_runs_on() {
    if !has_perf_events() {
        return;
    }
    let mut process = spawn(Command::new(fixture("tasks/tasks")).arg("on-request"));
    expect_line(&mut process.stdout, "ready");
    let mut command = counter_to_signal(IN_THE_BACKGROUND);
    command.args(["--duration", "60s", "--attach", &process.id().to_string()]);
    let recorder = spawn(&mut command);
    wait_until_attached(&recorder, &process);
    process.stdin.as_mut().unwrap().write_all(b"x").unwrap();
    expect_line(&mut process.stdout, "done");
    kill("INT", &recorder.id().to_string());

    let signalled = Instant::now();
    let ended = recorder.wait_with_output().unwrap();
    assert!(signalled.elapsed().as_secs() < 30, "only --duration ended it");
    let stdout = String::from_utf8(ended.stdout).unwrap();
    let output = Output { status: ended.status.code(), stdout, stderr: String::new() };
    assert_eq!(output.status, Some(0));
    assert_touched(&faults(&output), &[1000, 2000, 3000, 4000, 5000]);
    assert!(process.try_wait().unwrap().is_none());
    assert!(process.wait().unwrap().success());
}

#[test]
fn a_program_that_may_not_be_recorded_is_named() {
    if !has_perf_events() {
        return;
    }
    // Unreadable to an ordinary user; and for root, who may give it away, set-gid.
    let directory = scratch();
    let install = "cp \"$(command -v id)\" guarded; chgrp 4321 guarded; chmod 2111 guarded";
    let script = format!("{install}; test ! -r guarded || test \"$(./guarded -g)\" = 4321");
    if Run::new("sh").dir(&directory).arg("-c").arg(script).output().status != Some(0) {
        return skip("set-gid has no effect in the temporary directory");
    }
    let said = |program| tool("read-values").dir(&directory).arg("--").arg(program).ok().stderr;
    assert!(said("./guarded").contains("guarded and its children are not recorded"));
    assert!(!said("id").contains("not recorded"));
}

#[test]
fn a_ban_is_an_error_that_says_how_to_lift_it() {
    let output = without_perf("read-values").args("-- echo ran").exits(125);
    assert!(output.stdout.is_empty() && output.stderr.contains("PERFMON"), "{output:?}");
}

#[test]
fn two_names_of_one_event_count_once() {
    if has_perf_events() {
        assert_eq!(
            csv("read-values").args("-e task-clock,task-clock:u -- true").ok().rows().len(),
            1
        );
    }
}

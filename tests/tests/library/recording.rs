//! Recording commands through the public library.

use std::fs;
use std::ops::ControlFlow;
use std::time::Duration;

use proftally::{Key, Kind, Profiler};
use proftally_tests::{Run, fixture, root, run_cargo, scratch, tool_path};

use crate::counts;

/// The signals that this process has handlers for.
fn caught_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    // glibc takes the signals from 32 up when it first needs them for threads.
    u64::from_str_radix(mask.trim(), 16).unwrap() & 0x7fff_ffff
}

#[test]
fn snapshots_show_a_running_program_and_no_handler_is_installed() {
    let directory = scratch();
    let go_on = directory.path().join("go-on");
    let handlers = caught_signals();
    let mut first_phase = None;
    let profile = Profiler::new(Kind::Allocations)
        .watch(Duration::from_millis(20), |so_far| {
            assert_eq!(caught_signals(), handlers);
            assert!(!so_far.is_complete());
            let sites = counts(so_far, Key::Site);
            let is_overdue = so_far.elapsed() > Some(Duration::from_secs(100));
            if sites.get("second") == Some(&200) || is_overdue {
                return ControlFlow::Break(());
            }
            if sites.get("first") == Some(&100) && first_phase.is_none() {
                first_phase = Some(sites);
                fs::write(&go_on, "").unwrap();
            }
            ControlFlow::Continue(())
        })
        .record([fixture("library/phases"), go_on.clone()])
        .unwrap();
    assert_eq!(profile.exit_status(), None);
    assert_eq!(first_phase, Some([("first".into(), 100)].into()));
    assert_eq!(counts(&profile, Key::Site), [("first".into(), 100), ("second".into(), 200)].into());
    assert_eq!(profile.series().next().unwrap().weight(), 100 * 1001 + 200 * 1003);
}

#[test]
fn a_commands_status_is_kept_and_a_missing_one_is_an_error() {
    let mut profiler = Profiler::new(Kind::Waits);
    assert_eq!(profiler.record(["sh", "-c", "exit 7"]).unwrap().exit_status(), Some(7));
    let error = profiler.record(["./no-such-program"]).unwrap_err().to_string();
    assert!(error.contains("no-such-program"), "{error}");
}

#[test]
fn the_sixth_tool_is_short_and_finds_a_fixtures_recursion() {
    let source = fs::read_to_string(root().join("crates/proftally/examples/recursion.rs")).unwrap();
    assert!(source.lines().count() < 60);
    run_cargo("build --quiet --workspace --example=recursion");

    let example = Run::new(tool_path("examples/recursion"));
    let report = example.arg("--").arg(fixture("cpu/split")).ok().stdout;
    let busiest: Vec<&str> = report.lines().nth(1).unwrap().split_whitespace().collect();
    assert!(matches!(busiest[..], [_, "4", _, "ten", "recurse"]), "{report}");
    assert!(!report.contains("sixty"), "{report}");
}

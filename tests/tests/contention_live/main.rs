//! `contention -- COMMAND` on programs that stage their waits. They measure each wait from
//! both sides, so its bounds are tight on an idle machine and still hold on a busy one.

mod outside;
mod retake;
mod runtimes;
mod unload;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use proftally_tests::{Output, Row, Run, fixture, optional_fixture, peer, scratch, tool};

const MS: u64 = 1_000_000;
const EVERY_KEY: &str = "--format csv --by object,thread-name,site,holder";

fn record(options: &str, program: &Path) -> Run {
    tool("contention").args("-o -").args(options).arg("--").arg(program)
}

fn scene(options: &str, name: &str) -> Run {
    record(options, &fixture("locks/scenes")).arg(name)
}

/// These columns of each row, with bars between them.
fn lines(rows: &[Row], columns: &str) -> BTreeSet<String> {
    let line = |row: &Row| columns.split(' ').map(|it| row.text(it)).collect::<Vec<_>>().join("|");
    rows.iter().map(line).collect()
}

/// Asserts that a wait lies within the bounds that the fixture measured for one of this name.
#[track_caller]
fn assert_measured(output: &Output, name: &str, nanoseconds: u64) {
    let bounds = |side: &str| -> Vec<u64> {
        let prefix = format!("at {side} {name} ");
        output.stderr.lines().filter_map(|line| line.strip_prefix(&prefix)?.parse().ok()).collect()
    };
    let bounds: Vec<_> = bounds("least").into_iter().zip(bounds("most")).collect();
    let fits =
        |&(least, most): &(u64, u64)| least >= 30 * MS && (least..=most).contains(&nanoseconds);
    assert!(bounds.iter().any(fits), "{name} waited {nanoseconds} ns, outside {bounds:?}");
}

/// Asserts that the rows are these single waits of 30 ms, apart from joins.
#[track_caller]
fn assert_staged(output: &Output, expected: impl IntoIterator<Item = impl Into<String>>) {
    let mut rows = output.rows();
    rows.retain(|row| row.text("kind") != "join");
    // A thread that is woken may run before its waker has let go of the mutex.
    let is_woken = |row: &Row| ["barrier", "ready"].contains(&row.text("thread"));
    rows.retain(|row| !(row.text("kind") == "mutex" && is_woken(row)));
    let expected: BTreeSet<String> = expected.into_iter().map(Into::into).collect();
    assert_eq!(lines(&rows, "kind object thread site holder"), expected);
    for row in rows {
        let is_lock = ["mutex", "rwlock", "spinlock"].contains(&row.text("kind"));
        assert_eq!(row.number("waits"), 1, "{row:?}");
        assert_measured(output, row.text("thread"), row.number("wait_ns"));
        assert_eq!(row.number("blocked_ns"), u64::from(is_lock) * row.number("wait_ns"));
    }
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[test]
fn every_posix_and_c11_wait_has_its_object_thread_site_and_holder() {
    let output = record(EVERY_KEY, &fixture("locks/kinds")).ok();
    let kinds = [
        ("mutex", "plain timed clocked recursive checking robust inheriting c11 c11_timed", true),
        ("rwlock", "reading read_timed read_clocked writing write_timed write_clocked", true),
        ("spinlock", "spinning", true),
        ("semaphore", "sem sem_timed sem_clocked", false),
        ("cond-var", "cond cond_timed cond_clocked cnd cnd_timed", false),
        ("barrier", "barrier", false),
    ];
    let expected = kinds.into_iter().flat_map(|(kind, names, has_holder)| {
        names.split(' ').map(move |name| {
            let holder = if has_holder { format!("hold_{name}") } else { String::new() };
            format!("{kind}|{name}|{name}|wait_{name}|{holder}")
        })
    });
    assert_staged(&output, expected);
    let times = output.sums("site", "wait_ns");
    for name in ["join", "join_timed", "join_clocked", "join_c11"] {
        assert_measured(&output, name, times[&format!("wait_{name}")]);
    }
}

#[test]
fn cpp_waits_are_named_with_and_without_optimization() {
    for name in ["locks/c++", "locks/c++-unoptimized"] {
        let Some(program) = optional_fixture(name) else { return };
        let queue = "queue|wait_queue(void*)|hold_queue(std::mutex&)";
        let expected = [
            format!("mutex|app::queue_lock|{queue}"),
            format!("mutex|wait_queue(void*) (standard.cpp:22) #1|{queue}"),
            format!("mutex|wait_queue(void*) (standard.cpp:22) #2|{queue}"),
            "rwlock|app::index_lock|index|wait_index(void*)|hold_index()".into(),
            "cond-var|app::ready|ready|wait_ready(void*)|".into(),
            "barrier|app::gate|gate|wait_gate(void*)|".into(),
            "barrier|wait_meeting(void*) (standard.cpp:74)|meeting|wait_meeting(void*)|".into(),
            "futex|app::flag|flag|wait_flag(void*)|".into(),
        ];
        assert_staged(&record(EVERY_KEY, &program).ok(), expected);
    }
}

#[test]
fn rust_waits_take_their_kind_from_the_frames() {
    for (name, shared, channel) in [
        ("locks/rust", " (standard.rs:29)", " (standard.rs:30)"),
        ("locks/rust-without-lines", "", ""),
    ] {
        let output = record(EVERY_KEY, &fixture(name)).ok();
        // Where its condition variable lies in a barrier is the compiler's choice.
        let barrier = output.rows().into_iter().find(|row| row.text("kind") == "barrier").unwrap();
        let barrier = barrier.text("object");
        assert!(barrier.contains("BARRIER"), "{barrier}");
        let on_shared = "shared|standard::wait_shared|standard::hold_shared";
        let expected = [
            "mutex|standard::QUEUE|queue|standard::wait_queue|standard::hold_queue".into(),
            "rwlock|standard::INDEX|index|standard::wait_index|standard::hold_index".into(),
            format!("mutex|standard::wait_shared{shared} #1|{on_shared}"),
            format!("mutex|standard::wait_shared{shared} #2|{on_shared}"),
            "cond-var|standard::READY|ready|standard::wait_ready|".into(),
            format!("cond-var|standard::wait_channel{channel}|channel|standard::wait_channel|"),
            format!("barrier|{barrier}|barrier|standard::wait_barrier|"),
        ];
        assert_staged(&output, expected);
    }
}

#[test]
fn glib_locks_are_seen() {
    let Some(program) = optional_fixture("locks/glib") else { return };
    let expected =
        ["mutex|queue_lock|queue|wait_queue|hold_queue", "cond-var|ready+0x8|queue|wait_queue|"];
    assert_staged(&record(EVERY_KEY, &program).ok(), expected);
}

#[test]
fn locks_at_one_address_stay_apart_and_group_by_birth() {
    let rows = scene("--format csv", "names").ok().rows();
    let expected = [
        "make_account (scenes.c:38) #1|1",
        "make_account (scenes.c:38) #2|2",
        "make_ledger (scenes.c:39)|3",
        "state+0x40|1",
        "work_arrives|1",
    ];
    assert_eq!(lines(&rows, "object waits"), expected.map(String::from).into());
    assert_eq!(rows[4].text("object"), "work_arrives", "the longest wait is idle, so it is last");
    let grouped = scene("--format csv --by object-site", "names").ok();
    assert_eq!(grouped.sums("object_site", "waits")["make_account (scenes.c:38)"], 3);
}

#[test]
fn a_wait_is_blamed_on_its_longest_holder() {
    let waits = scene("--format csv --by holder", "convoy").ok().sums("holder", "waits");
    assert_eq!(waits, [("hold_long".into(), 2), ("take_for_the_caller".into(), 1)].into());
    let text = scene("--format text", "convoy").ok().stdout;
    let verdict = text.split_once("The locks that matter most:").unwrap().1;
    assert_says(verdict, &["mutex first", "waiting in take_briefly (", "held by hold_long ("]);
}

#[test]
fn a_writer_blames_the_reader_that_stayed() {
    let waits = scene("--format csv --by holder", "readers").ok().sums("holder", "waits");
    assert_eq!(waits, [("read_long".into(), 2)].into());
}

#[test]
fn skip_passes_over_a_wrapper_that_takes_the_lock() {
    let output = scene("--format csv --by holder --skip ^take_for", "giving_up").ok();
    assert_eq!(output.rows()[0].text("holder"), "giving_up");
}

#[test]
fn a_wait_that_times_out_or_is_cancelled_ends_there() {
    let rows = scene(EVERY_KEY, "giving_up").ok().rows();
    let expected = ["first|take_for_the_caller|1|0", "work_arrives||1|0"];
    assert_eq!(lines(&rows, "object holder waits open_waits"), expected.map(String::from).into());
}

#[test]
fn hold_times_count_every_hold() {
    let options = "--format csv --hold-times --by site";
    let holds = scene(options, "private_locks").ok().sums("site", "holds");
    assert_eq!(holds, [("tire".into(), 200_000)].into());
    let times = scene(options, "convoy").ok().sums("site", "hold_ns");
    assert!(times["hold_long"] >= 400 * MS && times["take_briefly"] < 400 * MS, "{times:?}");
}

#[test]
fn private_locks_are_no_contention() {
    assert_eq!(scene("--format csv", "private_locks").ok().rows(), []);
}

#[test]
fn a_deadlock_is_shown_however_it_ends() {
    for (options, name, status) in [
        ("", "interrupted", 130),
        ("", "killed", 137),
        ("--delay 200ms --duration 1500ms", "deadlock", 0),
    ] {
        let output = scene(&format!("--format text {options}"), name).exits(status);
        let steps = [
            "waits for mutex second, which backwards (",
            "took in backwards (scenes.c:97)",
            "waits for mutex first, which forwards (",
            "took in forwards (scenes.c:111)",
        ];
        assert_says(output.stdout.split_once("Deadlock:").unwrap().1, &steps);
        assert_says(&output.stdout, &["      forwards (scenes.c:116)"]);
        assert_says(&output.stderr, &["deadlock: "]);
    }
}

#[test]
fn processes_with_one_pid_keep_their_own_locks_and_deadlocks() {
    let as_root = || Run::new("unshare").args("--user --map-root-user");
    if as_root().args("--pid --fork true").output().status != Some(0) {
        return proftally_tests::skip("pid namespaces are forbidden here");
    }
    // Both run at once, with the same ids, and without randomization at the same addresses.
    let one = "setarch -R unshare --pid --fork \"$0\" exits_in_deadlock";
    let run =
        as_root().arg(proftally_tests::tool_path("contention")).args("--format csv -o - -- sh -c");
    let output = run.arg(format!("{one} & {one}; wait")).arg(fixture("locks/scenes")).ok();
    let expected = ["first #1|1", "first #2|1", "second #1|1", "second #2|1"];
    assert_eq!(lines(&output.rows(), "object open_waits"), expected.map(String::from).into());
    assert_eq!(output.stderr.matches("warning: deadlock: ").count(), 2, "{}", output.stderr);
}

#[test]
fn a_join_can_close_the_cycle() {
    let output = scene("", "joins_its_waiter").exits(137);
    assert_says(&output.stderr, &["deadlock: joiner (", " to end; waiter ("]);
}

#[test]
fn a_mutex_that_another_thread_unlocked_is_no_deadlock() {
    let output = scene("", "handed_over").exits(137);
    assert_says(&output.stderr, &["took in hold_long"]);
    assert!(!output.stderr.contains("deadlock"), "{}", output.stderr);
}

#[test]
fn a_child_is_followed_and_its_open_wait_ends_with_it() {
    let directory = scratch();
    let output = scene("--format json --timeline trace.json", "family").dir(&directory).ok();
    let summary = &output.json()["summary"];
    assert_eq!((&summary["waits"], &summary["open_waits"]), (&1.into(), &1.into()));
    let trace = fs::read_to_string(directory.path().join("trace.json")).unwrap();
    let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
    let named = |name: &str| trace["traceEvents"].as_array()?.iter().find(|it| it["name"] == name);
    let (lock, idle) = (named("mutex first").unwrap(), named("cond-var work_arrives").unwrap());
    assert_eq!((&lock["args"]["holder"], &idle["args"]["open"]), (&"contend".into(), &true.into()));
    let nanoseconds = |time: &serde_json::Value| (time.as_f64().unwrap() * 1e3).round() as u64;
    assert_eq!(summary["wait_ns"], nanoseconds(&lock["dur"]));
    let end = nanoseconds(&idle["ts"]) + nanoseconds(&idle["dur"]);
    assert!(end + 500 * MS <= summary["elapsed_ns"].as_u64().unwrap());

    assert_eq!(scene("--format csv --no-inherit", "family").ok().rows(), []);
}

#[test]
fn a_killed_childs_wait_does_not_outlast_it() {
    let directory = scratch();
    let output = scene("--format json --timeline trace.json", "killed_child").dir(&directory).ok();
    let trace = fs::read_to_string(directory.path().join("trace.json")).unwrap();
    let trace: serde_json::Value = serde_json::from_str(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let wait = events.iter().find(|it| it["name"] == "mutex first").unwrap();
    let end = (wait["ts"].as_f64().unwrap() + wait["dur"].as_f64().unwrap()) * 1e3;
    assert!(end as u64 + 500 * MS <= output.json()["summary"]["elapsed_ns"].as_u64().unwrap());
    assert_says(&output.stderr, &["a child was killed while it waited"]);
}

#[test]
fn a_signal_handler_can_fork() {
    let output = scene("--hold-times", "forks_in_handler").ok();
    assert!(!output.stderr.contains("lost"), "{}", output.stderr);
}

#[test]
fn openmp_gets_a_hint() {
    let Some(program) = optional_fixture("locks/openmp") else { return };
    assert_says(&record("", &program).args("1 1").ok().stderr, &["OpenMP's waits"]);
}

#[test]
fn no_waits_beside_an_unseen_program_is_a_result() {
    let Some(program) = optional_fixture("locks/static") else { return };
    let directory = scratch();
    let run = record("--save waits.pb.gz", "sh".as_ref()).arg("-c").arg("\"$0\" 1 1; exit 3");
    assert_says(&run.arg(program).dir(&directory).exits(3).stderr, &["static was not recorded"]);
    assert!(directory.path().join("waits.pb.gz").exists());
}

#[test]
fn past_the_caps_objects_and_threads_fold() {
    let output = scene("--format csv --by object,thread --focus ^time_out_at_once", "crowd").ok();
    let rows = output.rows();
    assert_eq!(rows.iter().map(|row| row.number("waits")).sum::<u64>(), 5000);
    let waits = output.sums("object", "waits");
    assert_eq!(waits["time_out_at_once (scenes.c:163) (many)"], 5000 - 4096);
    assert!(rows.iter().any(|row| row.text("tid").is_empty() && row.text("thread") == "scenes"));
    assert_says(&output.stderr, &["more than 4096 objects", "folded by name"]);
}

#[test]
fn the_corners_of_posix_are_unharmed() {
    let program = fixture("locks/unharmed");
    Run::new(&program).ok();
    for options in ["", "--hold-times", "--no-stacks"] {
        let output = record(&format!("--format json {options}"), &program).ok();
        assert_eq!(output.json()["summary"]["open_waits"], 0, "a wait that was left stays open");
    }
    record("", &fixture("locks/loop")).args("4 100000").ok();
}

#[test]
fn nothing_waits_for_a_thread_that_a_signal_has_stopped() {
    for options in ["", "--hold-times"] {
        let output = record(&format!("--format json {options}"), &fixture("locks/stopped")).ok();
        assert!(output.json()["summary"]["waits"].as_u64().unwrap() > 100);
    }
}

#[test]
fn real_programs_print_and_exit_as_they_do_alone() {
    proftally_tests::real_programs_run_unharmed("contention", "--hold-times -o report.csv");
}

#[test]
fn a_saved_profile_reads_back_to_the_same_report() {
    let directory = scratch();
    let views = ["--format text --hold-times", "--pairs", EVERY_KEY];
    for (name, options) in
        ["names", "killed", "convoy"].into_iter().zip(views).chain([("killed", views[0])])
    {
        let live = scene(&format!("{options} --save waits.pb.gz"), name).dir(&directory).output();
        let read = tool("contention").dir(&directory).args(options).arg("waits.pb.gz").ok();
        assert_eq!(live.stdout, read.stdout);
    }
}

#[test]
fn pprof_opens_a_saved_profile() {
    let Some(go) = peer("go") else { return };
    let directory = scratch();
    scene("--save waits.pb.gz", "names").dir(&directory).ok();
    let options = "tool pprof -top -sample_index=contentions -tagfocus=kind=mutex waits.pb.gz";
    let top = go.dir(&directory).args(options).ok().stdout;
    let row = top.lines().find(|line| line.ends_with("take_briefly")).unwrap();
    assert_eq!(row.split_whitespace().next(), Some("7"));
}

#[test]
fn holds_beyond_the_limit_are_said_to_be_missing() {
    let output = scene("--format csv --hold-times --by site", "hoard").ok();
    assert_eq!(output.sums("site", "holds"), [("hoard".into(), 32)].into());
    assert_says(&output.stderr, &["more than 32 locks at once"]);
}

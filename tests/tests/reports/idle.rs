//! What `hitprof --wall` sets aside as idle depends neither on load nor on how a program was started.

use crate::profile::Profile;
use crate::{run, with_input};

const MS: u64 = 1_000_000;
const SERIES: &str = r#"{"name": "wall", "kind": "samples", "unit": "nanoseconds",
    "period": 1000000, "frequency": null, "stacks": true, "estimated": false, "mean_sizes": false,
    "live_only": false, "types": {"count": "samples", "weight": "wall"}}"#;

#[test]
fn pollers_that_wait_for_a_cpu_do_not_explain_a_wait_for_input() {
    for runnable in [1, 100] {
        let types = [("samples", "count"), ("wall", "nanoseconds")];
        let mut profile = Profile::new(&types).ours(SERIES);
        let [main, poll] = ["main", "poll_for_work"].map(|it| profile.location("/app", it, 1));
        let mut spend = |tid: u32, place, time, labels: &[(&str, &str)]| {
            let tid = tid.to_string();
            let labels = [&[("pid", "1"), ("tid", &*tid), ("thread", "app")], labels].concat();
            profile.labelled_sample(&[place], &[time, time * MS], &labels);
        };
        spend(1, main, 700, &[("state", "blocked"), ("syscall", "read"), ("resource", "pipe")]);
        for tid in 2..18 {
            spend(tid, poll, 700 - runnable, &[("state", "blocked"), ("syscall", "nanosleep")]);
            spend(tid, poll, runnable, &[("state", "runnable")]);
        }
        let text =
            run("hitprof", &with_input(profile.finish()), "--wall --format text in").ok().stdout;
        let (waited, idle) = text.split_once("\nidle, ").expect(&text);
        assert!(waited.contains("in read on pipe") && idle.contains("in nanosleep"), "{text}");
    }
}

#[test]
fn a_wrapper_script_does_not_explain_a_wait_of_the_program_that_it_execs() {
    let mut profile = Profile::new(&[("samples", "count"), ("wall", "nanoseconds")]).ours(SERIES);
    let main = profile.location("/app", "main", 1);
    for (name, time, syscall) in [("wrapper", 300, "fsync"), ("app", 3000, "poll")] {
        let task = [("pid", "1"), ("tid", "1"), ("thread", name)];
        let wait = [("state", "blocked"), ("syscall", syscall), ("resource", "pipe")];
        profile.labelled_sample(&[main], &[time, time * MS], &[task, wait].concat());
    }
    let text = run("hitprof", &with_input(profile.finish()), "--wall --format text in").ok().stdout;
    assert!(text.contains("app: blocked in poll") && !text.contains("\nidle, "), "{text}");
}

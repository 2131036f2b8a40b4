//! The time that a woken thread waits for its mutex inside a condition variable.

use proftally_tests::{Output, Row, fixture, optional_fixture};

use crate::{EVERY_KEY, assert_says, lines, record};

fn scene(options: &str, name: &str) -> proftally_tests::Run {
    record(options, &fixture("locks/retake")).arg(name)
}

fn consumers_on(output: &Output, kind: &str) -> Vec<Row> {
    let mut rows = output.rows();
    rows.retain(|row| row.text("kind") == kind && row.text("thread") == "consumer");
    rows
}

#[test]
fn the_time_to_retake_a_mutex_is_blocked_on_that_mutex() {
    for (name, waits, site, holder) in [
        ("broadcast", 3, "consume", "produce"),
        ("one_of_three", 1, "consume", "produce"),
        ("two_of_three", 2, "consume", "produce"),
        ("signalled_again", 1, "consume", "signalled_again"),
        ("timed_out", 1, "time_out", "timed_out_by"),
        ("timed_out_steady", 1, "time_out", "timed_out_by"),
        ("c11", 1, "consume_c11", "produce"),
    ] {
        let output = scene(EVERY_KEY, name).ok();
        let [least, most] = ["least ", "most "].map(|prefix| {
            let bound = output.stderr.lines().find_map(|line| line.strip_prefix(prefix));
            bound.unwrap().parse::<u64>().unwrap()
        });
        let rows = consumers_on(&output, "mutex");
        let expected = format!("guard|{site}|{holder}|{waits}");
        assert_eq!(lines(&rows, "object site holder waits"), [expected].into(), "{name}");
        let blocked = rows[0].number("blocked_ns");
        assert!((least..=most).contains(&blocked), "{name}: {least} <= {blocked} <= {most}");
    }
}

#[test]
fn a_retake_that_is_not_followed_is_no_all_clear() {
    let warning = "the time to retake a robust or process-shared mutex";
    assert_says(&scene(EVERY_KEY, "robust").ok().stderr, &[warning]);
    assert!(!scene(EVERY_KEY, "one_of_three").ok().stderr.contains(warning));
}

#[test]
fn the_two_parts_add_up_to_the_whole_wait() {
    let output = scene(EVERY_KEY, "signalled_again").ok();
    let parts = ["cond-var", "mutex"].map(|kind| consumers_on(&output, kind)[0].number("wait_ns"));
    let most = output.stderr.lines().find_map(|line| line.strip_prefix("at most consumer "));
    let asleep = output.stderr.lines().find_map(|line| line.strip_prefix("at least consumer "));
    let [most, asleep] = [most, asleep].map(|it| it.unwrap().parse::<u64>().unwrap());
    assert!(parts[0] >= asleep && parts[0] + parts[1] <= most, "{asleep} {parts:?} {most}");
}

#[test]
fn a_thread_that_sleeps_through_a_fight_for_its_mutex_is_not_blocked() {
    let rows = scene(EVERY_KEY, "not_blocked").ok().rows();
    let expected = ["cond-var|ready|consumer|1", "mutex|guard|bystander|1"];
    assert_eq!(lines(&rows, "kind object thread waits"), expected.map(String::from).into());
}

#[test]
fn glibs_retake_is_a_wait_for_its_mutex() {
    let Some(program) = optional_fixture("locks/glib") else { return };
    let rows = record(EVERY_KEY, &program).arg("retake").ok().rows();
    let expected =
        ["mutex|queue_lock|hold_queue", "mutex|queue_lock|signal_and_keep", "cond-var|ready+0x8|"];
    assert_eq!(lines(&rows, "kind object holder"), expected.map(String::from).into());
}

#[test]
fn a_retake_can_close_a_cycle() {
    let output = scene("--format text", "deadlock").exits(137);
    let steps =
        ["waits for mutex guard, which producer (", "waits for mutex other, which consumer ("];
    assert_says(output.stdout.split_once("Deadlock:").unwrap().1, &steps);
}

//! Numbers stay exact while what ended threads and processes leave is freed, reused or added up.

use proftally_tests::{Output, fixture, tool};

/// They make more threads than are ever kept apart.
const ROUNDS: u64 = 900;

fn record(name: &str, options: &str) -> Output {
    let run = tool(name).args(options).arg("--").arg(fixture("service/churn"));
    let output = run.args(&format!("rounds {ROUNDS}")).ok();
    assert!(!output.stderr.contains("not recorded"), "{}", output.stderr);
    output
}

#[test]
fn allocations_and_leaks_are_exact() {
    let output = record("alloc-sizes", "--frees --by size,thread-name --format csv -o -");
    let rows = output.rows();
    let find = |size: u64, thread: &str| {
        let found = Vec::from_iter(rows.iter().filter(|it| it.number("alloc_size") == size));
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.text("thread"))), [thread], "{size}");
        ["n_allocs", "leaked_bytes", "n_temporary"].map(|column| found[0].number(column))
    };
    for size in 1000..1010 {
        assert_eq!(find(size, "request"), [2 * ROUNDS, 0, 2 * ROUNDS]);
    }
    assert_eq!(find(2000, "job"), [ROUNDS, 0, ROUNDS]);
    assert_eq!(find(33, "request"), [ROUNDS / 50, 33 * ROUNDS / 50, 0]);
}

#[test]
fn a_launch_that_is_not_recorded_is_counted_among_many_that_are() {
    let script = "for run in 1 2 3; do \"$0\" rounds 100; env -i /bin/true; done";
    let run = tool("alloc-sizes").args("--format csv -o - -- sh -c").arg(script);
    let output = run.arg(fixture("service/churn")).ok();
    assert_eq!(output.sums("alloc_size", "n_allocs")["2000"], 300);
    let missed = Vec::from_iter(output.stderr.lines().filter(|it| it.contains("not recorded")));
    let expected = "/bin/true was not recorded (3 runs): its environment was cleared";
    assert!(matches!(missed[..], [line] if line.ends_with(expected)), "{missed:?}");
}

#[test]
fn a_report_by_thread_keeps_a_row_for_each() {
    let rows = record("alloc-sizes", "--by thread --format csv -o -").rows();
    let requests = Vec::from_iter(rows.iter().filter(|row| row.text("thread") == "request"));
    assert_eq!(requests.len() as u64, 2 * ROUNDS);
    assert!(requests.iter().all(|row| [10, 11].contains(&row.number("n_allocs"))));
}

#[test]
fn waits_are_exact() {
    let output = record("contention", "--by thread-name,object-site --format csv -o -");
    let rows = output.rows();
    let waits_of = |thread: &str| -> u64 {
        let own = rows.iter().filter(|row| row.text("thread") == thread);
        let on_semaphore = own.filter(|row| row.text("object_site") == "never_posted");
        on_semaphore.map(|row| row.number("waits")).sum()
    };
    assert_eq!([waits_of("request"), waits_of("job")], [2 * ROUNDS, ROUNDS], "{}", output.stdout);
}

#[test]
fn threads_that_were_added_up_are_still_counted() {
    let output = record("read-values", "-e task-clock --by thread-name --format json -o -");
    let spawned = ROUNDS / 4;
    assert_eq!(output.json()["summary"]["threads"], 1 + 3 * ROUNDS + spawned);
}

#[test]
fn the_shared_memory_is_freed_and_used_again() {
    const BATCHES: u64 = 10;
    let run = tool("alloc-sizes").args("--format csv -o - --").arg(fixture("service/churn"));
    let output = run.args(&format!("batches {BATCHES}")).ok();
    let counts = output.sums("alloc_size", "n_allocs");
    assert_eq!([counts["3001"], counts["14999"]], [10 * BATCHES, BATCHES]);
    let line = output.stderr.lines().find_map(|line| line.strip_prefix("shared KiB: "));
    let kib: u64 = line.unwrap().parse().unwrap();
    // Each batch's threads alone write more than 900 KiB.
    assert!(kib < BATCHES * 900 / 2, "{kib} KiB");
}

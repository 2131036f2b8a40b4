//! Runtimes whose names are partly missing.

use proftally_tests::{fixture, peer};

use crate::{assert_says, lines, record};

/// Each thread prints when it began and ended its work, in nanoseconds.
const SPINNING_THREADS: &str = "
import os, threading, time
def spin():
    barrier.wait()
    wall, cpu = time.monotonic_ns(), time.thread_time_ns()
    while time.thread_time_ns() - cpu < 100_000_000: sum(range(1000))
    os.write(2, b'spun %d %d\\n' % (wall, time.monotonic_ns()))
barrier = threading.Barrier(3)
threads = [threading.Thread(target=spin) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
";

#[test]
fn the_gil_is_named_in_a_stripped_interpreter() {
    // Distributions strip theirs.
    let python = "/usr/bin/python3";
    if peer(python).is_none() {
        return;
    }
    for options in ["", "--no-stacks"] {
        let run = record(&format!("--format csv {options}"), python.as_ref());
        let output = run.arg("-c").arg(SPINNING_THREADS).ok();
        let rows = output.rows();
        assert_eq!((rows[0].text("kind"), rows[0].text("object")), ("mutex", "GIL"));
        assert!(rows[1..].iter().all(|row| row.text("kind") == "semaphore"), "{rows:?}");

        // One thread runs at a time, so for most of their lives' overlap the others wait.
        let spun =
            output.stderr.lines().filter_map(|line| line.strip_prefix("spun ")?.split_once(' '));
        let lives: Vec<(u64, u64)> =
            spun.map(|(start, end)| (start.parse().unwrap(), end.parse().unwrap())).collect();
        let (starts, ends) = (lives.iter().map(|it| it.0), lives.iter().map(|it| it.1));
        let whole = ends.max().unwrap() - starts.min().unwrap();
        let overlap =
            lives.iter().map(|(start, end)| end - start).sum::<u64>().saturating_sub(whole);
        assert!(overlap > 0 && rows[0].number("blocked_ns") > overlap / 2, "{overlap} {rows:?}");
    }
}

/// Each interpreter can have a GIL of its own, and before CPython 3.7 it was a static variable.
#[test]
fn one_wait_that_names_the_gil_names_it_for_the_others() {
    let rows = record("--format csv", &fixture("locks/interpreter")).ok().rows();
    assert_eq!(lines(&rows, "kind object waits"), ["mutex|GIL|2".to_owned()].into());
}

#[test]
fn a_holder_that_was_inlined_into_a_library_is_unknown() {
    let program = fixture("locks/inlined");
    let mut rows = record("--format csv --by object,holder", &program).ok().rows();
    rows.retain(|row| row.text("kind") == "mutex");
    assert_eq!(lines(&rows, "object holder"), ["inlined::QUEUE|[unknown]".to_owned()].into());
    let text = record("--format text", &program).ok().stdout;
    assert_says(&text, &["100.0% held by [unknown]", "build with line tables"]);
}

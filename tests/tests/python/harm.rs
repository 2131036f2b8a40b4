//! The program behaves as it does alone.

use crate::{Stage, installed};

const RECORDERS: [(&str, &str); 4] = [
    ("hitprof", ""),
    ("hitprof", "-e cpu-clock --frequency 2000"),
    ("alloc-sizes", "--by site --frees"),
    ("contention", ""),
];

#[test]
fn writes_signals_threads_forks_and_execs_are_unharmed() {
    let Some(python) = installed("3.13", "python3") else { return };
    let stage = Stage::new();
    for (tool, options) in RECORDERS {
        let output = stage.record(tool, options, &python, "awkward").exits(7);
        // With `-o -`, the command's output moves to standard error.
        let printed: Vec<_> = output.stderr.lines().filter(|it| !it.starts_with(tool)).collect();
        assert_eq!(printed, ["104857600", "0 100 3"], "{tool} {options}");
    }
}

#[test]
fn bad_pointers_among_the_frames_end_only_the_walk() {
    let Some(python) = installed("3.11", "python3") else { return };
    let stage = Stage::new();
    for (tool, options) in &RECORDERS[..3] {
        let output = stage.record(tool, options, &python, "corrupt").ok();
        assert!(output.stderr.contains("survived"), "{tool} {options}: {output:?}");
        assert!(output.stdout.contains("corrupt"), "{tool} {options}: {output:?}");
    }
}

//! The cases that also run on other kernels, architectures and versions of glibc.

use proftally_tests::{Output, Run, fixture, tool, tool_path};

const MODES: [&str; 3] = ["", "--stacks", "--stacks --frees"];

/// The most stack that a wrapper adds to what the program uses alone, as the manual states it.
const STACK_LIMIT: u64 = 1536;

/// The report is on standard output, and the program's own output on standard error.
pub(crate) fn record(options: &str, program: &str) -> Run {
    under(tool("alloc-sizes").args(options), program)
}

pub(crate) fn by_timers(program: &str) -> Run {
    under(Run::new(fixture("preload/no-perf")).arg(tool_path("hitprof")).arg("--stacks"), program)
}

pub(crate) fn under(tool: Run, program: &str) -> Run {
    tool.args("--format csv -o - --").arg(fixture(&format!("preload/{program}")))
}

pub(crate) fn sum_of_size(output: &Output, size: u64, column: &str) -> u64 {
    let rows = output.rows().into_iter().filter(|row| row.number("alloc_size") == size);
    rows.map(|row| row.number(column)).sum()
}

/// The numbers on the program's first line.
pub(crate) fn printed(output: &Output) -> Vec<u64> {
    let line = output.stderr.lines().next().expect("the program prints a line");
    line.split(' ').map(|number| number.parse().expect(&output.stderr)).collect()
}

#[test]
pub(crate) fn a_thread_that_a_signal_paused_holds_up_no_other() {
    let output = record("--stacks --frees", "interrupted").arg("stop_the_world").ok();
    assert_eq!(sum_of_size(&output, 1001, "n_allocs"), 200);
    assert_eq!(sum_of_size(&output, 1001, "leaked_bytes"), 0);
    under(tool("contention"), "interrupted").arg("stop_the_world").ok();
}

#[test]
pub(crate) fn a_thread_that_holds_the_dynamic_linkers_lock_holds_up_no_other() {
    let run = record("--by size,site --focus ^loader_locked$", "interrupted");
    assert_eq!(sum_of_size(&run.arg("loader_locked").ok(), 1001, "n_allocs"), 200);
    assert!(!by_timers("interrupted").arg("loader_locked").ok().rows().is_empty());
}

#[test]
pub(crate) fn a_fork_in_a_signal_handler_harms_neither_process() {
    forks_in_a_handler(20);
}

pub(crate) fn forks_in_a_handler(forks: u64) {
    for run in
        [under(tool("contention").arg("--hold-times"), "interrupted"), by_timers("interrupted")]
    {
        run.arg("fork_in_handler").env("FORKS", forks.to_string()).ok();
    }
    for mode in MODES {
        let run = record(&format!("--by size,process {mode}"), "interrupted");
        let output = run.arg("fork_in_handler").env("FORKS", forks.to_string()).ok();
        let [parent, count] = printed(&output)[..] else { panic!("{}", output.stderr) };
        let rows = output.rows();
        let of_size = |size| rows.iter().filter(move |row| row.number("alloc_size") == size);
        let own = of_size(1001).find(|row| row.number("pid") == parent).expect("the parent's row");
        assert_eq!(own.number("n_allocs"), count, "{mode}");
        assert_eq!(sum_of_size(&output, 1003, "n_allocs"), 2 * forks, "{mode}");
        if mode.contains("--frees") {
            assert_eq!(own.number("leaked_bytes"), 0);
            assert_eq!(own.number("n_temporary"), count);
            assert!(of_size(1003).all(|child| child.number("peak_bytes") == 2 * 1003));
        }
    }
}

#[test]
pub(crate) fn damaged_unwind_tables_only_cut_stacks() {
    assert!(survives_damaged_tables(13) > 30);
}

/// Returns how many changes were tried.
pub(crate) fn survives_damaged_tables(step: u64) -> u64 {
    let output = record("--stacks", "damaged").arg(step.to_string()).ok();
    let changes = printed(&output)[0];
    assert_eq!(sum_of_size(&output, 1001, "n_allocs"), changes);
    changes
}

#[test]
pub(crate) fn a_coroutine_needs_no_more_stack_than_is_stated() {
    let recorders = [
        (record("", "fiber"), "allocate", STACK_LIMIT),
        (record("--stacks", "fiber"), "allocate", STACK_LIMIT),
        (record("--stacks --frees", "fiber"), "allocate", STACK_LIMIT),
        (under(tool("contention"), "fiber"), "lock", STACK_LIMIT),
        (by_timers("fiber"), "compute", 0),
    ];
    for (run, work, limit) in recorders {
        let alone = Run::new(fixture("preload/fiber")).arg(work).ok().stdout;
        let alone: u64 = alone.trim().parse().unwrap();
        let used = printed(&run.arg(work).ok())[0];
        assert!(used <= alone + limit, "{work}: {used} bytes, and {alone} alone");
    }
}

#[test]
pub(crate) fn threads_that_free_each_others_blocks_have_an_exact_peak() {
    let output = record("--frees", "tasks").arg("shared_peak").ok();
    assert_eq!(sum_of_size(&output, 1005, "peak_bytes"), 8000 * 1005);
    assert_eq!(sum_of_size(&output, 1003, "peak_bytes"), 0);
    assert_eq!(sum_of_size(&output, 1003, "n_temporary"), 16_000);
    assert_eq!(sum_of_size(&output, 1005, "leaked_bytes"), 0);
}

#[test]
pub(crate) fn a_vfork_child_does_not_lend_its_id_or_name_to_its_parent() {
    let output = record("--by size,thread", "tasks").arg("borrowed_threads").ok();
    let rows = output.rows();
    for (size, tid) in [1001, 1003].into_iter().zip(printed(&output)) {
        let row = rows.iter().find(|row| row.number("alloc_size") == size).expect("its row");
        assert_eq!((row.number("tid"), row.text("thread")), (tid, "tasks"));
    }
}

#[test]
pub(crate) fn sized_frees_are_followed_where_the_allocator_has_them() {
    for program in ["sized", "sized-lazily", "sized-nowhere"] {
        leaks_only_in_leaky(program);
    }
    let early = record("--frees", "sized-early").ok();
    // A block whose address is used again counts as freed anyway, but not as temporary.
    let columns = ["n_allocs", "leaked_bytes", "n_temporary"];
    assert_eq!(columns.map(|column| sum_of_size(&early, 1005, column)), [5, 0, 5]);
}

pub(crate) fn leaks_only_in_leaky(program: &str) {
    let counted = record("", program).ok();
    assert_eq!([1001, 1003].map(|size| sum_of_size(&counted, size, "n_allocs")), [20, 3]);
    let output = record("--frees --by site", program).ok();
    let leaks = output.sums("site", "leaked_bytes");
    assert_eq!((leaks["tidy"], leaks["leaky"]), (0, 3 * 1003), "{program}");
}

/// Checks a report by size and process of two runs of `tasks leak` that had the same pid.
pub(crate) fn has_two_leaking_processes(output: &Output) {
    let rows = output.rows().into_iter().filter(|row| row.number("alloc_size") == 1001);
    assert_eq!(rows.map(|row| row.number("n_allocs")).collect::<Vec<_>>(), [1, 1], "{output:?}");
}

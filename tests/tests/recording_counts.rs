//! `alloc-sizes -- COMMAND` counts what fixtures are known to allocate.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;

use proftally_tests::{
    Output, Row, Run, fixture, optional_fixture, peer, scratch, tool, tool_path,
};

const MODES: [&str; 3] = ["", "--stacks", "--frees"];

#[rustfmt::skip]
const FUNCTIONS: [(u64, u64); 11] = [
    (0, 3), (1001, 1000), (1003, 2), (1005, 3), (1007, 3), (1009, 4), (1011, 4), (1013, 5),
    (1015, 7), (1017, 8), (1056, 6),
];
#[rustfmt::skip]
const OPERATORS: [(u64, u64); 12] = [
    (0, 9), (1001, 1), (1003, 13), (1005, 3), (1007, 4), (1009, 5), (1011, 6), (1013, 7),
    (1015, 8), (1017, 1), (1019, 10), (1021, 12),
];

fn record(options: &str, program: impl AsRef<OsStr>) -> Run {
    tool("alloc-sizes").args("--format csv -o -").args(options).arg("--").arg(program)
}

/// The rows of the sizes that the fixtures use and libc does not.
fn marked(output: &Output) -> impl Iterator<Item = Row> {
    let is_marked = |size| matches!((size, size % 2), (0 | 1056, _) | (1001..=1023, 1));
    output.rows().into_iter().filter(move |row| is_marked(row.number("alloc_size")))
}

fn by_size(output: &Output, column: &str) -> Vec<(u64, u64)> {
    let mut sums = BTreeMap::new();
    for row in marked(output).filter(|row| row.number(column) != 0) {
        *sums.entry(row.number("alloc_size")).or_default() += row.number(column);
    }
    sums.into_iter().collect()
}

/// Each marked row as its size, its text in `column` and its count.
fn described(output: &Output, column: &str) -> Vec<String> {
    let describe =
        |row: Row| ["alloc_size", column, "n_allocs"].map(|name| row.text(name)).join(" ");
    marked(output).map(describe).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn each_c_function_counts_once() {
    for mode in MODES {
        let output = record(mode, fixture("recording/functions")).ok();
        assert_eq!(by_size(&output, "n_allocs"), FUNCTIONS, "{mode}");
    }
    let output = record("--by size,site", fixture("recording/functions")).ok();
    assert_eq!(by_size(&output, "n_reallocs"), [(1007, 3), (1011, 4)]);
}

#[test]
fn each_operator_new_counts_once_with_the_size_that_was_asked_for() {
    let Some(operators) = optional_fixture("recording/operators") else { return };
    for mode in MODES {
        assert_eq!(by_size(&record(mode, &operators).ok(), "n_allocs"), OPERATORS, "{mode}");
    }
    assert_eq!(by_size(&record("--frees", &operators).ok(), "leaked_bytes"), [(1017, 1017)]);
}

#[test]
fn counts_are_the_same_in_front_of_an_allocator_library() {
    let Some(operators) = optional_fixture("recording/operators") else { return };
    for name in ["allocator", "jemalloc", "tcmalloc", "mimalloc"] {
        let Some(library) = optional_fixture(&format!("recording/{name}.so")) else { continue };
        // The tool itself would outgrow the fixture's allocator.
        let script = format!("LD_PRELOAD=$LD_PRELOAD:{} exec \"$0\" quietly", library.display());
        for mode in MODES {
            let run = |program| record(mode, "sh").arg("-c").arg(&script).arg(program).ok();
            assert_eq!(
                by_size(&run(fixture("recording/functions")), "n_allocs"),
                FUNCTIONS,
                "{name}"
            );
            let output = run(operators.clone());
            assert_eq!(by_size(&output, "n_allocs"), OPERATORS, "{name} {mode}");
            if mode == "--frees" {
                assert_eq!(by_size(&output, "leaked_bytes"), [(1017, 1017)], "{name}");
            }
        }
    }
}

#[test]
fn a_preloaded_allocator_stays_in_use() {
    let Some(library) = optional_fixture("recording/jemalloc.so") else { return };
    let output = record("", "cat").arg("/proc/self/maps").env("LD_PRELOAD", library).ok();
    assert!(output.stderr.contains("libjemalloc"));
}

#[test]
fn a_program_or_plugin_keeps_its_own_operator_new() {
    let Some(program) = optional_fixture("recording/own-new") else { return };
    for mode in MODES {
        // Its `new` adds 16 bytes, and its `delete` aborts on any other block.
        assert!(by_size(&record(mode, &program).ok(), "n_allocs").contains(&(1023, 4)));
        let plugin = fixture("recording/own-new.so");
        let output = record(mode, fixture("recording/stacks")).arg(plugin).ok();
        assert!(by_size(&output, "n_allocs").contains(&(1023, 3)));
    }
}

#[test]
fn threads_have_their_names_and_children_their_own_rows() {
    let output = record("--by size,thread", fixture("recording/family")).ok();
    let expected = [
        "1001 family 10",
        "1001 family 50",
        "1003 self-named 20",
        "1005 other-named 30",
        "1007 family 40",
        "1011 family 60",
        "1013 family 60",
    ];
    assert_eq!(described(&output, "thread"), expected);
    let pids: BTreeSet<u64> = marked(&output).map(|row| row.number("pid")).collect();
    assert_eq!(pids.len(), 4);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn no_inherit_leaves_children_out_but_follows_an_exec() {
    let output = record("--no-inherit", "env").arg(fixture("recording/family")).ok();
    assert_eq!(by_size(&output, "n_allocs"), [(1001, 10), (1003, 20), (1005, 30)]);
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn frees_give_the_peak_the_leaks_and_the_short_lived() {
    let output = record("--frees", fixture("recording/lifetimes")).ok();
    assert_eq!(by_size(&output, "peak_bytes"), [(1001, 10 * 1001), (1003, 100 * 1003)]);
    assert_eq!(by_size(&output, "leaked_bytes"), [(1001, 13 * 1001), (1009, 1009)]);
    assert_eq!(by_size(&output, "n_temporary"), [(1005, 7), (1007, 1)]);
}

#[test]
fn a_rust_site_is_the_users_function_and_shows_its_reallocations() {
    let rows = record("--by site", fixture("recording/vectors")).ok().rows();
    let fill = rows.iter().find(|row| row.text("site") == "vectors::fill").expect("the site");
    assert_eq!((fill.number("n_allocs"), fill.number("n_reallocs")), (900, 800));
}

fn stacks(options: &str) -> Output {
    let run = record(&format!("--by size,site {options}"), "./stacks");
    run.args("./plugin-a.so ./plugin-b.so").dir(fixture("recording")).ok()
}

#[test]
fn plugins_that_share_an_address_keep_their_own_names() {
    let expected =
        ["1001 in_handler 1", "1003 realigned 1", "1005 deep 1", "1007 from_a 3", "1007 from_b 3"];
    assert_eq!(described(&stacks(""), "site"), expected);
}

#[test]
fn stacks_reach_main_through_signals_realigned_frames_and_plugins() {
    let whole = stacks("--depth 300 --focus ^main$");
    assert_eq!(by_size(&whole, "n_allocs"), [(1001, 1), (1003, 1), (1005, 1), (1007, 6)]);
    assert!(!whole.stderr.contains("warning"), "{}", whole.stderr);
    assert_eq!(by_size(&stacks("--focus ^signalled$"), "n_allocs"), [(1001, 1)]);

    let cut = stacks("--depth 100 --focus ^main$");
    assert_eq!(by_size(&cut, "n_allocs"), [(1001, 1), (1003, 1), (1007, 6)]);
    // A few cut stacks are a figure in the summary, and many get a warning.
    let few = tool("alloc-sizes").args("--by site --depth 100 --format json -o - -- ./stacks");
    let few = few.args("./plugin-a.so ./plugin-b.so").dir(fixture("recording")).ok();
    assert_eq!(few.json()["summary"]["cut_stacks"], 1);
    assert!(stacks("--depth 1").stderr.contains("--depth"));
}

#[test]
fn a_window_leaves_out_the_start_and_ends_a_server() {
    for mode in MODES {
        let options = format!("--delay 500ms --duration 200ms {mode}");
        let counts =
            by_size(&record(&options, fixture("recording/endings")).arg("serves").ok(), "n_allocs");
        assert!(matches!(counts[..], [(1003, 1..=450)]), "{counts:?}");
    }
}

#[test]
fn a_saved_recording_gives_the_same_report() {
    let directory = scratch();
    let options = "--frees --by size,site,thread";
    let live = record(&format!("{options} --save heap.pb.gz"), fixture("recording/family"));
    let live = live.dir(&directory).ok();
    let read =
        tool("alloc-sizes").args("--format csv heap.pb.gz").args(options).dir(&directory).ok();
    assert_eq!(read.stdout, live.stdout);
    assert_eq!(by_size(&read, "n_allocs").len(), 6);
}

#[test]
fn sizes_agree_with_heaptrack_on_a_real_program() {
    let (Some(heaptrack), Some(print)) = (peer("heaptrack"), peer("heaptrack_print")) else {
        return;
    };
    let directory = scratch();
    let (command, root) = ("ls -lR crates/preload", proftally_tests::root());
    heaptrack.arg("-o").arg(directory.path().join("run")).args(command).dir(root).ok();
    let capture = std::fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    print.args("-H sizes").arg(capture).dir(&directory).ok();
    let theirs = std::fs::read_to_string(directory.path().join("sizes")).unwrap();
    let mut theirs: BTreeMap<String, u64> =
        (theirs.lines().filter_map(|line| line.split_once('\t')))
            .map(|(size, count)| (size.into(), count.parse().unwrap()))
            .collect();
    // heaptrack brings libstdc++, which sets aside a pool for exceptions.
    theirs.retain(|size, _| !["72704", "73728"].contains(&size.as_str()));

    let ours = tool("alloc-sizes").args("--format csv -o - --").args(command).dir(root).ok();
    assert_eq!(ours.sums("alloc_size", "n_allocs"), theirs);
    assert!(theirs.len() > 3);
}

#[test]
fn a_process_has_one_peak_however_many_programs_it_runs() {
    let output = record("--frees", fixture("recording/relay")).args("200 300 100").ok();
    assert_eq!(by_size(&output, "n_allocs"), [(1001, 600)]);
    assert_eq!(by_size(&output, "peak_bytes"), [(1001, 300 * 1001)]);
}

#[test]
fn a_recording_on_standard_output_has_it_to_itself() {
    let script = "\"$0\" --save - -- echo hello | \"$0\" --format csv -";
    let both = Run::new("sh").arg("-c").arg(script).arg(tool_path("alloc-sizes")).ok();
    assert!(!both.rows().is_empty() && both.stderr.contains("hello"), "{both:?}");
}

//! Names in the tools' own recordings.

use std::collections::BTreeMap;
use std::path::Path;

use proftally_tests::{Output, Run, fixture, peer, scratch, skip, tool};

use crate::reports::hitprof;

/// Samples a command by perf events, where the machine allows them.
fn sample(home: &Path, options: &str, command: impl FnOnce(Run) -> Run) -> Option<Output> {
    let output = command(hitprof(home, "-o - -e cpu-clock:u").args(options).arg("--")).ok();
    if output.stderr.contains("sampled by CPU timers") {
        skip("perf events are not allowed here");
        return None;
    }
    Some(output)
}

fn hottest(hits: BTreeMap<String, u64>) -> String {
    hits.into_iter().max_by_key(|&(_, hits)| hits).unwrap().0
}

#[test]
fn moved_code_has_its_name_and_generated_code_not_an_unloaded_librarys() {
    let home = scratch();
    for (arguments, expected) in [
        ("remap", "spin"),
        ("copy", "spin"),
        ("remap ./pages.so", "spin"),
        ("unload ./pages.so", "[unknown]"),
    ] {
        let command = |run: Run| run.dir(fixture("naming")).arg("./moves").args(arguments);
        let saved = home.path().join("moves.data");
        let options = format!("--save {}", saved.display());
        let Some(live) = sample(home.path(), &options, command) else { return };
        assert_eq!(hottest(live.sums("function", "hits")), expected, "{arguments}");
        let read = hitprof(home.path(), "moves.data").ok();
        assert_eq!(read.sums("function", "hits"), live.sums("function", "hits"), "{arguments}");
    }
}

#[test]
fn a_saved_recording_names_the_vdso_as_the_live_report_did() {
    let home = scratch();
    let command = |run: Run| run.arg(fixture("naming/clock"));
    let Some(live) = sample(home.path(), "--save clock.data", command) else { return };
    assert!(live.sums("image", "hits").contains_key("[vdso]"), "{}", live.stdout);
    let read = hitprof(home.path(), "clock.data").ok();
    assert_eq!(read.sums("function", "hits"), live.sums("function", "hits"));
    assert!(!read.stderr.contains("not known to be the running kernel's"), "{}", read.stderr);
}

#[test]
fn a_stack_that_the_kernel_cannot_copy_is_not_called_deep() {
    let command = |run: Run| run.arg(fixture("naming/fresh-stack"));
    let Some(output) = sample(scratch().path(), "--inclusive", command) else { return };
    assert!(output.stderr.contains("a page of the stack that was not in memory"), "{output:?}");
    assert!(!output.stderr.contains("deeper than"), "{output:?}");
}

#[test]
fn a_runtime_is_told_to_add_only_the_setting_that_it_lacks() {
    const ADD_IT: &str = "unless the JVM runs with";
    // Like a JVM that is killed, this one writes no map.
    let directory = scratch();
    let java = directory.path().join("java");
    std::os::unix::fs::symlink(fixture("naming/clock"), &java).unwrap();
    let said = |flags| tool("hitprof").arg("--").arg(&java).args(flags).ok().stderr;
    assert!(said("-Xmx1g").contains(ADD_IT));
    let said =
        said("-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit");
    assert!(!said.contains(ADD_IT) && said.contains("Compiler.perfmap"), "{said}");
}

#[test]
fn heaptracks_rust_names_read_as_in_the_source() {
    let Some(heaptrack) = peer("heaptrack") else { return };
    let directory = scratch();
    let source = "#[inline(never)] fn boxes() -> Vec<Box<[u8; 999]>> {
            (0..500).map(|_| Box::new([0; 999])).collect()
        }
        fn main() { std::hint::black_box(boxes()); }";
    std::fs::write(directory.path().join("app.rs"), source).unwrap();
    Run::new("rustc").args("-g app.rs").dir(&directory).ok();
    heaptrack.args("-o trace ./app").dir(&directory).ok();
    let trace = ["trace.zst", "trace.gz"].map(|name| directory.path().join(name));
    let report = tool("alloc-sizes").args("--format csv --by site");
    let calls =
        report.arg(trace.iter().find(|path| path.exists()).unwrap()).ok().sums("site", "n_allocs");
    assert_eq!(
        calls.get("app::boxes::{{closure}}").or(calls.get("app::boxes::{closure#0}")),
        Some(&500),
        "{calls:?}"
    );
}

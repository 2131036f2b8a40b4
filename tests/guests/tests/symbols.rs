//! Names and stacks.

use proftally_tests::{Output, fixture, peer, scratch};

use crate::csv;

fn hits(output: &Output, function: &str) -> u64 {
    output.sums("function", "inclusive_hits").get(function).copied().unwrap_or(0)
}

#[test]
fn moved_code_and_the_vdso_keep_their_names_in_a_saved_recording() {
    let directory = scratch();
    let saved = directory.path().join("saved.data");
    for (program, arguments, function) in [("moves", "remap", "spin"), ("clock", "", "main")] {
        let hitprof = csv("hitprof").args("-e cpu-clock:u --inclusive --save").arg(&saved);
        let live = hitprof.arg("--").arg(fixture("naming").join(program)).args(arguments).ok();
        assert!(hits(&live, function) > 0, "{live:?}");
        assert_eq!(csv("hitprof").arg("--inclusive").arg(&saved).ok().stdout, live.stdout);
    }
}

#[test]
fn a_leaf_has_its_caller_as_in_perf_with_pmu() {
    let directory = scratch();
    let perf = |arguments| peer("perf").unwrap().dir(&directory).args(arguments);
    perf("record -o perf.data -q -N -g -e cycles:u -c 2000000 --").arg(fixture("naming/leaf")).ok();
    let theirs = perf("script -i perf.data -F ip,sym").ok().stdout;
    let count =
        |function| theirs.split_whitespace().filter(|&word| word == function).count() as u64;
    let ours = csv("hitprof").args("--inclusive perf.data").dir(&directory).ok();
    assert!(hits(&ours, "leaf") > 10 && hits(&ours, "middle") >= hits(&ours, "leaf"), "{ours:?}");
    assert_eq!([hits(&ours, "leaf"), hits(&ours, "middle")], [count("leaf"), count("middle")]);
}

#[test]
fn a_shallow_stack_is_not_called_deep() {
    let hitprof = csv("hitprof").args("--inclusive -e cpu-clock:u --");
    let output = hitprof.arg(fixture("naming/fresh-stack")).ok();
    assert!(output.stderr.contains("not in memory"), "{output:?}");
    assert!(!output.stderr.contains("deeper than"), "{output:?}");
}

#[test]
fn the_kernel_and_its_modules_have_their_names_as_root() {
    // The guest's files come through 9p, whose modules call one another for each request.
    let directory = scratch();
    let saved = directory.path().join("saved.data");
    let hitprof = csv("hitprof").args("--inclusive -e 9p:9p_client_req --save").arg(&saved);
    let live = hitprof.args("-- cksum").arg(fixture("naming/fresh-stack")).ok();
    let rows = live.rows();
    let places: Vec<_> = rows.iter().map(|row| (row.text("image"), row.text("function"))).collect();
    for place in [("[9p]", "v9fs_file_open"), ("[9pnet]", "p9_client_rpc")] {
        assert!(places.contains(&place), "{live:?}");
    }
    for image in ["[9p]", "[9pnet]", "[netfs]"] {
        assert!(!places.contains(&(image, "[unknown]")), "{live:?}");
    }
    // Its kallsyms lacks `_text`. Elsewhere, reading kallsyms again is not worth a guest's time.
    if cfg!(target_arch = "aarch64") {
        assert_eq!(csv("hitprof").arg("--inclusive").arg(&saved).ok().stdout, live.stdout);
    }
}

#[test]
fn a_stack_of_200_kib_is_whole() {
    for (options, program) in
        [("-e cpu-clock:u", "code/deep"), ("--whole-stacks", "code/deep-no-pointers")]
    {
        let hitprof = csv("hitprof").args("--inclusive").args(options).arg("--");
        let output = hitprof.arg(fixture(program)).args("50 20").ok();
        let spinning = hits(&output, "spin_left") + hits(&output, "spin_right");
        assert!(spinning > 0 && hits(&output, "_start") >= spinning, "{output:?}");
        assert!(hits(&output, "left") >= hits(&output, "spin_left"), "{output:?}");
    }
}

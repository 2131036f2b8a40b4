//! Small files that stand for huge ones are refused at a stated limit, and large honest ones are not.

use std::fmt::Write;

use crate::pprof_writer::Pprof;
use crate::reported::Capture;

const TOO_LARGE: &str = "pass the limit of 64 MiB";

#[test]
fn many_events_in_each_sample_are_refused() {
    let types: Vec<String> = (0..2000).map(|event| format!("e{event}/count")).collect();
    let (mut dense, mut sparse) = (Pprof::new(&types.join(" ")), Pprof::new(&types.join(" ")));
    for sample in 0..100 {
        let mut values = vec![0; types.len()];
        values[sample] = 1;
        sparse = sparse.sample(&format!("f{sample}"), &values);
        dense = dense.sample(&format!("f{sample}"), &vec![1; types.len()]);
    }
    assert!(Capture::of(dense.file()).refusal("hitprof").contains("the limit of 32 values"));
    assert_eq!(Capture::of(sparse.file()).totals("hitprof", ["hits", "weight"]), [100, 100]);
}

#[test]
fn a_long_name_at_many_locations_is_refused() {
    let profile =
        |locations| Pprof::new("samples/count").samples_in(&"n".repeat(500_000), locations);
    assert!(Capture::of(profile(3000).file()).refusal("hitprof").contains(TOO_LARGE));
    assert_eq!(Capture::of(profile(10).file()).totals("hitprof", ["hits", "weight"]), [10, 10]);
}

#[test]
fn deep_inlining_in_a_deep_stack_is_refused() {
    let stack = |depth| vec![["f"; 3000].join("<"); depth].join(";");
    let capture =
        |depth| Capture::of(Pprof::new("samples/count").sample(&stack(depth), &[1]).file());
    let command = "pprof-write --format folded --inline";
    assert!(capture(2000).refusal(command).contains(TOO_LARGE));
    assert_eq!(capture(3).run(command).ok().stdout.matches('f').count(), 9000);
}

#[test]
fn a_long_name_in_a_text_format_is_refused_too() {
    let name = "n".repeat(500_000);
    let mut heaptrack = format!("v 10400 2\ns {name}\n");
    for address in 1..3000 {
        writeln!(heaptrack, "i {address:x} 0 1").unwrap();
    }
    assert!(Capture::of(heaptrack).refusal("alloc-sizes --by site").contains(TOO_LARGE));
    let stack = " 0x1".repeat(3000);
    let java =
        format!("--- heapz 1 ---\nformat = java\nresolution = bytes\n8 1 @{stack}\n0x1 {name}\n");
    assert!(Capture::of(java).refusal("alloc-sizes --by site").contains(TOO_LARGE));
}

//! Sampling through perf events.

#[path = "../../tests/live/fault_samples.rs"]
mod fault_samples;

use std::fs;

use proftally_tests::{Output, Run, fixture, peer, scratch, tool_path};

use crate::csv;
use fault_samples::{EVERY_FAULT, faults, hitprof_seeing, mock_hybrid, weights_in_fault};

const DEVICES: &str = "/sys/bus/event_source/devices";

/// Every guest that runs the general tests allows them.
fn has_perf_events() -> bool {
    true
}

/// Runs `hitprof` under the soft limits of an ordinary user on an older distribution.
fn assert_faults_have_their_stacks() {
    let limited = Run::new("prlimit").args("--memlock=65536 --nofile=1024:4096");
    let hitprof = limited.arg(tool_path("hitprof")).args("--format csv -o - --inclusive");
    // So few stack dumps fit in a ring even if nobody empties it.
    let output = faults(hitprof.args("-e page-faults/period=100/"), "even 500 odd 300").ok();
    let hits = output.sums("function", "inclusive_hits");
    assert!((7..=9).contains(&hits["fault"]) && hits["main"] >= hits["fault"], "{output:?}");
    assert!(hits["take_faults"] >= hits["fault"] && !output.stderr.contains("dropped"));

    let output =
        faults(csv("hitprof").arg("--no-stacks").args(EVERY_FAULT), "even 500 odd 200").ok();
    assert_eq!(weights_in_fault(&output)[0].1, 700);
}

#[test]
fn faults_have_their_stacks() {
    assert_faults_have_their_stacks();
}

#[test]
fn faults_have_their_stacks_with_64_cpus() {
    assert_faults_have_their_stacks();
}

#[test]
fn faults_have_their_stacks_with_large_pages() {
    assert_faults_have_their_stacks();
}

#[test]
fn children_can_be_left_out() {
    let script = format!("{} 300; exec {0} 20", fixture("sampling/faults").display());
    let hitprof = csv("hitprof").args("--no-inherit --no-stacks").args(EVERY_FAULT);
    assert_eq!(weights_in_fault(&hitprof.args("-- sh -c").arg(script).ok())[0].1, 20);
}

const ROUNDS: &str = "60";

/// What `perf stat` counts for the fixture, on a counter of its own.
fn instructions_in_split() -> f64 {
    let perf = peer("perf").unwrap().args("stat -x , -e instructions:u --");
    let said = perf.arg(fixture("guests/split")).arg(ROUNDS).ok().stderr;
    said.split(',').next().unwrap().parse().unwrap()
}

fn sample_split(hitprof: Run) -> Output {
    hitprof.arg("--no-stacks").arg("--").arg(fixture("guests/split")).arg(ROUNDS).ok()
}

#[track_caller]
fn assert_near(weight: u64, expected: f64) {
    assert!((weight as f64 / expected - 1.0).abs() < 0.1, "{weight} is not near {expected}");
}

#[test]
fn ten_events_on_seven_counters_are_scaled_with_pmu() {
    let instructions = instructions_in_split();
    let directory = scratch();
    let events: Vec<_> = (0..10).map(|i| format!("instructions/period={}/", 500_000 + i)).collect();
    let hitprof = || csv("hitprof").dir(&directory);
    for saved in ["x.data", "x.pb.gz"] {
        let live =
            sample_split(hitprof().arg("-e").arg(events.join(",")).args("--save").arg(saved));
        assert!(live.stderr.contains("scaled up") && live.stderr.contains("estimates"), "{live:?}");
        let weights = live.sums("event", "weight");
        assert_eq!(weights.len(), 10);
        for &weight in weights.values() {
            assert_near(weight, instructions);
        }
        let again = hitprof().arg(saved).ok();
        assert_eq!(again.sums("event", "weight"), weights);
        assert!(again.stderr.contains("estimates"), "{again:?}");
    }
}

#[test]
fn events_with_counters_of_their_own_are_not_scaled_with_pmu() {
    // QEMU raises a counter's interrupt on time only while `cycles` is sampled as often.
    let output = sample_split(csv("hitprof").args("-e cycles:P,inst_retired:D"));
    assert!(
        !output.stderr.contains("estimates") && !output.stderr.contains("stand for"),
        "{output:?}"
    );
    let weights = output.sums("event", "weight");
    assert!(weights["cycles:Pu"] > 0, "{weights:?}");
    assert_near(weights["inst_retired:Du"], instructions_in_split());
}

/// The fixture runs 300 million instructions.
#[test]
fn samples_that_miss_most_of_the_count_are_pointed_out_with_pmu() {
    let said = sample_split(csv("hitprof").args("-e instructions/period=1000000000/")).stderr;
    assert!(said.contains("stand for 0 of the 30"), "{said}");
}

/// The guest's one PMU stands for both types of core.
#[test]
fn time_on_the_other_type_of_core_is_not_multiplexing_with_pmu() {
    let mut pmus = fs::read_dir(DEVICES).unwrap().map(|entry| entry.unwrap().path());
    let core = pmus.find(|pmu| pmu.join("cpus").exists()).unwrap();
    let pmu_type = fs::read_to_string(core.join("type")).unwrap();
    let devices = scratch();
    mock_hybrid(devices.path(), &pmu_type, "inst_retired", "event=0x8");
    let events = "-e instructions/period=500000/ -e cycles/period=500000/ --no-stacks";
    let split = format!("{} {ROUNDS}", fixture("guests/split").display());
    let script = format!("taskset -c 0 {split}; taskset -c 1 {split}; taskset -c 1 {split}");
    let output =
        hitprof_seeing(devices.path(), DEVICES).args(events).args("-- sh -c").arg(script).ok();
    assert!(!output.stderr.contains("estimates"), "{output:?}");
    let (weights, instructions) = (output.sums("event", "weight"), instructions_in_split());
    assert_eq!(weights.len(), 4, "{weights:?}");
    assert_near(weights["cpu_core/instructions,period=500000/u"], instructions);
    assert_near(weights["cpu_atom/instructions,period=500000/u"], 2.0 * instructions);
}

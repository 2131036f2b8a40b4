//! Samples of a known number of page faults. The guests run these too, on other kernels.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use proftally_tests::{Output, Run, fixture, scratch, skip, tool, tool_path};

use super::has_perf_events;

pub(crate) const EVERY_FAULT: &str = "-e page-faults/period=1/";

/// Adds the fixture and its steps to a tool's command line.
pub(crate) fn faults(run: Run, steps: &str) -> Run {
    run.arg("--").arg(fixture("sampling/faults")).args(steps)
}

/// The event and the weight of each row of the fixture's function `fault`.
pub(crate) fn weights_in_fault(output: &Output) -> Vec<(String, u64)> {
    let rows = output.rows().into_iter().filter(|row| row.text("function") == "fault");
    let mut weights: Vec<_> =
        rows.map(|row| (row.text("event").to_owned(), row.number("weight"))).collect();
    weights.sort();
    weights
}

/// `hitprof` writing CSV, in a mount namespace in which `mock` hides `real`.
pub(crate) fn hitprof_seeing(mock: &Path, real: &str) -> Run {
    let script = r#"mount --bind "$1" "$2" && shift 2 && exec "$@""#;
    let unshare = Run::new("unshare").args("--map-root-user --mount sh -c").arg(script).arg("sh");
    unshare.arg(mock).arg(real).arg(tool_path("hitprof")).args("--format csv -o -")
}

/// Describes a hybrid processor whose even CPUs are `cpu_core` and whose odd ones are `cpu_atom`.
/// Both PMUs have this `type` and this one event.
pub(crate) fn mock_hybrid(devices: &Path, pmu_type: &str, event: &str, terms: &str) {
    for (name, first) in [("cpu_core", 0), ("cpu_atom", 1)] {
        let cpus: Vec<_> = (first..1024).step_by(2).map(|cpu| cpu.to_string()).collect();
        let event = format!("events/{event}");
        for (path, content) in [
            ("type", pmu_type),
            ("cpus", &cpus.join(",")),
            ("format/event", "config:0-15"),
            (&event, terms),
        ] {
            let path = devices.join(name).join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
    }
}

pub(crate) fn has_two_cpus() -> bool {
    let has_two = Run::new(fixture("sampling/faults")).args("even odd").output().status == Some(0);
    if !has_two {
        skip("there is only one CPU");
    }
    has_two
}

fn can_mock_sysfs() -> bool {
    let empty = scratch();
    let can = hitprof_seeing(empty.path(), "/sys/bus").arg("--help").output().status == Some(0);
    if !can {
        skip("user namespaces are forbidden here");
    }
    can
}

/// The hits and the lost samples of a report on one event.
pub(crate) fn hits_and_lost(report: &Output) -> (u64, u64) {
    let number = |label: &str| {
        let after = report.stdout.split_once(label).unwrap().1;
        after.split_whitespace().next().unwrap().parse().unwrap()
    };
    (number("total ticks:"), number("dropped ticks:"))
}

/// The ring holds at most 128 stack dumps, and no record follows on that CPU to tell of the loss.
#[test]
fn a_loss_at_the_very_end_is_counted() {
    if !has_perf_events() || !has_two_cpus() {
        return;
    }
    let hitprof = tool("hitprof").args("--format classic -o - --stacks").args(EVERY_FAULT);
    let report = faults(hitprof, "even stop 5000 odd continue").ok();
    let (hits, lost) = hits_and_lost(&report);
    assert!(lost >= 5000 - 128 && (5000..5300).contains(&(hits + lost)), "{report:?}");
}

#[test]
fn each_type_of_core_is_sampled_under_its_own_name() {
    if !has_perf_events() || !has_two_cpus() || !can_mock_sysfs() {
        return;
    }
    let devices = scratch();
    // These are the numbers of the software PMU and of its page faults.
    mock_hybrid(devices.path(), "1", "touches", "event=0x2");
    let hitprof = hitprof_seeing(devices.path(), "/sys/bus/event_source/devices");
    // 5 is minor faults, since some kernels give the samples of two equal software events one id.
    let run = hitprof.args("--no-stacks -e touches/period=1/u -e cpu_atom/event=5,period=1/uP");
    let expected = [
        ("cpu_atom/event=5,period=1/uP".to_owned(), 200),
        ("cpu_atom/touches,period=1/u".to_owned(), 200),
        ("cpu_core/touches,period=1/u".to_owned(), 500),
    ];
    assert_eq!(weights_in_fault(&faults(run, "even 500 odd 200").ok()), expected);
}

/// As in a container under lxcfs.
#[test]
fn cpus_that_the_online_list_leaves_out_are_sampled() {
    if !has_perf_events() || !has_two_cpus() || !can_mock_sysfs() {
        return;
    }
    let directory = scratch();
    let online = directory.path().join("online");
    fs::write(&online, "0\n").unwrap();
    let hitprof = hitprof_seeing(&online, "/sys/devices/system/cpu/online");
    let output = faults(hitprof.arg("--no-stacks").args(EVERY_FAULT), "even 500 odd 200").ok();
    assert_eq!(weights_in_fault(&output)[0].1, 700);
}

#[test]
fn a_saved_perf_data_is_private_and_keeps_both_clocks() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    let hitprof = || tool("hitprof").dir(&directory).args("--format json -o -");
    let wall_clock = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as u64;
    let before = wall_clock();
    let live = faults(hitprof().args("--save x.data").args(EVERY_FAULT), "10").ok().json();
    let after = wall_clock();
    let saved = hitprof().arg("x.data").ok().json();
    for time in ["clock_start_ns", "elapsed_ns"] {
        assert!(live["summary"][time].is_u64(), "{live}");
        assert_eq!(saved["summary"][time], live["summary"][time], "{time}");
    }
    let path = directory.path().join("x.data");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

    // `HEADER_CLOCK_DATA` is the last section: a version, the clock's id and its two times.
    let file = fs::read(path).unwrap();
    let word = |from_end| u64::from_ne_bytes(*file[file.len() - from_end..].first_chunk().unwrap());
    assert!((before..after).contains(&word(16)));
    assert_eq!(word(8), live["summary"]["clock_start_ns"]);
}

use std::fs;

use tempfile::TempDir;

use super::*;

/// A folder of PMUs with these files, a line each: the path, a blank and the content.
fn devices(files: &str) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for line in files.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (path, content) = line.split_once(' ').unwrap();
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{content}\n")).unwrap();
    }
    root
}

/// The event's number is split over two ranges of bits, as on AMD.
const ONE_CORE_TYPE: &str = "
    cpu/type 4
    cpu/format/event config:0-7,32-35
    cpu/format/umask config:8-15
    cpu/format/edge config:18
    cpu/format/ldlat config1:0-15
    cpu/format/filter config2:4-7
    cpu/events/mem-loads event=0xcd,umask=0x1,ldlat=3
    cpu/events/by-core event=0x2,umask=?
    cpu/events/slots event=0x3c
    cpu/events/slots.scale 4
    msr/type 10
    msr/format/event config:0-63
    msr/events/smi event=0x04
    power/type 9
    power/cpumask 0
    power/format/event config:0-7
    power/events/energy-pkg event=0x02";

const INTEL_HYBRID: &str = "
    cpu_core/type 4
    cpu_core/cpus 0-3
    cpu_core/format/event config:0-7
    cpu_core/events/mem-stores event=0xcd
    cpu_core/events/slots event=0x4
    cpu_atom/type 10
    cpu_atom/cpus 4-5,8
    cpu_atom/format/event config:0-7
    cpu_atom/events/mem-stores event=0xd0";

#[track_caller]
fn expand(name: &str, files: &str) -> Vec<Event> {
    parse::events(name, devices(files).path()).unwrap()
}

#[track_caller]
fn one(name: &str) -> Event {
    let [event] = expand(name, ONE_CORE_TYPE).try_into().unwrap();
    event
}

/// The name, `type` and `config` of each event.
fn described(name: &str, files: &str) -> Vec<String> {
    let describe = |e: &Event| format!("{} {} {:#x}", e.name, e.source.number(), e.configs[0]);
    expand(name, files).iter().map(describe).collect()
}

/// The numbers are those that `perf stat -vv -e NAME` prints.
#[test]
fn names_have_the_kernels_numbers() {
    for (name, source, config) in [
        ("cpu-cycles", Source::Hardware, 0),
        ("branch-misses", Source::Hardware, 5),
        ("ref-cycles:ppu", Source::Hardware, 9),
        ("cs", Source::Software, 3),
        ("major-faults/period=1/", Source::Software, 6),
        ("L1-dcache-load-misses", Source::Cache, 0x10000),
        ("dTLB-stores", Source::Cache, 0x103),
        ("r01c2", Source::Raw, 0x1c2),
        ("cpu/instructions/", Source::Hardware, 1),
        ("cpu/r1a8/", Source::Raw, 0x1a8),
        ("smi", Source::Pmu(10), 4),
        ("msr/SMI/", Source::Pmu(10), 4),
    ] {
        let event = one(name);
        assert_eq!((&*event.name, event.source, event.configs[0]), (name, source, config));
        assert_eq!(event.cpus, None);
    }
}

#[test]
fn terms_fill_the_bits_that_sysfs_gives() {
    for (name, configs) in [
        ("cpu/event=0x28f,umask=3,edge/", [0x2_0004_038f, 0, 0, 0]),
        ("cpu/config=7,config1=8,config2=9,config3=10/", [7, 8, 9, 10]),
        ("mem-loads", [0x1cd, 3, 0, 0]),
        ("cpu/ldlat=30,mem-loads,filter=0xf/P", [0x1cd, 30, 0xf0, 0]),
        ("mem-loads/ldlat=4/", [0x1cd, 4, 0, 0]),
        ("cpu/by-core,umask=5/", [0x502, 0, 0, 0]),
    ] {
        let event = one(name);
        assert_eq!((event.source, event.configs), (Source::Raw, configs), "{name}");
    }
    assert_eq!(one("cpu/event=1,name=mine/").name, "mine");
}

#[test]
fn modifiers_and_rates() {
    let event = one("faults/period=7/upp");
    assert!(event.in_user && !event.in_kernel);
    assert_eq!((event.period, event.modifiers.precision), (Some(7), 2));
    assert_eq!(one("cycles/freq=99/").frequency, Some(99));
    assert!(!one("cycles:k").in_user && !one("cycles:h").in_kernel && !one("smi:u").in_kernel);
    let event = one("cycles:PHDIeW");
    let expected = Modifiers {
        exclude_idle: true,
        exclude_guest: true,
        pinned: true,
        exclusive: true,
        max_precision: true,
        ..Modifiers::default()
    };
    assert!(event.in_user && event.in_kernel && event.is("cycles"));
    assert_eq!(event.modifiers, expected);
    assert!(one("cycles:G").modifiers.exclude_host && !one("cycles:GH").modifiers.exclude_host);
}

/// As in the kernel's `tools/perf/Documentation/intel-hybrid.txt`.
#[test]
fn a_hardware_event_is_opened_on_each_type_of_core() {
    for (name, expected) in [
        ("cycles:P", &["cpu_atom/cycles/P 0 0xa00000000", "cpu_core/cycles/P 0 0x400000000"][..]),
        ("LLC-loads", &["cpu_atom/LLC-loads/ 3 0xa00000002", "cpu_core/LLC-loads/ 3 0x400000002"]),
        ("r1a", &["cpu_atom/r1a/ 10 0x1a", "cpu_core/r1a/ 4 0x1a"]),
        ("r1a/name=x/", &["cpu_atom/x/ 10 0x1a", "cpu_core/x/ 4 0x1a"]),
        ("mem-stores:u", &["cpu_atom/mem-stores/u 10 0xd0", "cpu_core/mem-stores/u 4 0xcd"]),
        ("slots", &["cpu_core/slots/ 4 0x4"]),
        ("cpu_atom/instructions/", &["cpu_atom/instructions/ 0 0xa00000001"]),
        ("page-faults", &["page-faults 1 0x2"]),
    ] {
        assert_eq!(described(name, INTEL_HYBRID), expected);
    }
    let [atom, core] = expand("cycles/period=9/", INTEL_HYBRID).try_into().unwrap();
    assert_eq!((atom.cpus, core.cpus), (Some(vec![4, 5, 8]), Some(vec![0, 1, 2, 3])));
    assert_eq!((&*core.name, core.period), ("cpu_core/cycles,period=9/", Some(9)));
}

#[test]
fn arm_cores_use_their_own_events_only_where_there_are_two_types() {
    let pmu = |name: &str, number: u32, cpus: &str| {
        format!(
            "{name}/type {number}\n{name}/cpus {cpus}\n{name}/format/event config:0-15\n\
             {name}/events/cpu_cycles event=0x0011\n"
        )
    };
    let little = pmu("armv8_cortex_a55", 8, "0-3");
    assert_eq!(described("cycles", &little), ["cycles 0 0x0"]);
    assert_eq!(
        described("cycles", &(little + &pmu("armv8_cortex_a76", 9, "4-7"))),
        ["armv8_cortex_a55/cycles/ 8 0x11", "armv8_cortex_a76/cycles/ 9 0x11"]
    );
}

#[test]
fn nonsense_is_refused_with_its_cause() {
    let devices = devices(ONE_CORE_TYPE);
    for (name, cause) in [
        ("", "unknown event"),
        ("cylces:u", "unknown event \"cylces\""),
        ("r", "unknown event"),
        ("gpu/event=1/", "unknown event \"gpu\""),
        ("slots.scale", "unknown event"),
        ("cycles:x", "modifier 'x'"),
        ("cs/period=1/S", "modifier 'S'"),
        ("cs/period=0/", "from 1"),
        ("cs/period=1", "two slashes"),
        ("{cycles", "grouped"),
        ("cpu/a=1/", "one of edge, event, filter, ldlat, umask, period"),
        ("cpu/event=0x1000/", "12 bit"),
        ("cpu/event=x/", "takes a number"),
        ("cpu/by-core/", "needs umask=VALUE"),
        ("cpu/cycles,edge/", "PMU's own events"),
        ("cpu/cycles,mem-loads/", "second event"),
        ("slots", "cpu/event=0x3c/"),
        ("energy-pkg", "whole machine"),
    ] {
        let error = parse::events(name, devices.path()).unwrap_err();
        assert!(error.contains(cause), "{name}: {error}");
    }
}

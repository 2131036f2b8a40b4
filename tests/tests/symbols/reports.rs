//! The same through `hitprof`, on profiles made of the fixture's addresses and on real recordings.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use proftally_tests::{
    Output, Run, fixture, optional_fixture, peer, scratch, skip, tool, tool_path,
};

use crate::builds::WITH_LINES;
use crate::finding::{build_id_path, install};
use crate::probes::Probes;

/// `hitprof` with `home` for its home and no other cache.
pub(crate) fn hitprof(home: &Path, arguments: &str) -> Run {
    let unset = ["XDG_CACHE_HOME", "DEBUGINFOD_CACHE_PATH", "PERF_BUILDID_DIR"];
    let run = unset.iter().fold(tool("hitprof"), |run, name| run.env(name, ""));
    run.env("HOME", home).dir(home).args("--format csv").args(arguments)
}

/// Hits by `function:line`.
fn lines(output: &Output) -> BTreeMap<String, u64> {
    let mut hits = BTreeMap::new();
    for row in output.rows() {
        let key = format!("{}:{}", row.text("function"), row.text("line"));
        *hits.entry(key).or_default() += row.number("hits");
    }
    hits
}

/// Writes a gperftools profile with other hits on each probe, and returns them by innermost line.
fn write_profile(probes: &Probes, path: &Path) -> BTreeMap<String, u64> {
    let mut words = vec![0, 3, 0, 10_000, 0];
    let mut truth = BTreeMap::new();
    for ((address, chain), hits) in probes.facts("return").into_iter().zip(1..) {
        words.extend([hits, 1, address - 1]);
        *truth.entry(chain.split(' ').next().unwrap().to_owned()).or_default() += hits;
    }
    words.extend([0, 1, 0]);
    let mut bytes: Vec<_> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(probes.lines("map").flat_map(|line| line.bytes().chain(*b"\n")));
    fs::write(path, bytes).unwrap();
    truth
}

#[test]
fn every_build_gives_the_same_table() {
    let home = scratch();
    let mut first = None;
    for probes in WITH_LINES.split(' ').filter_map(Probes::of) {
        let truth = write_profile(&probes, &home.path().join("cpu.prof"));
        let run = hitprof(home.path(), "--by line --inline cpu.prof --debug-dir");
        let table = lines(&run.arg(probes.program.with_file_name("debug")).ok());
        assert_eq!(table, truth, "{:?}", probes.program);
        assert_eq!(table, *first.get_or_insert(truth), "{:?}", probes.program);
    }
}

#[test]
fn debug_files_are_found_in_the_caches_of_perf_and_debuginfod() {
    let Some(probes) = Probes::of("stripped") else { return };
    let by_id = build_id_path(&probes);
    let id = by_id.replace(".build-id", "").replace('/', "");
    for place in
        [format!(".debug/{by_id}/debug"), format!(".cache/debuginfod_client/{id}/debuginfo")]
    {
        let home = scratch();
        let truth = write_profile(&probes, &home.path().join("cpu.prof"));
        let report = || hitprof(home.path(), "--by line --inline cpu.prof").ok();
        let advice = report().stderr;
        assert!(
            advice.contains("100.0%") && advice.contains("stripped") && advice.contains(&id),
            "{advice}"
        );
        install(&probes.program.with_file_name("pie.only-debug"), &home.path().join(place));
        assert_eq!(lines(&report()), truth);
    }
}

#[test]
fn the_reason_for_unknown_names_comes_with_its_remedy() {
    let Some(stripped) = optional_fixture("symbols/library-stripped.so") else { return };
    let home = scratch();
    for (path, inode, advice) in [
        (stripped.to_str().unwrap(), 0, "is stripped; install its debug package"),
        (stripped.to_str().unwrap(), 1, "is another one; pass --sysroot or --debug-dir"),
        ("/gone", 0, "/gone was not found; pass --sysroot"),
    ] {
        let words: [u64; 11] = [0, 3, 0, 10_000, 0, 1, 1, 0x1010, 0, 1, 0];
        let mut bytes = words.map(u64::to_le_bytes).concat();
        bytes.extend(format!("1000-2000 r-xp 00000000 00:00 {inode} {path}\n").bytes());
        fs::write(home.path().join("cpu.prof"), bytes).unwrap();
        let said = hitprof(home.path(), "cpu.prof").ok().stderr;
        assert!(said.contains("100.0% is unknown in") && said.contains(advice), "{said}");
    }
}

#[test]
fn a_debug_file_that_cannot_be_mapped_is_not_called_missing() {
    let Some(probes) = Probes::of("stripped") else { return };
    let home = scratch();
    write_profile(&probes, &home.path().join("cpu.prof"));
    // A sparse file, and larger than the address space that the tool may use.
    fs::File::create(home.path().join("stripped.debug")).unwrap().set_len(64 << 30).unwrap();
    let limited =
        Run::new("prlimit").arg(format!("--as={}", 32u64 << 30)).arg(tool_path("hitprof"));
    let said = limited.args("--debug-dir . cpu.prof").dir(&home).ok().stderr;
    assert!(said.contains("stripped.debug cannot be read") && !said.contains("install"), "{said}");
}

/// `perf` with `home` for its home and its directory.
fn perf(home: &Path, arguments: &str) -> Option<Run> {
    Some(peer("perf")?.env("HOME", home).dir(home).args(arguments))
}

/// Records into `perf.data`, where the machine allows it.
fn record(home: &Path, options: &str, command: &str) -> Option<()> {
    let record = format!("record -o perf.data -e cpu-clock:u -F 1000 {options}");
    if perf(home, &record)?.args("-N -B true").output().status != Some(0) {
        skip("perf may not record here");
        return None;
    }
    perf(home, &record)?.args(command).ok();
    Some(())
}

/// `perf report`'s hits for each function.
fn perf_hits(home: &Path) -> BTreeMap<String, u64> {
    let arguments =
        "report -i perf.data --stdio -q --no-children --no-inline -g none -F sample,sym";
    let mut hits = BTreeMap::new();
    for line in perf(home, arguments).unwrap().ok().stdout.lines() {
        if let Some((count, function)) = line.split_once("[.]") {
            *hits.entry(function.trim().to_owned()).or_default() +=
                count.trim().parse::<u64>().unwrap();
        }
    }
    hits
}

#[test]
fn a_recording_agrees_with_perf_and_outlives_its_files() {
    const FILES: [&str; 3] = ["lives", "spin_a.so", "spin_b.so"];
    const SPINNERS: [&str; 4] = ["spin_a", "spin_b", "in_child", "in_handler"];
    let home = scratch();
    let home = home.path();
    for file in FILES {
        fs::copy(fixture(&format!("symbols/{file}")), home.join(file)).unwrap();
    }
    let Some(()) = record(home, "--call-graph dwarf,32768", "./lives") else { return };
    let theirs = perf_hits(home);
    // From here on they are only in perf's cache.
    FILES.iter().for_each(|file| fs::remove_file(home.join(file)).unwrap());
    let ours = hitprof(home, "perf.data").ok().sums("function", "hits");
    for function in SPINNERS {
        assert_eq!(ours[function], theirs[function], "{function}");
        let focused = hitprof(home, "--inclusive perf.data --focus").arg(function).ok();
        let inclusive = focused.sums("function", "inclusive_hits");
        assert_eq!(inclusive["_start"], inclusive[function], "{function}");
    }
}

#[test]
fn nodes_generated_code_agrees_with_perf() {
    const SCRIPT: &str = "require('fs').writeFileSync('pid', `${process.pid}`);
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2) }
        while (process.cpuUsage().user < 300000) fib(25)";
    let home = scratch();
    let home = home.path();
    let Some(_) = peer("node") else { return };
    fs::write(home.join("fib.js"), SCRIPT).unwrap();
    let Some(()) = record(home, "-N", "node --perf-basic-prof fib.js") else { return };
    let (ours, theirs) =
        (hitprof(home, "perf.data").ok().sums("function", "hits"), perf_hits(home));
    let pid = fs::read_to_string(home.join("pid")).unwrap();
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap();
    let in_fib = |hits: BTreeMap<String, u64>| {
        hits.into_iter()
            .filter(|(name, _)| name.contains("fib "))
            .map(|(_, hits)| hits)
            .sum::<u64>()
    };
    let ours = in_fib(ours);
    assert!(ours > 0);
    assert_eq!(ours, in_fib(theirs));
}

#[test]
fn libc_has_the_same_lines_from_the_cache_even_if_that_is_damaged() {
    let home = scratch();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let is_code = |line: &&str| line.contains(" r-xp ") && line.contains("/libc.so");
    let Some(map) = maps.lines().find(is_code) else { return skip("libc has another name") };
    let mut bounds = map.split(['-', ' ']).map(|bound| u64::from_str_radix(bound, 16).unwrap());
    let addresses = (bounds.next().unwrap()..bounds.next().unwrap()).step_by(20_000);
    let mut words = vec![0, 3, 0, 10_000, 0];
    words.extend(addresses.flat_map(|address| [1, 1, address]).chain([0, 1, 0]));
    let bytes = words.into_iter().flat_map(u64::to_le_bytes).chain(map.bytes()).chain(*b"\n");
    fs::write(home.path().join("cpu.prof"), bytes.collect::<Vec<_>>()).unwrap();

    let report = || hitprof(home.path(), "--by line --inline cpu.prof").ok().stdout;
    let truth = report();
    if !truth.contains("malloc.c") && !truth.contains("vfprintf") {
        return skip("libc's debug file is not installed");
    }
    let cache = home.path().join(".cache/proftally/libc-debug-line");
    let sound = fs::read(&cache).unwrap();
    assert_eq!(report(), truth);
    let mut zeroed = sound.clone();
    zeroed[..sound.len() / 2].fill(0);
    for damaged in [&zeroed[..], &sound[..sound.len() / 2], &[]] {
        fs::write(&cache, damaged).unwrap();
        assert_eq!(report(), truth);
        assert!(fs::read(&cache).unwrap() == sound);
    }
}

//! Files from each real producer give the numbers of its own reader, or those known by construction.

use std::fs;

use proftally_tests::{fixture, optional_fixture, scratch, shared};

use super::*;

#[test]
fn public_gperftools_files_give_the_totals_of_pprof() {
    let cases = [
        ("cppbench.cpu", "hitprof", [("hits", 712), ("weight", 7_120_000_000)]),
        ("go.crc32.cpu", "hitprof", [("hits", 211), ("weight", 2_110_000_000)]),
        ("cppbench.heap", "alloc-sizes", [("n_allocs", 41_063), ("total_alloc", 80_935_293)]),
        ("cppbench.contention", "contention", [("waits", 3500), ("wait_ns", 690_508_213)]),
    ];
    let directory = scratch();
    let converted = directory.path().join("converted.pb.gz");
    for (file, name, totals) in cases {
        let Some(capture) = shared(&format!("gperftools/{file}")) else { return };
        tool("pprof-write").arg(&capture).arg("-o").arg(&converted).ok();
        for (column, expected) in totals {
            assert_eq!(total(name, &capture, column), expected, "{file}");
            assert_eq!(total(name, &converted, column), expected, "{file}, converted");
        }
    }
}

#[test]
fn sizes_equal_heaptrack_print_on_python() {
    let directory = scratch();
    let Some(python) = peer("python3") else { return };
    let python = python.arg("-c").arg("import sys; print(sys.executable)").ok().stdout;
    let command = [python.trim(), "-S", "-c", "[str(n) * (n % 90) for n in range(30000)]"];
    let Some(capture) = heaptrack(directory.path(), "python", &command) else { return };
    let Some(print) = peer("heaptrack_print") else { return };
    let histogram = directory.path().join("histogram");
    print.arg("-H").arg(&histogram).arg(&capture).ok();
    let histogram = fs::read_to_string(histogram).unwrap();
    let rows = histogram.lines().map(|line| line.split_once('\t').unwrap());
    let expected: Sums = rows.map(|(size, count)| (size.into(), count.parse().unwrap())).collect();
    assert!(expected.values().sum::<u64>() > 60_000);
    assert_eq!(sums("alloc-sizes", &capture, "", "alloc_size", "n_allocs"), expected);
}

#[test]
fn heaptrack_gives_peak_leaked_and_temporary_by_site() {
    let directory = scratch();
    let program = fixture("producers/blocks");
    let Some(capture) = heaptrack(directory.path(), "blocks", &[program.to_str().unwrap()]) else {
        return;
    };
    for capture in [convert(&[&capture], "", "blocks.pb.gz"), capture] {
        let rows =
            tool("alloc-sizes").arg(&capture).args("--frees --by site --format csv").ok().rows();
        let site = |name| {
            let row = rows.iter().find(|row| row.text("site") == name).unwrap();
            assert!(row.text("file").ends_with("blocks.c"));
            ["n_allocs", "peak_bytes", "leaked_bytes", "n_temporary"].map(|it| row.number(it))
        };
        assert_eq!(site("temporary"), [1000, 0, 0, 1000]);
        assert_eq!(site("leak"), [7, 7 * 4096, 7 * 4096, 0]);
        assert_eq!(site("peak"), [50, 50 * 20480, 0, 1]);
    }
}

#[test]
fn go_profiles_give_the_totals_of_pprof() {
    let Some(program) = optional_fixture("producers/go-profiles") else { return };
    let directory = scratch();
    Run::new(program).dir(&directory).ok();
    let file = |name: &str| directory.path().join(name);
    let heap = [("alloc_objects", "n_allocs"), ("alloc_space", "total_alloc")];
    let waits = [("contentions", "waits"), ("delay", "wait_ns")];
    for (name, reader, columns) in [
        ("cpu.pb.gz", "hitprof", [("samples", "hits"), ("cpu", "weight")]),
        ("heap.pb.gz", "alloc-sizes", heap),
        ("heap.txt", "alloc-sizes", heap),
        ("mutex.pb.gz", "contention", waits),
        ("mutex.txt", "contention", waits),
        ("block.pb.gz", "contention", waits),
        ("block.txt", "contention", waits),
    ] {
        for (sample_type, column) in columns {
            let Some(top) = Top::of(&[&file(name)], sample_type, "-symbolize=none") else { return };
            assert!(top.total > 0, "{name}");
            assert_eq!(total(reader, &file(name), column), top.total, "{name}");
        }
    }
    let Some(top) = Top::of(&[&file("cpu.pb.gz")], "samples", "") else { return };
    assert_eq!(sums("hitprof", &file("cpu.pb.gz"), "", "function", "hits"), top.flat);
    let Some(top) = Top::of(&[&file("heap.pb.gz")], "inuse_space", "") else { return };
    let live = sums("alloc-sizes", &file("heap.pb.gz"), "--frees", "alloc_size", "leaked_bytes");
    assert_eq!(live.values().sum::<u64>(), top.total);

    // A channel is not a lock, names in comments are names, and a program's labels survive.
    for name in ["block.pb.gz", "block.txt"] {
        let by_site = |column| sums("contention", &file(name), "--by site", "site", column);
        assert!(by_site("wait_ns").contains_key("main.contend"), "{name}");
        let blocked = by_site("blocked_ns");
        assert!(
            blocked.contains_key("main.contend.func1") && !blocked.contains_key("main.contend")
        );
    }
    let bytes = |name| sums("alloc-sizes", &file(name), "--by site", "site", "total_alloc");
    assert!(bytes("heap.txt")["main.allocate"].abs_diff(2000 * 16384) < 10 << 20);
    let labelled =
        |file: &Path| Top::of(&[file], "samples", "-tagfocus=stage=spinning").unwrap().flat;
    assert_eq!(
        labelled(&convert(&[&file("cpu.pb.gz")], "", "ours.pb.gz")),
        labelled(&file("cpu.pb.gz"))
    );
}

#[test]
fn a_gperftools_cpu_profile_gives_the_hits_of_its_pprof() {
    let Some(program) = optional_fixture("producers/split-profiler") else { return };
    let Some(pprof) = peer("google-pprof") else { return };
    let directory = scratch();
    let capture = directory.path().join("cpu");
    let run = Run::new(&program).env("CPUPROFILE", &capture).env("CPUPROFILE_FREQUENCY", "1000");
    // The kernel's tick can allow as few as 250 samples a second.
    run.arg("600").ok();
    let top = Top::parse(&pprof.arg("--text").arg(&program).arg(&capture).ok().stdout);
    let hits = sums("hitprof", &capture, "", "function", "hits");
    assert_eq!(hits.values().sum::<u64>(), top.total);
    assert_eq!((hits["sixty"], hits["thirty"]), (top.flat["sixty"], top.flat["thirty"]));
}

#[test]
fn gperftools_and_jemalloc_heap_profiles_give_what_was_allocated() {
    let directory = scratch();
    let jemalloc = "prof:true,prof_accum:true,prof_final:true,lg_prof_sample:0,prof_prefix:heap";
    for (program, variable, value) in
        [("blocks-tcmalloc", "HEAPPROFILE", "heap"), ("blocks-jemalloc", "MALLOC_CONF", jemalloc)]
    {
        let Some(program) = optional_fixture(&format!("producers/{program}")) else { return };
        Run::new(program).env(variable, value).dir(&directory).ok();
        let capture = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
        let by_site = |column| sums("alloc-sizes", &capture, "--frees --by site", "site", column);
        let (bytes, leaked) = (by_site("total_alloc"), by_site("leaked_bytes"));
        let found = ["temporary", "leak", "peak"].map(|site| (bytes.get(site), leaked.get(site)));
        let expected =
            [(Some(&112_000), None), (Some(&28_672), Some(&28_672)), (Some(&1_024_000), None)];
        assert_eq!(found, expected, "{variable}: {bytes:?}");
        fs::remove_file(capture).unwrap();
    }
}

#[test]
fn a_cut_profile_of_ours_gives_its_whole_samples() {
    let directory = scratch();
    let folded = directory.path().join("in.folded");
    fs::write(&folded, "main;a 1\nmain;b 20\nmain;c 300\n").unwrap();
    let whole = super::merging::inflated(&convert(&[&folded], "", "whole.pb.gz"));
    let cut = directory.path().join("cut");
    let mut totals = Vec::new();
    for length in whole.len() - 16..whole.len() {
        fs::write(&cut, &whole[..length]).unwrap();
        let output = tool("hitprof").arg(&cut).args("--format csv").exits(3);
        totals.push(output.sums("function", "hits").values().sum::<u64>());
    }
    totals.dedup();
    assert_eq!(totals, [1, 21, 321]);
}

#[test]
fn jemallocs_threads_have_their_own_blocks() {
    let directory = scratch();
    let Some(program) = optional_fixture("foreign/threads-jemalloc") else { return };
    let options = "prof:true,prof_final:true,lg_prof_sample:0,prof_prefix:heap";
    Run::new(program).arg("1").env("MALLOC_CONF", options).dir(&directory).ok();
    let capture = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    let blocks = sums("alloc-sizes", &capture, "--by thread --focus ^keep$", "tid", "n_allocs");
    assert_eq!(blocks, [("0".into(), 3), ("1".into(), 7)].into());
}

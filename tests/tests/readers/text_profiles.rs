//! Folded stacks and pprof's text profiles, as their many writers have them.

use std::fs;

use proftally_tests::{Run, optional_fixture, peer, scratch};

use crate::bytes::Bytes;
use crate::reported::{Capture, by, sums};

#[test]
fn folded_stacks_keep_their_names_whole() {
    let array = "<[[f32; 4]; N] as Clone>::clone";
    for (folded, expected) in [
        (format!("run;{array} 4\nrun;draw 1\n"), sums([(array, 4), ("draw", 1)])),
        (format!("run;{array};copy 4\n"), sums([("copy", 4)])),
        (format!("{array} 4\n"), sums([(array, 4)])),
        ("[libc.so];read_[k];[unknown];f 4\n".into(), sums([("f", 4)])),
        ("a;fill([I;[Ljava.lang.String;next 4\n".into(), sums([("next", 4)])),
        ("run; load 4\nrun; draw 1\n".into(), sums([("load", 4), ("draw", 1)])),
        (
            "ThreadId(1)-main; app::read file:src/main.rs:7 40\n".into(),
            sums([("app::read file:src/main.rs:7", 40)]),
        ),
        ("all-threads; load the index 3\n".into(), sums([("load the index", 3)])),
        ("run;load 4\rrun;draw 1\r".into(), sums([("load", 4), ("draw", 1)])),
        ("# a title\r\rrun;load 4\rrun;draw 1\r\n".into(), sums([("load", 4), ("draw", 1)])),
    ] {
        let report = Capture::of(&folded).csv("hitprof");
        assert_eq!(by("function", "hits", &report), expected, "{folded:?}");
    }
}

#[test]
fn fractions_in_folded_stacks_are_kept() {
    let late = format!("{}run;draw 0.5\n", "run;load 1\n".repeat(20_000));
    for (folded, event, [load, draw]) in [
        ("run;load 7.25\nrun;draw 2\n", "millisamples", [7250, 2000]),
        ("run;load 7.250\nrun;draw 2.000\n", "millisamples", [7250, 2000]),
        ("run;load 0.00001\nrun;draw .5\n", "microsamples", [10, 500_000]),
        ("run;load 0.30000000000000004\nrun;draw 1\n", "nanosamples", [300_000_000, 1_000_000_000]),
        ("run;load 7.0\nrun;draw 2.0000\n", "samples", [7, 2]),
        (&late, "millisamples", [20_000_000, 500]),
    ] {
        let report = Capture::of(folded).csv("hitprof");
        assert_eq!(by("function", "weight", &report), sums([("load", load), ("draw", draw)]));
        assert_eq!(by("event", "weight", &report), sums([(event, load + draw)]));
        assert_eq!(report.stderr.contains("have fractions"), event != "samples");
    }
    let refusal = Capture::of("run;load 950\nrun;draw 1.200\n").refusal("hitprof");
    assert!(refusal.contains("line 2: the count \"1.200\" could have"), "{refusal}");
}

#[test]
fn a_sampled_go_mutex_profile_is_not_scaled_again() {
    let Some(program) = optional_fixture("producers/go-profiles") else { return };
    let directory = scratch();
    Run::new(program).arg("sampled").dir(&directory).ok();
    let file = |name| Capture::of(fs::read(directory.path().join(name)).unwrap());
    // The runtime's own locks may be waited for between the two files.
    let own = |name| file(name).totals("contention --focus main.contend", ["waits", "wait_ns"]);
    let ([waits, time], [expected_waits, expected_time]) = (own("mutex.txt"), own("mutex.pb.gz"));
    assert!(waits > 0);
    assert_eq!(waits, expected_waits);
    assert!(time.abs_diff(expected_time) < time / 100, "{time} and {expected_time}");
    let [waits, _] = file("mutex.txt").totals("contention", ["waits", "wait_ns"]);
    let warnings = file("mutex.txt").csv("contention").stderr;
    assert!(warnings.contains(&format!("would mean {} waits", waits * 3)), "{warnings}");
}

#[test]
fn go_text_profiles_give_the_functions_and_lines_of_their_twins() {
    let Some(program) = optional_fixture("producers/go-profiles") else { return };
    let directory = scratch();
    Run::new(program).dir(&directory).ok();
    let file = |name: String| Capture::of(fs::read(directory.path().join(name)).unwrap());
    for (profile, command, [function, count], wanted) in [
        ("goroutine", "hitprof --by line", ["function", "inclusive_hits"], "main.idle"),
        ("heap", "alloc-sizes --by site", ["site", "n_allocs"], "main.allocate"),
        ("block", "contention --by site", ["site", "waits"], "main.contend"),
    ] {
        let lines = |extension| {
            let rows = file(format!("{profile}.{extension}")).csv(command).rows();
            let rows = rows.iter().filter(|row| row.text(function) == wanted);
            let mut lines: Vec<_> = rows
                .map(|row| (row.text("file").to_owned(), row.number("line"), row.number(count)))
                .collect();
            lines.sort();
            lines.pop()
        };
        let (path, line, count) = lines("txt").expect(profile);
        assert!(path.ends_with("/profiles.go") && line > 0);
        match profile {
            // The profile.proto begins with the runtime's frames, so there it is no leaf.
            "goroutine" => assert_eq!(count, 3),
            _ => assert_eq!(lines("pb.gz").map(|twin| (twin.0, twin.1)), Some((path, line))),
        }
    }
}

#[test]
fn a_go_count_profile_that_lacks_stacks_is_damaged() {
    let text = "threadcreate profile: total 9\n5 @ 0x11\n#\t0x10\tmain.spawn+0x1\t/a b/m.go:3\n\n";
    let output = Capture::of(text).run("hitprof --by line --format csv").exits(3);
    assert_eq!(by("file", "hits", &output), sums([("/a b/m.go", 5)]));
}

#[test]
fn stacks_that_gperftools_dropped_still_count() {
    let text = "heap profile: 4: 64 [ 20: 320] @ heapprofile\n 1: 16 [ 5: 80] @ 0x10 0x20\n\nMAPPED_LIBRARIES:\n";
    let capture = Capture::of(text);
    assert_eq!(capture.totals("alloc-sizes", ["n_allocs", "total_alloc"]), [20, 320]);
    assert_eq!(capture.totals("alloc-sizes --frees", ["n_allocs", "leaked_bytes"]), [20, 64]);
    assert!(capture.csv("alloc-sizes").stderr.contains("the stacks of 15 allocation(s)"));
}

#[test]
fn a_symbolized_cpu_profile_gives_the_hits_of_its_pprof() {
    let Some(program) = optional_fixture("producers/split-profiler") else { return };
    let Some(pprof) = peer("google-pprof") else { return };
    let directory = scratch();
    let (plain, copy) = (directory.path().join("cpu"), directory.path().join("program"));
    fs::copy(program, &copy).unwrap();
    Run::new(&copy).env("CPUPROFILE", &plain).env("CPUPROFILE_FREQUENCY", "1000").arg("100").ok();
    let expected = by("function", "hits", &Capture::of(fs::read(&plain).unwrap()).csv("hitprof"));
    let script = "google-pprof --raw $PWD/program cpu > raw && rm program";
    Run::new("sh").arg("-c").arg(script).dir(&directory).ok();
    let capture = Capture::of(fs::read(directory.path().join("raw")).unwrap());
    let report = capture.csv("hitprof");
    let hits = by("function", "hits", &report);
    assert_eq!((hits["sixty"], hits["thirty"]), (expected["sixty"], expected["thirty"]));
    assert_eq!(by("function", "weight", &report), hits, "the period is not in the file");
    let total = format!("Total: {} samples", hits.values().sum::<u64>());
    assert!(pprof.arg("--text").arg(&capture.path).ok().stdout.contains(&total));
}

#[test]
fn a_symbolized_heap_profile_has_inlined_functions_and_callers() {
    let names = "--- symbol\nbinary=app\n0x0010 grow--Iterator::operator--\n0x001f main\n---\n";
    let heap = "--- heap\nheap_v2/1\n  t*: 2: 64 [0: 0]\n@ 0x10 0x20\n  t*: 2: 64 [0: 0]\n\nMAPPED_LIBRARIES:\n";
    let folded =
        Capture::of([names, heap].concat()).run("pprof-write --format folded --inline").ok();
    assert_eq!(folded.stdout, "main;grow;Iterator::operator-- 64\n");
}

#[test]
fn the_java_agents_profiles_give_what_pprof_shows() {
    let names = " 0x3 app.Cache.put (Cache.java:12)\n 0x4 app.Main.run (Main.java:-1)\n 0x5 GC\n";
    let heap = "--- heapz 1 ---\nformat = java\nresolution = bytes\n 7048 2 @ 0x3 0x4\n 900000 1 @ 0x5\n\n";
    let waits = "--- contentionz 1 ---\nformat = java\nresolution = microseconds\n\
                 sampling period = 100\nms since reset = 6000\n 14 3 @ 0x3 0x4\n 2 1 @ 0x5\n\n";
    let cpu = Bytes::new(false).words(&[0, 3, 1, 10_000, 0, 7, 2, 3, 4, 2, 1, 5, 0, 1, 0]).all;
    for (start, command, [key, column], [sample_type, unit], put) in [
        (
            heap.as_bytes(),
            "alloc-sizes --by site",
            ["site", "total_alloc"],
            ["inuse_space", "B"],
            1_052_103,
        ),
        (waits.as_bytes(), "contention --by site", ["site", "wait_ns"], ["delay", "ns"], 1_400_000),
        (&cpu, "hitprof", ["function", "weight"], ["cpu", "ns"], 70_000_000),
    ] {
        let capture = Capture::of([start, names.as_bytes()].concat());
        let found = by(key, column, &capture.csv(command));
        assert_eq!(found["app.Cache.put"], put);
        if let Some(top) = capture.pprof_top(sample_type, unit) {
            assert_eq!(found, top);
        }
    }
}

#[test]
fn a_threadz_page_counts_its_threads() {
    let title = |tid| format!("--- Thread 7f0{tid} (name: worker/{tid}) stack: ---\n");
    let page = format!(
        "--- threadz 1 ---\n\n{}  PC:  0x00401010: wait\n  0x00402020: main\n{}  [same as previous thread]\n\
         {}  0x00403030\n--- Memory map: ---\n",
        title(1),
        title(2),
        title(3)
    );
    let capture = Capture::of(page);
    assert_eq!(capture.totals("hitprof", ["hits", "weight"]), [3, 3]);
    if let Some(top) = capture.pprof_top("thread", "count") {
        assert_eq!(top.values().sum::<u64>(), 3);
    }
}

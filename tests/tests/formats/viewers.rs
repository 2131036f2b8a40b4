//! Other projects' viewers open what pprof-write wrote, and agree with our tools.

use std::os::unix::fs::symlink;
use std::{env, fs};

use proftally_tests::{fixture, scratch, tool_path};

use super::*;

const WAIT_LOG: &str = "time_us,thread,event,kind,object\n\
    0,a,wait,mutex,queue\n750,a,wake,mutex,queue\n800,b,wait,mutex,queue\n900,b,wake,mutex,queue\n\
    100,c,wait,rwlock,table\n200,c,wake,rwlock,table\n200,c,wait,rwlock,table\n301,c,wake,rwlock,table\n\
    1000,b,wait,cond-var,idle\n5000,b,wake,cond-var,idle\n5000,a,wait,join,\n";

/// The values of one key in `pprof -tags`.
fn tags(profile: &Path, sample_type: &str, key: &str) -> Option<Sums> {
    let run = go_pprof()?.args(&format!("-tags -unit=ns -sample_index={sample_type}"));
    let report = run.arg(profile).ok().stdout;
    let lines =
        report.lines().skip_while(|line| !line.trim().starts_with(&format!("{key}: Total")));
    let rows = lines.skip(1).map_while(|line| line.split_once("): ")).map(|(value, name)| {
        let value = value.split_whitespace().next().unwrap().trim_end_matches(char::is_alphabetic);
        // The unit is put after numeric labels too.
        (name.trim_end_matches("ns").to_owned(), value.parse::<f64>().unwrap() as u64)
    });
    Some(rows.filter(|row| row.1 > 0).collect())
}

#[test]
fn pprof_agrees_with_hitprof_after_the_binary_is_deleted() {
    let directory = scratch();
    let program = directory.path().join("split");
    fs::copy(fixture("cpu/split-fp"), &program).unwrap();
    let Some(capture) = perf_record(directory.path(), "data", "-e cpu-clock:u -g", &program) else {
        return;
    };
    let by = |options, key, column| sums("hitprof", &capture, options, key, column);
    let (hits, weights) = (by("", "function", "hits"), by("", "function", "weight"));
    let inclusive = by("--inclusive", "function", "inclusive_hits");
    let threads = by("--by thread", "tid", "hits");
    let profile = convert(&[&capture], "", "cpu.pb.gz");
    fs::remove_file(&program).unwrap();

    assert_eq!(sums("hitprof", &profile, "", "function", "hits"), hits);
    let Some(top) = Top::of(&[&profile], "samples", "") else { return };
    assert_eq!(top.total, hits.values().sum::<u64>());
    assert_eq!(named(top.flat), named(hits));
    for function in ["main", "outer", "recurse"] {
        assert_eq!(top.cumulative[function], inclusive[function]);
    }
    assert_eq!(named(Top::of(&[&profile], "cpu", "").unwrap().flat), named(weights));
    assert_eq!(tags(&profile, "samples", "tid").unwrap(), threads);
    let (tid, &hits) = threads.iter().next().unwrap();
    assert_eq!(
        Top::of(&[&profile], "samples", &format!("-tagfocus=tid={tid}")).unwrap().total,
        hits
    );
    assert_eq!(Top::of(&[&profile], "samples", "-tagfocus=thread=other").unwrap().total, 0);
    let raw = go_pprof().unwrap().arg("-raw").arg(&profile).ok().stdout;
    assert!(raw.contains("samples/count cpu/nanoseconds") && raw.contains("split.c:"), "{raw}");
    let mapping = raw.lines().skip_while(|line| *line != "Mappings").nth(1).unwrap();
    let cells: Vec<_> = mapping.split_whitespace().collect();
    assert!(cells[2].ends_with("/split") && cells[3].len() == 40, "{mapping}");
}

#[test]
fn several_events_stay_apart() {
    let directory = scratch();
    let (events, program) =
        ("-e cpu-clock:u -e page-faults/period=1/u -g", fixture("cpu/split-fp"));
    let Some(capture) = perf_record(directory.path(), "data", events, &program) else { return };
    let profile = convert(&[&capture], "", "both.pb.gz");
    let hits = sums("hitprof", &capture, "", "event", "hits");
    assert_eq!(hits.len(), 2);
    assert_eq!(sums("hitprof", &profile, "", "event", "hits"), hits);
    for (event, hits) in hits {
        let Some(top) = Top::of(&[&profile], &format!("{event}_samples"), "") else { return };
        assert_eq!(top.total, hits);
    }
    let folded = tool("pprof-write").arg(&capture).args("--format folded").ok();
    assert!(folded.stderr.contains("-e chooses among"), "{}", folded.stderr);
}

#[test]
fn pprof_agrees_with_alloc_sizes() {
    let directory = scratch();
    let program = fixture("producers/blocks");
    let Some(capture) = heaptrack(directory.path(), "blocks", &[program.to_str().unwrap()]) else {
        return;
    };
    let profile = convert(&[&capture], "", "heap.pb.gz");
    let Some(top) = Top::of(&[&profile], "alloc_space", "") else { return };
    assert_eq!(top.total, total("alloc-sizes", &capture, "total_alloc"));
    assert_eq!(top.flat["peak"], 50 * 20480);
    assert_eq!(Top::of(&[&profile], "inuse_space", "").unwrap().flat["leak"], 7 * 4096);
    let focused = Top::of(&[&profile], "alloc_objects", "-tagfocus=bytes=112b").unwrap();
    assert_eq!(focused.total, sums("alloc-sizes", &capture, "", "alloc_size", "n_allocs")["112"]);
    assert_eq!(tags(&profile, "alloc_objects", "bytes").unwrap()["112B"], focused.total);
}

#[test]
fn pprof_agrees_with_contention() {
    let directory = scratch();
    let log = directory.path().join("waits.csv");
    fs::write(&log, WAIT_LOG).unwrap();
    let profile = convert(&[&log], "", "waits.pb.gz");
    let report = |capture: &Path| tool("contention").arg(capture).args("--format csv").ok().stdout;
    assert_eq!(report(&profile), report(&log));
    // With a window the waits arrive one by one, and without it added up.
    let one_by_one = tool("contention").arg(&log).args("--format csv --time 0s..1s").ok();
    assert_eq!(one_by_one.stdout, report(&log));
    let Some(objects) = tags(&profile, "delay", "object") else { return };
    assert_eq!(
        (objects["idle"], objects["queue"], objects["table"]),
        (4_000_000, 850_000, 201_000)
    );
    assert_eq!(objects, sums("contention", &log, "", "object", "wait_ns"));
    assert_eq!(Top::of(&[&profile], "delay", "").unwrap().flat["mutex queue"], 850_000);
    let threads = sums("contention", &log, "--by thread", "thread", "waits");
    assert_eq!(tags(&profile, "contentions", "thread").unwrap(), threads);
    let focused = go_pprof().unwrap().args("-top -unit=ns -tagfocus=kind=mutex").arg(&profile).ok();
    assert!(focused.stdout.contains("accounting for 850000ns"), "{}", focused.stdout);

    // pprof's own merge adds up every value, even the longest wait.
    let merged = directory.path().join("merged.pb.gz");
    go_pprof().unwrap().args("-proto -output").arg(&merged).arg(&profile).arg(&profile).ok();
    assert_eq!(sums("contention", &merged, "", "object", "wait_ns")["idle"], 8_000_000);
    assert!(
        sums("contention", &merged, "", "object", "max_ns")["idle"].abs_diff(4_000_000) < 125_000
    );
}

#[test]
fn both_pprofs_open_the_legacy_file() {
    let directory = scratch();
    for program in [fixture("cpu/split-fp"), fixture("producers/split-fixed")] {
        let Some(capture) = perf_record(directory.path(), "data", "-e cpu-clock:u -g", &program)
        else {
            return;
        };
        // With one caller in every stack, which both would take for a signal handler.
        for options in ["", "--focus outer"] {
            let legacy = convert(&[&capture], options, "cpu.legacy");
            let hits = sums("hitprof", &capture, options, "function", "hits");
            let all = format!("--inclusive {options}");
            let inclusive = sums("hitprof", &capture, &all, "function", "inclusive_hits");
            assert_eq!(sums("hitprof", &legacy, "", "function", "hits"), hits);
            let Some(go) = Top::of(&[&legacy], "samples", "") else { return };
            let Some(perl) = peer("google-pprof") else { return };
            let perl = Top::parse(&perl.arg("--text").arg(&program).arg(&legacy).ok().stdout);
            for top in [go, perl] {
                assert_eq!(top.total, hits.values().sum::<u64>());
                assert_eq!(
                    (top.flat["sixty"], top.flat["thirty"]),
                    (hits["sixty"], hits["thirty"])
                );
                assert_eq!(top.cumulative["outer"], inclusive["outer"]);
            }
        }
    }
}

#[test]
fn callgrind_annotate_counts_recursion_once() {
    let directory = scratch();
    let program = fixture("cpu/split-fp");
    let Some(capture) = perf_record(directory.path(), "data", "-e cpu-clock:u -g", &program) else {
        return;
    };
    let file = convert(&[&capture], "", "callgrind.out.1");
    for (option, column) in [("no", "hits"), ("yes", "inclusive_hits")] {
        let Some(annotate) = peer("callgrind_annotate") else { return };
        let options = format!("--auto=no --threshold=100 --show=Ticks --inclusive={option}");
        let output = annotate.args(&options).arg(&file).ok();
        assert_eq!(output.stderr, "");
        let ticks = |name: &str| {
            let line = output.stdout.lines().find(|line| line.contains(name)).unwrap();
            line.split_whitespace().next().unwrap().replace(',', "").parse().unwrap_or(0)
        };
        let expected = sums("hitprof", &capture, "--inclusive", "function", column);
        assert_eq!(ticks("PROGRAM TOTALS"), total("hitprof", &capture, "hits"));
        for function in ["sixty", "ten", "outer", "recurse", "main"] {
            let expected = expected.get(function).copied().unwrap_or(0);
            assert_eq!(ticks(&format!("split.c:{function} ")), expected, "{function}");
        }
    }
}

#[test]
fn pprof_opens_perf_data_through_the_name_perf_to_profile() {
    let directory = scratch();
    let program = fixture("cpu/split-fp");
    let Some(capture) = perf_record(directory.path(), "data", "-e cpu-clock:u -g", &program) else {
        return;
    };
    symlink(tool_path("pprof-write"), directory.path().join("perf_to_profile")).unwrap();
    let path = format!("{}:{}", directory.path().display(), env::var("PATH").unwrap());
    let Some(pprof) = go_pprof() else { return };
    let pprof = pprof.env("PATH", path).args("-top -nodefraction=0 -sample_index=samples");
    let top = Top::parse(&pprof.arg(&capture).ok().stdout);
    assert_eq!(top.flat["sixty"], sums("hitprof", &capture, "", "function", "hits")["sixty"]);
}

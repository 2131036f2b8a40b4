//! Other profilers' files in the shapes that this machine's producers do not write.

use crate::pprof_writer::Pprof;
use crate::reported::{Capture, Sums, by, sums};

const SCRIPT: &str = "\
Web Content  4711/4712  [001] 100.000100:       30 cycles:ppp: 
\tffffffff81000010 copy_page@@V_1.2+0x7 ([kernel.kallsyms])
\t            1010 ns::run(int (*)(char), long)+0x1c (/opt/my app (v2)/app (deleted))
\t            2020 main+0x5 (/opt/my app (v2)/app (deleted))

cc1    12/12    [000] 100.000350:       12 cycles:ppp: 
\t    7f0000001000 RegExp:a ([a-z])+0x3 (/tmp/perf-12.map)
\t               0 [unknown] ([unknown])
\t            2020 main+0x5 (/opt/my app (v2)/app (deleted))

";

fn inclusive(capture: &Capture) -> Sums {
    by("function", "inclusive_hits", &capture.csv("hitprof --inclusive"))
}

#[test]
fn perf_script_survives_being_pasted() {
    let stacks = sums([
        ("copy_page", 1),
        ("ns::run(int (*)(char), long)", 1),
        ("RegExp:a ([a-z])", 1),
        ("[unknown]", 1),
        ("main", 2),
    ]);
    let each_line =
        |change: fn(&str) -> String| SCRIPT.lines().map(|it| change(it) + "\n").collect();
    let forms: [String; 9] = [
        SCRIPT.into(),
        SCRIPT.trim_end().into(),
        format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")),
        SCRIPT.replace('\t', "        "),
        SCRIPT.replace('\n', "\n\n"),
        format!("Here it is:\n```\n$ perf script\n{SCRIPT}```"),
        each_line(|line| format!("    {line}")),
        each_line(|line| format!("\t{line}")),
        each_line(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
    ];
    for text in forms {
        let capture = Capture::of(&text);
        assert_eq!(inclusive(&capture), stacks, "{text}");
        let threads = by("thread", "weight", &capture.csv("hitprof --by thread"));
        assert_eq!(threads, sums([("Web Content", 30), ("cc1", 12)]), "{text}");
    }
    let late = Capture::of(SCRIPT).csv("hitprof --time 200us.. --by image");
    assert_eq!(by("image", "weight", &late), sums([("/tmp/perf-12.map", 12)]));
}

#[test]
fn perf_script_says_what_it_could_not_use() {
    let cut = Capture::of(&SCRIPT[..SCRIPT.len() - 20]).run("hitprof --format csv").exits(3);
    assert_eq!(by("function", "weight", &cut), sums([("copy_page", 30)]));

    // The frames of a sample without its first line are not those of the sample before.
    let garbled = Capture::of(SCRIPT.replace("100.000350:", "garbled"));
    let output = garbled.csv("hitprof --inclusive");
    assert!(output.stderr.contains("skipped 4 line(s)") && output.stderr.contains("line 6"));
    assert_eq!(by("function", "inclusive_hits", &output).len(), 3);

    let headed = Capture::of(&SCRIPT[..SCRIPT.rfind('\t').unwrap()]);
    assert!(headed.csv("hitprof").stderr.contains("no blank line ends the last stack"));
    let backwards = Capture::of(SCRIPT.replace("100.000350", "90.000350"));
    assert!(backwards.csv("hitprof").stderr.contains("1 sample(s) are older than the first"));

    let lost = format!("{SCRIPT}cc1 12/12 [000] 100.000400: PERF_RECORD_LOST lost 17\n");
    assert!(Capture::of(lost).csv("hitprof").stderr.contains("dropped 17"));
}

/// `main` calls `a` and `b`, and both call `leaf`, which costs 10 under `a` and 100 under `b`.
const GRAPH: &str = "\
version: 1
events: Time Memory
fl=(1) app.php
fn=(1) leaf
7 100 5
+2 10
fn=(2) a
1 1 -5
cfn=(1)
calls=1 7
* 10
fn=(3) b
2 2
cfn=(1)
calls=1 7
* 100
fn=(4) main
3 3
cfn=(2)
calls=1 1
* 11
cfn=(3)
calls=1 2
* 102
";

#[test]
fn a_call_graph_has_inclusive_costs_but_for_its_cycles() {
    let capture = Capture::of(GRAPH);
    assert_eq!(inclusive(&capture), sums([("main", 116), ("a", 11), ("b", 102), ("leaf", 110)]));
    let lines = capture.csv("hitprof --by line");
    assert_eq!(
        by("line", "hits", &lines),
        sums([("7", 100), ("9", 10), ("1", 1), ("2", 2), ("3", 3)])
    );
    assert!(lines.stderr.contains("Memory has negative values"));
    assert!(!lines.stdout.contains("inclusive"));

    let recursive = Capture::of(format!("{GRAPH}fn=(3)\ncfn=(3)\ncalls=1 2\n2 50\n"));
    let rows = recursive.csv("hitprof --inclusive").rows();
    let cell =
        |name| rows.iter().find(|row| row.text("function") == name).unwrap().text("inclusive_hits");
    assert_eq!([cell("main"), cell("b")], ["116", ""]);
}

#[test]
fn a_function_that_is_also_a_root_gets_no_caller() {
    let graph = |own| format!("events: Ir\nfn=main\n1 1\ncfn=f\ncalls=1 1\n1 5\nfn=f\n1 {own}\n");
    let under_main = Capture::of(graph(5)).csv("hitprof --focus main");
    assert_eq!(by("function", "hits", &under_main), sums([("main", 1), ("f", 5)]));
    assert!(Capture::of(graph(9)).refusal("hitprof --focus main").contains("needs stacks"));
}

#[test]
fn a_call_graph_that_is_cut_or_does_not_add_up_is_damaged() {
    let whole = "version: 1\ncreator: callgrind-3.19.0\nevents: Ir\nfn=f\n1 5\n2 70\ntotals: 75\n";
    assert_eq!(Capture::of(whole.trim_end()).totals("hitprof", ["hits", "weight"]), [75, 75]);
    for (text, hits) in [
        (whole.replace("totals: 75\n", ""), 75),
        (whole.replace("0\ntotals: 75\n", ""), 5),
        (whole.replace("2 70\n", ""), 5),
        (whole.replace("2 70", "2 7,0"), 5),
    ] {
        let output = Capture::of(&text).run("hitprof --format csv").exits(3);
        assert_eq!(by("function", "hits", &output), sums([("f", hits)]), "{text}");
    }
}

#[test]
fn valgrinds_counts_are_exact_enough_for_a_tight_budget() {
    let file =
        |cost| Capture::of(format!("cmd: app\nevents: Ir\nfn=f\n1 {cost}\nsummary: {cost}\n"));
    let before = file(1000);
    for (cost, status) in [(1009, 0), (1011, 4)] {
        file(cost)
            .run("hitprof --budget hits=+1%")
            .arg("--baseline")
            .arg(&before.path)
            .exits(status);
    }
}

#[test]
fn calls_that_cost_more_than_everything_give_no_inclusive_cost() {
    let graph = Capture::of(GRAPH.replace("* 102", "* 9000"));
    let rows = graph.csv("hitprof --inclusive").rows();
    let main = rows.iter().find(|row| row.text("function") == "main").unwrap();
    assert_eq!(main.text("inclusive_hits"), "");
}

#[test]
fn folded_stacks_stay_folded_whatever_their_frames_are_called() {
    for first in ["worker 12 1.000001: start: x", "{\"a\":b"] {
        let capture = Capture::of(format!("{first};y 5\nmain;x 3\n"));
        assert_eq!(by("function", "hits", &capture.csv("hitprof")), sums([("y", 5), ("x", 3)]));
    }
}

#[test]
fn namesakes_in_one_script_have_a_row_each() {
    let functions = [("run", 3, 0), ("run", 90, 0), ("", 0, 9), ("", 0, 899), ("once", 5, 0)];
    let nodes = (1..).zip(functions).map(|(id, (name, line, column))| {
        let frame = serde_json::json!({
            "functionName": name, "url": "/a.js", "lineNumber": line, "columnNumber": column,
        });
        serde_json::json!({"id": id, "hitCount": id, "callFrame": frame})
    });
    let file = serde_json::json!({"nodes": Vec::from_iter(nodes), "startTime": 0, "endTime": 1});
    let expected = sums([
        ("run (a.js:4)", 1),
        ("run (a.js:91)", 2),
        ("(anonymous) (a.js:1:10)", 3),
        ("(anonymous) (a.js:1:900)", 4),
        ("once", 5),
    ]);
    assert_eq!(by("function", "hits", &Capture::of(file.to_string()).csv("hitprof")), expected);
}

#[test]
fn speedscopes_events_give_the_time_between_them() {
    let file = |events: &str| {
        Capture::of(format!(
            r#"{{"shared": {{"frames": [{{"name": "main"}}, {{"name": "f"}}]}}, "profiles": [
                {{"type": "evented", "unit": "milliseconds", "startValue": 10, "events": [{events}]}}]}}"#
        ))
    };
    let event =
        |change, frame, at| format!(r#"{{"type": "{change}", "frame": {frame}, "at": {at}}}"#);
    let events =
        [event("O", 0, 10.0), event("O", 1, 11.0), event("C", 1, 13.5), event("C", 0, 14.0)];
    let weights = |command| by("function", "weight", &file(&events.join(",")).csv(command));
    assert_eq!(weights("hitprof"), sums([("main", 1_500_000), ("f", 2_500_000)]));
    assert_eq!(weights("hitprof --time 3ms.."), sums([("main", 500_000), ("f", 500_000)]));
    assert!(file(&events[..3].join(",")).refusal("hitprof").contains("frame 0 never closes"));
}

#[test]
fn memrays_speedscope_gives_bytes_with_their_blocks() {
    let profile = |unit, weights| {
        format!(
            r#"{{"type": "sampled", "unit": "{unit}", "samples": [[0], [0, 1]], "weights": {weights}}}"#
        )
    };
    let capture = Capture::of(format!(
        r#"{{"shared": {{"frames": [{{"name": "main"}}, {{"name": "f"}}]}},
            "exporter": "memray@1.21.1", "profiles": [{}, {}]}}"#,
        profile("bytes", "[100, 4000]"),
        profile("none", "[2, 30]")
    ));
    assert_eq!(capture.totals("alloc-sizes --by site", ["n_allocs", "total_alloc"]), [32, 4100]);
    assert!(capture.refusal("hitprof").contains("only allocations"));
}

/// Shared tables, an inlined function, and a thread that sleeps for 9 of its 11 samples.
const FIREFOX: &str = r#"{
    "meta": {"preprocessedProfileVersion": 61, "interval": 2},
    "shared": {
        "stringArray": ["main", "holder", "inlined", "sleep", "app.c"],
        "sources": {"filename": [4]},
        "funcTable": {"name": [0, 1, 2, 3], "resource": [-1, -1, -1, -1], "source": [0, 0, 0, null]},
        "frameTable": {"func": [0, 1, 2, 3], "inlineDepth": [0, 0, 1, 0], "line": [1, 2, 3, null]},
        "stackTable": {"prefix": [null, 0, 1, 0], "frame": [0, 1, 2, 3]}
    },
    "threads": [{"name": "app", "pid": "7", "tid": "7.1", "samples": {
        "stack": [2, 2, 3], "timeDeltas": [1, 2, 18], "weight": [1, 1, 9], "threadCPUDelta": [0, 2000, 0]
    }}]
}"#;

#[test]
fn the_firefox_profilers_shared_tables_inlining_and_sleeps() {
    let capture = Capture::of(FIREFOX);
    assert_eq!(inclusive(&capture), sums([("main", 11), ("holder", 2), ("sleep", 9)]));
    let lines = capture.csv("hitprof --inline --by line --time ..4ms");
    assert_eq!(by("line", "hits", &lines), sums([("3", 2)]));
    assert!(lines.stderr.contains("9 of the samples are of threads that did not run"));
    let states = by("state", "weight", &capture.csv("hitprof --wall --by state"));
    assert_eq!(states, sums([("running", 4_000_000), ("off-cpu", 18_000_000)]));

    let looped = Capture::of(FIREFOX.replace("[null, 0, 1, 0]", "[3, 0, 1, 0]"));
    assert!(looped.refusal("hitprof").contains("stack 0 comes before its prefix"));
    assert!(Capture::of(&FIREFOX[..300]).refusal("hitprof").contains("cut or damaged"));
}

#[test]
fn frames_are_dropped_as_pprof_drops_them() {
    let profile = Pprof::new("samples/count")
        .patterns("malloc|alloc_.*", "alloc_mine")
        .sample("main;f;malloc(long);sbrk", &[1])
        .sample("main;g<alloc_small<refill;mmap", &[20])
        .sample("main;alloc_mine", &[300])
        .sample("malloc;h;mallocx", &[4000]);
    let capture = Capture::of(profile.file());
    let expected = sums([("f", 1), ("g", 20), ("alloc_mine", 300), ("mallocx", 4000)]);
    assert_eq!(by("function", "hits", &capture.csv("hitprof --inline")), expected);
    if let Some(flat) = capture.pprof_top("samples", "count") {
        assert_eq!(flat, expected);
    }
}

#[test]
fn jemallocs_sampled_threads_add_up_to_their_stack() {
    let dump = |threads| {
        format!(
            "heap_v2/524288\n t*: 4: 9000 [0: 0]\n t3: 3: 0 [0: 0] io pool\n@ 0x10\n t*: 4: 9000 [0: 0]\n{threads}"
        )
    };
    let split = Capture::of(dump(" t0: 1: 3000 [0: 0]\n t3: 3: 6000 [0: 0]\n"));
    let totals = |capture: &Capture| capture.totals("alloc-sizes", ["n_allocs", "total_alloc"]);
    assert_eq!(totals(&split), totals(&Capture::of(dump(""))));
    let bytes = by("thread", "total_alloc", &split.csv("alloc-sizes --by thread"));
    assert!(bytes["io pool"].abs_diff(totals(&split)[1] * 2 / 3) <= 1, "{bytes:?}");
}

#[test]
fn files_that_are_not_read_are_named() {
    let files: [(&[u8], &str); 8] = [
        (b"FLR\0\0\x02\0\x01", "jfrconv"),
        (b"\x04\x22\x4d\x18\x40\x40\xc0\x7d\x08\0\0\xfa\x04memray\0", "memray transform"),
        (b"\xfb\x29\x03\xfa\x01~", "pyprof2calltree"),
        (b"desc: (none)\ncmd: ./app\ntime_unit: i\n", "massif"),
        (b"{\"dhatFileVersion\":2\n,\"mode\":\"heap\"}", "DHAT"),
        (b"{\"traceEvents\":[]}", "Chrome trace"),
        (b"{\"name\": \"a package\"}", "callgrind, cachegrind"),
        (b"Dear reader,\n", "callgrind, cachegrind"),
    ];
    for (bytes, words) in files {
        let refusal = Capture::of(bytes).refusal("hitprof");
        assert!(refusal.contains(words), "{refusal}");
    }
}

//! The cases that read a capture.

use super::case::Goal::{self, AddedMs, AtMost, Faster};
use super::case::{Case, Peer};
use super::inputs::{
    CALLGRIND, FOLDED, HEAPTRACK, HUGE, JITDUMP, NODE, PROFILE, PYTHON, SCRIPT, SMALL, SYSCAP,
    THREADS, WAIT_LOG,
};

pub(super) const fn peer(
    name: &'static str,
    needs: &'static str,
    script: &'static str,
    goal: Goal,
) -> Peer {
    Peer { name, needs, script, goal }
}

macro_rules! perf_report {
    ($arguments:expr) => {
        concat!("perf report --stdio -g none --no-inline ", $arguments)
    };
}

macro_rules! samply {
    ($file:literal) => {
        peer(
            "samply import",
            "samply",
            concat!("samply import --save-only -o samply.json.gz ", $file),
            Faster(1.0),
        )
    };
}

/// The hits of C functions, whose names perf spells as we do, but for their `.cold` parts.
macro_rules! function_hits {
    ($ours:literal, $file:literal) => {
        Some([
            concat!($ours, r#" --format json | jq -r '.rows[] | "\(.hits) \(.function)"'"#),
            concat!(
                perf_report!(concat!("-n --no-children -s sym -i ", $file)),
                r"| sed 's/\.cold//' | awk '$1 ~ /%$/ && $4 ~ /^[A-Za-z_][A-Za-z0-9_]*$/ && NF == 4 { print $2, $4 }'"
            ),
        ])
    };
}

/// perf runs the first `addr2line` on its path.
macro_rules! with_gimli {
    ($name:literal, $script:expr) => {
        peer($name, "$GIMLI_BIN/addr2line", concat!("PATH=$GIMLI_BIN:$PATH ", $script), Faster(1.0))
    };
}

pub(super) const CASES: &[Case] = &[
    Case {
        name: "node: `hitprof`",
        input: Some(&NODE),
        ours: "hitprof node.data",
        peers: &[
            peer(
                "perf report --no-children",
                "perf",
                perf_report!("--no-children -i node.data"),
                Faster(5.0),
            ),
            samply!("node.data"),
        ],
        answers: function_hits!("hitprof node.data", "node.data"),
    },
    Case {
        name: "node: `hitprof --format text`, with the user's code",
        input: Some(&NODE),
        ours: "hitprof --format text node.data",
        peers: &[peer(
            "perf report --children",
            "perf",
            perf_report!("--children -i node.data"),
            Faster(5.0),
        )],
        answers: None,
    },
    Case {
        name: "node: `hitprof --inclusive`",
        input: Some(&NODE),
        ours: "hitprof --inclusive node.data",
        peers: &[
            peer(
                "perf report --children",
                "perf",
                perf_report!("--children -i node.data"),
                Faster(30.0),
            ),
            samply!("node.data"),
        ],
        answers: function_hits!("hitprof --inclusive node.data", "node.data"),
    },
    Case {
        name: "node with a jitdump: `hitprof`",
        input: Some(&JITDUMP),
        ours: "hitprof jitdump.data",
        peers: &[peer(
            "perf inject --jit, perf report",
            "perf",
            concat!(
                "export PERF_BUILDID_DIR=$PWD/jitted; ",
                "perf inject --jit -i jitdump.data -o injected.data && ",
                perf_report!("--no-children -i injected.data")
            ),
            Faster(5.0),
        )],
        answers: None,
    },
    Case {
        name: "python3: `hitprof --inclusive`",
        input: Some(&PYTHON),
        ours: "hitprof --inclusive python.data",
        peers: &[
            peer(
                "perf report --children",
                "perf",
                perf_report!("--children -i python.data"),
                Faster(8.0),
            ),
            samply!("python.data"),
        ],
        answers: function_hits!("hitprof --inclusive python.data", "python.data"),
    },
    Case {
        name: "python3: `hitprof --by line`",
        input: Some(&PYTHON),
        ours: "hitprof --by line python.data",
        peers: &[
            peer(
                "perf report -s srcline",
                "perf",
                perf_report!("-s srcline -i python.data"),
                Faster(50.0),
            ),
            with_gimli!(
                "the same with gimli's addr2line",
                perf_report!("-s srcline -i python.data")
            ),
        ],
        answers: function_hits!("hitprof --by line python.data", "python.data"),
    },
    Case {
        name: "python3: `pprof-write`",
        input: Some(&PYTHON),
        ours: "pprof-write -o python.pb.gz python.data",
        peers: &[
            peer(
                "perf script --inline",
                "perf",
                "perf script --inline -i python.data",
                Faster(10.0),
            ),
            with_gimli!("the same with gimli's addr2line", "perf script --inline -i python.data"),
            samply!("python.data"),
        ],
        answers: function_hits!(
            "pprof-write -o python.pb.gz python.data; hitprof python.pb.gz",
            "python.data"
        ),
    },
    Case {
        name: "20,000 threads: `read-values`",
        input: Some(&THREADS),
        ours: "read-values threads.data",
        peers: &[peer("perf report -T", "perf", perf_report!("-T -i threads.data"), Faster(30.0))],
        answers: Some([
            "read-values threads.data | awk '$1 ~ /^[0-9]+$/ { print $3, $2 }'",
            concat!(
                perf_report!("-T -i threads.data"),
                " | awk '$1 ~ /^[0-9]+$/ { print $3, $2 }'"
            ),
        ]),
    },
    Case {
        name: "heaptrack: `alloc-sizes`",
        input: Some(&HEAPTRACK),
        ours: "alloc-sizes heaptrack.zst",
        peers: &[peer(
            "heaptrack_print -H",
            "heaptrack_print",
            "heaptrack_print -H sizes.tsv heaptrack.zst",
            Faster(8.0),
        )],
        answers: Some([
            "alloc-sizes heaptrack.zst | awk -F, 'NR > 1 { print $3, $1 }'",
            "heaptrack_print -H sizes.tsv heaptrack.zst >/dev/null; awk '$1 > 0 { print $2, $1 }' sizes.tsv",
        ]),
    },
    Case {
        name: ".syscap: `alloc-sizes`",
        input: Some(&SYSCAP),
        ours: "alloc-sizes allocations.syscap",
        peers: &[peer(
            "a loop over libsysprof-capture",
            "sh",
            "$FIXTURES/syscap/reference sizes allocations.syscap",
            Faster(2.0),
        )],
        answers: Some([
            "alloc-sizes allocations.syscap | awk -F, 'NR > 1 { print $3, $1 }'",
            "$FIXTURES/syscap/reference sizes allocations.syscap | awk -F, 'NR > 1 { print $3, $1 }'",
        ]),
    },
    Case {
        name: "profile.proto: `hitprof`",
        input: Some(&PROFILE),
        ours: "hitprof --format text --top 0 stacks.pb.gz",
        peers: &[peer("go tool pprof -top", "go", "go tool pprof -top stacks.pb.gz", Faster(5.0))],
        answers: Some([
            "hitprof --format csv stacks.pb.gz | awk -F, 'NR > 1 { print $4, $3 }'",
            "go tool pprof -top -nodefraction=0 stacks.pb.gz | awk '$6 ~ /function_/ { print $1, $6 }'",
        ]),
    },
    Case {
        name: "folded: `pprof-write --format svg`",
        input: Some(&FOLDED),
        ours: "pprof-write --format svg stacks.folded",
        peers: &[peer(
            "inferno-flamegraph",
            "inferno-flamegraph",
            "inferno-flamegraph stacks.folded",
            Faster(1.0),
        )],
        answers: None,
    },
    Case {
        name: "perf script: `pprof-write --format folded`",
        input: Some(&SCRIPT),
        ours: "pprof-write --format folded node.script",
        peers: &[peer(
            "inferno-collapse-perf",
            "inferno-collapse-perf",
            "inferno-collapse-perf node.script",
            Faster(1.0),
        )],
        // inferno rewrites all but plain names, and weighs samples by their periods.
        answers: Some([
            r"pprof-write --format folded --value weight node.script | sed -nE 's/.*;(\w+) ([0-9]+)$/\2 \1/p'",
            r"inferno-collapse-perf node.script | sed -nE 's/.*;(Builtins_\w+) ([0-9]+)$/\2 \1/p'",
        ]),
    },
    Case {
        name: "callgrind: `hitprof`",
        input: Some(&CALLGRIND),
        ours: "hitprof --format csv node.callgrind",
        peers: &[peer(
            "callgrind_annotate",
            "callgrind_annotate",
            "callgrind_annotate --auto=no --threshold=100 node.callgrind",
            Faster(20.0),
        )],
        answers: Some([
            r#"hitprof --format json node.callgrind | jq -r '.rows[] | "\(.hits) all"'"#,
            r#"callgrind_annotate --auto=no node.callgrind | tr -d , | awk '/PROGRAM TOTALS/ { print $1, "all" }'"#,
        ]),
    },
    Case {
        name: "folded: `pprof-write --format html`",
        input: Some(&FOLDED),
        ours: "pprof-write --format html stacks.folded",
        peers: &[peer(
            "inferno-flamegraph",
            "inferno-flamegraph",
            "inferno-flamegraph stacks.folded",
            Goal::None,
        )],
        answers: None,
    },
    Case {
        name: "wait log: `contention`",
        input: Some(&WAIT_LOG),
        ours: "contention waits.csv",
        peers: &[peer("the csv crate alone", "sh", "count-rows waits.csv", AtMost(2.0))],
        answers: Some([
            "contention --format csv waits.csv | awk -F, 'NR > 1 { print $4, $2 }'",
            concat!(
                r#"awk -F, '$3 == "wait" { since[$2] = $1 } $3 == "wake" { us[$5] += $1 - since[$2] }"#,
                r#" END { for (it in us) printf "%.0f %s\n", us[it] * 1000, it }' waits.csv"#
            ),
        ]),
    },
    Case {
        name: "2 GB file: `hitprof --inclusive`",
        input: Some(&HUGE),
        ours: "hitprof --inclusive huge.data",
        peers: &[],
        answers: None,
    },
    Case {
        name: "2 GB pipe: `hitprof --inclusive`",
        input: Some(&HUGE),
        ours: "cat huge.data | hitprof --inclusive -",
        peers: &[],
        answers: None,
    },
    Case {
        name: "small capture: `hitprof`",
        input: Some(&SMALL),
        ours: "hitprof small.data",
        peers: &[peer("starting a process", "sh", "/bin/true", AddedMs(10.0))],
        answers: None,
    },
];

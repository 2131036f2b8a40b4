//! The cases that read other captures than perf.data.

use super::case::Goal::{self, AtMost, Faster};
use super::case::{Case, Peer};
use super::inputs::{CALLGRIND, FOLDED, HEAPTRACK, PROFILE, SCRIPT, SYSCAP, WAIT_LOG};

pub(super) const fn peer(
    name: &'static str,
    needs: &'static str,
    script: &'static str,
    goal: Goal,
) -> Peer {
    Peer { name, needs, script, goal }
}

pub(super) const CASES: &[Case] = &[
    Case {
        name: "heaptrack: `alloc-sizes`",
        input: Some(&HEAPTRACK),
        ours: "alloc-sizes heaptrack.zst",
        peers: &[peer(
            "heaptrack_print -H",
            "heaptrack_print",
            "heaptrack_print -H sizes.tsv heaptrack.zst",
            Faster(15.0),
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
            Faster(3.0),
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
];

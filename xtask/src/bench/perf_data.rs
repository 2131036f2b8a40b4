//! The cases that read a perf.data. Each kind of report runs on two unlike captures.

use super::case::Case;
use super::case::Goal::{self, AddedMs, Faster};
use super::inputs::{
    GO_BUILD, HUGE, JITDUMP, NODE, NODE_DWARF, PYTHON, SHORT_NODE, SMALL, THREADS,
};
use super::reports::peer;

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
            Faster(5.0),
        )
    };
}

/// The hits of C functions, whose names perf spells as we do, but for their `.cold` parts.
macro_rules! function_hits {
    ($ours:expr, $file:literal) => {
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

/// A report beside perf's, samply's import and itself on one processor.
macro_rules! report {
    ($name:literal, $input:expr, $file:literal, $ours:literal, $perf:literal, $goal:literal) => {
        Case {
            name: concat!($name, ": `", $ours, "`"),
            input: Some(&$input),
            ours: concat!($ours, " ", $file),
            peers: &[
                peer(
                    concat!("perf report ", $perf),
                    "perf",
                    perf_report!(concat!($perf, " -i ", $file)),
                    Faster($goal),
                ),
                samply!($file),
                on_one_core!(concat!($ours, " ", $file)),
            ],
            answers: function_hits!(concat!($ours, " ", $file), $file),
        }
    };
}

macro_rules! on_one_core {
    ($script:expr) => {
        peer("ours on one core", "taskset", concat!("taskset -c 0 ", $script), Faster(1.7))
    };
}

macro_rules! to_pprof {
    ($name:literal, $input:expr, $file:literal) => {
        Case {
            name: concat!($name, ": `pprof-write`"),
            input: Some(&$input),
            ours: concat!("pprof-write -o out.pb.gz ", $file),
            peers: &[
                peer(
                    "perf script --inline",
                    "perf",
                    concat!("perf script --inline -i ", $file),
                    Faster(30.0),
                ),
                with_gimli!(
                    "the same with gimli's addr2line",
                    concat!("perf script --inline -i ", $file)
                ),
                samply!($file),
                on_one_core!(concat!("pprof-write -o out.pb.gz ", $file)),
            ],
            answers: function_hits!(
                concat!("pprof-write -o out.pb.gz ", $file, "; hitprof out.pb.gz"),
                $file
            ),
        }
    };
}

pub(super) const CASES: &[Case] = &[
    report!("node, chains", NODE, "node.data", "hitprof", "--no-children", 12.0),
    report!("go build, chains", GO_BUILD, "go.data", "hitprof", "--no-children", 12.0),
    report!("node, chains", NODE, "node.data", "hitprof --inclusive", "--children", 60.0),
    report!("go build, chains", GO_BUILD, "go.data", "hitprof --inclusive", "--children", 60.0),
    report!("python3, DWARF", PYTHON, "python.data", "hitprof --inclusive", "--children", 16.0),
    report!("node, DWARF", NODE_DWARF, "dwarf.data", "hitprof --inclusive", "--children", 16.0),
    report!("python3, DWARF", PYTHON, "python.data", "hitprof --by line", "-s srcline", 150.0),
    report!("node, DWARF", NODE_DWARF, "dwarf.data", "hitprof --by line", "-s srcline", 150.0),
    to_pprof!("python3, DWARF", PYTHON, "python.data"),
    to_pprof!("node, DWARF", NODE_DWARF, "dwarf.data"),
    Case {
        name: "node, chains: `hitprof --format text`, with the user's code",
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
        name: "20,000 threads: `read-values`",
        input: Some(&THREADS),
        ours: "read-values threads.data",
        peers: &[peer("perf report -T", "perf", perf_report!("-T -i threads.data"), Faster(40.0))],
        answers: Some([
            "read-values threads.data | awk '$1 ~ /^[0-9]+$/ { print $3, $2 }'",
            concat!(
                perf_report!("-T -i threads.data"),
                " | awk '$1 ~ /^[0-9]+$/ { print $3, $2 }'"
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
        name: "100 captures of one program: `hitprof --by line`",
        input: Some(&SHORT_NODE),
        ours: "hitprof --by line $(yes short.data | head -100)",
        peers: &[peer("one of them", "sh", "hitprof --by line short.data", Goal::None)],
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

//! The cases that record a command.

use super::case::Case;
use super::case::Goal::{self, AddedMs, AtMost, Faster};
use super::reports::peer;

/// Our recorder beside the bare run and any other peers, each given as a prefix to the command.
macro_rules! case {
    ($name:literal, $ours:literal, $command:expr, $bare:expr $(, $peer:literal, $needs:literal, $prefix:literal, $goal:expr)*) => {
        Case {
            name: $name,
            input: None,
            ours: concat!($ours, " -- ", $command),
            peers: &[peer("the bare run", "sh", $command, $bare) $(, peer($peer, $needs, concat!($prefix, " ", $command), $goal))*],
            answers: None,
        }
    };
}

macro_rules! malloc_loop {
    ($threads:literal, $calls:literal) => {
        concat!("$FIXTURES/recording/loop ", $threads, " ", $calls)
    };
}

macro_rules! python {
    () => {
        "/usr/bin/python3 $SCRIPTS/work.py --rounds 150"
    };
}

pub(super) const CASES: &[Case] = &[
    case!(
        "record sizes: malloc loop, 1 thread",
        "alloc-sizes",
        malloc_loop!(1, 200000000),
        AtMost(1.15)
    ),
    case!(
        "record sizes: malloc loop, 2 threads",
        "alloc-sizes",
        malloc_loop!(2, 200000000),
        AtMost(1.15)
    ),
    case!(
        "record sizes: malloc loop, 64 threads",
        "alloc-sizes",
        malloc_loop!(64, 200000000),
        AtMost(1.15)
    ),
    case!("record sizes: python3", "alloc-sizes", python!(), AtMost(1.10)),
    // The goals with stacks allow half of what was added before stacks were remembered.
    case!(
        "record sites: malloc loop, 2 threads",
        "alloc-sizes --by site",
        malloc_loop!(2, 10000000),
        AtMost(3.6),
        "heaptrack",
        "heaptrack",
        "heaptrack -o recorded",
        AtMost(0.33)
    ),
    case!(
        "record sites: python3",
        "alloc-sizes --by site",
        python!(),
        Goal::None,
        "heaptrack",
        "heaptrack",
        "heaptrack -o recorded",
        AtMost(0.6)
    ),
    case!("record native sites: python3", "alloc-sizes --native --by site", python!(), AtMost(2.1)),
    case!(
        "record exact frees: malloc loop, 2 threads",
        "alloc-sizes --frees --by site",
        malloc_loop!(2, 10000000),
        AtMost(17.0)
    ),
    case!(
        "record exact frees, native sites: python3",
        "alloc-sizes --native --frees --by site",
        python!(),
        AtMost(2.5)
    ),
    case!(
        "record sampled frees: malloc loop, 2 threads",
        "alloc-sizes --sample 512KiB --frees --by site",
        malloc_loop!(2, 200000000),
        AtMost(1.3)
    ),
    // heaptrack would take minutes over the longer loop.
    case!(
        "record sampled frees: short malloc loop, 2 threads",
        "alloc-sizes --sample 512KiB --frees --by site",
        malloc_loop!(2, 10000000),
        Goal::None,
        "heaptrack",
        "heaptrack",
        "heaptrack -o recorded",
        Goal::None
    ),
    case!(
        "record sampled frees: python3",
        "alloc-sizes --sample 512KiB --frees --by site",
        python!(),
        AtMost(1.05),
        "heaptrack",
        "heaptrack",
        "heaptrack -o recorded",
        Goal::None
    ),
    Case {
        name: "record exact frees: malloc loop, 64 threads",
        input: None,
        ours: concat!("alloc-sizes --frees --by site -- ", malloc_loop!(64, 10000000)),
        peers: &[
            peer(
                "the same calls in 2 threads",
                "sh",
                concat!("alloc-sizes --frees --by site -- ", malloc_loop!(2, 10000000)),
                AtMost(1.0),
            ),
            peer("the bare run", "sh", malloc_loop!(64, 10000000), Goal::None),
            peer(
                "heaptrack",
                "heaptrack",
                concat!("heaptrack -o recorded ", malloc_loop!(64, 10000000)),
                Goal::None,
            ),
        ],
        answers: None,
    },
    case!(
        "record samples: 1 kHz with stacks",
        "hitprof --frequency 1000 --inclusive",
        "$FIXTURES/cpu/split 4000",
        AtMost(1.03)
    ),
    case!(
        "record samples: whole stacks of 200 KiB",
        "hitprof --whole-stacks --inclusive",
        "$FIXTURES/code/deep-no-pointers 50 2000",
        AtMost(1.03)
    ),
    Case {
        name: "record samples: python3, start to report",
        input: None,
        ours: concat!("hitprof --frequency 1000 --inclusive -- ", python!()),
        peers: &[peer(
            "perf record, then perf report",
            "perf",
            concat!(
                "perf record -q -F 1000 --call-graph dwarf -o recorded.data ",
                python!(),
                "; perf report --stdio -g none --no-inline -i recorded.data"
            ),
            Faster(1.0),
        )],
        answers: None,
    },
    case!("record samples: `true`", "hitprof", "/bin/true", AddedMs(20.0)),
    case!(
        "record samples: `true`, user space only",
        "hitprof -e cpu-clock:u",
        "/bin/true",
        AddedMs(20.0)
    ),
    case!(
        "record wall time: a program that only computes",
        "hitprof --wall",
        "$FIXTURES/cpu/split 4000",
        AtMost(1.05)
    ),
    Case {
        name: "record wall time: redis under load",
        input: None,
        ours: "sh -e $SCRIPTS/redis.sh hitprof --wall --",
        peers: &[peer("the bare run", "redis-benchmark", "sh -e $SCRIPTS/redis.sh", AtMost(1.05))],
        answers: None,
    },
    // 4 ns for each of the rounds.
    case!(
        "record waits: 100 million uncontended locks",
        "contention",
        "$FIXTURES/locks/loop 1 100000000",
        AddedMs(400.0)
    ),
    case!(
        "record waits: two threads, one lock",
        "contention",
        "$FIXTURES/locks/loop 2 10000000",
        AtMost(1.3)
    ),
    case!(
        "record waits from outside: two threads, one lock",
        "contention --outside",
        "$FIXTURES/locks/loop 2 10000000",
        AtMost(1.3)
    ),
    case!(
        "record waits: `xz -T2`",
        "contention",
        "xz -T2 -1 -c /usr/bin/perf /usr/bin/python3",
        AtMost(1.05)
    ),
    case!("record waits: `true`", "contention", "/bin/true", AddedMs(20.0)),
    case!("record sizes: `true`", "alloc-sizes", "/bin/true", AddedMs(20.0)),
    case!("record a profile: `true`", "pprof-write -o recorded.pb.gz", "/bin/true", AddedMs(20.0)),
    case!("record counts", "read-values", "$FIXTURES/cpu/split 4000", AtMost(1.02)),
    case!("record counts: `true`", "read-values", "/bin/true", AddedMs(20.0)),
];

//! The cases that record Python's frames. `$PYTHON` has numpy, py-spy and memray beside it.

use super::case::Case;
use super::case::Goal::{self, AtMost};
use super::reports::peer;

macro_rules! samples {
    ($name:literal, $options:literal, $script:literal, $goal:expr) => {
        Case {
            name: $name,
            input: None,
            ours: concat!("hitprof --format text ", $options, " -- $PYTHON/python3 ", $script),
            peers: &[
                peer(
                    "the bare run",
                    "$PYTHON/python3",
                    concat!("$PYTHON/python3 ", $script),
                    $goal,
                ),
                peer(
                    "py-spy --native",
                    "$PYTHON/py-spy",
                    // It can fail to reap the script, after it has written its file.
                    concat!(
                        "$PYTHON/py-spy record --native --rate 250 -o spy.svg -- $PYTHON/python3 ",
                        $script,
                        " || test -s spy.svg"
                    ),
                    Goal::None,
                ),
            ],
            answers: None,
        }
    };
}

macro_rules! allocations {
    ($name:literal, $script:literal) => {
        Case {
            name: $name,
            input: None,
            ours: concat!(
                "alloc-sizes --interpreted --frees --by site -- $PYTHON/python3 ",
                $script
            ),
            peers: &[
                peer(
                    "the bare run",
                    "$PYTHON/python3",
                    concat!("$PYTHON/python3 ", $script),
                    Goal::None,
                ),
                peer(
                    "memray --native",
                    "$PYTHON/memray",
                    concat!("$PYTHON/memray run -q --native --force -o memray.bin ", $script),
                    AtMost(1.0),
                ),
            ],
            answers: None,
        }
    };
}

pub(super) const CASES: &[Case] = &[
    samples!("Python's frames: samples", "", "$SCRIPTS/work.py --rounds 1500", AtMost(1.05)),
    samples!("Python's frames: samples, numpy", "", "$SCRIPTS/arrays.py 600 2", AtMost(1.05)),
    samples!(
        "Python's frames: samples in stops",
        "-e cpu-clock",
        "$SCRIPTS/work.py --rounds 1500",
        Goal::None
    ),
    allocations!("Python's frames: allocations", "$SCRIPTS/work.py --rounds 150"),
    allocations!("Python's frames: allocations, numpy", "$SCRIPTS/arrays.py 100 2"),
];

//! What `--every` costs.

use xshell::{Shell, cmd};

use super::case::Case;
use super::case::Goal::AtMost;
use super::reports::peer;

pub(super) const DELAYS: &str = "periods: the time for one report";

/// A recording in periods beside the same in one piece. The tool and the program share one CPU, so
/// that all of the tool's work shows in the elapsed time.
macro_rules! case {
    ($name:literal, $tool:literal, $command:literal) => {
        Case {
            name: $name,
            input: None,
            ours: concat!(
                "taskset -c 0 ",
                $tool,
                " --every 1s --save period-%n.pb.gz -- ",
                $command
            ),
            peers: &[peer(
                "without `--every`",
                "taskset",
                concat!("taskset -c 0 ", $tool, " --save whole.pb.gz -- ", $command),
                AtMost(1.01),
            )],
            answers: None,
        }
    };
}

pub(super) const CASES: &[Case] = &[
    case!(
        "periods: samples of python3",
        "hitprof",
        "/usr/bin/python3 $SCRIPTS/work.py --rounds 2000"
    ),
    case!(
        "periods: sites of python3",
        "alloc-sizes --by site",
        "/usr/bin/python3 $SCRIPTS/work.py --rounds 1000"
    ),
    case!(
        "periods: wall-clock time of python3",
        "hitprof --wall",
        "/usr/bin/python3 $SCRIPTS/work.py --rounds 2000"
    ),
    case!("periods: waits of two threads", "contention", "$FIXTURES/locks/loop 2 200000000"),
];

/// Prints how long after a period's end its file is saved and its report can be read.
pub(super) fn print_delays(shell: &Shell) -> anyhow::Result<()> {
    println!("\n| {DELAYS} | rows | the first | later, median | later, longest | goal |");
    println!("|---|---|---|---|---|---|");
    let python = "/usr/bin/python3 $SCRIPTS/work.py --seconds 8";
    for (tool, command) in [
        ("hitprof --inclusive", python),
        ("hitprof --wall", python),
        ("alloc-sizes --by site", python),
        ("alloc-sizes --by site --frees", python),
        ("contention", "$FIXTURES/periods/rounds work 400"),
        ("contention --outside", "$FIXTURES/periods/rounds work 400"),
    ] {
        let script = format!("python3 $SCRIPTS/period-delay.py {tool} -- {command}");
        println!("| `{tool}` {}", cmd!(shell, "sh -ec {script}").read()?);
    }
    Ok(())
}

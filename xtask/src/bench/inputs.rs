//! The captures that the benchmark reads. Each is made once and kept in `target/bench`.

use std::fs::File;
use std::io::{self, BufWriter, Write};

use xshell::{Shell, cmd};

use super::case::is_installed;
use super::generated;

pub(super) struct Input {
    pub(super) file: &'static str,
    needs: &'static [&'static str],
    source: Source,
}

enum Source {
    /// A script that writes `new`.
    Script(&'static str),
    Generated(fn(&mut dyn Write) -> io::Result<()>),
    /// A script that turns another input into `new`.
    Converted(&'static Input, &'static str),
}

const fn recorded(
    file: &'static str,
    needs: &'static [&'static str],
    script: &'static str,
) -> Input {
    Input { file, needs, source: Source::Script(script) }
}

pub(super) const NODE: Input = recorded(
    "node.data",
    &["perf", "node"],
    "perf record -q -m 4M -e cpu-clock -c 40000 -g -o new node --perf-basic-prof $SCRIPTS/work.js 30",
);
pub(super) const GO_BUILD: Input = recorded(
    "go.data",
    &["perf", "go"],
    "GOCACHE=$PWD/go-cache perf record -q -m 4M -e cpu-clock -c 40000 -g -o new go build -a net/http",
);
pub(super) const NODE_DWARF: Input = recorded(
    "dwarf.data",
    &["perf", "node"],
    "perf record -q -m 32M -e cpu-clock -F 4000 --call-graph dwarf -o new node --perf-basic-prof $SCRIPTS/work.js 8.75",
);
pub(super) const SHORT_NODE: Input = recorded(
    "short.data",
    &["perf", "node"],
    "perf record -q -e cpu-clock -F 1000 -g -o new node $SCRIPTS/work.js 1",
);
pub(super) const JITDUMP: Input = recorded(
    "jitdump.data",
    &["perf", "node"],
    "perf record -q -k mono -e cpu-clock -F 4000 -g -o new node --perf-prof $SCRIPTS/work.js 5",
);
pub(super) const PYTHON: Input = recorded(
    "python.data",
    &["perf", "/usr/bin/python3"],
    "perf record -q -m 32M -e cpu-clock -F 4000 --call-graph dwarf -o new /usr/bin/python3 $SCRIPTS/work.py --seconds 8.75",
);
pub(super) const HUGE: Input = recorded(
    "huge.data",
    &["perf", "/usr/bin/python3"],
    "perf record -q -m 128M -e cpu-clock -F 10000 --call-graph dwarf -o new /usr/bin/python3 $SCRIPTS/work.py --seconds 25",
);
pub(super) const SMALL: Input = recorded(
    "small.data",
    &["perf"],
    "perf record -q -e cpu-clock:u -g --user-callchains -o new $FIXTURES/cpu/split-fp 100",
);
/// Threads that end on two processors at once can damage the file, since they share its buffers.
pub(super) const THREADS: Input = recorded(
    "threads.data",
    &["perf"],
    "taskset -c 0 perf record -q -m 8M -s -e task-clock,page-faults,context-switches -o new $FIXTURES/tasks/tasks many 20000",
);
pub(super) const HEAPTRACK: Input = recorded(
    "heaptrack.zst",
    &["heaptrack", "zstd", "/usr/bin/python3"],
    "heaptrack -o new /usr/bin/python3 $SCRIPTS/work.py --rounds 560; mv new.zst new",
);
pub(super) const SYSCAP: Input = recorded(
    "allocations.syscap",
    &["$FIXTURES/syscap/reference"],
    "$FIXTURES/syscap/reference write new 10000000",
);
pub(super) const SCRIPT: Input = Input {
    file: "node.script",
    needs: NODE.needs,
    source: Source::Converted(&NODE, "perf script --no-inline -i node.data >new"),
};
pub(super) const CALLGRIND: Input = recorded(
    "node.callgrind",
    &["valgrind", "node"],
    "valgrind -q --tool=callgrind --dump-instr=yes --callgrind-out-file=new node --jitless -e 0",
);
pub(super) const WAIT_LOG: Input =
    Input { file: "waits.csv", needs: &[], source: Source::Generated(generated::wait_log) };
pub(super) const FOLDED: Input =
    Input { file: "stacks.folded", needs: &[], source: Source::Generated(generated::stacks) };
pub(super) const PROFILE: Input = Input {
    file: "stacks.pb.gz",
    needs: &[],
    source: Source::Converted(&FOLDED, "pprof-write --format pprof -o new stacks.folded"),
};

impl Input {
    /// Makes the file unless it is there. Returns a program that is missing for that.
    pub(super) fn provide(&self, shell: &Shell) -> anyhow::Result<Option<&'static str>> {
        let missing = self.needs.iter().copied().find(|program| !is_installed(shell, program));
        if missing.is_some() || shell.path_exists(self.file) {
            return Ok(missing);
        }
        eprintln!("making {}", self.file);
        let new = shell.current_dir().join("new");
        let run = |script: &str| cmd!(shell, "sh -ec {script}").quiet().ignore_stdout().run();
        match self.source {
            Source::Script(script) => run(script)?,
            Source::Converted(input, script) => {
                input.provide(shell)?;
                run(script)?;
            }
            Source::Generated(write) => {
                let mut file = BufWriter::new(File::create(&new)?);
                write(&mut file).and_then(|()| file.flush())?;
            }
        }
        std::fs::rename(new, shell.current_dir().join(self.file))?;
        Ok(None)
    }
}

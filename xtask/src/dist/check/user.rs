//! An ordinary user with a read-only home, outside the checkout.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use xshell::{Shell, cmd};

/// A tool, how it records, how it reports, and what the report on `workload.c` must hold.
const TRIALS: [(&str, &str, &str, &str); 5] = [
    ("hitprof", "", "--format csv --top 1", ",spin,"),
    ("alloc-sizes", "", "--format csv", "\n4321,4321000,1000"),
    ("contention", "", "--format csv", "\nmutex,shared_lock,1,"),
    ("read-values", "-e page-faults", "--format csv", ",workload,page-faults"),
    ("pprof-write", "", "--format folded", "main;spin "),
];

pub(super) struct User<'a> {
    shell: &'a Shell,
    scratch: &'a Path,
    is_root: bool,
}

impl<'a> User<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &'a Path) -> anyhow::Result<Self> {
        let source = "tests/fixtures/install/workload.c";
        cmd!(shell, "cc -g -fno-builtin -pthread -o {scratch}/workload {source}").quiet().run()?;
        cmd!(shell, "install -d -m 555 {scratch}/home").quiet().run()?;
        Ok(Self { shell, scratch, is_root: cmd!(shell, "id -u").read()? == "0" })
    }

    /// Whether the check runs as root, and only the tools as `nobody`.
    pub(super) fn is_stand_in_for_root(&self) -> bool {
        self.is_root
    }

    /// Has each tool in `prefix` record a command, and read the capture that it saved.
    pub(super) fn tries(&self, prefix: &Path, tools: &[String]) -> anyhow::Result<()> {
        self.shell.remove_path(self.work())?;
        let work = self.work();
        cmd!(self.shell, "install -d -m 777 {work}").quiet().run()?;
        for (tool, record, report, expected) in TRIALS {
            if !tools.iter().any(|wanted| wanted == tool) {
                continue;
            }
            if tool == "read-values" && !self.may_count()? {
                println!("SKIPPED {tool}: perf_event_paranoid forbids counting to ordinary users");
                continue;
            }
            let live = format!("{tool} {record} {report} --save {tool}.saved -o - -- ../workload");
            for command in [live, format!("{tool} {report} {tool}.saved")] {
                let output = self.runs(prefix, &command)?;
                ensure!(output.contains(expected), "`{command}` lacks {expected:?}:\n{output}");
            }
            println!("ok: {}", prefix.join("bin").join(tool).display());
        }
        Ok(())
    }

    /// The standard output of a command whose first word is a tool in `prefix`.
    pub(super) fn runs(&self, prefix: &Path, command: &str) -> anyhow::Result<String> {
        let _directory = self.shell.push_dir(self.work());
        let mut words = command.split_whitespace();
        let tool = prefix.join("bin").join(words.next().unwrap_or_default());
        let nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
        let (nobody, home) =
            (if self.is_root { &nobody[..] } else { &[] }, self.scratch.join("home"));
        let environment = cmd!(self.shell, "env -i HOME={home} PATH=/usr/bin:/bin");
        Ok(environment.args(nobody).arg(tool).args(words).read()?)
    }

    fn may_count(&self) -> anyhow::Result<bool> {
        Ok(self.shell.read_file("/proc/sys/kernel/perf_event_paranoid")?.trim().parse::<i32>()?
            <= 2)
    }

    fn work(&self) -> PathBuf {
        self.scratch.join("work")
    }
}

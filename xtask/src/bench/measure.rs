//! Times whole processes.

use std::fmt;
use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::ensure;
use wait4::Wait4;
use xshell::{Shell, cmd};

/// Wall time, and the peak resident size of the largest process, mapped pages included.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub(super) seconds: f64,
    pub(super) bytes: f64,
}

impl Cost {
    pub(super) fn median(runs: &[Self]) -> Self {
        let median = |part: fn(&Self) -> f64| {
            let mut values: Vec<f64> = runs.iter().map(part).collect();
            values.sort_by(f64::total_cmp);
            values[values.len() / 2]
        };
        Self { seconds: median(|it| it.seconds), bytes: median(|it| it.bytes) }
    }

    /// The command was ended, so it would have cost more.
    pub(super) fn is_lower_bound(self) -> bool {
        self.seconds >= LIMIT_SECONDS
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_lower_bound() {
            return write!(formatter, "ended at {LIMIT_SECONDS} s");
        }
        let decimals = usize::from(self.seconds < 0.1);
        write!(formatter, "{:.decimals$} ms, {:.0} MB", self.seconds * 1e3, self.bytes / 1e6)
    }
}

/// A command that takes this long is not run more than three times.
const SLOW_SECONDS: f64 = 3.0;
/// One that takes this long is ended and not run again, so its time is a lower bound.
const LIMIT_SECONDS: f64 = 45.0;
/// What `timeout` exits with then.
const TIMED_OUT: i32 = 124;

/// The cost of each run of each script. They run by turns, so that a drifting machine favours none.
pub(super) fn by_turns(
    shell: &Shell,
    scripts: &[&str],
    runs: usize,
) -> anyhow::Result<Vec<Vec<Cost>>> {
    let mut costs: Vec<Vec<Cost>> = vec![Vec::new(); scripts.len()];
    for _ in 0..runs {
        for (script, costs) in scripts.iter().zip(&mut costs) {
            let first = costs.first().map_or(0.0, |first| first.seconds);
            if first < SLOW_SECONDS || costs.len() < 3 && first < LIMIT_SECONDS {
                costs.push(once(shell, script)?);
            }
        }
    }
    Ok(costs)
}

fn once(shell: &Shell, script: &str) -> anyhow::Result<Cost> {
    let log = shell.current_dir().join("stderr.log");
    let limit = LIMIT_SECONDS.to_string();
    let mut command = Command::from(cmd!(shell, "timeout {limit} sh -ec {script}"));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
    let start = Instant::now();
    let ended = command.spawn()?.wait4()?;
    let seconds = start.elapsed().as_secs_f64();
    let is_fine = ended.status.success() || ended.status.code() == Some(TIMED_OUT);
    ensure!(is_fine, "`{script}` failed: {}", shell.read_file(log)?);
    Ok(Cost { seconds, bytes: ended.rusage.maxrss as f64 })
}

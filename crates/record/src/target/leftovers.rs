//! The processes that the command started and that still run when it has ended.

use proftally_capture::Outcome;
use rustix::process::{Pid, Signal, kill_process};

use super::Usage;
use super::processes::{self, Stat};

#[derive(Default)]
pub(super) struct Leftovers {
    /// The command's descendants when we were about to end it.
    family: Vec<(i32, Stat)>,
    terminated: Vec<i32>,
    /// Those that the recorder found running.
    pub(super) recorded: Vec<i32>,
}

impl Leftovers {
    /// Call it before ending the command, whose children then get another parent.
    pub(super) fn note_family(&mut self, command: i32) {
        self.family = processes::descendants(&[command], |_| false);
    }

    /// Ends those that the command did not end itself, as a shell does not, and adds their time.
    pub(super) fn terminate_family(&mut self, usage: &mut Usage) {
        let is_left = |&(pid, before): &(i32, Stat)| {
            let stat = Stat::read(pid).filter(|it| it.born == before.born && !it.has_ended)?;
            Some((Pid::from_raw(pid)?, stat))
        };
        // All are read first, or a parent's time could include that of a child that it has reaped.
        for (pid, stat) in self.family.iter().filter_map(is_left).collect::<Vec<_>>() {
            usage.user += stat.user;
            usage.system += stat.system;
            if kill_process(pid, Signal::TERM).is_ok() {
                self.terminated.push(pid.as_raw_pid());
            }
        }
    }

    /// Those that run on are missing from the recording, unless its window had closed anyway.
    pub(super) fn report(mut self, window_had_closed: bool, outcome: &mut Outcome) {
        if !self.terminated.is_empty() {
            outcome.warnings.push(format!(
                "the command left {} running at the end of --duration; sent SIGTERM",
                count(&self.terminated)
            ));
        }
        self.recorded.retain(|pid| !self.terminated.contains(pid));
        if !self.recorded.is_empty() {
            outcome.is_partial |= !window_had_closed;
            outcome.warnings.push(format!(
                "the command left {} running; nothing after its end is recorded{}",
                count(&self.recorded),
                if window_had_closed { "" } else { " without --keep-running" }
            ));
        }
    }
}

fn count(pids: &[i32]) -> String {
    match pids {
        [pid] => format!("1 process ({pid})"),
        _ => format!("{} processes", pids.len()),
    }
}

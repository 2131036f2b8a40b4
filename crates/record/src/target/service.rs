//! A command that is to run on after us, with the daemons that it leaves.
//!
//! While we record, orphans among its descendants become our children. That tells when the last of
//! them has ended, and keeps them within what Yama lets us watch.

use std::process;

use rustix::process::{
    Pid, WaitId, WaitIdOptions, WaitOptions, getpid, set_child_subreaper, waitid, waitpid,
};

use super::child::Child;
use super::processes::{self, Stat};
use super::{Usage, peak_rss};

pub(super) struct Service {
    pub(super) command: Child,
    /// The children that this process had before, as after a shell's `exec`.
    strangers: Vec<i32>,
    /// Our children that ran at the last look, once the command itself has ended.
    daemons: Vec<i32>,
    follows_children: bool,
    has_command_ended: bool,
    /// The command's status, and the times of all that we have reaped.
    reaped: Usage,
}

impl Service {
    /// Call it before the command is released.
    pub(super) fn new(command: Child, follows_children: bool) -> Self {
        let _ = set_child_subreaper(Some(getpid()));
        let mut strangers: Vec<i32> = our_children().map(|(pid, _)| pid).collect();
        strangers.retain(|&pid| pid != command.pid().as_raw_pid());
        Self {
            command,
            strangers,
            daemons: Vec::new(),
            follows_children,
            has_command_ended: false,
            reaped: Usage::default(),
        }
    }

    pub(super) fn has_command_ended(&self) -> bool {
        self.has_command_ended
    }

    /// The command and its daemons, as far as they run.
    pub(super) fn roots(&self) -> Vec<i32> {
        let running = self.children().filter(|(_, stat)| !stat.has_ended);
        let mut roots: Vec<i32> = running.map(|(pid, _)| pid).collect();
        roots.sort_by_key(|&pid| pid != self.command.pid().as_raw_pid());
        roots
    }

    /// What has been used so far, if everything has ended or we are `leaving`.
    pub(super) fn end(&mut self, leaving: bool) -> Option<Usage> {
        if !self.has_command_ended
            && let Some(usage) = self.command.reap()
        {
            self.has_command_ended = true;
            self.reaped.status = usage.status;
            self.reaped.peak_rss = usage.peak_rss;
            self.reaped.user += usage.user;
            self.reaped.system += usage.system;
        }
        self.reap_orphans();
        let is_over = self.has_command_ended && !(self.follows_children && self.has_daemons());
        if !leaving && !is_over {
            return None;
        }
        let mut usage = self.reaped;
        let children: Vec<_> = self.children().collect();
        let pids: Vec<i32> = children.iter().map(|&(pid, _)| pid).collect();
        for (pid, stat) in children.iter().chain(&processes::descendants(&pids, |_| false)) {
            usage.add(stat);
            usage.peak_rss = usage.peak_rss.max(peak_rss::so_far(*pid));
        }
        Some(usage)
    }

    fn has_daemons(&mut self) -> bool {
        if !self.daemons.iter().any(|&pid| processes::is_running(pid)) {
            // One that ends while `/proc` is listed leaves its child for the next listing.
            self.daemons = self.children().map(|(pid, _)| pid).collect();
        }
        !self.daemons.is_empty()
    }

    fn reap_orphans(&mut self) {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if !matches!(waitid(WaitId::All, peek), Ok(Some(_))) {
            return;
        }
        let command = (!self.has_command_ended).then(|| self.command.pid().as_raw_pid());
        let ended = |&(pid, stat): &(i32, Stat)| stat.has_ended && Some(pid) != command;
        for (pid, stat) in self.children().filter(ended).collect::<Vec<_>>() {
            if let Ok(Some(_)) = waitpid(Pid::from_raw(pid), WaitOptions::NOHANG) {
                self.reaped.add(&stat);
            }
        }
    }

    /// The command has a session of its own, which tells its processes from a recorder's helpers.
    fn children(&self) -> impl Iterator<Item = (i32, Stat)> {
        // It is 0 if its leader is outside our pid namespace, which rustix's `getsid` cannot bear.
        let our_session = Stat::read(getpid().as_raw_pid()).map_or(0, |stat| stat.session);
        our_children()
            .filter(move |(pid, stat)| stat.session != our_session && !self.strangers.contains(pid))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = set_child_subreaper(None);
    }
}

fn our_children() -> impl Iterator<Item = (i32, Stat)> {
    processes::with_stats().filter(|(_, stat)| stat.parent as u32 == process::id())
}

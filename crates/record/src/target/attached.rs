//! The processes that were running before us, watched through `/proc`.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{io, process};

use proftally_capture::{Outcome, TaskId};

use super::processes::{self, Stat};
use super::{Usage, peak_rss};
use crate::outside::procfs;
use crate::proc_fields::Fields;
use crate::{Error, Run};

const PAUSE_PER_COST: u32 = 1000;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Attached {
    /// The named processes in the user's order, and then their descendants.
    members: Vec<Member>,
    /// The descendants that were there at first and are not recorded.
    left_out: BTreeSet<i32>,
    /// The members that we may not record. Their children can still be members.
    refused: Vec<i32>,
    is_tree: bool,
    follows_children: bool,
    /// When the times of a member that runs are to be read again.
    next_reading: Instant,
}

#[derive(Clone, Copy)]
struct Member {
    pid: i32,
    first: Stat,
    last: Stat,
    is_gone: bool,
}

impl Attached {
    pub(super) fn find(run: &Run) -> Result<Self, Error> {
        let mut members: Vec<Member> = Vec::new();
        for &id in &run.attach {
            let member = Member::of_thread(id)?;
            if members.iter().all(|known| known.pid != member.pid) {
                members.push(member);
            }
        }
        let named: Vec<i32> = members.iter().map(|member| member.pid).collect();
        let mut left_out = BTreeSet::new();
        for (pid, stat) in processes::descendants(&named, is_this_process) {
            if run.tree {
                members.push(Member { pid, first: stat, last: stat, is_gone: false });
            } else if !stat.has_ended {
                left_out.insert(pid);
            }
        }
        let (is_tree, follows_children) = (run.tree, !run.no_inherit);
        Ok(Self {
            members,
            left_out,
            refused: Vec::new(),
            is_tree,
            follows_children,
            next_reading: Instant::now(),
        })
    }

    /// The first process that is recorded.
    pub(super) fn pid(&self) -> i32 {
        self.members[0].pid
    }

    pub(super) fn has_first_ended(&self) -> bool {
        self.members[0].is_gone || self.members[0].last.has_ended
    }

    pub(super) fn left_out(&self) -> usize {
        self.left_out.len() + self.refused.len()
    }

    /// See [`super::Target::check_access`].
    pub(super) fn check_access(
        &mut self,
        probe: impl Fn(i32) -> io::Result<()>,
    ) -> Result<(), i32> {
        let is_refused = |member: &Member| {
            let is_denied = |cause: io::Error| cause.kind() == io::ErrorKind::PermissionDenied;
            probe(member.pid).is_err_and(is_denied) && processes::is_running(member.pid)
        };
        let (refused, allowed): (Vec<_>, Vec<_>) =
            self.members.iter().copied().partition(is_refused);
        let has_nothing_left = allowed.iter().all(|member| member.first.has_ended);
        if let Some(first) = refused.first()
            && (!self.is_tree || has_nothing_left)
        {
            return Err(first.pid);
        }
        self.refused.extend(refused.iter().map(|member| member.pid));
        self.members = allowed;
        Ok(())
    }

    /// The members that still run, and the descendants that they have got since we found them.
    pub(crate) fn processes(&self) -> Vec<i32> {
        let running = self.current().into_iter().filter(|(_, stat)| !stat.has_ended);
        running.map(|(pid, _)| pid).collect()
    }

    fn current(&self) -> Vec<(i32, Stat)> {
        let mut current: Vec<_> =
            self.members.iter().filter_map(|member| Some((member.pid, member.stat()?))).collect();
        if self.follows_children {
            let pids: Vec<i32> = current.iter().map(|&(pid, _)| pid).collect();
            let is_skipped = |pid| {
                is_this_process(pid) || self.left_out.contains(&pid) || self.refused.contains(&pid)
            };
            current.extend(processes::descendants(&pids, is_skipped));
        }
        current
    }

    /// What the processes used since we attached, if all have ended or we are `leaving` them.
    pub(super) fn end(&mut self, leaving: bool) -> Option<Usage> {
        // This is asked many times a second, and one member that runs settles it.
        let (began, first) = (Instant::now(), self.members.iter().find(|member| !member.is_gone));
        if !leaving && began < self.next_reading && first.is_some_and(Member::first_thread_runs) {
            return None;
        }
        let mut runs = false;
        for member in self.members.iter_mut().filter(|member| !member.is_gone) {
            match member.stat() {
                Some(stat) => member.last = stat,
                None => member.is_gone = true,
            }
            runs = !member.is_gone && !member.last.has_ended;
            if runs {
                break;
            }
        }
        // The kernel adds up the times of all threads, which is slow where there are many.
        self.next_reading = began + (began.elapsed() * PAUSE_PER_COST).min(LONGEST_PAUSE);
        (leaving || !runs).then(|| self.usage())
    }

    /// A member that another one has reaped is in that one's times, with its whole life.
    fn usage(&self) -> Usage {
        let current = self.current();
        let pids: BTreeSet<i32> = self.members.iter().map(|member| member.pid).collect();
        let mut usage = Usage::default();
        for (pid, stat) in &current {
            usage.add(stat);
            usage.peak_rss = usage.peak_rss.max(peak_rss::so_far(*pid));
        }
        for member in &self.members {
            if !pids.contains(&member.last.parent) && member.stat().is_none() {
                usage.add(&member.last);
            }
        }
        for member in &self.members {
            usage.user = usage.user.saturating_sub(member.first.user);
            usage.system = usage.system.saturating_sub(member.first.system);
        }
        usage
    }

    /// Says which processes are missing.
    pub(super) fn report(&self, outcome: &mut Outcome) {
        if !self.left_out.is_empty() && self.follows_children {
            let (children, are, them) = match self.left_out.len() {
                1 => ("1 child process".into(), "is", "it"),
                count => (format!("{count} child processes"), "are", "them"),
            };
            outcome.warnings.push(format!(
                "{children} from before the attachment {are} left out; --tree records {them} too"
            ));
        }
        if !self.refused.is_empty() {
            outcome.is_partial = true;
            outcome.warnings.push(format!(
                "--tree leaves out {}: another user's or a protected process takes root",
                processes::list(&self.refused)
            ));
        }
    }
}

/// The tool can be in the tree that it is given, as under its own shell.
fn is_this_process(pid: i32) -> bool {
    pid as u32 == process::id()
}

impl Member {
    /// `top -H` shows thread ids, and users mean the process that has the thread.
    fn of_thread(id: u32) -> Result<Self, Error> {
        let missing = || Error::Unavailable(format!("there is no running process {id}"));
        let status = Fields::status(id as i32).ok_or_else(missing)?;
        let pid = status.number("Tgid").ok_or_else(missing)?;
        let first = Stat::read(pid).filter(|stat| !stat.has_ended).ok_or_else(missing)?;
        Ok(Self { pid, first, last: first, is_gone: false })
    }

    fn first_thread_runs(&self) -> bool {
        !procfs::has_ended(TaskId { pid: self.pid, tid: self.pid })
    }

    /// `None` once it has been reaped, even if another process has its pid.
    fn stat(&self) -> Option<Stat> {
        Stat::read(self.pid).filter(|stat| stat.born == self.first.born)
    }
}

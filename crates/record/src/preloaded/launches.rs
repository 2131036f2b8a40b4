//! Finds the attempts to run a program after which no recorded program began in that process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use proftally_preload::layout::{Entry, Launch};

use super::programs::{Program, is_gone};

/// A program can begin before its parent notes the launch, and one from `system` has none at all.
const REMEMBERED_ANSWERS: usize = 8192;

#[derive(Default)]
pub(super) struct Launches {
    /// The pid and number of each new program that has answered no launch yet.
    answers: BTreeSet<(u64, u64)>,
    answers_by_age: VecDeque<(u64, u64)>,
    /// Those that may yet be answered.
    open: Vec<Attempt>,
    /// How often each path was run in vain, with each obstacle.
    unanswered: BTreeMap<(Vec<u8>, u64), u64>,
    /// The pids of the open ones that had gone before the present reading, with their place in time.
    vanished: BTreeSet<(u64, u64)>,
}

struct Attempt {
    pid: u64,
    after_process: u64,
    obstacle: u64,
    path: Vec<u8>,
    /// The pid is one of our own namespace.
    is_outer_pid: bool,
    /// Its record is gone, with the process that wrote it.
    is_orphan: bool,
}

impl Launches {
    /// Call it before the shared memory is indexed, so that no answer can be under way.
    pub(super) fn note_vanished(&mut self) {
        let vanished = self.open.iter().filter(|it| it.is_outer_pid && is_gone(it.pid));
        self.vanished = vanished.map(|it| (it.pid, it.after_process)).collect();
    }

    /// Call it once for each program.
    pub(super) fn note_program(&mut self, program: &Program<'_>) {
        let Program { record, number, .. } = program;
        if record.is_new_program != 0 {
            // A parent outside a pid namespace knows its child by the outer pid.
            let answers = [(record.pid, *number), (record.outer_pid, *number)];
            self.answers.extend(answers);
            self.answers_by_age.extend(answers);
        }
    }

    /// Several processes can have one pid, so a program answers only the latest launch before it.
    pub(super) fn settle(&mut self, programs: &[Program<'_>], is_last: impl Fn(&Program) -> bool) {
        let orphans = mem::take(&mut self.open).into_iter().filter(|it| it.is_orphan);
        let mut attempts: Vec<_> = orphans.map(|attempt| (attempt, None)).collect();
        for program in programs {
            for launch in program.entries::<Launch>() {
                let pid = launch.pid.load(Acquire);
                if pid != 0 {
                    let attempt = Attempt::new(pid, launch, program, is_last(program));
                    attempts.push((attempt, Some((program, launch))));
                }
            }
        }
        attempts.sort_by_key(|(attempt, _)| Reverse(attempt.after_process));
        for (attempt, record) in attempts {
            if attempt.pid != Launch::FAILED && !self.take_answer(&attempt) {
                let has_vanished = self.vanished.contains(&(attempt.pid, attempt.after_process));
                if attempt.pid != Launch::UNKNOWN_PID && !has_vanished {
                    self.open.push(attempt);
                    continue;
                }
                *self.unanswered.entry((attempt.path, attempt.obstacle)).or_default() += 1;
            }
            if let Some((program, launch)) = record {
                launch.pid.store(0, Relaxed);
                if launch.has_usual_length() {
                    program.hand_back(launch);
                }
            }
        }
        let excess = self.answers_by_age.len().saturating_sub(REMEMBERED_ANSWERS);
        for answer in self.answers_by_age.drain(..excess) {
            self.answers.remove(&answer);
        }
    }

    /// The path, obstacle and number of those that have had no answer so far.
    pub(super) fn unanswered(&self) -> impl Iterator<Item = (&[u8], u64, u64)> {
        let settled = self.unanswered.iter().map(|((path, why), &runs)| (&path[..], *why, runs));
        settled.chain(self.open.iter().map(|it| (&it.path[..], it.obstacle, 1)))
    }

    fn take_answer(&mut self, &Attempt { pid, after_process, .. }: &Attempt) -> bool {
        let later = (pid, after_process.saturating_add(1))..=(pid, u64::MAX);
        self.answers.range(later).next().copied().is_some_and(|it| self.answers.remove(&it))
    }
}

impl Attempt {
    fn new(pid: u64, launch: &Entry<Launch>, by: &Program<'_>, is_orphan: bool) -> Self {
        Self {
            pid,
            after_process: launch.after_process,
            obstacle: launch.obstacle,
            path: launch.bytes(0).to_vec(),
            is_outer_pid: by.record.pid == by.record.outer_pid,
            is_orphan,
        }
    }
}

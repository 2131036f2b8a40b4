//! Looks at the recorded processes from outside now and then, for what the library cannot see.

use std::time::Duration;

use foldhash::HashSet;

use super::programs::Program;
use crate::outside::ticks::cpu_time;
use crate::target::now;
use crate::{Progress, Recording};

/// Looks are this far apart at first, so that a short run gets some too.
const SHORTEST_PAUSE: u64 = 1_000_000;
const USUAL_PAUSE: u64 = 20_000_000;

/// What a recorder wants to find out by looking.
pub(super) trait Looker {
    /// How many times as long as a look the pause after it lasts at least.
    fn pause_per_cost(&self) -> u64;

    /// Looks at a process's latest program, `since` nanoseconds after the last look. Returns
    /// whether the process is still there.
    fn look(&mut self, program: &Program<'_>, since: u64) -> bool;

    fn finish(&self, recording: &mut Recording);
}

pub(super) struct Looks {
    looker: Box<dyn Looker>,
    /// The numbers of the programs whose process has ended.
    ended: HashSet<u64>,
    last: Option<u64>,
    next: u64,
    progress: Progress,
    /// The period of the last look.
    period: u64,
}

impl Looks {
    pub(super) fn new(looker: Box<dyn Looker>, progress: Progress) -> Self {
        let next = now() + SHORTEST_PAUSE;
        Self { looker, ended: HashSet::default(), last: None, next, progress, period: 0 }
    }

    /// A period without a look would pass for one in which nothing was found.
    pub(super) fn time_to_next(&self) -> Duration {
        if self.period != self.progress.periods() {
            return Duration::ZERO;
        }
        Duration::from_nanos(self.next.saturating_sub(now()))
    }

    /// `programs` gives those that may still run, in the order they began.
    pub(super) fn take<'a>(&mut self, opened: u64, programs: impl FnOnce() -> Vec<Program<'a>>) {
        let (time, cpu_before) = (now(), cpu_time());
        let since = time - self.last.replace(time).unwrap_or(opened);
        let (mut seen, mut ended) = (HashSet::default(), HashSet::default());
        for program in programs().iter().rev() {
            let is_latest = seen.insert(program.process);
            if is_latest
                && (self.ended.contains(&program.number) || !self.looker.look(program, since))
            {
                ended.insert(program.number);
            }
        }
        (self.ended, self.period) = (ended, self.progress.periods());
        let pause = ((time - opened) / 50).clamp(SHORTEST_PAUSE, USUAL_PAUSE);
        let pause = pause.max((cpu_time() - cpu_before) * self.looker.pause_per_cost());
        // The clock's lowest digits vary the pause, so that looks do not follow a program's rhythm.
        self.next = now() + pause / 2 + pause * (time % 997) / 997;
    }

    pub(super) fn finish(self, recording: &mut Recording) {
        self.looker.finish(recording);
    }
}

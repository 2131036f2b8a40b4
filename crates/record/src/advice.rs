//! What a user should know about a run that was sampled, by whichever means.

use std::time::Duration;

use proftally_names::show_duration;

use crate::runtimes::Runtimes;
use crate::{Recording, Run};

const FEW_SAMPLES: u64 = 100;

/// Notes what was sampled.
#[derive(Default)]
pub(crate) struct Advisor {
    samples: u64,
    /// The CPU time that the samples stand for, if a clock took them.
    pub(crate) clock: Option<Clock>,
    /// CPU timers took the samples, and already as often as they can.
    pub(crate) by_timers: bool,
    runtimes: Runtimes,
}

/// What a sampling clock saw.
#[derive(Clone, Copy, Default)]
pub(crate) struct Clock {
    pub(crate) nanoseconds: u64,
    pub(crate) includes_kernel: bool,
}

impl Advisor {
    pub(crate) fn sampled(&mut self, count: u64, weight: u64) {
        self.samples += count;
        if let Some(clock) = &mut self.clock {
            clock.nanoseconds += weight;
        }
    }

    pub(crate) fn runs(&mut self, pid: i32, program: &[u8]) {
        self.runtimes.note(pid, program);
    }

    pub(crate) fn advise(self, run: &Run, recording: &mut Recording) {
        let warnings = &mut recording.outcome.warnings;
        let busy = recording.user + recording.system;
        let whole_run = run.delay.is_none();
        // `busy` lacks the children that nobody waited for, which the samples have.
        let sampled = Duration::from_nanos(self.clock.map_or(0, |clock| clock.nanoseconds));
        // A server's first process sleeps while its children work.
        let is_whole = !recording.outcome.is_partial && recording.left_out == 0;
        let has_slept = busy.max(sampled) < recording.wall / 2;
        let seems_idle = whole_run && recording.wall > Duration::from_millis(200) && has_slept;
        let was_idle = seems_idle && is_whole;
        if was_idle {
            warnings.push(format!(
                "the program mostly slept or waited for a CPU: it ran for {} of {}, and \
                 samples show only running time; `hitprof --wall` shows what it waited for",
                show_duration(busy.max(sampled)),
                show_duration(recording.wall)
            ));
        }
        if let Some(clock) =
            self.clock.filter(|_| whole_run && !run.no_inherit && recording.left_out == 0)
        {
            let spent = if clock.includes_kernel { busy } else { recording.user };
            if spent > Duration::from_millis(200) && sampled < spent * 2 / 3 {
                let rest = match self.by_timers {
                    true => ", and so is a program that sets its own action for SIGURG",
                    false => "; raise --frequency",
                };
                let [sampled, spent] = [sampled, spent].map(show_duration);
                warnings.push(format!(
                    "the samples cover {sampled} of {spent} of CPU time: threads and \
                     processes that live for less than a tick are missed{rest}"
                ));
            }
        }
        if self.samples < FEW_SAMPLES && recording.left_out > 0 {
            warnings.push(format!(
                "only {} samples, too few to trust: the work may be in the processes that are \
                 left out",
                self.samples
            ));
        } else if self.samples < FEW_SAMPLES {
            let plural = if self.samples == 1 { "" } else { "s" };
            // More samples of its running would not explain an idle program.
            let remedy = match (was_idle, self.by_timers) {
                (true, _) => "",
                _ if seems_idle => ": `hitprof --wall` shows what the program waited for",
                (false, true) => ": run longer",
                (false, false) => ": run longer or raise --frequency",
            };
            warnings
                .push(format!("only {} sample{plural}, too few to trust{remedy}", self.samples));
        }
        warnings.extend(self.runtimes.warnings(run));
    }
}

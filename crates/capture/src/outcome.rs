//! What a caller asks of a reader, and what the reader says when it is done.

use crate::Kind;

/// What the caller needs, so that a reader or recorder can skip the rest.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Needs {
    /// The kinds of measures and counters to send. Series of every kind are still announced.
    pub kinds: Vec<Kind>,
    /// Whole stacks. Without them a sample has its innermost address, and other measures none.
    pub stacks: bool,
    /// A time on each measure. Without it, measures may be added up before they are sent.
    pub times: bool,
    /// Peak, live and temporary allocations.
    pub frees: bool,
    /// With `frees` and `times`, a capture's live blocks as they come and go, rather than once at
    /// its end. Later measures then [withdraw](crate::Measure::withdrawn) what earlier ones brought.
    pub heap_over_time: bool,
    /// How often and how long locks were held.
    pub holds: bool,
    /// Where each thread's time went, running or not, as the series `wall`. A perf.data file gives
    /// it from switch records or `sched:sched_switch` samples, in place of its own samples.
    pub wall: bool,
    /// Source lines are not needed, so a reader may add up those of a function.
    pub omits_lines: bool,
}

#[cfg(feature = "readers")]
impl Needs {
    pub(crate) fn follows_heap(&self) -> bool {
        self.frees && self.times && self.heap_over_time
    }
}

/// How reading or recording ended.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The format's name for people, such as `perf.data`. Its wording may change.
    pub format: &'static str,
    /// The kinds of data that were met, whether needed or not.
    pub holds: Vec<Kind>,
    /// Where reading stopped early. Every whole record before it was sent.
    pub damage: Option<Damage>,
    /// A part of the run was not recorded, so totals may be too low. A warning says which.
    pub is_partial: bool,
    /// The sink [was done](crate::Sink::is_done) before the end, so the rest was not read.
    pub was_stopped: bool,
    /// Nanoseconds from the capture's start to its end.
    pub elapsed: Option<u64>,
    /// The capture's start on its own clock, in nanoseconds.
    pub clock_start: Option<u64>,
    /// The capture's start in nanoseconds since 1970.
    pub wall_start: Option<u64>,
    /// The names of the longer recordings that the capture holds periods of. Only a merged capture
    /// has several.
    pub periods_of: Vec<String>,
    /// How long threads were blocked outside the waits that were sent, if that was measured.
    pub blocked_elsewhere: Option<BlockedElsewhere>,
    /// What the recorded command cost, if the capture is of one whole command.
    pub command: Option<CommandCost>,
    /// What the user should know, a line each, without the file's name.
    pub warnings: Vec<String>,
}

/// What a command cost while it was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandCost {
    /// Nanoseconds from its start to its end, if it ended by itself.
    pub wall: Option<u64>,
    /// The largest resident size of its largest process, in bytes.
    pub peak_rss: Option<u64>,
    /// It exited with a status other than 0, or was interrupted.
    pub has_failed: bool,
}

impl CommandCost {
    const PREFIX: &str = "command-cost:";

    /// How our files keep it, in a word without spaces.
    #[doc(hidden)]
    pub fn to_word(self) -> String {
        let show = |value: Option<u64>| value.map(|it| it.to_string()).unwrap_or_default();
        let failure = if self.has_failed { ",failed" } else { "" };
        format!("{}{},{}{failure}", Self::PREFIX, show(self.wall), show(self.peak_rss))
    }

    #[cfg(feature = "readers")]
    pub(crate) fn from_word(word: &[u8]) -> Option<Self> {
        let mut values = str::from_utf8(word).ok()?.strip_prefix(Self::PREFIX)?.split(',');
        let (wall, peak_rss) = (values.next()?.parse().ok(), values.next()?.parse().ok());
        Some(Self { wall, peak_rss, has_failed: values.next() == Some("failed") })
    }
}

/// Estimates in nanoseconds, summed over threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockedElsewhere {
    /// On futexes.
    pub on_futexes: u64,
    /// In other system calls, and in page faults.
    pub in_other_calls: u64,
    /// In sleeps that were not seen well enough to tell.
    pub unidentified: u64,
}

impl BlockedElsewhere {
    /// The times of both.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self {
            on_futexes: self.on_futexes.saturating_add(other.on_futexes),
            in_other_calls: self.in_other_calls.saturating_add(other.in_other_calls),
            unidentified: self.unidentified.saturating_add(other.unidentified),
        }
    }
}

#[cfg(feature = "readers")]
impl Outcome {
    /// The file says that it was saved from a partial recording or a damaged capture.
    pub(crate) fn note_saved_gap(&mut self) {
        self.is_partial = true;
        let warning = "a part of the run was missing when this was saved, so totals may be too low";
        self.warnings.push(warning.into());
    }
}

/// The place where a capture is cut short or stops making sense.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The byte offset, in the inflated content where the whole file is compressed.
    pub offset: u64,
    /// What is wrong there.
    pub cause: String,
}

impl Damage {
    /// Damage at `offset`.
    pub fn new(offset: u64, cause: impl Into<String>) -> Self {
        Self { offset, cause: cause.into() }
    }
}

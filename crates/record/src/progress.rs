//! What is known of a recording while it still goes on.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use proftally_capture::{BlockedElsewhere, Outcome};

use crate::{Recording, Resident};

/// The recorder fills it in, and the caller can read it at any checkpoint. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Mutex<Known>>);

#[derive(Debug, Default)]
struct Known {
    pid: u32,
    outcome: Outcome,
    /// The warnings that nothing else will give at the end.
    notes: Vec<String>,
    periods: u64,
    resident: Option<Resident>,
}

impl Progress {
    /// The recording up to now. It has no status and no times but its start.
    pub fn recording(&self) -> Recording {
        let known = self.known();
        Recording {
            outcome: known.outcome.clone(),
            pid: known.pid,
            running_on: Vec::new(),
            left_out: 0,
            status: None,
            interrupted: false,
            wall: Duration::ZERO,
            user: Duration::ZERO,
            peak_rss: None,
            peak_rss_bound: None,
            resident: known.resident,
            system: Duration::ZERO,
        }
    }

    /// The sink has started afresh at this checkpoint. See [`crate::Run::has_periods`].
    pub fn end_period(&self) {
        let mut known = self.known();
        known.periods += 1;
        known.resident = None;
        if let Some(blocked) = &mut known.outcome.blocked_elsewhere {
            *blocked = BlockedElsewhere::default();
        }
    }

    /// How many periods have ended.
    pub(crate) fn periods(&self) -> u64 {
        self.known().periods
    }

    /// The time window has opened, at this moment on the monotonic clock and on the wall clock.
    pub(crate) fn start(&self, pid: u32, clock_start: u64, wall_start: Option<u64>) {
        let mut known = self.known();
        known.pid = pid;
        known.outcome.clock_start = Some(clock_start);
        known.outcome.wall_start = wall_start;
    }

    /// Passes on a warning that the recorder will also give at the end.
    pub(crate) fn warn(&self, warning: &str) {
        let warnings = &mut self.known().outcome.warnings;
        if !warnings.iter().any(|known| known == warning) {
            warnings.push(warning.to_owned());
        }
    }

    /// Warns now and at the end, from any thread.
    #[cfg(feature = "preload")]
    pub(crate) fn note(&self, warning: &str) {
        self.warn(warning);
        let notes = &mut self.known().notes;
        if !notes.iter().any(|known| known == warning) {
            notes.push(warning.to_owned());
        }
    }

    pub(crate) fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.known().notes)
    }

    /// Like [`Self::warn`], where a part of the run is not being recorded.
    pub(crate) fn warn_of_gap(&self, warning: &str) {
        self.warn(warning);
        self.known().outcome.is_partial = true;
    }

    /// Adds to the time that threads were blocked outside the waits, in the present period.
    pub(crate) fn add_blocked_elsewhere(&self, more: BlockedElsewhere) {
        let blocked = &mut self.known().outcome.blocked_elsewhere;
        *blocked = Some(blocked.unwrap_or_default().saturating_add(more));
    }

    /// That time so far.
    pub(crate) fn blocked_elsewhere(&self) -> Option<BlockedElsewhere> {
        self.known().outcome.blocked_elsewhere
    }

    /// The largest process at its fullest, in the present period.
    #[cfg(feature = "preload")]
    pub(crate) fn resident(&self) -> Option<Resident> {
        self.known().resident
    }

    #[cfg(feature = "preload")]
    pub(crate) fn set_resident(&self, resident: Resident) {
        self.known().resident = Some(resident);
    }

    /// Passes on what an outcome has gathered so far.
    pub(crate) fn tell(&self, outcome: &Outcome) {
        for warning in &outcome.warnings {
            self.warn(warning);
        }
        self.known().outcome.is_partial |= outcome.is_partial;
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

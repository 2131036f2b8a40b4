//! The result of reading or recording.

use std::path::Path;
use std::time::Duration;

use proftally_capture::{Metric, Outcome};
use proftally_profile::{self as profile, Findings};
use proftally_table::printable;

use crate::{Kind, Series};

/// Named stacks with their threads and values.
#[derive(Clone, Debug)]
pub struct Profile {
    inner: profile::Profile,
    source: Source,
    kind: Kind,
}

/// How reading or recording went.
#[derive(Clone, Debug, Default)]
pub(crate) struct Source {
    warnings: Vec<String>,
    is_partial: bool,
    /// The observer asked for no more.
    pub(crate) was_stopped: bool,
    pub(crate) exit_status: Option<u8>,
}

impl Profile {
    pub(crate) fn new(inner: profile::Profile, source: Source, kind: Kind) -> Self {
        Self { inner, source, kind }
    }

    /// Each thing that was measured, such as one perf event.
    pub fn series(&self) -> impl ExactSizeIterator<Item = Series<'_>> {
        (0..self.inner.series().len())
            .map(|series| Series::new(&self.inner, self.inner.select(series)))
    }

    /// The time that is covered, added up over merged captures.
    pub fn elapsed(&self) -> Option<Duration> {
        self.inner.elapsed().map(Duration::from_nanos)
    }

    /// Whether it covers a whole run: nothing was damaged, dropped, unwatched or left unread.
    pub fn is_complete(&self) -> bool {
        let has_lost = |series: usize| self.inner.lost(series, |_| true) > 0;
        !self.source.is_partial && !(0..self.inner.series().len()).any(has_lost)
    }

    /// A recorded command's exit code, or 128 + N after signal N. It is `None` where the observer
    /// stopped the recording.
    pub fn exit_status(&self) -> Option<u8> {
        self.source.exit_status
    }

    /// What makes the numbers or the names less than exact. Show these to the user.
    ///
    /// Each is one line without control characters, and their wording may change.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let mut warnings = self.source.warnings.clone();
        let by_site = self.kind != Kind::Samples;
        warnings.extend(self.inner.unknown_shares(by_site).iter().map(ToString::to_string));
        warnings.extend(self.inner.caveats(true).iter().map(ToString::to_string));
        for series in self.inner.series().iter().filter(|series| !series.has_stacks) {
            warnings.push(format!("the capture keeps no callers for {}", series.name));
        }
        let open_waits = self.inner.entries().map(|entry| entry.metric(Metric::OpenWaits));
        let open_waits = open_waits.fold(0, u64::saturating_add);
        if open_waits > 0 {
            warnings.push(format!("waits that have not ended, and are in no sum: {open_waits}"));
        }
        warnings.into_iter().map(|warning| printable(&warning).into_owned())
    }
}

impl Source {
    pub(crate) fn so_far(findings: &Findings) -> Self {
        Self { warnings: findings.descriptions(), is_partial: true, ..Self::default() }
    }

    pub(crate) fn ended(outcome: Outcome, findings: &Findings) -> Self {
        let is_partial = outcome.is_partial || outcome.was_stopped || outcome.damage.is_some();
        let mut warnings = outcome.warnings;
        if let Some(damage) = outcome.damage {
            warnings.push(format!(
                "damaged or cut short at offset {}: {}",
                damage.offset, damage.cause
            ));
        }
        warnings.extend(findings.descriptions());
        Self { warnings, is_partial, was_stopped: outcome.was_stopped, exit_status: None }
    }

    /// Takes in how one of several captures was read.
    pub(crate) fn add(&mut self, capture: Self, path: &Path) {
        self.is_partial |= capture.is_partial;
        self.was_stopped |= capture.was_stopped;
        for warning in capture.warnings {
            self.warnings.push(format!("{}: {warning}", path.display()));
        }
    }
}

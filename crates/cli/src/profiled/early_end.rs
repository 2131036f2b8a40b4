//! Ends a recording in its first moments, if the tool has seen enough by then.

use std::ops::ControlFlow;
use std::time::Duration;

use proftally_profile::{Findings, Profile};

use super::Plan;

/// The time from one look at the profile to the next.
pub(super) const PERIOD: Duration = Duration::from_millis(150);

/// What a tool looks for at the start of a recording that has no end of its own.
#[derive(Clone, Copy)]
pub struct EarlyEnd {
    /// How long to keep looking.
    pub within: Duration,
    /// Why the recording should end now, if it should.
    pub reason: fn(&Profile) -> Option<String>,
}

/// What the looks have come to.
#[derive(Default)]
pub(super) struct Looks {
    pub(super) reason: Option<String>,
    /// Each is told only once, so the last snapshot would lack it.
    pub(super) findings: Findings,
}

impl Looks {
    pub(super) fn take(
        &mut self,
        plan: &Plan<'_>,
        profile: Profile,
        findings: Findings,
    ) -> ControlFlow<()> {
        self.findings.symbols.extend(findings.symbols);
        self.reason = plan.early_end.and_then(|end| (end.reason)(&(plan.analyse)(profile)));
        if self.reason.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

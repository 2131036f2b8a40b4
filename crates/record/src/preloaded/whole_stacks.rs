//! Samples whose stacks the program walks itself, so that no dump limits their size.

use proftally_capture::{Needs, Sink};
use proftally_preload::Library;

use super::{timer, unseen};
use crate::{Error, Recording, Run};

pub(crate) fn sample(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let refuse = |cause: &str| {
        Error::Unavailable(format!("--whole-stacks samples by CPU timers, but {cause}"))
    };
    if let Some(cause) = timer::obstacle(run) {
        return Err(refuse(cause));
    }
    let mut recording = timer::record(run, needs, sink).map_err(|error| match error {
        Error::Unavailable(cause) => refuse(&cause),
        other => other,
    })?;
    let possible = 1_000_000_000 / timer::period(run);
    if run.frequency.is_some_and(|wanted| wanted > possible) {
        let limit = format!("CPU timers took {possible} samples a second, the kernel's tick rate");
        recording.outcome.warnings.push(limit);
    }
    Ok(recording)
}

/// Whether [`sample`] would accept the run.
pub(crate) fn is_possible(run: &Run) -> bool {
    let can_preload = |program| unseen::obstacle(program, false).is_none();
    !Library::TIMER.bytes.is_empty()
        && timer::obstacle(run).is_none()
        && run.command.first().is_some_and(|program| can_preload(program))
}

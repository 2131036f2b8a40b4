//! What `--wall`, `--state` and the keys of waiting ask of a capture or a recording.

use anyhow::bail;
use proftally_capture::{Kind, Outcome, ThreadState};
use proftally_profile::{Field, Profile, is_wall_clock};

use super::{Plan, SamplingOptions, StackOptions};
use crate::{Options, Session, usage};

impl<'a> Plan<'a> {
    /// A plan for samples of events, or of wall-clock time.
    pub fn sampling(
        options: &'a Options,
        stack_options: &'a StackOptions,
        sampling: &'a SamplingOptions,
    ) -> Self {
        let mut plan = Self::new(options, stack_options, Kind::Samples, &proftally_record::samples);
        if sampling.wall {
            plan.recorder = &proftally_record::wall;
        } else if sampling.whole_stacks {
            plan.recorder = &proftally_record::whole_stacks;
        }
        plan.whole_stacks = sampling.whole_stacks;
        plan.wall = sampling.wall;
        plan.states = &sampling.states;
        plan.frequency = sampling.frequency;
        plan
    }

    /// The first flag that has a meaning only for wall-clock time.
    fn flag_that_needs_states(&self) -> Option<&'static str> {
        let flags = [
            ("--state", !self.states.is_empty()),
            ("--by state", self.keys.has(Field::State)),
            ("--by syscall", self.keys.has(Field::Label("syscall"))),
            ("--by resource", self.keys.has(Field::Label("resource"))),
        ];
        flags.into_iter().find(|&(_, is_given)| is_given).map(|(flag, _)| flag)
    }
}

pub(super) fn check_flags(plan: &Plan<'_>) -> anyhow::Result<()> {
    if plan.wall && !plan.options.events().is_empty() {
        return Err(usage("--wall measures time itself, so it takes no --event"));
    }
    match plan.flag_that_needs_states() {
        Some(flag) if plan.options.is_live() && !plan.wall => {
            Err(usage(format!("{flag} needs --wall: without it, only running threads are sampled")))
        }
        _ => Ok(()),
    }
}

/// Under `--wall`, the wall-clock time of a capture alone. It refuses one that has none.
pub(super) fn to_wall_clock(
    plan: &Plan<'_>,
    profile: &Profile,
    outcome: &Outcome,
) -> anyhow::Result<Profile> {
    if !plan.wall {
        return Ok(profile.clone());
    }
    let wall = profile.with_series(|series| is_wall_clock(&profile.series()[series]));
    if wall.series().is_empty() && outcome.damage.is_none() {
        bail!(
            "this {} does not say when its threads waited, which --wall needs; \
             record the program with --wall, or with `perf record -g --switch-events`",
            outcome.format
        );
    }
    Ok(wall)
}

/// Refuses to tell states apart in a capture that has none.
pub(super) fn check_states(plan: &Plan<'_>, profile: &Profile) -> anyhow::Result<()> {
    let Some(flag) = plan.flag_that_needs_states() else { return Ok(()) };
    if (0..profile.series().len()).all(|series| profile.select(series).has_states()) {
        return Ok(());
    }
    if plan.wall {
        bail!("{flag} needs the states of threads, which this capture does not keep");
    }
    bail!("{flag} needs wall-clock time: add --wall, for a capture that says when threads waited")
}

/// The part of a profile that `--state` keeps.
pub(super) fn by_states(plan: &Plan<'_>, profile: Profile, session: &mut Session) -> Profile {
    let states = plan.states;
    if states.is_empty() {
        return profile;
    }
    let [runnable, blocked, off_cpu] =
        [ThreadState::Runnable, ThreadState::Blocked, ThreadState::OffCpu]
            .map(|state| states.contains(&state));
    let keeps_every_wait = off_cpu || runnable && blocked;
    if (runnable || blocked)
        && !keeps_every_wait
        && profile.entries().any(|entry| entry.state() == Some(ThreadState::OffCpu))
    {
        session.warn(
            "this capture cannot tell runnable from blocked for some waits, which are left out; \
             --state off-cpu keeps them",
        );
    }
    profile.with_states(|state| {
        states.contains(&state) || keeps_every_wait && state != ThreadState::Running
    })
}

//! Narrows a profile to what the command line asks about, and warns of what bears on the rest.

use anyhow::bail;
use proftally_capture::{Kind, Outcome, Series};
use proftally_profile::{Field, Location, Profile};
use regex::Regex;

use super::serve::{self, task};
use super::{Plan, reshape, steps, unwatched, wall};
use crate::suite::noun;
use crate::{Session, Suite, advice, event_matches};

/// The series of one capture that are wanted. It refuses what they cannot serve.
pub(super) fn to_events(
    plan: &Plan<'_>,
    profile: &Profile,
    outcome: &Outcome,
    events: &[String],
    suite: Suite,
) -> anyhow::Result<Profile> {
    let profile = &wall::to_wall_clock(plan, profile, outcome)?;
    let is_of_kind = |series: &Series| plan.kinds.contains(&series.kind);
    let of_kind = profile.series().iter().filter(|series| is_of_kind(series));
    let names: Vec<&str> = of_kind.map(|series| series.name.as_str()).collect();
    if names.is_empty() && outcome.damage.is_some() {
        // It was cut before it said what it holds, so the report is empty.
        return Ok(profile.with_series(|_| false));
    }
    if names.is_empty() {
        let mut message =
            format!("this {} holds no {}", outcome.format, noun(plan.recorded_kind()));
        if let Some(tool) = suite.reader_of(plan.recorded_kind()) {
            message += &format!("; `{tool} -- COMMAND` records them");
        }
        bail!(message);
    }
    for event in events {
        if !names.iter().any(|name| event_matches(event, name)) {
            bail!("it has no event {event}, only {}", names.join(", "));
        }
    }
    let narrower = profile.with_series(|position| {
        let series = &profile.series()[position];
        let is_chosen = events.iter().any(|event| event_matches(event, &series.name));
        is_of_kind(series) && (events.is_empty() || is_chosen)
    });
    serve::check(plan, &narrower)?;
    wall::check_states(plan, &narrower)?;
    Ok(narrower)
}

/// The part of a whole profile that the filters keep.
pub(super) fn by_filters(
    plan: &Plan<'_>,
    mut profile: Profile,
    session: &mut Session,
) -> anyhow::Result<Profile> {
    (plan.prepare)(&mut profile, session);
    let filter = &plan.options.filter;
    let was_empty = profile.entries().next().is_none();
    profile = steps::to_window(plan, profile, session)?;
    if session.has_budget {
        session.unwatched = session.unwatched.or(unwatched::in_window(plan, &profile));
    }
    profile = profile.with_threads(|thread| filter.keeps(task(thread)));
    profile = wall::by_states(plan, profile, session);
    let (focus, ignore) = (&plan.stack_options.focus, &plan.stack_options.ignore);
    // A filter such as `--ignore threading.py` means the names as they came, in every form.
    let filters_packed_names = plan.wants_plain_names()
        && focus.iter().chain(ignore).any(|pattern| needs_packed_names(pattern, &profile));
    if plan.wants_plain_names() && !filters_packed_names {
        profile = profile.with_plain_names();
    }
    profile = reshape::for_patterns(plan, profile);
    if let Some(pattern) = focus {
        let focused = profile.focused_on(&|name| pattern.is_match(name));
        if session.has_budget {
            session.unwatched = session.unwatched.or(unwatched::by_focus(plan, &profile, &focused));
        }
        profile = focused;
    }
    if let Some(pattern) = ignore {
        profile = profile.ignoring(&|name| pattern.is_match(name));
    }
    if filters_packed_names {
        profile = profile.with_plain_names();
    }
    if !was_empty && profile.entries().next().is_none() {
        let whose = if plan.options.has_several_runs() { " of one run" } else { "" };
        session.warn(format!("the filters leave nothing{whose} to report"));
    }
    (plan.check)(&profile, session)?;
    profile = reshape::stacks(plan, profile, session);
    warn_of_limits(plan, &profile, session);
    if let Some(timeline) = &plan.timeline {
        let written =
            timeline.output.write(session.pid(), |output| timeline.write(&profile, output));
        session.fail_after_report(written);
    }
    Ok(profile)
}

/// Whether `pattern` matches a name by its tier or its place, which a plain name lacks.
fn needs_packed_names(pattern: &Regex, profile: &Profile) -> bool {
    let plain = profile.clone().with_plain_names();
    let matches = |it: &Location| it.frames.iter().any(|frame| pattern.is_match(&frame.function));
    let mut pairs = profile.all_locations().iter().zip(plain.all_locations());
    pairs.any(|(packed, plain)| packed != plain && matches(packed) && !matches(plain))
}

fn warn_of_limits(plan: &Plan<'_>, profile: &Profile, session: &mut Session) {
    if plan.keys.has(Field::Function) || plan.requires_stacks() || plan.lines {
        let by_site = plan.recorded_kind() != Kind::Samples;
        for share in profile.unknown_shares(by_site) {
            session.warn(advice::unknown_share(&share));
        }
    }
    let fields = plan.keys.fields();
    let shows_sizes = fields.iter().any(|field| matches!(field, Field::Size | Field::MinSize(_)));
    for caveat in profile.caveats(shows_sizes) {
        session.warn(caveat);
    }
}

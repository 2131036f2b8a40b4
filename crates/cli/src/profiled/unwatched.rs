//! Why a profile that keeps a budget may not have seen what the budget is about.

use proftally_capture::{Kind, Metric};
use proftally_profile::{OwnCode, Profile, Selection};

use super::Plan;

/// With fewer samples, a function that takes 3% of the time can well have none.
const ENOUGH_SAMPLES: u64 = 100;

/// `profile` is narrowed to the time of `--time`, and by nothing else.
pub(super) fn in_window(plan: &Plan<'_>, profile: &Profile) -> Option<&'static str> {
    if plan.options.filter.has_window() && profile.elapsed() == Some(0) {
        Some("--time lies outside the run")
    } else if is_sampled(plan) && profile.entries().next().is_none() {
        Some("there are no samples")
    } else {
        None
    }
}

/// A stack can pass through a function without showing it.
pub(super) fn by_focus(plan: &Plan<'_>, all: &Profile, focused: &Profile) -> Option<&'static str> {
    let cut = |profile| sum(profile, |it| it.metric(Metric::CutStacks).unwrap_or(0));
    let count = sum(all, |it| it.count());
    // Sampling itself misses that much.
    let harmless = if is_sampled(plan) { count / ENOUGH_SAMPLES } else { 0 };
    let own = OwnCode::new(all);
    let lacks_lines = |series| !own.without_lines(&all.select(series)).is_empty();
    if cut(all) - cut(focused) > harmless {
        Some("--focus left out stacks that are cut short, and may belong to it")
    } else if focused.entries().next().is_some() {
        None
    } else if is_sampled(plan) && count < ENOUGH_SAMPLES {
        Some("--focus matches nothing, but there are too few samples to tell")
    } else if !all.unknown_shares(!is_sampled(plan)).is_empty() {
        Some("--focus matches nothing, but some of the code has no names")
    } else if (0..all.series().len()).any(lacks_lines) {
        Some("--focus matches nothing, but inlined functions show only in a build with -g")
    } else {
        None
    }
}

fn is_sampled(plan: &Plan<'_>) -> bool {
    plan.recorded_kind() == Kind::Samples
}

fn sum(profile: &Profile, of: fn(&Selection<'_>) -> u64) -> u64 {
    (0..profile.series().len()).map(|series| of(&profile.select(series))).sum()
}

//! Rewrites a profile's stacks and names as the command line and the form of the report ask.

use std::panic::AssertUnwindSafe;

use proftally_profile::{OwnCode, Profile, UNKNOWN, is_wall_clock};
use regex::Regex;

use super::Plan;
use super::pattern::{means_namesake, means_stripped};
use crate::Session;

/// Prepares a profile for the patterns of the command line.
pub(super) fn for_patterns(plan: &Plan<'_>, mut profile: Profile) -> Profile {
    let options = plan.stack_options;
    let filters = options.focus.iter().chain(&options.ignore);
    let patterns = filters.chain(&options.hide).chain(&options.own).chain(plan.roots);
    if plan.names_stripped || patterns.clone().any(means_stripped) {
        profile = profile.with_stripped_named();
    }
    if patterns.clone().any(means_namesake) {
        profile = profile.with_namesakes_apart();
    }
    if options.has_own() {
        // Matching changes nothing but a pattern's caches.
        let patterns = AssertUnwindSafe(options.own.clone());
        profile = profile.with_own_code(move |name| matches_any(&patterns, name));
    }
    profile
}

/// The profile with the stacks that the report shows.
pub(super) fn stacks(plan: &Plan<'_>, mut profile: Profile, session: &mut Session) -> Profile {
    let options = plan.stack_options;
    warn_of_idle_patterns(plan, &profile, session);
    if !(plan.for_people || options.hides_frames() || options.collapse_recursion) {
        return profile;
    }
    // What is idle is told by frames that may be hidden.
    if profile.series().iter().any(is_wall_clock) {
        profile = profile.remembered();
    }
    let recorded = plan.for_people.then(|| profile.clone());
    if options.only_own {
        profile = profile.with_only_own_code();
    }
    if !options.hide.is_empty() {
        profile = profile.hiding(&|name| matches_any(&options.hide, name));
    }
    if options.collapse_recursion {
        profile = profile.with_recursion_collapsed(options.inline);
    }
    if let Some(recorded) = recorded {
        profile = profile.with_cut_root(&recorded);
        drop(recorded);
        // Offsets differ from build to build, and the rows of several runs match by name.
        if !plan.options.has_several_runs() && !plan.is_by_function {
            profile = profile.with_stripped_named().with_closures_placed().with_namesakes_apart();
        }
    }
    profile
}

fn warn_of_idle_patterns(plan: &Plan<'_>, profile: &Profile, session: &mut Session) {
    let options = plan.stack_options;
    // A pattern may well match in only some runs or periods.
    if plan.options.has_several_runs()
        || plan.options.every.is_some()
        || profile.entries().next().is_none()
    {
        return;
    }
    for pattern in &options.hide {
        let has_match = profile.all_locations().iter().any(|location| {
            location.frames.iter().any(|frame| pattern.is_match(&frame.function))
                || location.frames.is_empty() && pattern.is_match(UNKNOWN)
        });
        if !has_match {
            session.warn(format!("--hide {pattern} matches no function"));
        }
    }
    if options.has_own() && plan.needs().stacks {
        let mut own = OwnCode::new(profile);
        if profile.entries().all(|entry| own.site(entry.stack()).is_none()) {
            session.warn("--own matches no function, image or source file in the stacks");
        }
    }
}

fn matches_any(patterns: &[Regex], name: &str) -> bool {
    patterns.iter().any(|pattern| pattern.is_match(name))
}

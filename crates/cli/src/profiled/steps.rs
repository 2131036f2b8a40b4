//! Gives a profile the time steps and the window that the command line asks for.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::bail;
use humantime::format_duration;
use proftally_profile::{Field, Profile, Settings};
use proftally_table::Content;
use proftally_track::{Interval, Steps};

use super::Plan;
use crate::Session;
use crate::time::TimeRows;

/// A slope needs the halves of a step, and each costs the recorder a reading.
const NARROWEST_FOR_SLOPES: u64 = 5_000_000;

impl Plan<'_> {
    /// The flag that has time divided into steps, if any does.
    pub(super) fn divides_time(&self) -> Option<&'static str> {
        let saves = self.writes_profile || self.options.save.is_some();
        if self.growth {
            Some("--growth")
        } else if self.keys.has(Field::Start) {
            Some("--by time")
        } else if self.options.interval.is_some() && saves {
            Some("--interval")
        } else {
            None
        }
    }

    /// Has the pipeline keep the steps.
    pub(super) fn keep_steps(&self, settings: &mut Settings<'_>, session: &mut Session) {
        if self.divides_time().is_none() && !self.welcomes_times {
            let why = "it is for --by time and for a saved profile";
            session.warn_of_idle_flags(&[(self.options.interval.is_some(), "--interval", why)]);
            return;
        }
        settings.halves_steps = self.growth && self.keys.has(Field::Start);
        settings.interval = Some(match session.interval(self.options) {
            Interval::Round(_) if settings.halves_steps && self.options.is_live() => {
                Interval::Round(NARROWEST_FOR_SLOPES)
            }
            interval => interval,
        });
    }

    /// A whole profile as `--save` keeps it: with its times, if all of them were kept in steps.
    pub(super) fn for_saving<'p>(&self, profile: &'p Profile) -> Cow<'p, Profile> {
        let has_all = self.options.interval.is_some() || !self.options.filter.has_window();
        match profile.rows_of_time() {
            // The file is to give the slopes that the recording gave.
            Ok(Some(_)) if has_all && self.growth && self.options.interval.is_none() => {
                Cow::Owned(profile.in_steps(&profile.finest_steps()))
            }
            Ok(Some(steps)) if has_all => Cow::Owned(profile.in_steps(&steps)),
            _ => Cow::Borrowed(profile),
        }
    }
}

/// The part of a whole profile that lies in the window, in the steps of the report.
pub(super) fn to_window(
    plan: &Plan<'_>,
    mut profile: Profile,
    session: &mut Session,
) -> anyhow::Result<Profile> {
    let mut limit = u64::MAX;
    if let Some(asked) = profile.window() {
        let span = profile.span();
        if profile.elapsed().is_some() {
            session.check_window(&asked, &span, profile.wall_start());
        }
        let window = profile.whole_steps_around(&asked);
        if window != asked {
            let [start, end] = [window.start, window.end.min(span.end)];
            session.warn(format!(
                "times were saved in steps of {}, so --time is widened to {}..{}",
                show(profile.time_resolution().unwrap_or(0)),
                Content::Moment.show(start),
                Content::Moment.show(end)
            ));
        }
        limit = window.end;
        profile = profile.within(&window)?;
    }
    // A run without times must not choose the steps of those that it is compared with.
    if plan.welcomes_times && !profile.series().iter().any(|series| series.has_times) {
        return Ok(profile);
    }
    let Some(steps) = profile.rows_of_time()? else { return Ok(profile) };
    let steps = Steps { limit, ..steps };
    check_resolution(&profile, &steps, session)?;
    // A slope is drawn through the finer steps.
    if !plan.growth {
        profile = profile.in_steps(&steps);
    }
    session.set_time_rows(TimeRows { steps, wall_start: profile.wall_start() }, plan.options);
    Ok(profile)
}

fn check_resolution(profile: &Profile, steps: &Steps, session: &mut Session) -> anyhow::Result<()> {
    let Some(resolution) = profile.time_resolution() else { return Ok(()) };
    let (kept, asked) = (show(resolution), show(steps.width));
    if profile.has_saved_steps() && !steps.width.is_multiple_of(resolution) {
        bail!(
            "times were saved in steps of {kept}, which make no rows of {asked}; \
             give that or a multiple of it as --interval"
        );
    }
    if steps.width < resolution {
        session.warn(format!("times are known only to {kept}, so some rows of {asked} seem empty"));
    } else if profile.straddles(steps) {
        session.warn(format!(
            "the captures' steps of up to {kept} do not line up with the rows; \
             each counts in the row that holds its middle"
        ));
    }
    Ok(())
}

fn show(nanoseconds: u64) -> String {
    format_duration(Duration::from_nanos(nanoseconds)).to_string()
}

//! Decides which of the longest visits stand out.

use std::ops::Range;

use proftally_capture::ThreadState;

use super::MILLISECOND;
use super::places::{Kept, LONGEST_KEPT, Places, Setting, overlap};
use crate::standout::Standout;

/// What stands out is at least this many times what is usual at its place.
const FACTOR: u64 = 3;
/// A shorter run has nothing that is usual.
const SHORTEST_RUN: u64 = 2000 * MILLISECOND;
/// From the start of a stall to its end.
const SHORTEST_STALL: u64 = 80 * MILLISECOND;
/// Any busy machine keeps a thread from its CPU for shorter times than this now and then.
const SHORTEST_WAIT_FOR_CPU: u64 = 150 * MILLISECOND;
/// Visits that fill more than this part of the run are what the program does, and no exception.
const LARGEST_PART: u64 = 4;

/// The visits that are far longer than the others at their place, in a run of this length.
pub(super) fn long_visits(places: &Places, run: u64) -> Vec<Standout> {
    let mut found = Vec::new();
    let mut periodic = Vec::new();
    for (longest, floor) in places.longest() {
        let Some((count, usual)) = outliers(longest, floor, run, &mut periodic) else { continue };
        let is_certain = |kept: &Kept| !kept.visit.may_be_many || longest.len() == 1;
        for kept in longest[..count].iter().filter(|it| is_certain(it) && is_stall(it, run)) {
            found.push(Standout {
                series: kept.visit.series.0,
                activity: kept.activity,
                span: kept.visit.span.clone(),
                amount: kept.visit.length,
                usual,
                threads: kept.threads,
                interrupts: interrupts(kept, places),
            });
        }
    }
    // A periodic job holds other threads up only now and then, which is no news either.
    found.retain(|standout| !periodic.iter().any(|job| is_mostly_within(&standout.span, job)));
    found
}

/// How many of a place's longest visits, which come first, are far above the rest, and the longest
/// of that rest. It is at least `floor`. Visits that recur evenly go to `periodic` instead.
fn outliers(
    longest: &[Kept],
    floor: u64,
    run: u64,
    periodic: &mut Vec<Range<u64>>,
) -> Option<(usize, u64)> {
    // One more than these must be known, to say what is usual.
    for count in (1..=longest.len().min(LONGEST_KEPT - 1)).rev() {
        let usual = longest.get(count).map_or(floor, |kept| kept.visit.length.max(floor));
        let spans = || longest[..count].iter().map(|kept| &kept.visit.span);
        let time = spans().fold(0, |sum: u64, span| sum.saturating_add(length(span)));
        if longest[count - 1].visit.length / FACTOR < usual || time > run / LARGEST_PART {
            continue;
        }
        if is_periodic(spans().map(|span| span.start).collect(), run) {
            periodic.extend(spans().cloned());
        } else {
            return Some((count, usual));
        }
    }
    None
}

/// Whether a span lies in a long run, clear of its start-up and its end.
fn is_in_the_middle(span: &Range<u64>, run: u64) -> bool {
    let start_up = (run / 100).clamp(500 * MILLISECOND, 5000 * MILLISECOND);
    run >= SHORTEST_RUN && span.start >= start_up && span.end <= run - start_up / 5
}

fn is_stall(kept: &Kept, run: u64) -> bool {
    let span = &kept.visit.span;
    let shortest = match kept.activity.state {
        Some(ThreadState::Runnable) => SHORTEST_WAIT_FOR_CPU,
        _ => SHORTEST_STALL,
    };
    length(span) >= shortest && is_in_the_middle(span, run)
}

fn interrupts(kept: &Kept, places: &Places) -> bool {
    let span = &kept.visit.span;
    match kept.visit.setting {
        Setting::Within(place) => places.routine(place).is_some_and(|routine| {
            routine.start <= span.start && routine.end >= span.end.saturating_add(SHORTEST_STALL)
        }),
        Setting::Interruption | Setting::Unknown => true,
    }
}

/// Whether events come at even intervals, all through the run.
fn is_periodic(mut starts: Vec<u64>, run: u64) -> bool {
    starts.sort_unstable();
    let &[first, _, .., last] = &starts[..] else { return false };
    let period = (last - first) / (starts.len() as u64 - 1);
    let tolerance = period / 10 + 100 * MILLISECOND;
    let is_even = starts.windows(2).all(|pair| (pair[1] - pair[0]).abs_diff(period) <= tolerance);
    is_even && first.max(run.saturating_sub(last)) <= period.saturating_add(period / 2)
}

fn is_mostly_within(span: &Range<u64>, other: &Range<u64>) -> bool {
    overlap(span, other) > length(span) / 2
}

fn length(span: &Range<u64>) -> u64 {
    span.end.saturating_sub(span.start)
}

//! The longest visits to each place, and whether the place is part of a routine.

use std::ops::Range;

use foldhash::HashMap;
use proftally_capture::SeriesId;

use super::MILLISECOND;
use super::trail::Event;
use crate::standout::Activity;

/// Shorter visits are not kept. They neither stand out nor keep another from it.
pub(super) const SHORTEST_KEPT: u64 = 10 * MILLISECOND;
/// The visits that each place keeps.
pub(super) const LONGEST_KEPT: usize = 12;
/// With more places than this, the half that tell least are forgotten.
const MOST_PLACES: usize = 1 << 15;
/// A place where threads have turned from one thing to another this often has a routine.
const TURNS_OF_A_ROUTINE: u64 = 16;

/// A hash of the calls that lead to a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct PlaceId(u64);

impl PlaceId {
    pub(super) fn root(series: SeriesId) -> Self {
        Self(0).child(series.0.into())
    }

    #[inline]
    pub(super) fn child(self, step: u64) -> Self {
        let mixed = (self.0 ^ step).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(mixed ^ mixed >> 29)
    }
}

/// A stretch of time that a thread spent at one place.
#[derive(Clone)]
pub(super) struct Visit {
    pub(super) series: SeriesId,
    pub(super) span: Range<u64>,
    /// The thread's own time there. It leaves out what a busy machine adds.
    pub(super) length: u64,
    pub(super) setting: Setting,
    /// The thread may have left and come back unseen, so its length is a matter of chance.
    pub(super) may_be_many: bool,
}

/// How to tell whether a visit interrupted something, as a stall does and a phase does not.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    /// It did if this place had its routine before the visit and after it.
    Within(PlaceId),
    /// It did: the thread went back to what it had long been doing.
    Interruption,
    /// Nothing is known of the thread's other time.
    Unknown,
}

impl Visit {
    /// A wait of a thread whose other time is not recorded.
    pub(super) fn alone(series: SeriesId, event: &Event) -> Self {
        let span = event.start..event.end;
        Self { series, span, length: event.length, setting: Setting::Unknown, may_be_many: false }
    }
}

/// One of a place's longest visits.
#[derive(Clone)]
pub(super) struct Kept {
    pub(super) visit: Visit,
    pub(super) activity: Activity,
    /// How many threads were held up there at the same time.
    pub(super) threads: u32,
}

#[derive(Clone, Default)]
struct Place {
    /// The longest first. No two overlap in time.
    longest: Vec<Kept>,
    /// The longest of the visits whose times are not known.
    longest_untimed: u64,
    turns: u64,
    routine: Option<Range<u64>>,
}

#[derive(Clone, Default)]
pub(super) struct Places(HashMap<PlaceId, Place>);

impl Places {
    /// Notes that a thread at this place turned to something else.
    #[inline]
    pub(super) fn turn(&mut self, id: PlaceId, time: u64) {
        let place = self.place(id);
        place.turns += 1;
        if place.turns >= TURNS_OF_A_ROUTINE {
            let routine = place.routine.get_or_insert(time..time);
            routine.end = routine.end.max(time);
        }
    }

    /// Keeps a visit if it is among the place's longest. Only then is `activity` asked.
    pub(super) fn visit(&mut self, id: PlaceId, visit: Visit, activity: impl FnOnce() -> Activity) {
        if visit.length < SHORTEST_KEPT {
            return;
        }
        let longest = &mut self.place(id).longest;
        let mut threads = 1;
        // Threads that are held up together are one event.
        if let Some(index) = longest.iter().position(|it| overlap(&it.visit.span, &visit.span) > 0)
        {
            let other = &mut longest[index];
            if other.visit.length >= visit.length {
                other.threads += u32::from(visit.length >= other.visit.length / 2);
                return;
            }
            if other.visit.length >= visit.length / 2 {
                threads += other.threads;
            }
            longest.retain(|it| {
                it.visit.length > visit.length || overlap(&it.visit.span, &visit.span) == 0
            });
        }
        let rank = longest.partition_point(|kept| kept.visit.length >= visit.length);
        if rank < LONGEST_KEPT {
            longest.truncate(LONGEST_KEPT - 1);
            longest.insert(rank, Kept { visit, activity: activity(), threads });
        }
    }

    /// Notes that visits of this length are usual at a place.
    pub(super) fn allow(&mut self, id: PlaceId, length: u64) {
        if length > SHORTEST_KEPT {
            let place = self.place(id);
            place.longest_untimed = place.longest_untimed.max(length);
        }
    }

    /// Each place's longest visits, the longest first, and a length that is usual there anyway.
    pub(super) fn longest(&self) -> impl Iterator<Item = (&[Kept], u64)> {
        self.0.values().map(|place| (&place.longest[..], place.longest_untimed.max(SHORTEST_KEPT)))
    }

    pub(super) fn activities(&mut self) -> impl Iterator<Item = &mut Activity> {
        self.0.values_mut().flat_map(|place| &mut place.longest).map(|kept| &mut kept.activity)
    }

    /// From when to when a place had its routine.
    pub(super) fn routine(&self, id: PlaceId) -> Option<Range<u64>> {
        self.0.get(&id)?.routine.clone()
    }

    #[inline]
    fn place(&mut self, id: PlaceId) -> &mut Place {
        if self.0.len() > MOST_PLACES {
            self.forget_half();
        }
        self.0.entry(id).or_default()
    }

    #[cold]
    fn forget_half(&mut self) {
        let worth = |place: &Place| {
            let longest = place.longest.first().map_or(0, |kept| kept.visit.length);
            longest.max(place.longest_untimed).max(place.turns.saturating_mul(MILLISECOND))
        };
        let mut by_worth: Vec<_> = self.0.iter().map(|(&id, place)| (worth(place), id)).collect();
        by_worth.sort_unstable();
        for (_, id) in &by_worth[..by_worth.len() / 2] {
            self.0.remove(id);
        }
    }
}

/// The nanoseconds that two spans share.
pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> u64 {
    a.end.min(b.end).saturating_sub(a.start.max(b.start))
}

//! Stacks as paths of names from the outermost frame in, which is all that a flame graph knows.

use std::borrow::Cow;

use proftally_capture::{Kind, Metric, Series, Unit};

use super::canonical::sorted;
use super::{printable, stand_in};
use crate::{Entry, Frame, Location, Selection, Thread, UNKNOWN};

/// What to show of a series.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// The value of a stack. By default samples and calls are counted, and the rest weighed.
    pub quantity: Option<Quantity>,
    /// Show inlined functions as frames of their own.
    pub inline: bool,
    /// Frames to put beneath the outermost one, the lowest first.
    pub roots: Vec<Root>,
}

/// One of a series' values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quantity {
    /// The number of samples, allocations, waits or calls.
    Count,
    /// Their sum, in the series' unit.
    Weight,
    /// A further value, which must be one that adds up.
    Metric(Metric),
}

/// A frame that says whose stack it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Root {
    /// The process's name and id.
    Process,
    /// The thread's name and id.
    Thread,
    /// The process's name.
    Program,
    /// The thread's name.
    ThreadName,
}

impl View {
    pub(super) fn quantity(&self, series: &Series) -> Quantity {
        self.quantity.unwrap_or(match series.kind {
            Kind::Samples | Kind::Calls => Quantity::Count,
            _ => Quantity::Weight,
        })
    }

    /// The functions shown at a location, innermost first.
    pub(super) fn frames<'a>(&self, location: &'a Location) -> &'a [Frame] {
        let hidden = if self.inline { 0 } else { location.frames.len().saturating_sub(1) };
        &location.frames[hidden..]
    }
}

impl Quantity {
    pub(super) fn of(self, entry: Entry<'_>) -> u64 {
        match self {
            Self::Count => entry.count(),
            Self::Weight => entry.weight(),
            Self::Metric(metric) => entry.metric(metric),
        }
    }

    pub(super) fn unit(self, series: &Series) -> Unit {
        match self {
            Self::Weight => series.unit,
            Self::Metric(Metric::PeakBytes | Metric::LiveBytes) => Unit::Bytes,
            Self::Metric(Metric::OpenTime | Metric::HoldTime) => Unit::Nanoseconds,
            _ => Unit::Count,
        }
    }
}

impl Root {
    fn name(self, thread: &Thread) -> String {
        let (name, id) = match self {
            Self::Process => (&thread.process, thread.pid),
            Self::Thread => (&thread.name, thread.tid),
            Self::Program => (&thread.process, None),
            Self::ThreadName => (&thread.name, None),
        };
        let name = name.as_deref().unwrap_or(UNKNOWN);
        id.map_or(name.into(), |id| format!("{name}-{id}"))
    }
}

/// The distinct paths of one selection, or of two side by side, in the order of their names.
pub(super) struct Paths {
    pub(super) names: Vec<String>,
    /// Every path's positions in `names`, back to back.
    steps: Vec<u32>,
    pub(super) all: Vec<Path>,
}

pub(super) struct Path {
    start: usize,
    end: usize,
    /// Its value in each selection.
    pub(super) values: [u64; 2],
}

/// How a format spells a frame, from the function if it is known, and the image's path.
pub(super) type Spelling = for<'a> fn(Option<&'a str>, Option<&'a str>) -> Cow<'a, str>;

impl Paths {
    pub(super) fn new(selections: &[&Selection<'_>], view: &View, spell: Spelling) -> Self {
        let mut paths = Self { names: Vec::new(), steps: Vec::new(), all: Vec::new() };
        for (side, selection) in selections.iter().enumerate() {
            paths.add(side, selection, view, spell);
        }
        let (names, positions) = sorted(paths.names.into_iter().map(Some).collect());
        let Self { mut steps, mut all, .. } = paths;
        steps.iter_mut().for_each(|step| *step = positions[*step as usize].unwrap_or_default());
        all.sort_unstable_by_key(|path| &steps[path.start..path.end]);
        all.dedup_by(|next, kept| {
            let is_same = steps[next.start..next.end] == steps[kept.start..kept.end];
            if is_same {
                kept.values = [0, 1].map(|side| kept.values[side] + next.values[side]);
            }
            is_same
        });
        Self { names, steps, all }
    }

    pub(super) fn steps(&self, path: &Path) -> &[u32] {
        &self.steps[path.start..path.end]
    }

    fn add(&mut self, side: usize, selection: &Selection<'_>, view: &View, spell: Spelling) {
        let (profile, quantity) = (selection.profile, view.quantity(selection.series()));
        let Self { names, steps, all } = self;
        // Each location and thread has a run of names, which are made distinct later.
        let mut run = |of: &mut dyn Iterator<Item = (Option<&str>, Option<&str>)>| {
            let start = names.len() as u32;
            names.extend(of.map(|(name, image)| printable(&spell(name, image)).into_owned()));
            start..names.len() as u32
        };
        let mut locations = vec![None; profile.locations.len()];
        let mut threads = vec![None; profile.threads.len()];
        let mut stand_ins = vec![None; profile.label_sets.len()];
        for entry in selection.entries().filter(|&entry| quantity.of(entry) > 0) {
            let start = steps.len();
            let roots = threads[entry.row.key.thread as usize].get_or_insert_with(|| {
                let roots: Vec<_> = view.roots.iter().map(|it| it.name(entry.thread())).collect();
                run(&mut roots.iter().map(|root| (Some(&**root), None)))
            });
            steps.extend(roots.clone());
            for index in profile.stacks.locations(entry.row.key.stack).rev() {
                let frames = locations[index as usize].get_or_insert_with(|| {
                    let location = &profile.locations[index as usize];
                    let image = profile.image(location).map(|image| &*image.path);
                    let known = view.frames(location).iter().rev().map(|it| Some(&*it.function));
                    let unknown = location.frames.is_empty().then_some(None);
                    run(&mut known.chain(unknown).map(|function| (function, image)))
                });
                steps.extend(frames.clone());
            }
            if entry.locations().next().is_none() {
                let frame = stand_ins[entry.row.key.labels as usize].get_or_insert_with(|| {
                    run(&mut [(Some(&*stand_in(entry.labels())), None)].into_iter())
                });
                steps.extend(frame.clone());
            }
            let mut values = [0; 2];
            values[side] = quantity.of(entry);
            all.push(Path { start, end: steps.len(), values });
        }
    }
}

//! Stacks as paths of names from the outermost frame in, which is all that a flame graph knows.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::Kind;
use proftally_page::path_order;

use super::canonical::sorted;
use super::{check_inlining, has_true_counts, printable, stand_in};
use crate::index::Index;
use crate::row::Key;
use crate::view::Quantity;
use crate::{Entry, Frame, Location, Selection, UNKNOWN};

/// What to show of a series.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// The value of a stack. By default samples and calls are counted, if the capture has their
    /// counts, and the rest are weighed.
    pub quantity: Option<Quantity>,
    /// Show inlined functions as frames of their own.
    pub inline: bool,
    /// Frames to put beneath the outermost one, the lowest first.
    pub roots: Vec<Root>,
}

/// A frame that says whose stack it is, what its thread was doing, or when.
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
    /// What the thread was doing.
    State,
    /// The text of the label with this key. A stack that lacks the label gets no frame.
    Label(&'static str),
    /// The time step.
    Time,
}

impl View {
    /// The value that is written for each stack of a selection.
    pub fn quantity(&self, selection: &Selection<'_>) -> Quantity {
        let is_counted = matches!(selection.series().kind, Kind::Samples | Kind::Calls);
        match self.quantity {
            Some(quantity) => quantity,
            None if is_counted && has_true_counts(selection) => Quantity::Count,
            None => Quantity::Weight,
        }
    }

    /// The functions shown at a location, innermost first.
    pub(super) fn frames<'a>(&self, location: &'a Location) -> &'a [Frame] {
        let hidden = if self.inline { 0 } else { location.frames.len().saturating_sub(1) };
        &location.frames[hidden..]
    }
}

impl Root {
    /// `last_time` is the end of the profile's time.
    fn name(self, entry: Entry<'_>, last_time: u64) -> Option<String> {
        let thread = entry.thread();
        let (name, id) = match self {
            Self::Time => {
                return entry.time_step().map(|it| name_step(it, last_time));
            }
            Self::Process => (&thread.process, thread.pid),
            Self::Thread => (&thread.name, thread.tid),
            Self::Program => (&thread.process, None),
            Self::ThreadName => (&thread.name, None),
            Self::State => return entry.state().map(|state| state.name().into()),
            Self::Label(key) => return entry.text(key).map(|text| text.to_string()),
        };
        let name = name.as_deref().unwrap_or(UNKNOWN);
        Some(match id {
            Some(id) => format!("{name}-{id}"),
            None => name.into(),
        })
    }
}

/// As `--time` takes it. Leading zeros make the names sort in time order.
fn name_step(step: Range<u64>, last_time: u64) -> String {
    const SECOND: u64 = 1_000_000_000;
    let digits = (last_time / SECOND).to_string().len();
    let is_fine = step.end - step.start < 1_000_000;
    let show = |time: u64| match (time / SECOND, time % SECOND) {
        (seconds, rest) if is_fine => format!("{seconds:0digits$}.{:06}s", rest / 1000),
        (seconds, rest) => format!("{seconds:0digits$}.{:03}s", rest / 1_000_000),
    };
    format!("{}..{}", show(step.start), show(step.end))
}

/// The distinct paths of one selection, or of two side by side, in the order of their names.
pub(super) struct Paths {
    pub(super) names: Vec<String>,
    /// Every path's positions in `names`, back to back.
    steps: Vec<u32>,
    pub(super) all: Vec<Path>,
}

#[derive(Clone, Copy)]
pub(super) struct Path {
    start: usize,
    end: usize,
    /// Its value in each selection.
    pub(super) values: [u64; 2],
}

/// How a format spells a frame, from the function if it is known, and the image's path.
pub(super) type Spelling = for<'a> fn(Option<&'a str>, Option<&'a str>) -> Cow<'a, str>;

impl Paths {
    pub(super) fn new(
        selections: &[&Selection<'_>],
        view: &View,
        spell: Spelling,
    ) -> io::Result<Self> {
        let mut builder =
            Builder { view, spell, names: IndexSet::default(), steps: Vec::new(), all: Vec::new() };
        for (side, selection) in selections.iter().enumerate() {
            if view.inline {
                check_inlining(selection)?;
            }
            builder.add(side, selection);
        }
        let Builder { names, mut steps, all, .. } = builder;
        let (names, positions) = sorted(names.into_iter().map(Some).collect());
        for step in &mut steps {
            *step = positions[*step as usize].unwrap_or_default();
        }
        let order = path_order(all.iter().map(|path| &steps[path.start..path.end]), names.len());
        let mut all: Vec<Path> = order.into_iter().map(|at| all[at as usize]).collect();
        all.dedup_by(|next, kept| {
            let is_same = steps[next.start..next.end] == steps[kept.start..kept.end];
            if is_same {
                kept.values = [0, 1].map(|side| kept.values[side] + next.values[side]);
            }
            is_same
        });
        Ok(Self { names, steps, all })
    }

    pub(super) fn steps(&self, path: &Path) -> &[u32] {
        &self.steps[path.start..path.end]
    }
}

/// [`Paths`] in the order in which they were met. Stacks that differ only in addresses repeat.
struct Builder<'v> {
    view: &'v View,
    spell: Spelling,
    names: IndexSet<String, RandomState>,
    steps: Vec<u32>,
    all: Vec<Path>,
}

/// The names at a location, outermost first. Most have one, which is read for every stack there.
#[derive(Clone)]
enum Shown {
    One(u32),
    Several(Vec<u32>),
}

impl Builder<'_> {
    fn add(&mut self, side: usize, selection: &Selection<'_>) {
        let (profile, quantity) = (selection.profile, self.view.quantity(selection));
        let mut by_location: Vec<Option<Shown>> = vec![None; profile.locations.len()];
        let last_time = if self.view.roots.contains(&Root::Time) { profile.span().end } else { 0 };
        let has_roots = !self.view.roots.is_empty();
        let identity = |key: &Key| {
            let roots = has_roots.then_some((key.thread, key.state, key.labels, key.step));
            (roots, key.stack, key.stack.leaf().is_none().then_some(key.labels))
        };
        // The first key of each of this selection's paths.
        let (mut keys, mut index) = (Vec::new(), Index::default());
        let first_path = self.all.len();
        for entry in selection.entries().filter(|&entry| quantity.of(entry) > 0) {
            let key = &entry.row.key;
            let hash = index.hash(identity(key));
            let known = index.find(hash, |at| identity(keys[at as usize]) == identity(key));
            let path = known.map_or(self.all.len(), |at| first_path + at as usize);
            if known.is_none() {
                index.insert(hash, keys.len() as u32);
                keys.push(key);
                let start = self.steps.len();
                for name in self.view.roots.iter().filter_map(|root| root.name(entry, last_time)) {
                    self.push_name(&name);
                }
                for index in profile.stacks.locations(key.stack).rev() {
                    let names = by_location[index as usize].get_or_insert_with(|| {
                        self.names_at(&profile.locations[index as usize], selection)
                    });
                    match names {
                        Shown::One(name) => self.steps.push(*name),
                        Shown::Several(names) => self.steps.extend_from_slice(names),
                    }
                }
                if key.stack.leaf().is_none() {
                    self.push_name(&stand_in(entry.labels()));
                }
                self.all.push(Path { start, end: self.steps.len(), values: [0; 2] });
            }
            self.all[path].values[side] += quantity.of(entry);
        }
    }

    fn names_at(&mut self, location: &Location, selection: &Selection<'_>) -> Shown {
        let image = selection.profile.image(location).map(|image| &*image.path);
        let view = self.view;
        let mut intern = |function: Option<&str>| self.intern(function, image);
        match view.frames(location) {
            [] => Shown::One(intern(None)),
            [frame] => Shown::One(intern(Some(&frame.function))),
            frames => {
                Shown::Several(frames.iter().rev().map(|it| intern(Some(&it.function))).collect())
            }
        }
    }

    fn push_name(&mut self, name: &str) {
        let step = self.intern(Some(name), None);
        self.steps.push(step);
    }

    fn intern(&mut self, function: Option<&str>, image: Option<&str>) -> u32 {
        let name = printable(&(self.spell)(function, image)).into_owned();
        self.names.insert_full(name).0 as u32
    }
}

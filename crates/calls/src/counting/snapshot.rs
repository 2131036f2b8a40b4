//! Names the counted stacks, and writes them out.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use foldhash::HashMap;
use proftally_capture::{
    Chain, Kind, Label, LabelsId, Measure, Metric, Outcome, Owner, Series, SeriesId, Sink, Stack,
    Unit,
};
use proftally_profile::{Detail, Namer, Pipeline, Profile, Settings, export};

use super::entry::{self, Entry};
use super::images::ImageOnStack;
use super::threads;

/// The address space of measures that have no owner.
const NO_PID: i32 = -1;

/// The calls of all threads, living and ended, up to one moment.
#[derive(Debug)]
pub struct Snapshot {
    profile: Profile,
    warnings: Vec<String>,
}

impl Snapshot {
    /// Reads the counts, and the names and lines of their frames. Other threads go on counting.
    pub fn take() -> io::Result<Self> {
        threads::prepare_process();
        let mut counts = entry::read_all();
        let nested = threads::nested_calls();
        // Categories are numbered as they come.
        counts.sort_by_key(|(entry, _)| entry.key.names[0]);
        let mut snapshot = Self::of(|sink| send(&counts, sink))?;
        if nested > 0 {
            snapshot.warnings.push(format!(
                "{nested} calls are left out: they were made inside another counted call"
            ));
        }
        Ok(snapshot)
    }

    /// The categories that were counted in, sorted.
    pub fn categories(&self) -> impl Iterator<Item = &str> {
        self.profile.series().iter().map(|series| &*series.name)
    }

    /// What is missing from the snapshot, such as the names in a file that was replaced.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// Writes each category's backtraces, the most frequent first.
    pub fn write_text(&self, out: impl Write) -> io::Result<()> {
        buffered(out, |out| export::text(&self.profile, None, out))
    }

    /// Writes a gzipped profile.proto, with a sample type for each category and the names as the
    /// labels `name` and `second_name`.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        // pprof refuses a profile that has no sample type.
        if self.profile.series().is_empty() {
            return Self::empty("calls")?.write_pprof(out);
        }
        buffered(out, |out| export::pprof(&self.profile, out))
    }

    /// Writes one category as a gperftools CPU profile, which is empty if it had no calls.
    pub fn write_legacy(&self, category: &str, out: impl Write) -> io::Result<()> {
        match self.categories().position(|counted| counted == category) {
            Some(series) => buffered(out, |out| export::legacy(&self.profile.select(series), out)),
            None => Self::empty(category)?.write_legacy(category, out),
        }
    }

    fn empty(category: &str) -> io::Result<Self> {
        Self::of(|sink| sink.series(SeriesId(0), &series(category)))
    }

    fn of(events: impl FnOnce(&mut dyn Sink)) -> io::Result<Self> {
        let mut settings = Settings::default();
        settings.live = true;
        // The program's threads are its own affair, and a forked child may not start any.
        let mut namer = Namer::new(Detail::Lines).on_one_thread();
        let mut pipeline = Pipeline::new(settings, &mut namer).map_err(io::Error::other)?;
        events(&mut pipeline);
        let (profile, findings) =
            pipeline.snapshot(&Outcome::default()).map_err(io::Error::other)?;
        Ok(Self { profile, warnings: findings.descriptions() })
    }
}

fn send(counts: &[(&Entry, u64)], sink: &mut dyn Sink) {
    let mut categories = BTreeMap::new();
    let mut label_sets = HashMap::default();
    let mut shown: &[ImageOnStack] = &[];
    for &(entry, count) in counts {
        let [category, name, second_name] = entry.key.names;
        let next = SeriesId(categories.len() as u32);
        let id = *categories.entry(String::from_utf8_lossy(category)).or_insert_with_key(|name| {
            sink.series(next, &series(name));
            next
        });
        let next = LabelsId(label_sets.len() as u32);
        let labels = *label_sets.entry((name, second_name)).or_insert_with(|| {
            sink.define_labels(next, &labels(name, second_name));
            next
        });
        // Libraries can have taken turns at one address.
        for used in entry.images.iter().filter(|used| !shown.contains(used)) {
            for map in used.image.maps(NO_PID) {
                sink.map(&map);
            }
        }
        shown = &entry.images;

        let mut chain = Chain::default();
        (chain.user, chain.starts_at_return) = (entry.key.frames, true);
        let cut = [(Metric::CutStacks, if entry.key.is_cut { count } else { 0 })];
        let mut measure = Measure::new(id, Owner::Unknown, count, count);
        (measure.labels, measure.stack, measure.metrics) =
            (Some(labels), Stack::Chain(chain), &cut);
        sink.measure(&measure);
    }
}

fn series(category: &str) -> Series {
    let mut series = Series::new(category, Kind::Calls, Unit::Count);
    series.has_stacks = true;
    series
}

fn labels<'a>(name: &'a [u8], second_name: &'a [u8]) -> Vec<Label<'a>> {
    let given = [("name", name), ("second_name", second_name)].into_iter();
    let given = given.filter(|(_, value)| !value.is_empty());
    given.map(|(key, value)| Label::Text(key.as_bytes(), value)).collect()
}

fn buffered(
    out: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write(&mut out)?;
    out.flush()
}

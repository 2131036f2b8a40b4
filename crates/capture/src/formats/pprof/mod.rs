//! profile.proto: Go's, other profilers' and our own.

mod columns;
mod labels;
mod stacks;
mod tables;

use columns::Columns;
use labels::{Facts, Labels};
use prost::Message;
use stacks::Stacks;
use tables::Tables;

use super::MAX_DEPTH;
use crate::input::Input;
use crate::pprof_schema::{self as schema, Sample, field};
use crate::{Damage, Error, Kind, Measure, Metric, Needs, Outcome, SeriesId, Sink};

/// Room for some ten million stacks.
const MAX_BYTES: usize = 1 << 30;

pub(super) fn recognizes(head: &[u8]) -> bool {
    tables::recognizes(head)
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    // Any table may come last, so nothing can be sent before all is read.
    let bytes = input.peek(MAX_BYTES)?;
    if bytes.len() >= MAX_BYTES {
        return Err(Error::Invalid("a profile.proto must be under 1 GiB when inflated".into()));
    }
    let tables = Tables::decode(bytes)?;
    let is_ours = columns::is_ours(&tables)?;
    let mut reader = Reader {
        series: columns::find(&tables)?,
        stacks: Stacks::new(&tables),
        labels: Labels::new(&tables, is_ours),
        is_ours,
        needs,
        sink,
        metrics: Vec::new(),
        guessed_counts: false,
    };
    reader.announce();
    // Other writers give 0 for a time that they do not know.
    let time = |field| tables.number(field).filter(|&time| is_ours || time as i64 > 0);
    let mut outcome = Outcome {
        format: "profile.proto",
        holds: reader.series.iter().map(|columns| columns.series.kind).collect(),
        damage: reader.read_samples(&tables)?.or(tables.damage.clone()),
        elapsed: time(field::DURATION),
        wall_start: time(field::TIME),
        ..Outcome::default()
    };
    reader.announce();
    outcome.holds.sort_unstable();
    outcome.holds.dedup();
    // We write this field last, to tell a whole file from one cut between two samples.
    if is_ours && tables.number(field::DEFAULT_SAMPLE_TYPE).is_none() {
        outcome.damage.get_or_insert(Damage::new(bytes.len() as u64, "the profile is cut short"));
    }
    let says = |&index: &u64| tables.string(index).is_ok_and(|it| it == schema::PARTIAL.as_bytes());
    if tables.comments.iter().any(says) {
        outcome.note_saved_gap();
    }
    if reader.guessed_counts {
        let warning = "the profile has totals but no counts, so each of its records counts once";
        outcome.warnings.push(warning.into());
    }
    Ok(outcome)
}

struct Reader<'a> {
    series: Vec<Columns>,
    stacks: Stacks<'a>,
    labels: Labels<'a>,
    is_ours: bool,
    needs: &'a Needs,
    sink: &'a mut dyn Sink,
    metrics: Vec<(Metric, u64)>,
    guessed_counts: bool,
}

impl Reader<'_> {
    fn announce(&mut self) {
        for (id, columns) in (0..).zip(&self.series) {
            self.sink.series(SeriesId(id), &columns.series);
        }
    }

    fn read_samples(&mut self, tables: &Tables<'_>) -> Result<Option<Damage>, Error> {
        let mut sample = Sample::default();
        for (offset, bytes) in tables.samples() {
            sample.clear();
            if sample.merge(bytes).is_err()
                || sample.value.len() != tables.sample_types.len()
                || sample.location_id.len() > MAX_DEPTH
            {
                return Ok(Some(Damage::new(offset as u64, "a sample is malformed")));
            }
            if sample.value.iter().any(|&value| value < 0) {
                let advice = "it has negative values, as the difference of two profiles does; \
                              give the two themselves, one with --baseline";
                return Err(Error::Invalid(advice.into()));
            }
            for index in 0..self.series.len() {
                if self.needs.kinds.contains(&self.series[index].series.kind) {
                    self.send(index, &sample)?;
                }
            }
        }
        Ok(None)
    }

    fn send(&mut self, index: usize, sample: &Sample) -> Result<(), Error> {
        let (id, columns) = (SeriesId(index as u32), &mut self.series[index]);
        let kind = columns.series.kind;
        let value = |column: usize| sample.value[column] as u64;
        let weight = value(columns.weight).saturating_mul(columns.scale);
        let lost = columns.lost.map_or(0, value);
        self.metrics.clear();
        self.metrics
            .extend(columns.metrics.iter().map(|&(metric, column)| (metric, value(column))));
        let has_measure = weight > 0
            || columns.count.is_some_and(|column| value(column) > 0)
            || self.metrics.iter().any(|&(_, value)| value > 0);
        if !has_measure && lost == 0 {
            return Ok(());
        }
        let guesses_lock = kind == Kind::Waits && !self.is_ours;
        let lock = guesses_lock.then(|| self.stacks.lock_kind(&sample.location_id));
        let facts = self.labels.facts(&sample.label, kind, lock, self.sink)?;
        if lost > 0 {
            self.sink.lost(id, facts.owner, lost);
        }
        if !has_measure {
            return Ok(());
        }
        let count = columns.count.map(value).unwrap_or_else(|| {
            let each = facts.size.or(columns.series.period).filter(|&each| each > 0);
            self.guessed_counts |= each.is_none();
            columns.series.estimated |= each.is_none();
            each.map_or(1, |each| weight.saturating_add(each / 2) / each)
        });
        let mut size = facts.size;
        if kind == Kind::Allocations && !self.is_ours {
            let series = &mut columns.series;
            let is_exact = |size: u64| series.estimated || size.checked_mul(count) == Some(weight);
            series.mean_sizes |= count > 0 && !size.is_some_and(is_exact);
            size = size.or(weight.checked_div(count));
        }
        keep_longest_in_bucket(&mut self.metrics, &facts);
        let depth = if self.needs.stacks { MAX_DEPTH } else { (kind == Kind::Samples).into() };
        let locations = &sample.location_id[..sample.location_id.len().min(depth)];
        let measure = Measure {
            metrics: &self.metrics,
            size,
            labels: facts.labels,
            stack: self.stacks.define(locations, self.sink)?,
            ..Measure::new(id, facts.owner, count, weight)
        };
        self.sink.measure(&measure);
        Ok(())
    }
}

/// pprof adds up every value when it merges profiles, the longest wait too.
fn keep_longest_in_bucket(metrics: &mut [(Metric, u64)], facts: &Facts) {
    for (metric, value) in metrics {
        if let (Metric::LongestWait, Some(wait)) = (metric, facts.wait) {
            let (shortest, longest) = schema::wait_bucket(wait);
            *value = (*value).clamp(shortest, longest);
        }
    }
}

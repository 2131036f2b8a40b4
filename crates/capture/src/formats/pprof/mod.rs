//! profile.proto: Go's, other profilers' and our own.

mod columns;
mod labels;
mod names;
mod pruning;
mod stacks;
mod survey;
mod tables;

use columns::{Columns, Pair};
use labels::{Facts, Labels};
use prost::Message;
use pruning::Pruning;
use stacks::Stacks;
use tables::Tables;

use super::expansion::Expansion;
use super::{MAX_DEPTH, negative_values};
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
    let mut series = columns::find(&tables, is_ours, needs)?;
    let mut warnings =
        if is_ours { Vec::new() } else { check_values(&tables, &mut series, needs)? };
    let pruning =
        Pruning::of(&tables).map_err(|warning| warnings.push(warning)).unwrap_or_default();
    let mut reader = Reader {
        tables: &tables,
        pruning: &pruning,
        series,
        stacks: Stacks::new(&tables, &pruning),
        labels: Labels::new(&tables, is_ours),
        is_ours,
        needs,
        sink,
        metrics: Vec::new(),
        withdrawn: Vec::new(),
        expansion: Expansion::default(),
        sample_bytes: 0,
    };
    reader.labels.has_times = reader.series.iter().any(|it| it.series.time_resolution.is_some());
    reader.announce();
    // Other writers give 0 for a time that they do not know.
    let time = |field| tables.number(field).filter(|&time| is_ours || time as i64 > 0);
    let mut outcome = Outcome {
        format: "profile.proto",
        holds: reader.series.iter().map(|columns| columns.series.kind).collect(),
        damage: reader.read_samples()?.or(tables.damage.clone()),
        elapsed: time(field::DURATION),
        wall_start: time(field::TIME),
        warnings,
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
    let comments = tables.comments.iter().filter_map(|&index| tables.string(index).ok());
    let periods = comments.filter_map(|it| it.strip_prefix(schema::PERIOD_PREFIX.as_bytes()));
    outcome.periods_of = periods.map(|name| String::from_utf8_lossy(name).into()).collect();
    // pprof keeps the comments of all the profiles that it merges.
    let comments = tables.comments.iter().filter_map(|&index| tables.string(index).ok());
    outcome.blocked_elsewhere = comments
        .filter_map(schema::elsewhere_from_comment)
        .reduce(crate::BlockedElsewhere::saturating_add);
    let comments = tables.comments.iter().filter_map(|&index| tables.string(index).ok());
    let words = comments.filter_map(|it| it.strip_prefix(schema::COMMAND_PREFIX.as_bytes()));
    if let [only] = words.filter_map(crate::CommandCost::from_word).collect::<Vec<_>>()[..] {
        outcome.command = Some(only);
    }
    outcome.warnings.extend(reader.warning_of_missing_counts());
    Ok(outcome)
}

/// Corrects the needed series by what their values show, and returns the warnings.
fn check_values(
    tables: &Tables<'_>,
    series: &mut Vec<Columns>,
    needs: &Needs,
) -> Result<Vec<String>, Error> {
    let is_needed = |columns: &Columns| needs.kinds.contains(&columns.series.kind);
    let needed: Vec<&Columns> = series.iter().filter(|columns| is_needed(columns)).collect();
    let all_findings = survey::take(tables, &needed)?;
    if !all_findings.is_empty() && all_findings.iter().all(|findings| findings.is_negative()) {
        return Err(negative_values());
    }
    let mut all_findings = all_findings.into_iter();
    let mut warnings = Vec::new();
    series.retain_mut(|columns| {
        if !is_needed(columns) {
            return true;
        }
        let findings = all_findings.next().expect("each needed series was surveyed");
        if findings.is_negative() {
            warnings.push(format!("{} has negative values, and is left out", columns.series.name));
            return false;
        }
        warnings.extend(findings.correct(columns));
        true
    });
    Ok(warnings)
}

struct Reader<'a> {
    tables: &'a Tables<'a>,
    pruning: &'a Pruning,
    series: Vec<Columns>,
    stacks: Stacks<'a>,
    labels: Labels<'a>,
    is_ours: bool,
    needs: &'a Needs,
    sink: &'a mut dyn Sink,
    metrics: Vec<(Metric, u64)>,
    withdrawn: Vec<(Metric, u64)>,
    expansion: Expansion,
    /// The size of the samples that were read so far.
    sample_bytes: u64,
}

impl Reader<'_> {
    fn announce(&mut self) {
        for (id, columns) in (0..).zip(&self.series) {
            self.sink.series(SeriesId(id), &columns.series);
        }
    }

    /// The indexes of the series that the caller needs.
    fn needed(&self) -> Vec<usize> {
        let is_needed = |&index: &usize| self.needs.kinds.contains(&self.series[index].series.kind);
        (0..self.series.len()).filter(is_needed).collect()
    }

    fn warning_of_missing_counts(&self) -> Option<String> {
        let needed = self.needed();
        let series = needed.iter().map(|&index| &self.series[index].series);
        let names: Vec<&str> = series.filter(|it| it.lacks_counts).map(|it| &*it.name).collect();
        let which = match names.len() {
            0 => return None,
            all if all == needed.len() => String::new(),
            _ => format!(" for {}", names.join(", ")),
        };
        Some(format!(
            "the profile has totals but no counts{which}, so each of its records counts once"
        ))
    }

    fn read_samples(&mut self) -> Result<Option<Damage>, Error> {
        let (tables, needed) = (self.tables, self.needed());
        let mut sample = Sample::default();
        for (offset, bytes) in tables.samples() {
            if self.sink.is_done() {
                break;
            }
            sample.clear();
            if sample.merge(bytes).is_err()
                || sample.value.len() != tables.sample_types.len()
                || sample.location_id.len() > MAX_DEPTH
            {
                return Ok(Some(Damage::new(offset as u64, "a sample is malformed")));
            }
            // pprof keeps our comments in the difference of two of our profiles.
            if self.is_ours && self.has_negative_total(&sample) {
                return Err(negative_values());
            }
            self.sample_bytes += bytes.len() as u64;
            for &index in &needed {
                for pair in 0..self.series[index].pairs.len() {
                    self.send(index, self.series[index].pairs[pair], pair == 0, &sample)?;
                }
            }
        }
        Ok(None)
    }

    /// A metric alone may be negative, in a time step that took back more than it added.
    fn has_negative_total(&self, sample: &Sample) -> bool {
        let may_fall = |column: usize| {
            let timed = self.series.iter().filter(|it| it.series.time_resolution.is_some());
            timed.flat_map(|it| &it.metrics).any(|&(_, own)| own == column)
        };
        sample.value.iter().enumerate().any(|(column, &value)| value < 0 && !may_fall(column))
    }

    /// Sends the sample's measure for one pair of a series. The first pair brings the metrics.
    fn send(
        &mut self,
        index: usize,
        pair: Pair,
        is_first: bool,
        sample: &Sample,
    ) -> Result<(), Error> {
        let (id, columns) = (SeriesId(index as u32), &mut self.series[index]);
        let kind = columns.series.kind;
        let value = |column: usize| sample.value[column] as u64;
        let weight = value(pair.weight).saturating_mul(pair.scale);
        let lost = columns.lost.map_or(0, value);
        self.metrics.clear();
        self.withdrawn.clear();
        for &(metric, column) in columns.metrics.iter().filter(|_| is_first) {
            let change = sample.value[column];
            let list = if change < 0 { &mut self.withdrawn } else { &mut self.metrics };
            list.push((metric, change.unsigned_abs()));
        }
        let has_measure = weight > 0
            || !self.withdrawn.is_empty()
            || pair.count.is_some_and(|column| value(column) > 0)
            || self.metrics.iter().any(|&(_, value)| value > 0);
        if !has_measure && lost == 0 {
            return Ok(());
        }
        // Whatever we saved must open again, so our own profiles have no such limit.
        let mut expand = |bytes: u64| {
            if self.is_ours { Ok(()) } else { self.expansion.add(bytes, self.sample_bytes) }
        };
        expand(self.labels.size(&sample.label))?;
        let guesses_lock = kind == Kind::Waits && !self.is_ours;
        let lock = guesses_lock.then(|| self.stacks.lock_kind(&sample.location_id));
        let facts = self.labels.facts(&sample.label, &columns.series, lock, self.sink)?;
        if lost > 0 {
            self.sink.lost(id, facts.owner, lost);
        }
        if !has_measure {
            return Ok(());
        }
        let weight_of_one = facts.size.or(columns.series.period).filter(|&each| each > 0);
        let count = match (pair.count, weight_of_one) {
            (Some(column), _) => value(column),
            (None, _) if weight == 0 => 0,
            (None, Some(each)) => (weight.saturating_add(each / 2) / each).max(1),
            (None, None) => {
                (columns.series.lacks_counts, columns.series.estimated) = (true, true);
                1
            }
        };
        let mut size = facts.size;
        if kind == Kind::Allocations && !self.is_ours {
            let series = &mut columns.series;
            let is_exact = |size: u64| series.estimated || size.checked_mul(count) == Some(weight);
            series.mean_sizes |= count > 0 && !size.is_some_and(is_exact);
            size = size.or(weight.checked_div(count));
        }
        keep_longest_in_bucket(&mut self.metrics, &facts);
        let depth = if self.needs.stacks { MAX_DEPTH } else { (kind == Kind::Samples).into() };
        let locations = self.pruning.stack(&sample.location_id);
        let locations = &locations[..locations.len().min(depth)];
        let [start, end] = facts.step.map(|time| time.filter(|_| self.needs.times));
        let time_zero = self.tables.number(field::TIME).unwrap_or(0);
        let measure = Measure {
            time: start.map(|start| start.saturating_sub(time_zero)),
            duration: start.zip(end).map(|(start, end)| end.saturating_sub(start)),
            metrics: &self.metrics,
            withdrawn: &self.withdrawn,
            size,
            state: facts.state,
            labels: facts.labels,
            stack: self.stacks.define(locations, self.sink, expand)?,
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

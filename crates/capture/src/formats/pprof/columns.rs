//! Tells the series of a profile from its sample types.

use foldhash::{HashMap, HashSet};

use super::names::{ALLOCATED, ALLOCATED_OUTSIDE_TLAB, LIVE, PairNames, WAITS, parse_unit};
use super::tables::Tables;
use crate::pprof_schema::{Description, ROLES, Role, VERSION, VERSION_PREFIX, ValueType, field};
use crate::{Error, Kind, Metric, Needs, Series, Unit, text};

/// More than any profiler writes.
const MAX_SAMPLE_TYPES: usize = 4096;
/// For the sample types of other writers.
const MAX_NAME_BYTES: usize = 1024;

/// A series, and where in each sample's values it lies.
pub(super) struct Columns {
    pub series: Series,
    /// One pair, or several that add up.
    pub pairs: Vec<Pair>,
    pub metrics: Vec<(Metric, usize)>,
    pub lost: Option<usize>,
}

/// The columns of a count and its weight.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// `None` where the profile has only a weight.
    pub count: Option<usize>,
    pub weight: usize,
    /// Turns the weight's unit into the series' unit.
    pub scale: u64,
}

/// Whether we wrote the profile.
pub(super) fn is_ours(tables: &Tables<'_>) -> Result<bool, Error> {
    let comments = tables.comments.iter().filter_map(|&index| tables.string(index).ok());
    let versions = comments.filter_map(|comment| comment.strip_prefix(VERSION_PREFIX.as_bytes()));
    match versions.filter(|digits| digits.len() < 20).filter_map(text::decimal).max() {
        Some(version) if version > VERSION.into() => Err(Error::Invalid(format!(
            "its labels are of version {version}; it needs a newer release of this tool"
        ))),
        version => Ok(version.is_some()),
    }
}

pub(super) fn find(
    tables: &Tables<'_>,
    is_ours: bool,
    needs: &Needs,
) -> Result<Vec<Columns>, Error> {
    let mut types = Types::new(tables, is_ours)?;
    let mut found = types.described(tables)?;
    if found.is_empty() {
        let prefers_events =
            |kind| needs.kinds.contains(&Kind::Samples) && !needs.kinds.contains(&kind);
        found.extend(types.heap(prefers_events(Kind::Allocations)));
        found.extend(types.waits(prefers_events(Kind::Waits)));
        found.extend(types.events());
    }
    Ok(found)
}

struct Type {
    name: String,
    unit: Unit,
    scale: u64,
    is_taken: bool,
}

impl Type {
    fn new(name: &[u8], unit: &[u8]) -> Self {
        let (unit, scale) = parse_unit(&String::from_utf8_lossy(unit).to_lowercase());
        Self { name: String::from_utf8_lossy(name).into_owned(), unit, scale, is_taken: false }
    }

    /// For a count of samples, what they are samples of: `cpu` for `cpu-samples`, and nothing for
    /// `samples`.
    fn sampled_event(&self) -> Option<String> {
        if self.unit != Unit::Count || !self.name.contains("sample") {
            return None;
        }
        let is_filler = |word: &&str| word.contains("sample") || ["count", "num"].contains(word);
        Some(words(&self.name).filter(|word| !is_filler(word)).collect::<Vec<_>>().join(" "))
    }
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '_', ' '])
}

struct Types {
    all: Vec<Type>,
    period_type: Type,
    period: u64,
}

impl Types {
    fn new(tables: &Tables<'_>, is_ours: bool) -> Result<Self, Error> {
        let count = tables.sample_types.len();
        if !(1..=MAX_SAMPLE_TYPES).contains(&count) {
            return Err(Error::Invalid(format!(
                "the profile has {count} sample types, and must have 1 to {MAX_SAMPLE_TYPES}"
            )));
        }
        let resolve = |value: &ValueType| {
            let (name, unit) = (tables.string(value.name)?, tables.string(value.unit)?);
            if unit.len() > MAX_NAME_BYTES || !is_ours && name.len() > MAX_NAME_BYTES {
                let cause =
                    format!("a sample type's name passes the limit of {MAX_NAME_BYTES} bytes");
                return Err(Error::Invalid(cause));
            }
            Ok(Type::new(name, unit))
        };
        let period_type = resolve(&tables.period_type)?;
        let period = tables.number(field::PERIOD).filter(|&it| it as i64 > 0).unwrap_or(0);
        Ok(Self {
            all: tables.sample_types.iter().map(resolve).collect::<Result<_, _>>()?,
            period: period.saturating_mul(period_type.scale),
            period_type,
        })
    }

    /// The series that our own comments describe. pprof keeps every comment when it merges, and
    /// only the sample types that all inputs have.
    fn described(&self, tables: &Tables<'_>) -> Result<Vec<Columns>, Error> {
        let by_name: HashMap<&str, usize> =
            self.all.iter().enumerate().rev().map(|(index, it)| (&*it.name, index)).collect();
        let mut found: Vec<Columns> = Vec::new();
        let mut position_by_weight: HashMap<usize, usize> = HashMap::default();
        let mut seen = HashSet::default();
        for &comment in tables.comments.iter().filter(|&&comment| seen.insert(comment)) {
            let Some(Description { mut series, types }) =
                Description::from_comment(tables.string(comment)?)
            else {
                continue;
            };
            let column = |wanted: Role| {
                let (_, name) = types.iter().find(|(role, _)| *role == wanted)?;
                by_name.get(name.as_str()).copied()
            };
            let Some(weight) = column(Role::Weight) else { continue };
            if let Some(&position) = position_by_weight.get(&weight) {
                let known = &mut found[position].series;
                known.period = known.period.filter(|_| known.period == series.period);
                known.frequency = known.frequency.filter(|_| known.frequency == series.frequency);
                known.has_times &= series.has_times;
                known.time_resolution = known.time_resolution.max(series.time_resolution);
                known.estimated |= series.estimated;
                known.mean_sizes |= series.mean_sizes;
                known.lacks_counts |= series.lacks_counts;
                continue;
            }
            let mut metrics = Vec::new();
            for &(role, ..) in ROLES {
                if let (Role::Metric(metric), Some(column)) = (role, column(role)) {
                    metrics.push((metric, column));
                }
            }
            metrics.sort_unstable();
            series.metrics = metrics.iter().map(|&(metric, _)| metric).collect();
            let pairs = vec![self.pair_at(column(Role::Count), weight)];
            position_by_weight.insert(weight, found.len());
            found.push(Columns { series, pairs, metrics, lost: column(Role::Lost) });
        }
        Ok(found)
    }

    fn heap(&mut self, prefers_events: bool) -> Option<Columns> {
        let mut pairs = Vec::from_iter(self.take_pair(&ALLOCATED, prefers_events));
        pairs.extend(self.take_pair(&ALLOCATED_OUTSIDE_TLAB, prefers_events));
        let live = self.take_pair(&LIVE, prefers_events);
        let live_only = pairs.is_empty();
        if live_only {
            pairs.push(live?);
        }
        let mut columns = self.columns("allocations", Kind::Allocations, pairs);
        if let Some(live) = live.filter(|live| live.scale == 1) {
            columns.metrics.extend(live.count.map(|objects| (Metric::LiveObjects, objects)));
            columns.metrics.push((Metric::LiveBytes, live.weight));
        }
        columns.series.metrics = columns.metrics.iter().map(|&(metric, _)| metric).collect();
        columns.series.live_only = live_only;
        columns.series.estimated = self.period > 1;
        Some(columns)
    }

    fn waits(&mut self, prefers_events: bool) -> Option<Columns> {
        let pair = self.take_pair(&WAITS, prefers_events)?;
        let mut columns = self.columns("waits", Kind::Waits, vec![pair]);
        columns.series.estimated = self.period > 1;
        Some(columns)
    }

    /// Every type that is left is an event, or the count of one.
    fn events(&mut self) -> Vec<Columns> {
        let counts = self.take_sample_counts();
        let mut events = Vec::new();
        for (weight, column) in self.all.iter().enumerate().filter(|(_, it)| !it.is_taken) {
            let own_count = (column.unit == Unit::Count).then_some(weight);
            let count = counts.get(&weight).copied().or(own_count);
            let event = column.name.strip_suffix("_event").unwrap_or(&column.name);
            let mut columns = self.columns(event, Kind::Samples, vec![self.pair_at(count, weight)]);
            let has_period =
                self.period_type.name == column.name && self.period_type.unit == column.unit;
            if has_period && self.period > 0 && count != Some(weight) {
                columns.series.period = Some(self.period);
            }
            events.push(columns);
        }
        events
    }

    /// Takes the counts of samples that have a weight, and returns them by that weight's column.
    ///
    /// `cpu-samples` counts `cpu` or `cpu-time`, wherever that stands, and `cycles_sample` counts
    /// `cycles_event`. A plain `samples` counts the type after it, or else the one before.
    fn take_sample_counts(&mut self) -> HashMap<usize, usize> {
        let events: Vec<Option<String>> = self.all.iter().map(Type::sampled_event).collect();
        let is_weight = |index: &usize| {
            self.all.get(*index).is_some_and(|column| !column.is_taken) && events[*index].is_none()
        };
        let mut weights: HashMap<String, usize> = HashMap::default();
        for index in (0..self.all.len()).filter(is_weight) {
            let mut words: Vec<&str> = words(&self.all[index].name).collect();
            weights.insert(words.join(" "), index);
            words.pop();
            weights.entry(words.join(" ")).or_insert(index);
        }
        let mut counts = HashMap::default();
        for is_plain in [false, true] {
            for (count, event) in events.iter().enumerate() {
                let Some(event) = event.as_ref().filter(|it| it.is_empty() == is_plain) else {
                    continue;
                };
                let is_free = |index: &usize| is_weight(index) && !counts.contains_key(index);
                let weight = if is_plain {
                    let before =
                        count.checked_sub(1).filter(|&it| self.all[it].unit != Unit::Count);
                    Some(count + 1).filter(is_free).or(before.filter(is_free))
                } else {
                    weights.get(event).copied().filter(is_free)
                };
                if let Some(weight) = weight.filter(|_| !self.all[count].is_taken) {
                    counts.insert(weight, count);
                }
            }
        }
        for &count in counts.values() {
            self.all[count].is_taken = true;
        }
        counts
    }

    /// Takes a weight of one of the names, with its count if there is one.
    fn take_pair(&mut self, names: &PairNames, prefers_events: bool) -> Option<Pair> {
        let mut weight = self.take(names.weights, names.unit);
        if weight.is_none() && !prefers_events {
            weight = self.take(names.weights_or_events, names.unit);
        }
        let weight = weight?;
        let mut count = self.take(names.counts, Unit::Count);
        // Beside other types, a plain `samples` may be theirs.
        let is_alone = self.all.iter().filter(|column| !column.is_taken).count() == 1;
        let follows_samples = weight > 0 && self.all[weight - 1].name == "samples";
        if count.is_none() && (is_alone || follows_samples) {
            count = self.take(&["samples"], Unit::Count);
        }
        Some(self.pair_at(count, weight))
    }

    fn take(&mut self, names: &[&str], unit: Unit) -> Option<usize> {
        let fits = |it: &Type| !it.is_taken && it.unit == unit && names.contains(&it.name.as_str());
        let index = self.all.iter().position(fits)?;
        self.all[index].is_taken = true;
        Some(index)
    }

    fn pair_at(&self, count: Option<usize>, weight: usize) -> Pair {
        Pair { count, weight, scale: self.all[weight].scale }
    }

    fn columns(&self, name: &str, kind: Kind, pairs: Vec<Pair>) -> Columns {
        let mut series = Series::new(name, kind, self.all[pairs[0].weight].unit);
        series.has_stacks = true;
        Columns { series, pairs, metrics: Vec::new(), lost: None }
    }
}

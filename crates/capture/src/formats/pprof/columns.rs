//! Tells the series of a profile from its sample types.

use super::tables::Tables;
use crate::pprof_schema::{Description, ROLES, Role, VERSION, VERSION_PREFIX, field};
use crate::text;
use crate::{Error, Kind, Metric, Series, Unit};

/// More than any profiler writes. Each is compared with all the others.
const MAX_SAMPLE_TYPES: usize = 4096;

/// A series, and where in each sample's values it lies.
pub(super) struct Columns {
    pub series: Series,
    /// `None` where the profile has only a weight.
    pub count: Option<usize>,
    pub weight: usize,
    /// Turns the weight's unit into the series' unit.
    pub scale: u64,
    pub metrics: Vec<(Metric, usize)>,
    pub lost: Option<usize>,
}

/// Whether we wrote the profile.
pub(super) fn is_ours(tables: &Tables<'_>) -> Result<bool, Error> {
    let comments = tables.comments.iter().filter_map(|&index| tables.string(index).ok());
    let versions = comments.filter_map(|comment| comment.strip_prefix(VERSION_PREFIX.as_bytes()));
    match versions.filter_map(text::decimal).max() {
        Some(version) if version > VERSION.into() => Err(Error::Invalid(format!(
            "its labels are of version {version}; it needs a newer release of this tool"
        ))),
        version => Ok(version.is_some()),
    }
}

pub(super) fn find(tables: &Tables<'_>) -> Result<Vec<Columns>, Error> {
    let mut types = Types::new(tables)?;
    let mut found = Vec::new();
    for &comment in &tables.comments {
        let description = Description::from_comment(tables.string(comment)?);
        let columns = description.and_then(|description| types.described(description, &mut found));
        found.extend(columns);
    }
    if found.is_empty() {
        found.extend(types.heap());
        found.extend(types.waits());
        found.extend((0..types.all.len()).filter_map(|index| types.other(index)));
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
        let (unit, scale) = match unit.to_ascii_lowercase().as_slice() {
            b"nanoseconds" | b"nanosecond" | b"ns" => (Unit::Nanoseconds, 1),
            b"microseconds" | b"microsecond" | b"us" => (Unit::Nanoseconds, 1000),
            b"milliseconds" | b"millisecond" | b"ms" => (Unit::Nanoseconds, 1_000_000),
            b"seconds" | b"second" | b"s" => (Unit::Nanoseconds, 1_000_000_000),
            b"bytes" | b"byte" | b"b" => (Unit::Bytes, 1),
            b"kilobytes" | b"kb" => (Unit::Bytes, 1 << 10),
            b"megabytes" | b"mb" => (Unit::Bytes, 1 << 20),
            _ => (Unit::Count, 1),
        };
        Self { name: String::from_utf8_lossy(name).into_owned(), unit, scale, is_taken: false }
    }
}

struct Types {
    all: Vec<Type>,
    period_type: Type,
    period: u64,
}

impl Types {
    fn new(tables: &Tables<'_>) -> Result<Self, Error> {
        if !(1..=MAX_SAMPLE_TYPES).contains(&tables.sample_types.len()) {
            let count = tables.sample_types.len();
            return Err(Error::Invalid(format!("the profile has {count} sample types")));
        }
        let resolve = |value: &crate::pprof_schema::ValueType| {
            Ok::<_, Error>(Type::new(tables.string(value.name)?, tables.string(value.unit)?))
        };
        let period_type = resolve(&tables.period_type)?;
        let period = tables.number(field::PERIOD).filter(|&it| it as i64 > 0).unwrap_or(0);
        Ok(Self {
            all: tables.sample_types.iter().map(resolve).collect::<Result<_, _>>()?,
            period: period.saturating_mul(period_type.scale),
            period_type,
        })
    }

    /// pprof keeps every comment when it merges, and only the sample types that all inputs have.
    fn described(&mut self, description: Description, found: &mut [Columns]) -> Option<Columns> {
        let Description { mut series, types } = description;
        let column = |role| {
            let (_, name) = types.iter().find(|known| known.0 == role)?;
            self.all.iter().position(|column| column.name == *name)
        };
        let weight = column(Role::Weight)?;
        if let Some(Columns { series: known, .. }) = found.iter_mut().find(|it| it.weight == weight)
        {
            known.period = known.period.filter(|_| known.period == series.period);
            known.frequency = known.frequency.filter(|_| known.frequency == series.frequency);
            known.estimated |= series.estimated;
            known.mean_sizes |= series.mean_sizes;
            return None;
        }
        let metric = |&(role, ..): &(Role, _, _)| match role {
            Role::Metric(metric) => Some((metric, column(role)?)),
            _ => None,
        };
        let mut metrics: Vec<_> = ROLES.iter().filter_map(metric).collect();
        metrics.sort_unstable();
        series.metrics = metrics.iter().map(|&(metric, _)| metric).collect();
        let (count, lost) = (column(Role::Count), column(Role::Lost));
        Some(Columns { series, count, weight, scale: self.all[weight].scale, metrics, lost })
    }

    fn heap(&mut self) -> Option<Columns> {
        let all_objects = ["alloc_objects", "allocations", "alloc-samples", "alloc_samples"];
        let all_bytes = ["alloc_space", "alloc_size", "alloc-space", "alloc-size"];
        let live_objects = ["inuse_objects", "objects", "heap-live-samples"];
        let live_bytes = ["inuse_space", "space", "heap-space", "heap-live-size"];
        let all = self.pair(&all_objects, &all_bytes, Unit::Bytes);
        let live = self.pair(&live_objects, &live_bytes, Unit::Bytes);
        let (count, weight) = all.or(live)?;
        let mut columns = self.columns("allocations", Kind::Allocations, count, weight);
        if let Some((objects, bytes)) = live.filter(|&(_, bytes)| self.all[bytes].scale == 1) {
            columns.metrics.extend(objects.map(|objects| (Metric::LiveObjects, objects)));
            columns.metrics.push((Metric::LiveBytes, bytes));
        }
        columns.series.metrics = columns.metrics.iter().map(|&(metric, _)| metric).collect();
        columns.series.live_only = all.is_none();
        columns.series.estimated = self.period > 1;
        Some(columns)
    }

    fn waits(&mut self) -> Option<Columns> {
        let (counts, times) = (["contentions", "lock-count"], ["delay", "lock-time"]);
        let (count, weight) = self.pair(&counts, &times, Unit::Nanoseconds)?;
        let mut columns = self.columns("waits", Kind::Waits, count, weight);
        columns.series.estimated = self.period > 1;
        Some(columns)
    }

    /// Any other type is an event. A count of samples belongs to the type after it, as in Go's
    /// `samples`, `cpu` and perf_to_profile's `cycles_sample`, `cycles_event`.
    fn other(&mut self, index: usize) -> Option<Columns> {
        let is_free = |column: &&Type| !column.is_taken;
        let counts_samples =
            |column: &Type| column.unit == Unit::Count && column.name.contains("sample");
        let first = self.all.get(index).filter(is_free)?;
        let second = self.all.get(index + 1).filter(is_free);
        let (count, weight) = match second {
            Some(second) if counts_samples(first) && !counts_samples(second) => {
                (Some(index), index + 1)
            }
            _ => ((first.unit == Unit::Count).then_some(index), index),
        };
        self.all[weight].is_taken = true;
        let Type { name, unit, .. } = &self.all[weight];
        let event = name.strip_suffix("_event").unwrap_or(name);
        let mut columns = self.columns(event, Kind::Samples, count, weight);
        let has_period = self.period_type.name == *name && self.period_type.unit == *unit;
        if has_period && self.period > 0 && count != Some(weight) {
            columns.series.period = Some(self.period);
        }
        Some(columns)
    }

    /// Takes a weight of one of the names, with its count if there is one.
    fn pair(
        &mut self,
        counts: &[&str],
        weights: &[&str],
        unit: Unit,
    ) -> Option<(Option<usize>, usize)> {
        let weight = self.take(weights, unit)?;
        let count = self.take(counts, Unit::Count);
        Some((count.or_else(|| self.take(&["samples"], Unit::Count)), weight))
    }

    fn take(&mut self, names: &[&str], unit: Unit) -> Option<usize> {
        let fits = |it: &Type| !it.is_taken && it.unit == unit && names.contains(&it.name.as_str());
        let index = self.all.iter().position(fits)?;
        self.all[index].is_taken = true;
        Some(index)
    }

    fn columns(&self, name: &str, kind: Kind, count: Option<usize>, weight: usize) -> Columns {
        let Type { unit, scale, .. } = self.all[weight];
        let mut series = Series::new(name, kind, unit);
        series.has_stacks = true;
        Columns { series, count, weight, scale, metrics: Vec::new(), lost: None }
    }
}

//! profile.proto. Every table is sorted, so merging in any order gives the same bytes.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::pprof_schema::{self as schema, Role, field, key};
use proftally_capture::{Kind, Metric, Unit};
use prost::encoding::{WireType, encode_key, encode_varint, message, uint64};

use super::canonical::{Layout, MAPPING_SIZE, mapping_start, sorted};
use super::sample_types::{SampleTypes, value};
use crate::model::Row;
use crate::stacks::Stack;
use crate::values::Values;
use crate::{Frame, LabelValue, Profile, Thread};

/// Higher levels take twice the time to save a few percent.
const LEVEL: Compression = Compression::new(3);

/// Writes every series as a gzipped profile.proto that needs no other file.
pub fn pprof(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let types = SampleTypes::new(profile);
    let rows = rows(profile, &types);
    let layout = Layout::new(profile, rows.iter().map(|&(_, row)| row));
    let (contexts, samples) = samples(profile, &types, &rows, &layout);

    let mut tables = Tables { strings: IndexSet::from_iter([String::new()]), bytes: Vec::new() };
    let default_type = tables.describe(profile, &types);
    tables.mappings(&layout);
    tables.locations(&layout);
    let contexts: Vec<_> = contexts.iter().map(|context| tables.labels(context)).collect();
    let amounts = [key::SIZE, "bytes", key::WAIT, "nanoseconds"].map(|it| tables.string(it));

    // The samples follow all that they refer to, so a file that is cut still has whole ones.
    let mut gzip = GzEncoder::new(out, LEVEL);
    let mut bytes = tables.finish();
    let mut message = schema::Sample::default();
    for sample in &samples {
        message.label.clone_from(&contexts[sample.key.context as usize]);
        sample.fill(&mut message, &types, &layout, amounts);
        message::encode(field::SAMPLE, &message, &mut bytes);
        if bytes.len() > 1 << 16 {
            gzip.write_all(&bytes)?;
            bytes.clear();
        }
    }
    uint64::encode(field::DEFAULT_SAMPLE_TYPE, &default_type, &mut bytes);
    gzip.write_all(&bytes)?;
    gzip.finish().map(drop)
}

/// The rows that have a value to write, each with its series' position in `types`.
fn rows<'a>(profile: &'a Profile, types: &SampleTypes) -> Vec<(usize, &'a Row)> {
    let mut rows = Vec::new();
    for (position, (index, description)) in types.series.iter().enumerate() {
        let has_value =
            |row: &Row| description.types.iter().any(|&(role, _)| value(&row.values, role) > 0);
        let own = profile.rows.iter().filter(|row| row.key.series as usize == *index);
        rows.extend(own.filter(|row| has_value(row)).map(|row| (position, row)));
    }
    rows
}

/// The labels of a thread and of a label set.
type Context<'a> = Vec<(&'a str, LabelValue)>;

struct Sample {
    key: SampleKey,
    stack: Stack,
    values: Values,
    lost: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SampleKey {
    series: usize,
    context: u32,
    size: Option<u64>,
    /// The shortest wait of the bucket.
    wait: u64,
}

fn samples<'a>(
    profile: &'a Profile,
    types: &SampleTypes,
    rows: &[(usize, &Row)],
    layout: &Layout<'_>,
) -> (Vec<Context<'a>>, Vec<Sample>) {
    let mut owners = IndexSet::<(u32, Option<u32>), RandomState>::default();
    let mut samples = Vec::with_capacity(rows.len());
    for &(series, Row { key, values }) in rows {
        let context = owners.insert_full((key.thread, Some(key.labels))).0 as u32;
        let has_longest = types.series[series].1.series.metrics.contains(&Metric::LongestWait);
        let longest = if has_longest { values.metric(Metric::LongestWait) } else { 0 };
        let (size, wait) = (key.size, schema::wait_bucket(longest).0);
        let (stack, key) = (key.stack, SampleKey { series, context, size, wait });
        samples.push(Sample { key, stack, values: values.clone(), lost: 0 });
    }
    for (&(index, thread), &lost) in profile.lost.iter().filter(|(_, lost)| **lost > 0) {
        if let Some(series) = types.series.iter().position(|it| it.0 == index as usize) {
            let context = owners.insert_full((thread, None)).0 as u32;
            let key = SampleKey { series, context, size: None, wait: 0 };
            samples.push(Sample { key, stack: Stack::EMPTY, values: Values::default(), lost });
        }
    }
    let contexts =
        owners.into_iter().map(|(thread, labels)| Some(context(profile, thread, labels)));
    let (contexts, positions) = sorted(contexts.collect());
    for Sample { key, .. } in &mut samples {
        key.context = positions[key.context as usize].unwrap_or_default();
    }
    let order =
        |a: &Sample, b: &Sample| a.key.cmp(&b.key).then_with(|| layout.compare(a.stack, b.stack));
    samples.sort_unstable_by(order);
    samples.dedup_by(|next, kept| {
        let is_same = order(next, kept).is_eq();
        if is_same {
            kept.values.merge(&next.values);
            kept.lost += next.lost;
        }
        is_same
    });
    (contexts, samples)
}

fn context(profile: &Profile, thread: u32, labels: Option<u32>) -> Context<'_> {
    let Thread { pid, tid, name, process, origin, .. } = &profile.threads[thread as usize];
    let ids = [(key::PID, pid), (key::TID, tid)].into_iter();
    let ids = ids.filter_map(|(key, id)| Some((key, LabelValue::Number((*id)?.into(), "".into()))));
    let names = [(key::THREAD, name), (key::PROCESS, process), (key::ORIGIN, origin)].into_iter();
    let names = names.filter_map(|(key, name)| Some((key, LabelValue::Text(name.clone()?))));
    let others = labels.into_iter().flat_map(|set| &profile.label_sets[set as usize]);
    let all = ids.chain(names).chain(others.map(|(key, value)| (&**key, value.clone())));
    // The format has no way to hold an empty text.
    all.filter(|(_, value)| !matches!(value, LabelValue::Text(text) if text.is_empty())).collect()
}

impl Sample {
    /// `amounts` are the strings for the key and unit of a size, then of a wait.
    fn fill(
        &self,
        message: &mut schema::Sample,
        types: &SampleTypes,
        layout: &Layout<'_>,
        amounts: [u64; 4],
    ) {
        message.location_id.clear();
        message.location_id.extend(layout.stack(self.stack).map(|place| u64::from(place) + 1));
        message.value.clear();
        message.value.extend(types.columns.iter().map(|column| match column.role {
            _ if column.series != self.key.series => 0,
            Role::Lost => signed(self.lost),
            role => signed(value(&self.values, role)),
        }));
        let label = |key, num_unit, num| schema::Label { key, str: 0, num: signed(num), num_unit };
        let wait = Some(self.key.wait).filter(|&wait| wait > 0);
        message.label.extend(self.key.size.map(|size| label(amounts[0], amounts[1], size)));
        message.label.extend(wait.map(|wait| label(amounts[2], amounts[3], wait)));
    }
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

/// Every field before the samples.
struct Tables {
    strings: IndexSet<String, RandomState>,
    bytes: Vec<u8>,
}

impl Tables {
    /// Writes the sample types and what concerns the whole profile. Returns the default type.
    fn describe(&mut self, profile: &Profile, types: &SampleTypes) -> u64 {
        for column in &types.columns {
            self.value_type(field::SAMPLE_TYPE, &column.name, column.unit);
        }
        let version = format!("{}{}", schema::VERSION_PREFIX, schema::VERSION);
        for comment in [version].into_iter().chain(types.series.iter().map(|it| it.1.to_comment()))
        {
            uint64::encode(field::COMMENT, &self.string(&comment), &mut self.bytes);
        }
        for (field, time) in [(field::TIME, profile.wall_start), (field::DURATION, profile.elapsed)]
        {
            time.inspect(|time| uint64::encode(field, time, &mut self.bytes));
        }
        let main = super::main_series(profile);
        let main = types.series.iter().find(|it| Some(it.0) == main);
        let Some((_, schema::Description { series, types })) = main else { return 0 };
        let weight = types.iter().find(|it| it.0 == Role::Weight).map_or("", |it| &it.1);
        let (name, unit, period) = match series.kind {
            Kind::Allocations => ("space", Unit::Bytes, Some(1)),
            Kind::Waits => ("contentions", Unit::Count, Some(1)),
            _ => (weight, series.unit, series.period.or(nominal_period(series))),
        };
        self.value_type(field::PERIOD_TYPE, name, unit);
        uint64::encode(field::PERIOD, &period.unwrap_or(1), &mut self.bytes);
        self.string(weight)
    }

    fn mappings(&mut self, layout: &Layout<'_>) {
        let mut has_lines = vec![false; layout.mappings.len()];
        for place in layout.places.iter().filter(|it| it.frames.iter().any(|it| it.line.is_some()))
        {
            place.mapping.inspect(|&mapping| has_lines[mapping] = true);
        }
        for (position, (mapping, has_lines)) in layout.mappings.iter().zip(has_lines).enumerate() {
            let build_id: String =
                mapping.image.build_id.iter().map(|byte| format!("{byte:02x}")).collect();
            let mapping = schema::Mapping {
                id: position as u64 + 1,
                memory_start: mapping_start(position),
                memory_limit: mapping_start(position) + MAPPING_SIZE,
                file_offset: mapping.file_offset,
                filename: self.string(&mapping.image.path),
                build_id: self.string(&build_id),
                // Even with no name found: a viewer must not name it from some other local file.
                has_functions: true,
                has_filenames: has_lines,
                has_line_numbers: has_lines,
                has_inline_frames: has_lines,
            };
            message::encode(field::MAPPING, &mapping, &mut self.bytes);
        }
    }

    fn locations(&mut self, layout: &Layout<'_>) {
        let mut functions = IndexSet::<[u64; 3], RandomState>::default();
        for (id, place) in (1..).zip(&layout.places) {
            let line = |Frame { function, system_name, file, line }: &Frame| {
                let names = [function, system_name, file.as_deref().unwrap_or_default()];
                let position = functions.insert_full(names.map(|name| self.string(name))).0;
                schema::Line { function_id: position as u64 + 1, line: line.unwrap_or(0).into() }
            };
            let location = schema::Location {
                id,
                mapping_id: place.mapping.map_or(0, |position| position as u64 + 1),
                address: place.address,
                line: place.frames.iter().map(line).collect(),
                is_folded: place.has_aliases,
            };
            message::encode(field::LOCATION, &location, &mut self.bytes);
        }
        for (id, [name, system_name, filename]) in (1..).zip(functions) {
            let function = schema::Function { id, name, system_name, filename };
            message::encode(field::FUNCTION, &function, &mut self.bytes);
        }
    }

    fn labels(&mut self, context: &Context<'_>) -> Vec<schema::Label> {
        let label = |(key, value): &(&str, LabelValue)| {
            let (text, num, unit) = match value {
                LabelValue::Text(text) => (&**text, 0, ""),
                // pprof drops a zero that has no unit, and takes the key for a missing unit.
                LabelValue::Number(0, unit) if unit.is_empty() => ("", 0, *key),
                LabelValue::Number(number, unit) => ("", *number, &**unit),
            };
            let [key, str, num_unit] = [key, text, unit].map(|it| self.string(it));
            schema::Label { key, str, num, num_unit }
        };
        context.iter().map(label).collect()
    }

    fn value_type(&mut self, field: u32, name: &str, unit: Unit) {
        let [name, unit] = [name, schema::unit_name(unit)].map(|it| self.string(it));
        message::encode(field, &schema::ValueType { name, unit }, &mut self.bytes);
    }

    fn string(&mut self, text: &str) -> u64 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as u64
    }

    fn finish(mut self) -> Vec<u8> {
        for string in &self.strings {
            encode_key(field::STRING, WireType::LengthDelimited, &mut self.bytes);
            encode_varint(string.len() as u64, &mut self.bytes);
            self.bytes.extend(string.as_bytes());
        }
        self.bytes
    }
}

fn nominal_period(series: &proftally_capture::Series) -> Option<u64> {
    1_000_000_000_u64.checked_div(series.frequency.filter(|_| series.unit == Unit::Nanoseconds)?)
}

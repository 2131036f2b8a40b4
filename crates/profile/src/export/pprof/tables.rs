//! Encodes every field that comes before the samples.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_capture::pprof_schema::{self as schema, Role, field};
use proftally_capture::{Kind, Series, Unit};
use prost::encoding::{WireType, encode_key, encode_varint, message, uint64};

use super::sample_types::SampleTypes;
use super::samples::Context;
use super::times::Times;
use crate::export::canonical::{Layout, MAPPING_SIZE, mapping_start};
use crate::export::main_series;
use crate::{Frame, LabelValue, Profile};

#[derive(Default)]
pub(super) struct Tables {
    functions: IndexSet<[u64; 3], RandomState>,
    locations: u64,
    strings: IndexSet<String, RandomState>,
    bytes: Vec<u8>,
}

impl Tables {
    pub(super) fn new() -> Self {
        Self { strings: IndexSet::from_iter([String::new()]), ..Self::default() }
    }

    /// Writes the sample types and what concerns the whole profile. Returns the default type.
    pub(super) fn describe(
        &mut self,
        profile: &Profile,
        types: &SampleTypes,
        times: &Times,
    ) -> u64 {
        for column in &types.columns {
            self.value_type(field::SAMPLE_TYPE, &column.name, column.unit);
        }
        let version = format!("{}{}", schema::VERSION_PREFIX, super::version::needed_by(profile));
        let series = types.series.iter().map(|(_, description)| description.to_comment());
        let partial = profile.is_partial.then(|| schema::PARTIAL.to_owned());
        let periods =
            profile.periods_of.iter().map(|name| format!("{}{name}", schema::PERIOD_PREFIX));
        let elsewhere = profile.blocked_elsewhere.map(schema::elsewhere_to_comment);
        let command =
            profile.command.map(|cost| format!("{}{}", schema::COMMAND_PREFIX, cost.to_word()));
        let facts = partial.into_iter().chain(periods).chain(elsewhere).chain(command);
        for comment in [version].into_iter().chain(series).chain(facts) {
            uint64::encode(field::COMMENT, &self.string(&comment), &mut self.bytes);
        }
        for (field, time) in [(field::TIME, times.start), (field::DURATION, times.duration)] {
            if let Some(time) = time {
                uint64::encode(field, &time, &mut self.bytes);
            }
        }
        let main = main_series(profile);
        let main = types.series.iter().find(|(position, _)| Some(*position) == main);
        let Some((_, schema::Description { series, types })) = main else { return 0 };
        let weight =
            types.iter().find(|(role, _)| *role == Role::Weight).map_or("", |(_, name)| name);
        let (name, unit, period) = match series.kind {
            Kind::Allocations => ("space", Unit::Bytes, series.period),
            Kind::Waits => ("contentions", Unit::Count, Some(1)),
            _ => (weight, series.unit, series.period.or(nominal_period(series))),
        };
        self.value_type(field::PERIOD_TYPE, name, unit);
        uint64::encode(field::PERIOD, &period.unwrap_or(1), &mut self.bytes);
        self.string(weight)
    }

    pub(super) fn mappings(&mut self, layout: &Layout<'_>) {
        let mut has_lines = vec![false; layout.mappings.len()];
        for place in &layout.places {
            if let Some(mapping) = place.mapping {
                has_lines[mapping] |= place.frames.iter().any(|frame| frame.line.is_some());
            }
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

    pub(super) fn locations(&mut self, layout: &Layout<'_>) {
        for place in &layout.places {
            let line = |Frame { function, system_name, file, line }: &Frame| {
                self.line([function, system_name, file.as_deref().unwrap_or_default()], *line)
            };
            let location = schema::Location {
                id: 0,
                mapping_id: place.mapping.map_or(0, |position| position as u64 + 1),
                address: place.address,
                line: place.frames.iter().map(line).collect(),
                is_folded: place.has_aliases,
                function_start: place.function_start,
            };
            self.location(location);
        }
    }

    /// The id of a location that stands for no stack.
    pub(super) fn stand_in(&mut self, name: &str) -> u64 {
        let line = vec![self.line([name, "", schema::NO_STACK], None)];
        self.location(schema::Location { line, ..schema::Location::default() })
    }

    pub(super) fn labels(&mut self, context: &Context<'_>) -> Vec<schema::Label> {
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

    fn location(&mut self, mut location: schema::Location) -> u64 {
        self.locations += 1;
        location.id = self.locations;
        message::encode(field::LOCATION, &location, &mut self.bytes);
        location.id
    }

    /// `function` is its name, its linker's name and its file.
    fn line(&mut self, function: [&str; 3], line: Option<u32>) -> schema::Line {
        let function = function.map(|name| self.string(name));
        let function_id = self.functions.insert_full(function).0 as u64 + 1;
        schema::Line { function_id, line: line.unwrap_or(0).into() }
    }

    fn value_type(&mut self, field: u32, name: &str, unit: Unit) {
        let [name, unit] = [name, schema::unit_name(unit)].map(|it| self.string(it));
        message::encode(field, &schema::ValueType { name, unit }, &mut self.bytes);
    }

    pub(super) fn string(&mut self, text: &str) -> u64 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as u64
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        for (id, [name, system_name, filename]) in (1..).zip(self.functions) {
            let function = schema::Function { id, name, system_name, filename };
            message::encode(field::FUNCTION, &function, &mut self.bytes);
        }
        for string in &self.strings {
            encode_key(field::STRING, WireType::LengthDelimited, &mut self.bytes);
            encode_varint(string.len() as u64, &mut self.bytes);
            self.bytes.extend(string.as_bytes());
        }
        self.bytes
    }
}

fn nominal_period(series: &Series) -> Option<u64> {
    1_000_000_000_u64.checked_div(series.frequency.filter(|_| series.unit == Unit::Nanoseconds)?)
}

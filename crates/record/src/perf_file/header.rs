//! What surrounds the records: the file header, the events' attributes and the feature sections.

use std::collections::BTreeMap;

use proftally_capture::{Kind, Outcome, Series, Unit};
use rustix::time::{ClockId, clock_getres};

use super::bytes::{Bytes, MISC_KERNEL, MISC_USER};
use crate::event::{Event, Source};

const HEADER_SIZE: u64 = 104;
/// `PERF_ATTR_SIZE_VER5`, which every perf since 4.1 reads.
const ATTR_SIZE: u32 = 112;

/// `PERF_SAMPLE_IP`, `TID`, `PERIOD` and `IDENTIFIER`.
const SAMPLE_TYPE: u64 = 1 | 1 << 1 | 1 << 8 | 1 << 16;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_CALLCHAIN: u64 = 1 << 5;
/// `PERF_FORMAT_TOTAL_TIME_ENABLED`, `TOTAL_TIME_RUNNING` and `ID`.
const READ_FORMAT: u64 = 0b111;
const SOFTWARE_CPU_CLOCK: u64 = 0;
/// `PERF_COUNT_SW_BPF_OUTPUT`, which means whatever its writer wants.
const SOFTWARE_OTHER: u64 = 10;

/// A feature's number and its section.
pub(super) type Feature = (u32, Bytes);

/// The number by which records refer to the series at `index`.
pub(super) fn event_id(index: u32) -> u64 {
    u64::from(index) + 1
}

/// Everything before the records. Its length depends only on the number of series.
pub(super) fn head(series: &[Series], data_size: u64, features: &[Feature]) -> Bytes {
    let count = series.len() as u64;
    let entry_size = u64::from(ATTR_SIZE) + 16;
    let attrs = HEADER_SIZE + 8 * count;
    let mut head = Bytes::default();
    head.u64(u64::from_le_bytes(*b"PERFILE2")).u64(HEADER_SIZE).u64(entry_size);
    head.u64(attrs).u64(entry_size * count).u64(attrs + entry_size * count).u64(data_size);
    head.u64(0).u64(0);
    head.u64(features.iter().map(|(number, _)| 1 << number).sum()).padded(&[], 24);
    for index in 0..count {
        head.u64(event_id(index as u32));
    }
    for (index, series) in (0..).zip(series) {
        attributes(&mut head, series).u64(HEADER_SIZE + 8 * index).u64(8);
    }
    head
}

/// Everything after the records, which end at `offset`.
pub(super) fn tail(features: &[Feature], offset: u64) -> Bytes {
    let mut tail = Bytes::default();
    let mut next = offset + 16 * features.len() as u64;
    for (_, section) in features {
        tail.u64(next).u64(section.0.len() as u64);
        next += section.0.len() as u64;
    }
    for (_, section) in features {
        tail.raw(&section.0);
    }
    tail
}

/// The sections that we write, by ascending number.
pub(super) fn features(series: &[Series], build_ids: &BuildIds, outcome: &Outcome) -> Vec<Feature> {
    // Readers tell by this that inherited counts are in their right places, and if any are missing.
    let gap = if outcome.is_partial { " partial" } else { "" };
    let period = outcome.periods_of.first().map_or(String::new(), |it| format!(" period-of-{it}"));
    let cost = outcome.command.map_or(String::new(), |cost| format!(" {}", cost.to_word()));
    let version = format!("proftally {}{period}{cost}{gap}", env!("CARGO_PKG_VERSION"));
    let system = rustix::system::uname();
    let string = |text: &str| {
        let mut section = Bytes::default();
        section.string(text);
        section
    };
    let mut features = vec![
        (2, build_ids.section()),
        (4, string(&system.release().to_string_lossy())),
        (5, string(&version)),
        (6, string(&system.machine().to_string_lossy())),
        (12, event_descriptions(series)),
    ];
    if let (Some(clock), Some(wall)) = (outcome.clock_start, outcome.wall_start)
        && series.iter().any(|series| series.has_times)
    {
        features.extend(clock_features(clock, wall));
    }
    features.retain(|(_, section)| !section.0.is_empty());
    features
}

/// `HEADER_CLOCKID` and `HEADER_CLOCK_DATA`: the clock's resolution, and one moment on both the
/// monotonic clock and the wall clock.
fn clock_features(clock: u64, wall: u64) -> [Feature; 2] {
    const VERSION: u32 = 1;
    let (mut resolution, mut moment) = (Bytes::default(), Bytes::default());
    resolution.u64(clock_getres(ClockId::Monotonic).tv_nsec as u64);
    moment.u32(VERSION).i32(libc::CLOCK_MONOTONIC).u64(wall).u64(clock);
    [(23, resolution), (29, moment)]
}

/// The build id of each mapped file, and whether it belongs to the kernel.
#[derive(Default)]
pub(super) struct BuildIds(BTreeMap<Vec<u8>, (Vec<u8>, bool)>);

impl BuildIds {
    pub(super) fn note(&mut self, path: &[u8], id: &[u8], in_kernel: bool) {
        const KERNEL: &[u8] = b"[kernel.kallsyms]";
        let path = if path.starts_with(KERNEL) { KERNEL } else { path };
        self.0.entry(path.to_vec()).or_insert_with(|| (id.to_vec(), in_kernel));
    }

    fn section(&self) -> Bytes {
        const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
        let mut section = Bytes::default();
        for (path, (id, in_kernel)) in &self.0 {
            let misc = MISC_BUILD_ID_SIZE | if *in_kernel { MISC_KERNEL } else { MISC_USER };
            section.record(0, misc, |record| {
                record.i32(-1).padded(id, 20).padded(&[id.len() as u8], 4).text(path);
            });
        }
        section
    }
}

fn event_descriptions(series: &[Series]) -> Bytes {
    let mut section = Bytes::default();
    section.u32(series.len() as u32).u32(ATTR_SIZE);
    for (index, series) in (0..).zip(series) {
        attributes(&mut section, series).u32(1).string(&series.name).u64(event_id(index));
    }
    section
}

/// A `perf_event_attr` that describes the series.
fn attributes<'a>(out: &'a mut Bytes, series: &Series) -> &'a mut Bytes {
    // perf refuses a tracepoint without its format, which nothing here needs. The name remains.
    let event = Event::parse(&series.name).ok().filter(|event| event.source != Source::Tracepoint);
    let (source, config) = match &event {
        Some(event) => (event.source, event.configs[0]),
        None if series.unit == Unit::Nanoseconds => (Source::Software, SOFTWARE_CPU_CLOCK),
        None => (Source::Software, SOFTWARE_OTHER),
    };
    let counts = series.kind == Kind::Counters;
    let by_frequency = series.period.is_none() && series.frequency.is_some();
    let flags = [
        // `disabled`, for an event that the machine lacked, and `inherit`.
        (0, series.unsupported),
        (1, true),
        // `exclude_user` and `exclude_kernel`.
        (4, event.as_ref().is_some_and(|event| !event.in_user)),
        (5, event.as_ref().is_some_and(|event| !event.in_kernel)),
        // `freq`, `inherit_stat`, `sample_id_all` and `exclude_guest`.
        (10, by_frequency),
        (11, counts),
        (18, true),
        (20, true),
        // `use_clockid`.
        (25, series.has_times),
    ];
    let flags: u64 = flags.iter().map(|&(bit, is_set)| u64::from(is_set) << bit).sum();
    out.u32(source.number()).u32(ATTR_SIZE).u64(config);
    out.u64(series.period.or(series.frequency).unwrap_or((!counts).into()));
    let time = if series.has_times { SAMPLE_TIME } else { 0 };
    let chain = if series.has_stacks { SAMPLE_CALLCHAIN } else { 0 };
    out.u64(SAMPLE_TYPE | time | chain).u64(READ_FORMAT);
    // C fills a bit field from the other end on a big-endian machine.
    out.u64(if cfg!(target_endian = "big") { flags.reverse_bits() } else { flags });
    let [_, config1, config2, _] = event.map(|event| event.configs).unwrap_or_default();
    out.u64(0).u64(config1).u64(config2).padded(&[], 20);
    out.i32(if series.has_times { libc::CLOCK_MONOTONIC } else { 0 });
    out.padded(&[], ATTR_SIZE as usize - 96)
}

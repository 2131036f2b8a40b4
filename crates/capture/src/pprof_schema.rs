//! profile.proto's messages, and what our own profiles add to them. Shared with the writer.
//!
//! Saved profiles must stay readable, so no name in here may change or be used for something else.
#![allow(missing_docs, reason = "the fields are those of profile.proto")]

use prost::Message;
use serde_json::{Value, json};

use crate::{BlockedElsewhere, Kind, Metric, Series, Unit};

/// The comment that marks our profiles, before the version of their labels.
pub const VERSION_PREFIX: &str = "proftally labels v";
/// The newest version. A file that needs nothing of it is written as version 1.
pub const VERSION: u32 = 2;
/// The comment that stands for [`crate::Outcome::is_partial`].
pub const PARTIAL: &str = "proftally: a part of the run is missing";
/// Starts a comment that has one of [`crate::Outcome::periods_of`].
pub const PERIOD_PREFIX: &str = "#proftally period of ";
/// Starts the comment that has [`crate::Outcome::command`].
pub const COMMAND_PREFIX: &str = "#proftally ";
/// The source file of the frame that stands in for a missing stack, since viewers show no sample
/// without one. It is not read back.
pub const NO_STACK: &str = "[no stack]";
/// Starts the comments in which our callgrind files keep whole stacks.
pub const CALLGRIND_STACK_PREFIX: &str = "#proftally stack ";

/// Starts the comment that describes a series. pprof does not print comments that start with `#`.
const SERIES_PREFIX: &str = "#proftally series ";

/// Starts the comment that stands for [`crate::Outcome::blocked_elsewhere`].
const ELSEWHERE_PREFIX: &str = "#proftally blocked elsewhere ";

pub fn elsewhere_to_comment(blocked: BlockedElsewhere) -> String {
    let BlockedElsewhere { on_futexes, in_other_calls, unidentified } = blocked;
    format!("{ELSEWHERE_PREFIX}{on_futexes} {in_other_calls} {unidentified}")
}

/// `None` for any other comment.
pub fn elsewhere_from_comment(comment: &[u8]) -> Option<BlockedElsewhere> {
    let times = str::from_utf8(comment).ok()?.strip_prefix(ELSEWHERE_PREFIX)?;
    let mut times = times.split(' ');
    let mut next = || times.next()?.parse().ok();
    Some(BlockedElsewhere { on_futexes: next()?, in_other_calls: next()?, unidentified: next()? })
}

/// The keys of the labels that are not passed on as they are.
pub mod key {
    pub const PID: &str = "pid";
    pub const TID: &str = "tid";
    pub const THREAD: &str = "thread";
    pub const PROCESS: &str = "process";
    pub const ORIGIN: &str = "capture";
    pub const SIZE: &str = "bytes";
    pub const STATE: &str = "state";
    /// The shortest length in the bucket of a sample's waits.
    pub const WAIT: &str = "wait";
    /// The bounds of a sample's time step, in a series that has times. They count from 1970 if the
    /// profile has a start time, so they still hold after pprof has merged several.
    pub const TIME_START: &str = "time_start";
    pub const TIME_END: &str = "time_end";
}

/// The numbers of the fields of the top-level message.
pub mod field {
    pub const SAMPLE_TYPE: u32 = 1;
    pub const SAMPLE: u32 = 2;
    pub const MAPPING: u32 = 3;
    pub const LOCATION: u32 = 4;
    pub const FUNCTION: u32 = 5;
    pub const STRING: u32 = 6;
    pub const DROP_FRAMES: u32 = 7;
    pub const KEEP_FRAMES: u32 = 8;
    pub const TIME: u32 = 9;
    pub const DURATION: u32 = 10;
    pub const PERIOD_TYPE: u32 = 11;
    pub const PERIOD: u32 = 12;
    pub const COMMENT: u32 = 13;
    pub const DEFAULT_SAMPLE_TYPE: u32 = 14;
    pub const DOC_URL: u32 = 15;
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct ValueType {
    #[prost(uint64, tag = "1")]
    pub name: u64,
    #[prost(uint64, tag = "2")]
    pub unit: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    pub location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    pub value: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    pub label: Vec<Label>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Message)]
pub struct Label {
    #[prost(uint64, tag = "1")]
    pub key: u64,
    #[prost(uint64, tag = "2")]
    pub str: u64,
    #[prost(int64, tag = "3")]
    pub num: i64,
    #[prost(uint64, tag = "4")]
    pub num_unit: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Mapping {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub memory_start: u64,
    #[prost(uint64, tag = "3")]
    pub memory_limit: u64,
    #[prost(uint64, tag = "4")]
    pub file_offset: u64,
    #[prost(uint64, tag = "5")]
    pub filename: u64,
    #[prost(uint64, tag = "6")]
    pub build_id: u64,
    #[prost(bool, tag = "7")]
    pub has_functions: bool,
    #[prost(bool, tag = "8")]
    pub has_filenames: bool,
    #[prost(bool, tag = "9")]
    pub has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    pub has_inline_frames: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Location {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub mapping_id: u64,
    #[prost(uint64, tag = "3")]
    pub address: u64,
    #[prost(message, repeated, tag = "4")]
    pub line: Vec<Line>,
    #[prost(bool, tag = "5")]
    pub is_folded: bool,
    /// Our own field, which other readers skip: [`crate::Frame::function_start`].
    #[prost(uint64, optional, tag = "1000")]
    pub function_start: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Line {
    #[prost(uint64, tag = "1")]
    pub function_id: u64,
    #[prost(int64, tag = "2")]
    pub line: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Function {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(uint64, tag = "2")]
    pub name: u64,
    #[prost(uint64, tag = "3")]
    pub system_name: u64,
    #[prost(uint64, tag = "4")]
    pub filename: u64,
}

/// What a sample type holds for its series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Count,
    Weight,
    Metric(Metric),
    Lost,
}

/// Each role in the order of writing, with its name and the unit that it always has. But for the
/// first two, the name is also the sample type's.
pub const ROLES: &[(Role, &str, Option<Unit>)] = &[
    (Role::Count, "count", Some(Unit::Count)),
    (Role::Weight, "weight", None),
    (Role::Metric(Metric::LiveObjects), "inuse_objects", Some(Unit::Count)),
    (Role::Metric(Metric::LiveBytes), "inuse_space", Some(Unit::Bytes)),
    (Role::Metric(Metric::ExitedObjects), "exited_objects", Some(Unit::Count)),
    (Role::Metric(Metric::ExitedBytes), "exited_space", Some(Unit::Bytes)),
    (Role::Metric(Metric::PeakBytes), "peak_space", Some(Unit::Bytes)),
    (Role::Metric(Metric::Temporary), "temporary_objects", Some(Unit::Count)),
    (Role::Metric(Metric::Reallocs), "realloc_objects", Some(Unit::Count)),
    (Role::Metric(Metric::RoundingBytes), "rounding_space", Some(Unit::Bytes)),
    (Role::Metric(Metric::ReallocSteps), "realloc_steps", Some(Unit::Count)),
    (Role::Metric(Metric::LongestWait), "longest_delay", Some(Unit::Nanoseconds)),
    (Role::Metric(Metric::OpenWaits), "open_contentions", Some(Unit::Count)),
    (Role::Metric(Metric::OpenTime), "open_delay", Some(Unit::Nanoseconds)),
    (Role::Metric(Metric::Holds), "holds", Some(Unit::Count)),
    (Role::Metric(Metric::HoldTime), "hold_time", Some(Unit::Nanoseconds)),
    (Role::Metric(Metric::CutStacks), "cut_stacks", Some(Unit::Count)),
    (Role::Lost, "lost", Some(Unit::Count)),
];

const KINDS: &[(Kind, &str)] = &[
    (Kind::Samples, "samples"),
    (Kind::Allocations, "allocations"),
    (Kind::Waits, "waits"),
    (Kind::Calls, "calls"),
];

pub fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Count => "count",
        Unit::Nanoseconds => "nanoseconds",
        Unit::Bytes => "bytes",
    }
}

/// The shortest and the longest wait in the bucket of this one: 32 buckets to a doubling.
pub fn wait_bucket(nanoseconds: u64) -> (u64, u64) {
    let bucket = crate::WaitBucket::of(nanoseconds);
    (bucket.shortest(), bucket.longest())
}

/// A series, with the name of the sample type for each of its roles.
pub struct Description {
    pub series: Series,
    pub types: Vec<(Role, String)>,
}

impl Description {
    pub fn to_comment(&self) -> String {
        let series = &self.series;
        let role_name = |role| ROLES.iter().find(|known| known.0 == role).map(|known| known.1);
        let types = self.types.iter().filter_map(|(role, name)| Some((role_name(*role)?, &**name)));
        let mut description = json!({
            "name": series.name,
            "kind": KINDS.iter().find(|known| known.0 == series.kind).map(|known| known.1),
            "unit": unit_name(series.unit),
            "period": series.period,
            "frequency": series.frequency,
            "stacks": series.has_stacks,
            "estimated": series.estimated,
            "mean_sizes": series.mean_sizes,
            "live_only": series.live_only,
            "types": Value::from_iter(types),
        });
        if series.lacks_counts {
            description["lacks_counts"] = true.into();
        }
        if series.is_exhaustive {
            description["exhaustive"] = true.into();
        }
        if let Some(resolution) = series.time_resolution {
            description["time_resolution"] = resolution.into();
        }
        format!("{SERIES_PREFIX}{description}")
    }

    /// `None` for any other comment. Keys and roles from later versions are ignored.
    pub fn from_comment(comment: &[u8]) -> Option<Self> {
        let value: Value =
            serde_json::from_slice(comment.strip_prefix(SERIES_PREFIX.as_bytes())?).ok()?;
        let kind = KINDS.iter().find(|known| value["kind"] == known.1)?.0;
        let units = [Unit::Count, Unit::Nanoseconds, Unit::Bytes];
        let unit = units.into_iter().find(|&unit| value["unit"] == unit_name(unit))?;
        let mut series = Series::new(value["name"].as_str()?, kind, unit);
        series.period = value["period"].as_u64();
        series.frequency = value["frequency"].as_u64();
        series.time_resolution = value["time_resolution"].as_u64().filter(|&width| width > 0);
        series.has_times = series.time_resolution.is_some();
        series.has_stacks = value["stacks"] == true;
        series.estimated = value["estimated"] == true;
        series.lacks_counts = value["lacks_counts"] == true;
        series.is_exhaustive = value["exhaustive"] == true;
        series.mean_sizes = value["mean_sizes"] == true;
        series.live_only = value["live_only"] == true;
        let named = |&(role, name, _): &(Role, &str, _)| {
            Some((role, value["types"][name].as_str()?.to_owned()))
        };
        Some(Self { series, types: ROLES.iter().filter_map(named).collect() })
    }
}

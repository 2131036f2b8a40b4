//! Writes each measure as a Chrome trace event, for Perfetto.

use std::collections::BTreeMap;
use std::io::{self, Write};

use proftally_profile::{Entry, Profile, Thread, UNKNOWN};
use proftally_table::{Cell, write_json_value};
use serde_json::{Value, json};

use crate::Output;

/// Where a timeline goes, and how its tool shows each measure.
pub struct Timeline {
    /// The file of `--timeline`.
    pub output: Output,
    /// The event that stands for a measure, unless it is left out.
    pub describe: fn(&Profile, Moment<'_>) -> Option<TraceEvent>,
}

/// One measure on a timeline.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Moment<'a> {
    /// The entry that it was added to.
    pub entry: Entry<'a>,
    /// Its own weight.
    pub weight: u64,
    /// Its thread has no later measure.
    pub is_last_of_thread: bool,
}

/// What a tool says of a measure. Its thread, time and stack are added to this.
#[derive(Debug)]
pub struct TraceEvent {
    /// What the viewer writes on it.
    pub name: String,
    /// What the viewer groups it by.
    pub category: String,
    /// The nanoseconds of a span. An instant has none.
    pub duration: Option<u64>,
    /// What the viewer shows when it is selected.
    pub arguments: Vec<(&'static str, Cell)>,
}

/// A thread's row in the viewer.
struct Track {
    pid: i32,
    tid: i32,
    /// The position of its last measure in the timeline.
    last_moment: Option<usize>,
}

impl Timeline {
    pub(super) fn write(&self, profile: &Profile, output: &mut dyn Write) -> io::Result<()> {
        let tracks = tracks(profile);
        write!(output, "{{\"traceEvents\":[")?;
        let mut separator = "\n";
        let mut write_event = |event: Value| {
            output.write_all(separator.as_bytes())?;
            separator = ",\n";
            write_json_value(output, &event)
        };
        for (thread, Track { pid, tid, .. }) in &tracks {
            for (what, name) in [("process_name", &thread.process), ("thread_name", &thread.name)] {
                if let Some(name) = name.as_deref() {
                    let args = json!({"name": name});
                    write_event(
                        json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": args}),
                    )?;
                }
            }
        }
        for (position, (entry, time, weight)) in profile.timeline().enumerate() {
            let track = &tracks[entry.thread()];
            let is_last_of_thread = track.last_moment == Some(position);
            if let Some(event) =
                (self.describe)(profile, Moment { entry, weight, is_last_of_thread })
            {
                write_event(event.to_json(entry, track, time))?;
            }
        }
        writeln!(output, "]}}")
    }
}

/// A thread whose ids are not known gets made-up ones.
fn tracks(profile: &Profile) -> BTreeMap<&Thread, Track> {
    let mut tracks = BTreeMap::new();
    for (thread, made_up_tid) in profile.entries().map(Entry::thread).zip(1..) {
        let (pid, tid) = (thread.pid.unwrap_or(1), thread.tid.unwrap_or(made_up_tid));
        tracks.entry(thread).or_insert(Track { pid, tid, last_moment: None });
    }
    for (position, (entry, ..)) in profile.timeline().enumerate() {
        tracks.entry(entry.thread()).and_modify(|track| track.last_moment = Some(position));
    }
    tracks
}

impl<'a> Moment<'a> {
    /// The function that holds each address of its stack, innermost first.
    pub fn functions(self) -> impl Iterator<Item = &'a str> {
        functions(self.entry)
    }
}

fn functions(entry: Entry<'_>) -> impl Iterator<Item = &str> {
    entry.locations().map(|location| location.frames.last().map_or(UNKNOWN, |it| &it.function))
}

impl TraceEvent {
    fn to_json(&self, entry: Entry<'_>, track: &Track, time: u64) -> Value {
        let phase = if self.duration.is_some() { "X" } else { "i" };
        let mut event = json!({"ph": phase, "name": self.name, "cat": self.category});
        if let Some(duration) = self.duration {
            event["dur"] = microseconds(duration);
        }
        for (name, value) in &self.arguments {
            event["args"][name] = json!(value);
        }
        event["args"]["stack"] = functions(entry).collect();
        event["pid"] = track.pid.into();
        event["tid"] = track.tid.into();
        event["ts"] = microseconds(time);
        event
    }
}

fn microseconds(nanoseconds: u64) -> Value {
    (nanoseconds as f64 / 1e3).into()
}

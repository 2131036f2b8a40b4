//! Writes each sample or wait as a Chrome trace event, for Perfetto.

use std::collections::BTreeMap;
use std::io::{self, Write};

use proftally_capture::{Kind, Metric};
use proftally_profile::{Entry, Profile, Thread, UNKNOWN};
use proftally_table::write_json_value;
use serde_json::{Value, json};

pub(super) fn write(profile: &Profile, output: &mut dyn Write) -> io::Result<()> {
    let mut tracks: BTreeMap<&Thread, (i32, i32)> = BTreeMap::new();
    for (thread, made_up_tid) in profile.entries().map(Entry::thread).zip(1..) {
        tracks
            .entry(thread)
            .or_insert((thread.pid.unwrap_or(1), thread.tid.unwrap_or(made_up_tid)));
    }
    let names = tracks.iter().flat_map(|(thread, &(pid, tid))| {
        let names = [("process_name", &thread.process), ("thread_name", &thread.name)];
        names.into_iter().filter_map(move |(what, name)| {
            let name = name.as_deref()?;
            Some(json!({"ph": "M", "name": what, "pid": pid, "tid": tid, "args": {"name": name}}))
        })
    });
    let last: BTreeMap<&Thread, usize> =
        profile.timeline().map(|(entry, ..)| entry.thread()).zip(0..).collect();
    let events = profile.timeline().enumerate().filter_map(|(index, (entry, time, weight))| {
        // An open wait shares its entry with any of no length, but is its thread's last.
        let is_open = entry.metric(Metric::OpenWaits) > 0 && last[entry.thread()] == index;
        let mut event = describe(profile, entry, weight, is_open)?;
        let (pid, tid) = tracks[entry.thread()];
        event["pid"] = pid.into();
        event["tid"] = tid.into();
        event["ts"] = microseconds(time);
        Some(event)
    });
    write!(output, "{{\"traceEvents\":[")?;
    for (index, event) in names.chain(events).enumerate() {
        output.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        write_json_value(output, &event)?;
    }
    writeln!(output, "]}}")
}

/// A sample is an instant and a wait is a span. A hold is neither.
fn describe(profile: &Profile, entry: Entry<'_>, weight: u64, is_open: bool) -> Option<Value> {
    let series = &profile.series()[entry.series()];
    let functions = entry.locations().map(|it| it.frames.last().map_or(UNKNOWN, |it| &it.function));
    let stack: Vec<&str> = functions.collect();
    if series.kind != Kind::Waits {
        let name = stack.first().copied().unwrap_or(UNKNOWN);
        return Some(
            json!({"ph": "i", "name": name, "cat": series.name, "args": {"stack": stack}}),
        );
    }
    let text = |key: &str| entry.text(key).map(|text| &**text);
    let kind = text("kind").unwrap_or("wait");
    let name = text("object").map_or(kind.to_owned(), |object| format!("{kind} {object}"));
    let duration = if is_open { entry.metric(Metric::OpenTime) } else { weight };
    (is_open || entry.count() > 0).then(|| {
        let arguments = json!({"holder": text("holder"), "open": is_open, "stack": stack});
        json!({"ph": "X", "name": name, "cat": kind, "dur": microseconds(duration), "args": arguments})
    })
}

fn microseconds(nanoseconds: u64) -> Value {
    (nanoseconds as f64 / 1e3).into()
}

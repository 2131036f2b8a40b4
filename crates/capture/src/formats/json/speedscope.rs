//! speedscope's format, which py-spy, rbspy, memray and dotnet-trace write: shared frames, and
//! profiles that list either stacks or the moments when frames open and close.

use std::borrow::Cow;

use serde_derive::Deserialize;

use super::{malformed, parse, scaled, send};
use crate::formats::definitions::Definitions;
use crate::formats::negative_values;
use crate::{
    Error, FrameId, Kind, Line, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Thread,
    ThreadId, Unit,
};

const FORMAT: &str = "speedscope file";

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    shared: Shared<'a>,
    profiles: Vec<Profile>,
    exporter: Option<String>,
}

#[derive(Deserialize)]
struct Shared<'a> {
    #[serde(borrow)]
    frames: Vec<Frame<'a>>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    file: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    #[serde(rename = "type")]
    form: Form,
    name: Option<String>,
    unit: ValueUnit,
    start_value: Option<f64>,
    /// Each from the outermost frame in.
    #[serde(default)]
    samples: Vec<Vec<usize>>,
    #[serde(default)]
    weights: Vec<f64>,
    #[serde(default)]
    events: Vec<Event>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Form {
    Sampled,
    Evented,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ValueUnit {
    None,
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
    Bytes,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    change: Change,
    at: f64,
    frame: usize,
}

#[derive(Deserialize)]
enum Change {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

pub(super) fn read(json: &[u8], needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    let File { shared, mut profiles, exporter } = parse(json, FORMAT)?;
    let is_memray = exporter.is_some_and(|name| name.starts_with("memray"));
    // memray gives the same stacks twice: with their bytes, and with their numbers of blocks.
    let counts = match &profiles[..] {
        [bytes, blocks] if is_memray && bytes.samples == blocks.samples => profiles.pop(),
        _ => None,
    };
    let mut reader = Reader {
        definitions: Definitions::new(needs, json.len() as u64),
        frames: Vec::new(),
        measures: Vec::new(),
        sink,
    };
    reader.define_frames(&shared.frames)?;
    let mut outcome = Outcome { format: FORMAT, ..Outcome::default() };
    let mut all_series = Vec::new();
    for unit in [Unit::Nanoseconds, Unit::Count, Unit::Bytes] {
        let alike: Vec<(u32, &Profile)> =
            (0..).zip(&profiles).filter(|(_, profile)| profile.unit.base().0 == unit).collect();
        if alike.is_empty() {
            continue;
        }
        let (mut series, scale) = describe(unit, &alike, !all_series.is_empty());
        series.lacks_counts &= counts.is_none();
        series.live_only = is_memray;
        let id = SeriesId(all_series.len() as u32);
        reader.sink.series(id, &series);
        if needs.kinds.contains(&series.kind) {
            outcome.warnings.extend(warnings(&series, &alike));
            reader.add_profiles(id, &series, &alike, scale, counts.as_ref())?;
        }
        if !outcome.holds.contains(&series.kind) {
            outcome.holds.push(series.kind);
        }
        all_series.push(series);
    }
    let timed = reader.measures.iter().filter(|it| all_series[it.series.0 as usize].has_times);
    outcome.elapsed = timed.filter_map(|it| it.time?.checked_add(it.duration?)).max();
    send(reader.measures, &all_series, needs, reader.sink);
    Ok(outcome)
}

/// The series of the profiles in one unit, and what their values are multiplied by beyond that unit.
fn describe(unit: Unit, profiles: &[(u32, &Profile)], follows_time: bool) -> (Series, f64) {
    let is_evented = |(_, profile): &(u32, &Profile)| profile.form == Form::Evented;
    let weights = || profiles.iter().flat_map(|(_, profile)| &profile.weights);
    let times = profiles.iter().flat_map(|(_, profile)| &profile.events).map(|event| &event.at);
    let has_fractions = unit == Unit::Count && weights().chain(times).any(|it| it.fract() != 0.0);
    let (name, kind) = match unit {
        Unit::Bytes => ("allocations", Kind::Allocations),
        Unit::Count if has_fractions => ("microsamples", Kind::Samples),
        Unit::Count if follows_time => ("counts", Kind::Samples),
        _ => ("samples", Kind::Samples),
    };
    let mut series = Series::new(name, kind, unit);
    series.has_stacks = true;
    // A list of stacks may be in any order, and leave idle time out.
    series.has_times = unit == Unit::Nanoseconds && profiles.iter().all(is_evented);
    let is_uneven = weights().any(|weight| Some(weight) != weights().next());
    series.lacks_counts = match unit {
        Unit::Nanoseconds => is_uneven || profiles.iter().any(is_evented),
        _ => unit == Unit::Bytes,
    };
    (series, if has_fractions { 1e6 } else { 1.0 })
}

fn warnings(series: &Series, profiles: &[(u32, &Profile)]) -> Vec<String> {
    let mut warnings = Vec::new();
    let is_thread = |(_, profile): &(u32, &Profile)| {
        profile.name.as_ref().is_some_and(|name| name.contains("Thread"))
    };
    if profiles.len() > 1 && !profiles.iter().all(is_thread) {
        let count = profiles.len();
        warnings.push(format!("its {count} profiles are added up, each as a thread of its name"));
    }
    if series.name == "microsamples" {
        warnings.push("the counts have fractions, so they are given in millionths".into());
    }
    if series.lacks_counts && series.kind == Kind::Allocations {
        warnings.push("the profile has bytes but no counts, so each stack counts once".into());
    }
    warnings
}

/// py-spy calls a profile `Process PID Thread TID "NAME"`, or the end of that.
fn thread(profile: &Profile) -> Thread<'_> {
    fn id<'a>(text: &'a str, key: &str) -> Option<(i32, &'a str)> {
        let (digits, rest) = text.strip_prefix(key)?.split_once(' ')?;
        Some((digits.parse().ok()?, rest))
    }
    let title = profile.name.as_deref().unwrap_or_default();
    let (pid, rest) = id(title, "Process ").map_or((None, title), |(pid, rest)| (Some(pid), rest));
    let (tid, name) = match id(rest, "Thread ") {
        Some((tid, name)) => (Some(tid), name.trim_matches('"')),
        None => (None, title),
    };
    Thread { pid, tid, name: name.as_bytes(), ..Thread::default() }
}

impl ValueUnit {
    /// Our unit, and how many of it this one is.
    fn base(self) -> (Unit, f64) {
        match self {
            Self::None => (Unit::Count, 1.0),
            Self::Nanoseconds => (Unit::Nanoseconds, 1.0),
            Self::Microseconds => (Unit::Nanoseconds, 1e3),
            Self::Milliseconds => (Unit::Nanoseconds, 1e6),
            Self::Seconds => (Unit::Nanoseconds, 1e9),
            Self::Bytes => (Unit::Bytes, 1.0),
        }
    }
}

struct Reader<'a> {
    definitions: Definitions,
    frames: Vec<FrameId>,
    measures: Vec<Measure<'static>>,
    sink: &'a mut dyn Sink,
}

impl Reader<'_> {
    /// A frame's file is its image too, so that namesakes have a row each.
    fn define_frames(&mut self, frames: &[Frame<'_>]) -> Result<(), Error> {
        for frame in frames {
            let file = frame.file.as_deref().unwrap_or_default().as_bytes();
            let line = frame.line.and_then(|line| line.try_into().ok()).unwrap_or(0);
            let line = Line { function: frame.name.as_bytes(), file, line, ..Line::default() };
            self.frames.push(self.definitions.function(file, line, self.sink)?);
        }
        Ok(())
    }

    fn add_profiles(
        &mut self,
        id: SeriesId,
        series: &Series,
        profiles: &[(u32, &Profile)],
        scale: f64,
        counts: Option<&Profile>,
    ) -> Result<(), Error> {
        let starts = profiles.iter().filter_map(|(_, profile)| {
            let first = profile.events.first()?.at;
            Some(profile.start_value.unwrap_or(first).min(first) * profile.unit.base().1 * scale)
        });
        let start = starts.fold(f64::INFINITY, f64::min);
        for &(number, profile) in profiles {
            self.sink.define_thread(ThreadId(number), &thread(profile));
            let blank = Measure::new(id, Owner::Defined(ThreadId(number)), 1, 0);
            let (first, scale) = (self.measures.len(), profile.unit.base().1 * scale);
            match profile.form {
                Form::Sampled => self.add_samples(profile, blank, scale)?,
                Form::Evented => self.add_events(&profile.events, blank, scale, start)?,
            }
            for (index, measure) in self.measures[first..].iter_mut().enumerate() {
                if series.unit == Unit::Count {
                    measure.count = measure.weight;
                } else if let Some(&count) = counts.and_then(|counts| counts.weights.get(index)) {
                    measure.count = value(count, 1.0)?;
                }
            }
        }
        Ok(())
    }

    fn add_samples(
        &mut self,
        profile: &Profile,
        blank: Measure<'static>,
        scale: f64,
    ) -> Result<(), Error> {
        if profile.samples.len() != profile.weights.len() {
            return Err(malformed(FORMAT, "samples and weights differ in length"));
        }
        for (path, &weight) in profile.samples.iter().zip(&profile.weights) {
            path.iter().try_for_each(|&frame| self.check(frame))?;
            self.add(path, Measure { weight: value(weight, scale)?, ..blank })?;
        }
        Ok(())
    }

    fn add_events(
        &mut self,
        events: &[Event],
        blank: Measure<'static>,
        scale: f64,
        start: f64,
    ) -> Result<(), Error> {
        let (mut path, mut previous) = (Vec::new(), 0);
        for event in events {
            let time = scaled(event.at * scale - start, 1.0).filter(|&time| time >= previous);
            let time = time.ok_or_else(|| malformed(FORMAT, "its events are out of order"))?;
            if !path.is_empty() && time > previous {
                let (weight, duration) = (time - previous, Some(time - previous));
                self.add(&path, Measure { time: Some(previous), duration, weight, ..blank })?;
            }
            previous = time;
            self.check(event.frame)?;
            match event.change {
                Change::Open => path.push(event.frame),
                Change::Close if path.pop() == Some(event.frame) => {}
                Change::Close => {
                    let cause = format!("frame {} closes but is not the innermost", event.frame);
                    return Err(malformed(FORMAT, cause));
                }
            }
        }
        match path.last() {
            Some(frame) => Err(malformed(FORMAT, format!("frame {frame} never closes"))),
            None => Ok(()),
        }
    }

    fn check(&self, frame: usize) -> Result<(), Error> {
        if frame < self.frames.len() {
            return Ok(());
        }
        Err(malformed(FORMAT, format!("it lacks frame {frame}")))
    }

    fn add(&mut self, path: &[usize], measure: Measure<'static>) -> Result<(), Error> {
        let frames = path.iter().rev().map(|&frame| self.frames[frame]);
        let stack = self.definitions.stack(frames, self.sink)?;
        self.measures.push(Measure { stack, ..measure });
        Ok(())
    }
}

fn value(number: f64, scale: f64) -> Result<u64, Error> {
    if number < 0.0 {
        return Err(negative_values());
    }
    scaled(number, scale).ok_or_else(|| malformed(FORMAT, "a weight is too large"))
}

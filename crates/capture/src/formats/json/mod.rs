//! The profiles that are one JSON object, which are told apart by its keys.

mod cpuprofile;
mod firefox;
mod firefox_tables;
mod heapprofile;
mod speedscope;
mod v8;

use memchr::memmem;
use serde::de::{Deserialize, IgnoredAny};
use serde_derive::Deserialize;

use super::is_checkpoint_due;
use crate::input::Input;
use crate::{Error, Kind, Measure, Needs, Outcome, Series, Sink, Stack, text};

const MAX_BYTES: usize = 1 << 30;
/// Keys that only a profile has. One that is cut short is known by them.
const TELLTALES: [&[u8]; 3] = [b"\"callFrame\"", b"speedscope", b"\"preprocessedProfileVersion\""];

#[derive(Deserialize)]
struct Keys {
    nodes: Option<IgnoredAny>,
    head: Option<IgnoredAny>,
    profiles: Option<IgnoredAny>,
    shared: Option<IgnoredAny>,
    meta: Option<IgnoredAny>,
    threads: Option<IgnoredAny>,
}

pub(super) fn recognizes(head: &[u8]) -> bool {
    let rest = head.trim_ascii_start().strip_prefix(b"{");
    let key = rest.and_then(|rest| rest.trim_ascii_start().strip_prefix(b"\""));
    let after_key = key.and_then(|key| text::split_once(key, b'"'));
    after_key.is_some_and(|(_, rest)| rest.trim_ascii_start().starts_with(b":"))
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let json = input.peek(MAX_BYTES)?;
    if json.len() >= MAX_BYTES {
        return Err(Error::Invalid("a profile in JSON must be under 1 GiB when inflated".into()));
    }
    let has = |text: &[u8]| memmem::find(json, text).is_some();
    let keys: Keys = match serde_json::from_slice(json) {
        Ok(keys) => keys,
        Err(error) if TELLTALES.into_iter().any(has) => {
            return Err(Error::Invalid(format!("its JSON is cut or damaged: {error}")));
        }
        Err(_) => return Err(Error::UnknownFormat),
    };
    match keys {
        Keys { nodes: Some(_), .. } if has(TELLTALES[0]) => cpuprofile::read(json, needs, sink),
        Keys { head: Some(_), .. } if has(TELLTALES[0]) => heapprofile::read(json, needs, sink),
        Keys { profiles: Some(_), shared: Some(_), .. } => speedscope::read(json, needs, sink),
        Keys { meta: Some(_), threads: Some(_), .. } => firefox::read(json, needs, sink),
        _ => Err(Error::UnknownFormat),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8], format: &str) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| malformed(format, error))
}

fn malformed(format: &str, cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("this {format} is malformed: {cause}"))
}

/// `value` times `scale`, rounded. `None` if that is negative or too large.
fn scaled(value: f64, scale: f64) -> Option<u64> {
    let product = (value * scale).round();
    (0.0..u64::MAX as f64).contains(&product).then_some(product as u64)
}

/// Sends the measures that are needed, in time order. Their ids are positions in `series`.
fn send(mut measures: Vec<Measure<'_>>, series: &[Series], needs: &Needs, sink: &mut dyn Sink) {
    if needs.times || sink.next_checkpoint().is_some() {
        measures.sort_by_key(|measure| measure.time);
    }
    for mut measure in measures {
        let Series { kind, has_times, .. } = series[measure.series.0 as usize];
        if let Some(time) = measure.time.filter(|&time| has_times && is_checkpoint_due(time, sink))
        {
            sink.checkpoint(time);
        }
        if sink.is_done() {
            return;
        }
        if !needs.times || !has_times {
            (measure.time, measure.duration) = (None, None);
        }
        if !needs.stacks && kind != Kind::Samples {
            measure.stack = Stack::None;
        }
        if needs.kinds.contains(&kind) {
            sink.measure(&measure);
        }
    }
}

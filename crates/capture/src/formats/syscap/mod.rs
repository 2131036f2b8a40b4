//! sysprof's .syscap.
//!
//! Frames are not in time order, and what explains a sample may come after it. So [`survey`] reads
//! the whole file first, and [`replay`] then sends the measures. Names follow
//! `sysprof-capture-types.h`.

mod embedded;
mod frame;
mod heap;
mod overlays;
mod processes;
mod replay;
mod sizes;
mod survey;

use std::time::UNIX_EPOCH;

use super::announce_before_reading;
use crate::fields::{Endian, until_nul};
use crate::input::Input;
use crate::{Damage, Error, Kind, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit, ledger};
use replay::Replay;
use survey::Survey;

const HEADER_SIZE: usize = 256;
const CALLOC_WARNING: &str = "sysprof records calloc(n, size) as one element, not n × size, \
                              so those sizes are too small";

struct Header {
    endian: Endian,
    wall_start: Option<u64>,
    start: u64,
    /// 0 if the writer could not seek back.
    end: u64,
    last_index_offset: u64,
}

pub(super) fn recognizes(head: &[u8]) -> bool {
    // Every writer stores the magic little-endian. Reversed, it is at least not another format's.
    matches!(head.first_chunk(), Some([0x5e, 0x97, 0xca, 0xfd] | [0xfd, 0xca, 0x97, 0x5e]))
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let file = input.map()?;
    let length = file.bytes().len() as u64;
    let mut outcome = Outcome { format: "syscap", ..Outcome::default() };
    let Some(header) = Header::parse(file.bytes()) else {
        outcome.damage = Some(Damage::new(length, "the file ends inside its header"));
        return Ok(outcome);
    };
    let mut survey = Survey::take(file, header.endian, needs);
    let [samples, allocations] = announce(&survey, needs, &mut outcome.holds, sink);
    outcome.warnings = std::mem::take(&mut survey.warnings);
    outcome.warnings.extend(allocations.map(|_| CALLOC_WARNING.to_owned()));
    if samples.is_some() || allocations.is_some() && needs.stacks {
        outcome.warnings.extend(survey.embedded.send(header.endian, sink));
    }
    if let Some(samples) = samples.filter(|_| survey.lost_samples > 0) {
        sink.lost(samples, Owner::Unknown, survey.lost_samples);
    }

    let lacks_index = header.last_index_offset >= length;
    let cut = lacks_index.then(|| Damage::new(length, "the file ends before its last index"));
    outcome.damage = survey.damage.take().or(cut);
    // A capture that was spliced together can hold frames from before its header was written.
    let start = header.start.min(survey.earliest_measure);
    outcome.elapsed = Some(header.end.max(survey.latest).saturating_sub(start));
    outcome.clock_start = Some(start);
    outcome.wall_start = header.wall_start;
    Replay::run(file, header.endian, start, survey, [samples, allocations], needs, sink);
    if let Some(id) = allocations {
        let [_, allocations] = series(needs);
        sink.series(id, &allocations);
    }
    Ok(outcome)
}

/// Announces the samples and the allocations that the file has, and returns those that are needed.
fn announce(
    survey: &Survey<'_>,
    needs: &Needs,
    holds: &mut Vec<Kind>,
    sink: &mut dyn Sink,
) -> [Option<SeriesId>; 2] {
    let [samples, allocations] = series(needs);
    [(samples, survey.has_samples), (allocations, survey.has_allocations)].map(
        |(series, is_held)| {
            let id = is_held.then_some(SeriesId(holds.len() as u32))?;
            let kind = series.kind;
            holds.push(kind);
            announce_before_reading(id, &series, sink);
            needs.kinds.contains(&kind).then_some(id)
        },
    )
}

/// The series of samples and of allocations.
fn series(needs: &Needs) -> [Series; 2] {
    let samples = Series::new("samples", Kind::Samples, Unit::Count);
    let mut allocations = Series::new("allocations", Kind::Allocations, Unit::Bytes);
    if needs.frees {
        allocations.metrics = ledger::METRICS.to_vec();
    }
    [samples, allocations].map(|series| Series { has_times: true, has_stacks: true, ..series })
}

impl Header {
    fn parse(file: &[u8]) -> Option<Self> {
        let bytes = file.first_chunk::<HEADER_SIZE>()?;
        let endian = if bytes[5] & 1 != 0 { Endian::Little } else { Endian::Big };
        let date = str::from_utf8(until_nul(&bytes[8..72])).ok();
        let wall_start = date
            .and_then(|date| humantime::parse_rfc3339(date).ok()?.duration_since(UNIX_EPOCH).ok())
            .and_then(|since| since.as_nanos().try_into().ok());
        let mut fields = endian.fields(bytes).at(72);
        let (start, end) = (frame::time(fields.i64()?), frame::time(fields.i64()?));
        Some(Self { endian, wall_start, start, end, last_index_offset: fields.u64()? })
    }
}

//! The first pass: checks every frame, and keeps what the measures will need.

use super::HEADER_SIZE;
use super::embedded::Embedded;
use super::frame::{self, Frame};
use super::processes::History;
use super::sizes::Sizes;
use crate::fields::{Endian, until_nul};
use crate::input::Mapped;
use crate::{Damage, Kind, Needs};

#[derive(Default)]
pub(super) struct Survey<'a> {
    /// Where the valid frames end.
    pub(super) end: usize,
    pub(super) damage: Option<Damage>,
    pub(super) warnings: Vec<String>,
    pub(super) has_samples: bool,
    pub(super) has_allocations: bool,
    pub(super) lost_samples: u64,
    pub(super) earliest_measure: u64,
    pub(super) latest: u64,
    pub(super) history: History<'a>,
    pub(super) embedded: Embedded<'a>,
    /// The allocations added up, if nothing more is needed of them.
    pub(super) sizes: Option<Sizes>,
    unknown_frames: u64,
}

impl<'a> Survey<'a> {
    pub(super) fn take(file: &'a Mapped, endian: Endian, needs: &Needs) -> Self {
        let only_sizes = !(needs.stacks || needs.times || needs.frees);
        let sizes = (only_sizes && needs.kinds.contains(&Kind::Allocations)).then(Sizes::default);
        let mut survey = Self { sizes, earliest_measure: u64::MAX, ..Self::default() };
        let (bytes, mut offset) = (file.bytes(), HEADER_SIZE);
        while offset < bytes.len() {
            match Frame::parse(&bytes[offset..], endian).and_then(|frame| survey.note(frame)) {
                Ok(length) => {
                    file.passed(offset, length);
                    offset += length;
                }
                Err(cause) => {
                    survey.stop(file, offset, cause);
                    break;
                }
            }
        }
        survey.end = offset;
        if survey.unknown_frames > 0 {
            survey
                .warnings
                .push(format!("skipped {} frame(s) of unknown type", survey.unknown_frames));
        }
        survey
    }

    /// Returns the frame's length.
    #[inline(always)]
    fn note(&mut self, frame: Frame<'a>) -> Result<usize, &'static str> {
        const MALFORMED: &str = "a frame does not hold what its type calls for";
        let task = match frame.kind {
            frame::ALLOCATION => {
                let allocation = frame.allocation().ok_or(MALFORMED)?;
                self.has_allocations = true;
                if let (Some(sizes), Some(size)) = (&mut self.sizes, allocation.size) {
                    sizes.add(allocation.task, size, frame.time);
                }
                Some(allocation.task)
            }
            frame::SAMPLE => {
                let (task, _) = frame.sample().ok_or(MALFORMED)?;
                self.has_samples = true;
                Some(task)
            }
            _ => self.note_other(frame).map(|()| None).ok_or(MALFORMED)?,
        };
        if let Some(task) = task {
            self.history.note_task(task);
            if frame.time != 0 {
                self.earliest_measure = self.earliest_measure.min(frame.time);
            }
        }
        self.latest = self.latest.max(frame.time);
        Ok(frame.length)
    }

    #[cold]
    fn note_other(&mut self, frame: Frame<'a>) -> Option<()> {
        match frame.kind {
            frame::MAP | frame::PROCESS | frame::FORK | frame::EXIT => self.history.note(frame)?,
            frame::JITMAP => self.embedded.note_jit_map(frame.body)?,
            frame::FILE_CHUNK => self.embedded.note_chunk(frame.body)?,
            frame::LOG => {
                self.lost_samples =
                    self.lost_samples.saturating_add(lost_samples(frame).unwrap_or(0));
            }
            1..=frame::LAST_TYPE => {}
            _ => self.unknown_frames += 1,
        }
        Some(())
    }

    /// A writer that fills whole pages leaves zeros after its last frame.
    fn stop(&mut self, file: &Mapped, offset: usize, cause: &str) {
        const LARGEST_PAGE: usize = 64 << 10;
        let rest = &file.bytes()[offset..];
        let is_padding =
            (8..=LARGEST_PAGE).contains(&rest.len()) && rest.iter().all(|&byte| byte == 0);
        if is_padding {
            self.warnings.push(format!("the {} bytes after the last frame are zeros", rest.len()));
        } else {
            self.damage = Some(Damage::new(offset as u64, cause));
        }
    }
}

/// The N of the sampler's log message `Lost N samples`.
fn lost_samples(log: Frame<'_>) -> Option<u64> {
    let mut fields = log.body.at(8);
    let (domain, message) = (until_nul(fields.bytes(32)?), until_nul(fields.rest()));
    let count = message.strip_prefix(b"Lost ")?.strip_suffix(b" samples")?;
    str::from_utf8(count).ok()?.parse().ok().filter(|_| domain == b"Sampler")
}

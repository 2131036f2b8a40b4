//! The first pass: checks every frame, and keeps what the measures will need.

use super::HEADER_SIZE;
use super::embedded::Embedded;
use super::frame::{self, Frame};
use super::processes::History;
use super::sizes::{Sizes, Stretch};
use crate::fields::{Endian, until_nul};
use crate::input::{Mapped, read_ahead};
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
        let mut offset = HEADER_SIZE;
        while offset < file.bytes().len() {
            // The loop within is compiled once for each byte order.
            let noted = match endian {
                Endian::Little => survey.note(&file.bytes()[offset..], Endian::Little),
                Endian::Big => survey.note(&file.bytes()[offset..], Endian::Big),
            };
            match noted {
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

    /// Takes the frame that starts `rest`, and perhaps more of its sort. Returns their length.
    #[inline(always)]
    fn note(&mut self, rest: &'a [u8], endian: Endian) -> Result<usize, &'static str> {
        const MALFORMED: &str = "a frame does not hold what its type calls for";
        read_ahead(rest);
        let frame = Frame::parse(rest, endian)?;
        let mut stretch = Stretch { length: frame.length, first: frame.time, last: frame.time };
        let task = match frame.kind {
            frame::ALLOCATION => {
                let task = frame.allocation().ok_or(MALFORMED)?.task;
                self.has_allocations = true;
                if let Some(sizes) = &mut self.sizes {
                    stretch = sizes.add_stretch(task, rest, endian).ok_or(MALFORMED)?;
                }
                Some(task)
            }
            frame::SAMPLE => {
                self.has_samples = true;
                Some(frame.sample().ok_or(MALFORMED)?.0)
            }
            _ => self.note_other(frame).map(|()| None).ok_or(MALFORMED)?,
        };
        if let Some(task) = task {
            self.history.note_task(task);
            self.earliest_measure = self.earliest_measure.min(stretch.first);
        }
        self.latest = self.latest.max(stretch.last);
        Ok(stretch.length)
    }

    #[cold]
    fn note_other(&mut self, frame: Frame<'a>) -> Option<()> {
        match frame.kind {
            frame::MAP | frame::PROCESS | frame::FORK | frame::EXIT => self.history.note(frame)?,
            frame::OVERLAY => self.history.overlays.note(frame.pid, frame.body)?,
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

//! Checks the samples of a mapped file on other threads, ahead of the scanner.
//!
//! Nothing marks where a record starts, so a thread guesses the first one of its block. The scanner
//! takes a stretch only when its own walk arrives exactly at the start, so a wrong guess costs time
//! and changes no result.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, Scope};

use super::attr::{Attr, field};
use super::events::Events;
use super::record::{self, Record};
use super::sample::Sample;
use crate::MappedFile;
use crate::fields::Endian;
use crate::input::read_ahead;

const BLOCK: usize = 2 << 20;
/// A smaller file is not worth a thread.
const FEWEST_BLOCKS: usize = 2;
const BLOCKS_AHEAD: usize = 1;
/// More would only wait for the thread that puts the records in order.
const MOST_THREADS: usize = 4;
/// This bounds what a wrong guess costs, and what a stretch takes in the queue.
const LONGEST_STRETCH: usize = 128 << 10;
/// The kernel pads its records to a multiple of this.
const ALIGNMENT: usize = 8;

/// Sound samples that lie back to back, in time order.
pub(super) struct Stretch {
    pub(super) place: Range<usize>,
    pub(super) first_time: u64,
    pub(super) last_time: u64,
    without_stacks: Range<usize>,
}

#[derive(Default)]
struct Block {
    /// The last one first.
    stretches: Vec<Stretch>,
    without_stacks: Vec<u8>,
    end: usize,
}

/// What the threads need to know of a recording.
pub(super) struct Surveyor {
    pub(super) file: Arc<dyn MappedFile>,
    pub(super) records: Range<usize>,
    pub(super) endian: Endian,
    pub(super) events: Events,
    /// Copy the samples without their stacks, so that the file need not be read again.
    pub(super) drops_stacks: bool,
}

/// The threads' findings, in file order.
#[derive(Default)]
pub(super) struct Survey {
    threads: Vec<Receiver<Block>>,
    blocks_taken: usize,
    block: Block,
}

impl Survey {
    /// It finds nothing if there is one processor, or if no thread can start.
    pub(super) fn start<'s>(scope: &'s Scope<'s, '_>, surveyor: &'s Surveyor) -> Self {
        let mut survey = Self::default();
        if surveyor.records.len() < FEWEST_BLOCKS * BLOCK {
            return survey;
        }
        let processors = thread::available_parallelism().map_or(1, NonZero::get);
        let count = (processors - 1).min(MOST_THREADS);
        for first in 0..count {
            let (sender, receiver) = mpsc::sync_channel(BLOCKS_AHEAD);
            let work = move || {
                for start in surveyor.records.clone().step_by(BLOCK).skip(first).step_by(count) {
                    if sender.send(surveyor.block(start)).is_err() {
                        return;
                    }
                }
            };
            if thread::Builder::new().name("survey".into()).spawn_scoped(scope, work).is_err() {
                return Self::default();
            }
            survey.threads.push(receiver);
        }
        survey
    }

    /// The stretch that starts at `offset`, and its samples without their stacks if those were
    /// dropped. Offsets must not go back.
    #[inline]
    pub(super) fn stretch_at(&mut self, offset: usize) -> Option<(Stretch, &[u8])> {
        while offset >= self.block.end {
            let turn = self.blocks_taken.checked_rem(self.threads.len())?;
            self.block = self.threads[turn].recv().ok()?;
            self.blocks_taken += 1;
        }
        let stretches = &mut self.block.stretches;
        while stretches.pop_if(|stretch| stretch.place.start < offset).is_some() {}
        let stretch = stretches.pop_if(|stretch| stretch.place.start == offset)?;
        let without_stacks = &self.block.without_stacks[stretch.without_stacks.clone()];
        Some((stretch, without_stacks))
    }
}

impl Surveyor {
    /// Surveys the records that start in the block at `start`.
    fn block(&self, start: usize) -> Block {
        let bytes = &self.file.bytes()[..self.records.end];
        let mut block = Block { end: bytes.len().min(start + BLOCK), ..Block::default() };
        if self.drops_stacks {
            block.without_stacks.reserve(BLOCK / 4);
        }
        let (mut offset, mut is_in_step) = (start, false);
        while offset < block.end {
            let rest = &bytes[offset..];
            let record = Record::frame(rest, self.endian).ok();
            let sample = record.and_then(|record| self.check(&record));
            is_in_step = sample.is_some() || is_in_step && record.is_some();
            let Some(record) = record.filter(|_| is_in_step) else {
                offset += ALIGNMENT;
                continue;
            };
            let place = offset..offset + record.bytes.len();
            offset = place.end;
            read_ahead(rest);
            if let Some((attr, time)) = sample {
                let copy_start = block.without_stacks.len();
                if self.drops_stacks {
                    copy_without_stack(&record, attr, self.endian, &mut block.without_stacks);
                }
                let without_stacks = copy_start..block.without_stacks.len();
                block.add(Stretch { place, first_time: time, last_time: time, without_stacks });
            }
        }
        self.file.release(start..block.end);
        block.stretches.reverse();
        block
    }

    /// The event and the time of a sample that needs nothing but its turn.
    #[inline]
    fn check(&self, record: &Record<'_>) -> Option<(&Attr, u64)> {
        if record.kind != record::SAMPLE {
            return None;
        }
        let attr = &self.events.all[self.events.of_sample(record)?].attr;
        let mut sample = Sample::default();
        sample.fill(record.body(), attr)?;
        let time = sample.time?;
        (1..1 << 63).contains(&time).then_some((attr, time))
    }
}

impl Block {
    #[inline]
    fn add(&mut self, next: Stretch) {
        if let Some(last) = self.stretches.last_mut()
            && last.place.end == next.place.start
            && last.last_time <= next.first_time
            && next.place.end - last.place.start <= LONGEST_STRETCH
        {
            last.place.end = next.place.end;
            last.last_time = next.last_time;
            last.without_stacks.end = next.without_stacks.end;
        } else {
            self.stretches.push(next);
        }
    }
}

/// Appends a sound sample as the kernel would have written it, had it found no stack.
#[inline]
fn copy_without_stack(record: &Record<'_>, attr: &Attr, endian: Endian, out: &mut Vec<u8>) {
    const BEFORE_READINGS: u64 = field::IP
        | field::TID
        | field::TIME
        | field::ADDR
        | field::ID
        | field::CPU
        | field::PERIOD
        | field::STREAM_ID
        | field::IDENTIFIER;
    if !attr.has(field::IP) || attr.has(field::READ | field::RAW | field::BRANCH_STACK) {
        return out.extend_from_slice(record.bytes);
    }
    let kept = record::HEADER_SIZE + attr.width(BEFORE_READINGS);
    // Each of these starts with a word that is 0 if nothing follows.
    let size = kept + attr.width(field::CALLCHAIN | field::REGS_USER | field::STACK_USER);
    let start = out.len();
    out.extend_from_slice(&record.bytes[..kept]);
    out.resize(start + size, 0);
    let size = match endian {
        Endian::Little => (size as u16).to_le_bytes(),
        Endian::Big => (size as u16).to_be_bytes(),
    };
    out[start + record::HEADER_SIZE - size.len()..][..size.len()].copy_from_slice(&size);
}

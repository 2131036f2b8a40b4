//! Puts records in time order.
//!
//! Recorders drain one buffer after another, so a capture is a series of runs that are each in
//! order already. Those are merged where they lie: memory follows the runs, not the records.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use crate::input::{Mapped, read_ahead};

/// Records that cannot stay where they were read are copied to chunks of this size.
const CHUNK: usize = 256 << 10;
/// Past either limit, the oldest records are delivered without waiting for older ones.
const MAX_CHUNKS: usize = (96 << 20) / CHUNK;
const MAX_RUNS: usize = 1 << 20;
/// Copies that only save time may take this many.
const FEW_CHUNKS: usize = (4 << 20) / CHUNK;

/// Knows a format's records. `bytes` starts with a record that was pushed and may go on after it.
pub(crate) trait Receiver {
    fn time_of(&self, bytes: &[u8]) -> Option<u64>;
    /// Takes one record and returns its length.
    fn receive(&mut self, bytes: &[u8], time: u64) -> Option<usize>;
}

/// Records that wait for their turn. Those of equal time keep the order they were pushed in.
#[derive(Default)]
pub(crate) struct Queue<'m> {
    runs: BinaryHeap<Reverse<Run>>,
    /// The run that the next record may extend, and the time of its last record.
    open: Option<(Run, u64)>,
    runs_opened: u64,
    files: Vec<&'m Mapped>,
    chunks: Vec<Chunk>,
    free_chunks: Vec<u32>,
    filling: Option<u32>,
}

/// Where a run's bytes are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    File(u32),
    Chunk(u32),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    /// The time of the record at `start`.
    time: u64,
    sequence: u64,
    place: Place,
    start: usize,
    end: usize,
}

struct Chunk {
    bytes: Vec<u8>,
    runs: usize,
}

impl<'m> Queue<'m> {
    pub(crate) fn add_file(&mut self, file: &'m Mapped) -> Place {
        self.files.push(file);
        Place::File(self.files.len() as u32 - 1)
    }

    /// Queues the record that lies at `start..end` of a place.
    #[inline]
    pub(crate) fn push(&mut self, place: Place, start: usize, end: usize, time: u64) {
        self.push_all(place, start..end, [time; 2]);
    }

    /// Queues records that lie back to back in time order, given the first time and the last.
    #[inline]
    pub(crate) fn push_all(&mut self, place: Place, records: Range<usize>, [time, last]: [u64; 2]) {
        let Range { start, end } = records;
        if let Some((run, last_time)) = &mut self.open
            && (run.place, run.end) == (place, start)
            && *last_time <= time
        {
            (run.end, *last_time) = (end, last);
            return;
        }
        self.close_run();
        if let Place::Chunk(chunk) = place {
            self.chunks[chunk as usize].runs += 1;
        }
        self.runs_opened += 1;
        self.open = Some((Run { time, sequence: self.runs_opened, place, start, end }, last));
    }

    /// Lets a record that needs no turn ride along, so that it does not end the run before it.
    /// Its time must read as 0.
    #[inline]
    pub(crate) fn pass_over(&mut self, place: Place, start: usize, end: usize) {
        if let Some((run, _)) = &mut self.open
            && (run.place, run.end) == (place, start)
        {
            run.end = end;
        }
    }

    /// Queues a copy of `record`.
    #[inline]
    pub(crate) fn push_copy(&mut self, record: &[u8], time: u64) {
        self.push_copies(record, [time; 2]);
    }

    /// The same for records in time order, given the first time and the last.
    #[inline]
    pub(crate) fn push_copies(&mut self, records: &[u8], times: [u64; 2]) {
        let chunk = match self.filling {
            Some(chunk) if self.chunks[chunk as usize].bytes.len() + records.len() <= CHUNK => {
                chunk
            }
            _ => self.start_chunk(),
        };
        let bytes = &mut self.chunks[chunk as usize].bytes;
        let start = bytes.len();
        bytes.extend_from_slice(records);
        self.push_all(Place::Chunk(chunk), start..start + records.len(), times);
    }

    pub(crate) fn holds_few_copies(&self) -> bool {
        !self.exceeds(FEW_CHUNKS, usize::MAX)
    }

    /// Delivers every record up to and including `time`.
    pub(crate) fn deliver_until(&mut self, time: u64, receiver: &mut impl Receiver) {
        self.close_run();
        while self.deliver_next(time, receiver) {}
    }

    /// Delivers the older half if the queue has reached its limits.
    #[inline]
    pub(crate) fn relieve(&mut self, receiver: &mut impl Receiver) {
        if self.exceeds(MAX_CHUNKS, MAX_RUNS) {
            self.close_run();
            while self.exceeds(MAX_CHUNKS / 2, MAX_RUNS / 2) && self.deliver_next(!0, receiver) {}
        }
    }

    #[inline]
    fn exceeds(&self, chunks: usize, runs: usize) -> bool {
        self.chunks.len() - self.free_chunks.len() > chunks || self.runs.len() > runs
    }

    #[inline]
    fn deliver_next(&mut self, limit: u64, receiver: &mut impl Receiver) -> bool {
        let Some(mut oldest) = self.runs.peek_mut().filter(|run| run.0.time <= limit) else {
            return false;
        };
        let run = &mut oldest.0;
        let bytes = match run.place {
            Place::File(file) => &self.files[file as usize].bytes()[run.start..run.end],
            Place::Chunk(chunk) => &self.chunks[chunk as usize].bytes[run.start..run.end],
        };
        // A record fails only if its file has changed since it was pushed. The run then ends.
        let length = receiver.receive(bytes, run.time).unwrap_or(bytes.len());
        for at in (0..length.min(bytes.len()).min(512)).step_by(128) {
            read_ahead(&bytes[at..]);
        }
        if let Place::File(file) = run.place {
            self.files[file as usize].passed(run.start, length);
        }
        let rest = bytes.get(length..).filter(|rest| !rest.is_empty());
        if let Some(time) = rest.and_then(|rest| receiver.time_of(rest)) {
            (run.time, run.start) = (time, run.start + length);
        } else if let Place::Chunk(chunk) = PeekMut::pop(oldest).0.place {
            self.chunks[chunk as usize].runs -= 1;
            self.free_if_unused(chunk);
        }
        true
    }

    fn close_run(&mut self) {
        self.runs.extend(self.open.take().map(|(run, _)| Reverse(run)));
    }

    fn start_chunk(&mut self) -> u32 {
        let chunk = self.free_chunks.pop().unwrap_or_else(|| {
            self.chunks.push(Chunk { bytes: Vec::with_capacity(CHUNK), runs: 0 });
            self.chunks.len() as u32 - 1
        });
        if let Some(full) = self.filling.replace(chunk) {
            self.free_if_unused(full);
        }
        chunk
    }

    fn free_if_unused(&mut self, chunk: u32) {
        if self.chunks[chunk as usize].runs == 0 && self.filling != Some(chunk) {
            self.chunks[chunk as usize].bytes.clear();
            self.free_chunks.push(chunk);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Records of a time, a serial number and enough padding to fill several chunks.
    const LENGTH: usize = CHUNK / 10;

    impl Receiver for Vec<(u8, u8)> {
        fn time_of(&self, bytes: &[u8]) -> Option<u64> {
            Some(bytes[0].into())
        }

        fn receive(&mut self, bytes: &[u8], _: u64) -> Option<usize> {
            self.push((bytes[0], bytes[1]));
            Some(LENGTH)
        }
    }

    fn push(queue: &mut Queue<'_>, (time, serial): (u8, u8)) {
        let mut record = vec![0; LENGTH];
        record[..2].copy_from_slice(&[time, serial]);
        queue.push_copy(&record, time.into());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn equals_a_stable_sort(delays in prop::collection::vec(0..20u8, 0..100)) {
            let mut records: Vec<_> = (0..).zip(delays).map(|(at, delay)| (at + delay, at)).collect();
            let (mut queue, mut received) = (Queue::default(), Vec::new());
            for &record in &records {
                push(&mut queue, record);
                if record.1 % 7 == 0 {
                    queue.deliver_until(record.1.into(), &mut received);
                }
            }
            queue.deliver_until(u64::MAX, &mut received);
            records.sort();
            prop_assert_eq!(received, records);
        }
    }

    #[test]
    fn a_stream_that_never_settles_stays_within_the_limit() {
        let (mut queue, mut received) = (Queue::default(), Vec::new());
        for _ in 0..MAX_CHUNKS * 15 {
            push(&mut queue, (1, 0));
            queue.relieve(&mut received);
        }
        assert_eq!(queue.chunks.len(), MAX_CHUNKS + 1);
        queue.deliver_until(u64::MAX, &mut received);
        assert_eq!(received.len(), MAX_CHUNKS * 15);
    }
}

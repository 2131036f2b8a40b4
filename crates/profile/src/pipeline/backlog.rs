//! Holds the samples of a file back, so that their stack dumps can be unwound on every processor.
//!
//! A sample keeps the address space of its own moment, and samples go on in the order they came.
//! Batches do not depend on the number of processors, and so neither does the profile.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use proftally_capture::{Chain, Dump, MappedFile, Measure};
use proftally_symbols::{AddressSpace, Crew, Machine};
use proftally_track::Resolved;

use super::unwind::Unwinder;

/// The dumps stay in the file, but are in memory while they are unwound.
const BATCH_BYTES: usize = 3 << 20;
const BATCH_SAMPLES: usize = 1024;
/// What a thread takes at a time.
const SHARE: usize = 16;
/// The size of perf's usual dump.
const READ_AHEAD: usize = 8 << 10;

pub(super) struct Backlog {
    waiting: Batch,
    /// It goes on to the next stages while the following batch is unwound.
    unwound: Batch,
    crew: Crew<Unwinder>,
}

#[derive(Default)]
struct Batch {
    samples: Vec<Sample>,
    /// The samples' addresses and registers.
    words: Vec<u64>,
    /// For each share of the samples, what unwinding found.
    found: Vec<Found>,
    file: Option<Arc<dyn MappedFile>>,
    dump_bytes: usize,
}

struct Sample {
    /// Without its stack.
    measure: Measure<'static>,
    owner: Resolved,
    space: AddressSpace,
    kernel: Range<usize>,
    user: Range<usize>,
    dump: Option<HeldDump>,
}

struct HeldDump {
    /// Without its registers and its stack.
    rest: Dump<'static>,
    registers: Range<usize>,
    in_file: Range<usize>,
}

#[derive(Default)]
struct Found {
    addresses: Vec<u64>,
    /// Each sample's user addresses, and whether they are cut.
    stacks: Vec<(Range<usize>, bool)>,
}

/// A sample on its way to the next stages.
pub(super) struct Unwound<'a> {
    pub(super) measure: &'a Measure<'a>,
    pub(super) chain: Chain<'a>,
    pub(super) is_cut: bool,
    pub(super) owner: Resolved,
    pub(super) space: &'a AddressSpace,
}

impl Backlog {
    pub(super) fn new(max_depth: Option<usize>) -> Self {
        let crew = Crew::new(Unwinder::new(max_depth));
        Self { waiting: Batch::default(), unwound: Batch::default(), crew }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.samples.is_empty() && self.unwound.samples.is_empty()
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting.samples.len() >= BATCH_SAMPLES || self.waiting.dump_bytes >= BATCH_BYTES
    }

    /// Holds a plain sample whose dump stays in its file, or one that only has to keep its turn.
    pub(super) fn hold(
        &mut self,
        measure: &Measure<'_>,
        chain: &Chain<'_>,
        owner: Resolved,
        space: &AddressSpace,
    ) -> bool {
        let is_plain = measure.metrics.is_empty()
            && measure.withdrawn.is_empty()
            && measure.labels.is_none()
            && chain.foreign.is_empty()
            && chain.link_register.is_none()
            && chain.interpreted.is_none()
            && !chain.starts_at_return;
        if !is_plain {
            return false;
        }
        let batch = &mut self.waiting;
        let dump = match chain.dump.as_ref().map(|dump| batch.hold_dump(dump)) {
            Some(None) => return false,
            held => held.flatten(),
        };
        let mut own = Measure::new(measure.series, measure.owner, measure.count, measure.weight);
        (own.time, own.duration, own.size) = (measure.time, measure.duration, measure.size);
        (own.cpu, own.state) = (measure.cpu, measure.state);
        let (kernel, user) = (batch.keep(chain.kernel), batch.keep(chain.user));
        batch.samples.push(Sample {
            measure: own,
            owner,
            space: space.clone(),
            kernel,
            user,
            dump,
        });
        true
    }

    /// Unwinds the samples that wait, and meanwhile passes on those of the call before. `counts`
    /// gets the numbers of cut stacks.
    pub(super) fn advance(
        &mut self,
        machine: &Machine,
        counts: &mut Unwinder,
        mut pass_on: impl FnMut(Unwound<'_>),
    ) {
        let Self { waiting, unwound, crew } = self;
        let Batch { samples, words, found, file, .. } = waiting;
        let bytes = file.as_ref().map_or(&[][..], |file| file.bytes());
        let share_count = samples.len().div_ceil(SHARE);
        found.resize_with(share_count.max(found.len()), Found::default);
        let shares = Mutex::new(samples.chunks(SHARE).zip(found));
        let next_share = || shares.lock().unwrap_or_else(PoisonError::into_inner).next();
        let unwind = |unwinder: &mut Unwinder| {
            while let Some((samples, found)) = next_share() {
                found.addresses.clear();
                found.stacks.clear();
                for (index, sample) in samples.iter().enumerate() {
                    if let Some((file, next)) = file.as_ref().zip(samples.get(index + 1)) {
                        file.read_ahead(next.start_of_dump());
                    }
                    let chain = sample.chain(words, bytes);
                    let (chain, is_cut) = unwinder.call_chain(machine, &sample.space, chain);
                    found.stacks.push((append(&mut found.addresses, chain.user), is_cut));
                }
            }
        };
        crew.run(share_count, unwind, || unwound.drain(&mut pass_on));
        for unwinder in crew.members() {
            counts.take_counts(unwinder);
        }
        waiting.release_dumps();
        std::mem::swap(waiting, unwound);
    }
}

impl Batch {
    fn keep(&mut self, words: &[u64]) -> Range<usize> {
        append(&mut self.words, words)
    }

    fn hold_dump(&mut self, dump: &Dump<'_>) -> Option<HeldDump> {
        let file = dump.file?;
        if !Arc::ptr_eq(self.file.get_or_insert_with(|| Arc::clone(file)), file) {
            return None;
        }
        let bytes = file.bytes();
        let start = dump.stack.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
        let start = if dump.stack.is_empty() { 0 } else { start };
        let in_file = start..start.checked_add(dump.stack.len())?;
        bytes.get(in_file.clone())?;
        let mut rest = Dump::new(dump.arch, dump.mask, &[], &[]);
        rest.ends_at_absent_page = dump.ends_at_absent_page;
        self.dump_bytes += in_file.len();
        Some(HeldDump { rest, registers: self.keep(dump.registers), in_file })
    }

    /// The reader may have given these pages back already, before unwinding read them again.
    fn release_dumps(&mut self) {
        let dumps = self.samples.iter().filter_map(|sample| sample.dump.as_ref());
        let places = dumps.map(|dump| dump.in_file.clone()).filter(|place| !place.is_empty());
        let all = places.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        if let Some((file, all)) = self.file.take().zip(all) {
            file.release(all);
        }
        self.dump_bytes = 0;
    }

    fn drain(&mut self, pass_on: &mut impl FnMut(Unwound<'_>)) {
        for (samples, found) in self.samples.chunks(SHARE).zip(&self.found) {
            for (sample, (user, is_cut)) in samples.iter().zip(&found.stacks) {
                let mut chain = Chain::default();
                chain.kernel = &self.words[sample.kernel.clone()];
                chain.user = &found.addresses[user.clone()];
                let Sample { measure, owner, space, .. } = sample;
                pass_on(Unwound { measure, chain, is_cut: *is_cut, owner: *owner, space });
            }
        }
        self.samples.clear();
        self.words.clear();
    }
}

impl Sample {
    /// A walk would wait for memory at each frame, unless this part was asked for beforehand.
    fn start_of_dump(&self) -> Range<usize> {
        let Range { start, end } = self.dump.as_ref().map_or(0..0, |dump| dump.in_file.clone());
        start..end.min(start + READ_AHEAD)
    }

    /// Its user part.
    fn chain<'a>(&self, words: &'a [u64], file: &'a [u8]) -> Chain<'a> {
        let mut chain = Chain::default();
        chain.user = &words[self.user.clone()];
        if let Some(held) = &self.dump {
            let dump = chain.dump.insert(held.rest);
            dump.registers = &words[held.registers.clone()];
            dump.stack = &file[held.in_file.clone()];
        }
        chain
    }
}

fn append(all: &mut Vec<u64>, words: &[u64]) -> Range<usize> {
    all.extend_from_slice(words);
    all.len() - words.len()..all.len()
}

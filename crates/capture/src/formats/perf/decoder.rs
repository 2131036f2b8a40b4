//! Decodes the records in the kernel's ring buffers for the recorders, with the layouts that read
//! perf.data. It is internal to the proftally tools.

use super::attr::Attr;
pub use super::body::{Body, Read};
use super::events::Events;
use super::record::{self, Record};
pub use super::sample::Reading;
use super::sample::Sample;
use super::stack::StackBuilder;
use crate::fields::Endian;
use crate::{Arch, Chain, TaskId};

const ENDIAN: Endian = if cfg!(target_endian = "big") { Endian::Big } else { Endian::Little };
const ARCH: Arch = if cfg!(target_arch = "x86_64") {
    Arch::X86_64
} else if cfg!(target_arch = "aarch64") {
    Arch::Aarch64
} else {
    Arch::Other
};

/// The parts of a `perf_event_attr` that decide what its records hold. `sample_id_all` is implied.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Layout {
    pub sample_type: u64,
    pub read_format: u64,
    pub sample_regs_user: u64,
}

/// One record.
pub struct Decoded<'a> {
    /// The thread that ran when it was written.
    pub task: TaskId,
    /// When that was, on the event's clock.
    pub time: u64,
    /// What it says.
    pub content: Content<'a>,
}

/// What a record says.
pub enum Content<'a> {
    /// `SAMPLE`.
    Sample {
        /// What [`Decoder::add_event`] returned for its event.
        event: usize,
        /// The sample's own period, if the layout has one.
        period: Option<u64>,
        /// Its stack.
        chain: Chain<'a>,
    },
    /// Any other record.
    Other(Body<'a>),
}

/// Decodes records that this machine's kernel wrote, with `PERF_SAMPLE_TID`, `TIME` and `IDENTIFIER`.
pub struct Decoder {
    events: Events,
    stacks: StackBuilder,
}

impl Decoder {
    /// `layout` is that of every event which takes no samples.
    pub fn new(layout: Layout) -> Self {
        let mut decoder = Self { events: Events::default(), stacks: StackBuilder::default() };
        decoder.stacks.arch = Some(ARCH);
        decoder.stacks.is_live = true;
        decoder.add_event(layout, &[]);
        decoder
    }

    /// Adds an event whose samples carry one of `ids`. `None` if there are too many.
    pub fn add_event(&mut self, layout: Layout, ids: &[u64]) -> Option<usize> {
        self.events.add(Attr::with_layout(layout), ids.iter().copied()).ok()?;
        Some(self.events.all.len() - 1)
    }

    /// Decodes one record, header included. `None` if it fits no layout.
    #[inline]
    pub fn decode<'a>(&'a mut self, bytes: &'a [u8]) -> Option<Decoded<'a>> {
        let record = Record::frame(bytes, ENDIAN).ok()?;
        if record.kind != record::SAMPLE {
            let id = self.events.sample_id(&record);
            let content = Content::Other(Body::parse(&record, &self.events)?);
            return Some(Decoded { task: id.task?, time: id.time?, content });
        }
        let event = self.events.of_sample(&record)?;
        let attr = &self.events.all[event].attr;
        let sample = Sample::parse(record.body(), attr)?;
        let (chain, _) = self.stacks.build(&sample, attr, record.mode(), ENDIAN);
        let content = Content::Sample { event, period: sample.period, chain };
        Some(Decoded { task: sample.task?, time: sample.time?, content })
    }
}

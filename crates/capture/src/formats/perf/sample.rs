//! The layouts of samples and of counter readings.

use super::attr::{Attr, branch, field};
use crate::TaskId;
use crate::fields::Fields;

/// A sample's fields, as far as we use them. Those that its event lacks are empty.
#[derive(Default)]
pub(super) struct Sample<'a> {
    pub(super) ip: Option<u64>,
    pub(super) task: Option<TaskId>,
    pub(super) time: Option<u64>,
    pub(super) cpu: Option<u32>,
    pub(super) period: Option<u64>,
    pub(super) readings: Option<Readings<'a>>,
    pub(super) callchain: &'a [u8],
    pub(super) raw: &'a [u8],
    /// Three words for each branch: from, to and flags.
    pub(super) branches: &'a [u8],
    /// 0 without user registers, 1 for a 32-bit thread, 2 for a 64-bit one.
    pub(super) registers_abi: u64,
    pub(super) registers: &'a [u8],
    /// The stack dump and then a word with the length that is in use.
    pub(super) stack: &'a [u8],
}

impl<'a> Sample<'a> {
    #[inline(always)]
    pub(super) fn parse(body: Fields<'a>, attr: &Attr) -> Option<Self> {
        let mut sample = Self::default();
        sample.fill(body, attr)?;
        Some(sample)
    }

    /// The same for an empty sample that is there already, which saves moving a large value.
    #[inline(always)]
    pub(super) fn fill(&mut self, body: Fields<'a>, attr: &Attr) -> Option<()> {
        let mut fields = body;
        let skip =
            |fields: &mut Fields<'_>, field| if attr.has(field) { fields.u64() } else { Some(0) };
        skip(&mut fields, field::IDENTIFIER)?;
        if attr.has(field::IP) {
            self.ip = Some(fields.u64()?);
        }
        if attr.has(field::TID) {
            self.task = Some(TaskId { pid: fields.i32()?, tid: fields.i32()? });
        }
        if attr.has(field::TIME) {
            self.time = Some(fields.u64()?);
        }
        for field in [field::ADDR, field::ID, field::STREAM_ID] {
            skip(&mut fields, field)?;
        }
        if attr.has(field::CPU) {
            self.cpu = Some(fields.u32()?);
            let _reserved = fields.u32()?;
        }
        if attr.has(field::PERIOD) {
            self.period = Some(fields.u64()?);
        }
        if attr.has(field::READ) {
            self.readings = Some(Readings::parse(&mut fields, attr.read_format)?);
        }
        if attr.has(field::CALLCHAIN) {
            let depth = fields.u64()?;
            self.callchain = fields.array(depth, 8)?;
        }
        if attr.has(field::RAW | field::BRANCH_STACK | field::REGS_USER | field::STACK_USER) {
            self.parse_machine_state(fields, attr)?;
        }
        Some(())
    }

    #[inline]
    fn parse_machine_state(&mut self, mut fields: Fields<'a>, attr: &Attr) -> Option<()> {
        if attr.has(field::RAW) {
            let size = fields.u32()?;
            self.raw = fields.bytes(size.into())?;
        }
        if attr.has(field::BRANCH_STACK) {
            let has = |bit| u64::from(attr.branch_sample_type & bit != 0);
            let count = fields.u64()?;
            fields.array(has(branch::HW_INDEX), 8)?;
            self.branches = fields.array(count, 24)?;
            fields.array(has(branch::COUNTERS) * count, 8)?;
        }
        if attr.has(field::REGS_USER) {
            self.registers_abi = fields.u64()?;
            if self.registers_abi != 0 {
                self.registers = fields.array(attr.sample_regs_user.count_ones().into(), 8)?;
            }
        }
        if attr.has(field::STACK_USER) {
            let size = fields.u64()?;
            if size != 0 {
                self.stack = fields.bytes(size.checked_add(8)?)?;
            }
        }
        Some(())
    }
}

// The bits of `read_format`.
const TOTAL_TIME_ENABLED: u64 = 1 << 0;
const TOTAL_TIME_RUNNING: u64 = 1 << 1;
const ID: u64 = 1 << 2;
const GROUP: u64 = 1 << 3;
const LOST: u64 = 1 << 4;

/// Whether perf asked the kernel how many samples of this event were lost.
pub(super) fn counts_its_losses(attr: &Attr) -> bool {
    attr.read_format & LOST != 0
}

/// `struct read_format`: the totals of one counter, or of each member of a group.
#[derive(Clone, Copy)]
pub(super) struct Readings<'a> {
    enabled: Option<u64>,
    running: Option<u64>,
    count: u64,
    values: Fields<'a>,
    /// The bytes from one value to the next, and from a value to its id.
    stride: usize,
    id_offset: Option<usize>,
}

/// One counter's totals.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub(super) id: Option<u64>,
    /// The count.
    pub value: u64,
    /// Nanoseconds that the event was enabled.
    pub enabled: Option<u64>,
    /// Nanoseconds that it was really counting.
    pub running: Option<u64>,
}

impl<'a> Readings<'a> {
    #[inline(always)]
    pub(super) fn parse(fields: &mut Fields<'a>, format: u64) -> Option<Self> {
        let start = *fields;
        let count_or_value = fields.u64()?;
        let mut time = |bit| if format & bit != 0 { fields.u64().map(Some) } else { Some(None) };
        let (enabled, running) = (time(TOTAL_TIME_ENABLED)?, time(TOTAL_TIME_RUNNING)?);
        let width = |bit: u64| if format & bit != 0 { 8 } else { 0 };
        let stride = 8 + width(ID) + width(LOST);
        let (count, values, id_offset) = if format & GROUP != 0 {
            let values = *fields;
            fields.array(count_or_value, stride as u64)?;
            (count_or_value, values, 8)
        } else {
            fields.bytes(stride as u64 - 8)?;
            (1, start, 8 + width(TOTAL_TIME_ENABLED) + width(TOTAL_TIME_RUNNING))
        };
        let id_offset = (format & ID != 0).then_some(id_offset);
        Some(Self { enabled, running, count, values, stride, id_offset })
    }

    pub(super) fn is_group(&self) -> bool {
        self.count > 1
    }

    pub(super) fn iter(self) -> impl Iterator<Item = Reading> {
        (0..self.count as usize).filter_map(move |index| {
            let mut fields = self.values.at(index * self.stride);
            let id = self.id_offset.and_then(|offset| fields.at(offset).u64());
            Some(Reading { id, value: fields.u64()?, enabled: self.enabled, running: self.running })
        })
    }
}

//! `perf_event_attr`: what an event counts, and which fields its records have.

use super::decoder::Layout;
use crate::fields::Endian;

/// The bits of `sample_type`.
pub(super) mod field {
    pub(crate) const IP: u64 = 1 << 0;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALLCHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const RAW: u64 = 1 << 10;
    pub(crate) const BRANCH_STACK: u64 = 1 << 11;
    pub(crate) const REGS_USER: u64 = 1 << 12;
    pub(crate) const STACK_USER: u64 = 1 << 13;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}

/// The bits of `branch_sample_type`.
pub(super) mod branch {
    pub(crate) const CALL_STACK: u64 = 1 << 11;
    pub(crate) const HW_INDEX: u64 = 1 << 17;
    pub(crate) const COUNTERS: u64 = 1 << 19;
}

pub(super) const TYPE_HARDWARE: u32 = 0;
pub(super) const TYPE_SOFTWARE: u32 = 1;
pub(super) const TYPE_TRACEPOINT: u32 = 2;
pub(super) const TYPE_HW_CACHE: u32 = 3;
pub(super) const TYPE_RAW: u32 = 4;
pub(super) const TYPE_BREAKPOINT: u32 = 5;

const FIRST_SIZE: usize = 64;
const NEWEST_SIZE: usize = 144;

/// Positions in the attribute's bit field.
#[derive(Clone, Copy)]
pub(super) enum Flag {
    Disabled = 0,
    Inherit = 1,
    ExcludeUser = 4,
    ExcludeKernel = 5,
    ExcludeHv = 6,
    Freq = 10,
    InheritStat = 11,
    EnableOnExec = 12,
    SampleIdAll = 18,
    ExcludeHost = 19,
    ExcludeGuest = 20,
    ExcludeUserCallchain = 22,
    UseClockid = 25,
    ContextSwitch = 26,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Attr {
    pub(super) kind: u32,
    /// The size that the writer's version has.
    pub(super) size: usize,
    pub(super) config: u64,
    /// A frequency with [`Flag::Freq`]; 0 for an event that only counts.
    pub(super) sample_period: u64,
    pub(super) sample_type: u64,
    pub(super) read_format: u64,
    flags: u64,
    pub(super) precise_ip: usize,
    pub(super) bp_type: u32,
    pub(super) bp_addr: u64,
    pub(super) branch_sample_type: u64,
    pub(super) sample_regs_user: u64,
    clockid: u32,
}

impl Attr {
    /// Fields that the writer's version lacks are 0.
    pub(super) fn parse(bytes: &[u8], endian: Endian) -> Option<Self> {
        let size = match endian.fields(bytes).at(4).u32()? {
            0 => FIRST_SIZE,
            size => size as usize,
        };
        let fields = endian.fields(&bytes[..size.min(bytes.len())]);
        // A big-endian compiler fills a bit field from the top.
        let bits = fields.at(40).u64()?;
        let (flags, precise_ip) = match endian {
            Endian::Little => (bits, bits >> 15 & 3),
            Endian::Big => (bits.reverse_bits(), bits >> 47 & 3),
        };
        Some(Self {
            kind: fields.at(0).u32()?,
            size,
            config: fields.at(8).u64()?,
            sample_period: fields.at(16).u64()?,
            sample_type: fields.at(24).u64()?,
            read_format: fields.at(32).u64()?,
            flags,
            precise_ip: precise_ip as usize,
            bp_type: fields.at(52).u32()?,
            bp_addr: fields.at(56).u64()?,
            branch_sample_type: fields.at(72).u64().unwrap_or(0),
            sample_regs_user: fields.at(80).u64().unwrap_or(0),
            clockid: fields.at(92).u32().unwrap_or(0),
        })
    }

    pub(super) fn with_layout(layout: Layout) -> Self {
        let Layout { sample_type, read_format, sample_regs_user } = layout;
        let flags = 1 << Flag::SampleIdAll as u32;
        Self { sample_type, read_format, sample_regs_user, flags, ..Self::default() }
    }

    #[inline]
    pub(super) fn is(&self, flag: Flag) -> bool {
        self.flags >> flag as u32 & 1 != 0
    }

    /// Whether samples have any of these fields.
    #[inline]
    pub(super) fn has(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// The bytes that those of these one-word fields take which samples have.
    #[inline]
    pub(super) fn width(&self, fields: u64) -> usize {
        (self.sample_type & fields).count_ones() as usize * 8
    }

    pub(super) fn is_from_newer_version(&self) -> bool {
        self.size > NEWEST_SIZE
    }

    /// Whether its times are those of `CLOCK_MONOTONIC`, as under `perf record -k mono`.
    pub(super) fn has_monotonic_times(&self) -> bool {
        self.is(Flag::UseClockid) && self.clockid == 1
    }

    /// cpu-clock or task-clock.
    pub(super) fn is_clock(&self) -> bool {
        self.kind == TYPE_SOFTWARE && self.config <= 1
    }

    /// An event that exists only to bring the records of tasks and maps.
    pub(super) fn is_dummy(&self) -> bool {
        self.kind == TYPE_SOFTWARE && self.config == 9
    }

    /// Whether the event needs one of the processor's counters, and so may have to share it.
    pub(super) fn can_be_multiplexed(&self) -> bool {
        !matches!(self.kind, TYPE_SOFTWARE | TYPE_TRACEPOINT | TYPE_BREAKPOINT)
    }

    /// The events between two samples, where that never changes.
    pub(super) fn fixed_period(&self) -> Option<u64> {
        match self.sample_period {
            0 => None,
            period if !self.is(Flag::Freq) => Some(period),
            // The kernel turns a clock's frequency into a period once.
            frequency => self.is_clock().then(|| 1_000_000_000 / frequency),
        }
    }
}

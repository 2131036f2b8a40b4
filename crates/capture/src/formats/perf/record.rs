//! The framing of records.

use crate::fields::{Endian, Fields};

pub(super) const MMAP: u32 = 1;
pub(super) const LOST: u32 = 2;
pub(super) const COMM: u32 = 3;
pub(super) const EXIT: u32 = 4;
pub(super) const THROTTLE: u32 = 5;
pub(super) const FORK: u32 = 7;
pub(super) const READ: u32 = 8;
pub(super) const SAMPLE: u32 = 9;
pub(super) const MMAP2: u32 = 10;
pub(super) const LOST_SAMPLES: u32 = 13;
pub(super) const SWITCH: u32 = 14;
pub(super) const SWITCH_CPU_WIDE: u32 = 15;
pub(super) const KSYMBOL: u32 = 17;
pub(super) const CALLCHAIN_DEFERRED: u32 = 22;
pub(super) const LAST_KERNEL_TYPE: u32 = CALLCHAIN_DEFERRED;

// perf's own records, which have no time and concern what follows them.
pub(super) const HEADER_ATTR: u32 = 64;
pub(super) const HEADER_TRACING_DATA: u32 = 66;
pub(super) const HEADER_BUILD_ID: u32 = 67;
pub(super) const FINISHED_ROUND: u32 = 68;
pub(super) const ID_INDEX: u32 = 69;
pub(super) const AUXTRACE: u32 = 71;
pub(super) const THREAD_MAP: u32 = 73;
pub(super) const STAT: u32 = 76;
pub(super) const STAT_ROUND: u32 = 77;
pub(super) const EVENT_UPDATE: u32 = 78;
pub(super) const HEADER_FEATURE: u32 = 80;
pub(super) const COMPRESSED: u32 = 81;
pub(super) const COMPRESSED2: u32 = 83;
pub(super) const LAST_USER_TYPE: u32 = 86;

pub(super) const HEADER_SIZE: usize = 8;

/// One record, header included.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub(super) kind: u32,
    pub(super) misc: u16,
    pub(super) bytes: &'a [u8],
    endian: Endian,
}

/// Why there is no record at some place.
pub(super) enum Unframed {
    /// A record needs this many bytes.
    Needs(usize),
    Garbage,
}

/// The processor's privilege level when a record was written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Kernel,
    User,
    /// A guest, a hypervisor or unknown.
    Foreign,
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`.
    #[inline]
    pub(super) fn frame(bytes: &'a [u8], endian: Endian) -> Result<Self, Unframed> {
        let mut fields = endian.fields(bytes);
        let (Some(kind), Some(misc), Some(size)) = (fields.u32(), fields.u16(), fields.u16())
        else {
            return Err(Unframed::Needs(HEADER_SIZE));
        };
        let size = usize::from(size);
        if size < HEADER_SIZE || kind == 0 || kind > u16::MAX.into() {
            return Err(Unframed::Garbage);
        }
        Ok(Self { kind, misc, bytes: bytes.get(..size).ok_or(Unframed::Needs(size))?, endian })
    }

    #[inline]
    pub(super) fn body(&self) -> Fields<'a> {
        self.endian.fields(self.bytes).at(HEADER_SIZE)
    }

    #[inline]
    pub(super) fn mode(&self) -> Mode {
        match self.misc & 7 {
            1 => Mode::Kernel,
            2 => Mode::User,
            _ => Mode::Foreign,
        }
    }

    pub(super) fn is_from_guest(&self) -> bool {
        matches!(self.misc & 7, 4 | 5)
    }

    /// The length of the data that follows the record without being counted in its size.
    #[inline]
    pub(super) fn trailer_length(&self) -> u64 {
        match self.kind {
            AUXTRACE => self.body().u64().unwrap_or(0),
            HEADER_TRACING_DATA => self.body().u32().unwrap_or(0).into(),
            _ => 0,
        }
    }
}

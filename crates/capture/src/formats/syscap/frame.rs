//! The layouts of frames.

use crate::fields::{Endian, Fields, until_nul};
use crate::{Map, TaskId};

pub(super) const SAMPLE: u8 = 2;
pub(super) const MAP: u8 = 3;
pub(super) const PROCESS: u8 = 4;
pub(super) const FORK: u8 = 5;
pub(super) const EXIT: u8 = 6;
pub(super) const JITMAP: u8 = 7;
pub(super) const LOG: u8 = 12;
pub(super) const FILE_CHUNK: u8 = 13;
pub(super) const ALLOCATION: u8 = 14;
pub(super) const OVERLAY: u8 = 15;
pub(super) const LAST_TYPE: u8 = 17;

const HEADER_SIZE: usize = 24;

#[derive(Clone, Copy)]
pub(super) struct Frame<'a> {
    pub(super) length: usize,
    pub(super) pid: i32,
    pub(super) time: u64,
    pub(super) kind: u8,
    pub(super) body: Fields<'a>,
}

/// An allocation or a free.
pub(super) struct Allocation<'a> {
    pub(super) task: TaskId,
    pub(super) address: u64,
    /// `None` for a free.
    pub(super) size: Option<u64>,
    pub(super) stack: &'a [u8],
}

/// Times are signed, and a negative one stands for none.
pub(super) fn time(signed: i64) -> u64 {
    signed.max(0) as u64
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes`.
    #[inline(always)]
    pub(super) fn parse(bytes: &'a [u8], endian: Endian) -> Result<Self, &'static str> {
        const CUT: &str = "the last frame is cut short";
        let header = bytes.first_chunk::<HEADER_SIZE>().ok_or(CUT)?;
        let fields = endian.fields(header);
        let length = usize::from(fields.at(0).u16().ok_or(CUT)?);
        if length < HEADER_SIZE || length % 8 != 0 {
            return Err("what follows is not a frame");
        }
        Ok(Self {
            length,
            pid: fields.at(4).i32().ok_or(CUT)?,
            time: time(fields.at(8).i64().ok_or(CUT)?),
            kind: header[16],
            body: endian.fields(bytes.get(HEADER_SIZE..length).ok_or(CUT)?),
        })
    }

    /// The thread and the call chain of a `SAMPLE`.
    #[inline]
    pub(super) fn sample(&self) -> Option<(TaskId, &'a [u8])> {
        let (depth, tid) = (self.body.at(0).u16()?, self.body.at(4).i32()?);
        Some((self.task(tid), self.body.at(8).array(depth.into(), 8)?))
    }

    #[inline(always)]
    pub(super) fn allocation(&self) -> Option<Allocation<'a>> {
        let mut body = self.body;
        let (address, size, tid) = (body.u64()?, body.i64()?, body.i32()?);
        let (depth, _padding) = (body.u16()?, body.u16()?);
        // Only its stack tells malloc(0) from a free.
        let size = (size > 0 || size == 0 && depth > 0).then_some(size as u64);
        Some(Allocation {
            task: self.task(tid),
            address,
            size,
            stack: body.array(depth.into(), 8)?,
        })
    }

    /// A `MAP`, and the hexadecimal build id that newer writers may put after its path.
    pub(super) fn map(&self) -> Option<(Map<'a>, &'a [u8])> {
        let mut body = self.body;
        let (start, end, offset, inode) = (body.u64()?, body.u64()?, body.u64()?, body.u64()?);
        let path = until_nul(body.rest());
        // Stale padding can look like the start of an id, but is too short for a real one.
        let build_id = body.at(path.len() + 1).c_string().and_then(|text| text.strip_prefix(b"@"));
        let build_id = build_id.filter(|id| id.len() >= 8).unwrap_or_default();
        Some((
            Map { inode, ..Map::new(Some(self.pid), start..end.max(start), offset, path) },
            build_id,
        ))
    }

    /// Early writers left the thread's field 0.
    #[inline]
    fn task(&self, tid: i32) -> TaskId {
        TaskId { pid: self.pid, tid: if tid == 0 && self.pid != 0 { -1 } else { tid } }
    }
}

//! Reads a `jit-PID.dump`, as far as it has been written.
//!
//! The format is in perf's `Documentation/jitdump-specification.txt`.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianSlice, Reader as _, RunTimeEndian};

use super::lines::{self, Files};
use super::loads::{Code, Line, Load, Loads};
use crate::During;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_SIZE: usize = 40;
const RECORD_HEADER_SIZE: usize = 16;
/// The times are the processor's own counter.
const FLAG_ARCH_TIMESTAMP: u64 = 1;
/// V8 puts this into the header's padding.
const V8_MARK: u32 = 0xdead_beef;
/// V8 and LLVM add an ELF header's size to their lines' addresses, to suit `perf inject`.
const ELF_HEADER_SIZE: u64 = 0x40;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const CODE_DEBUG_INFO: u32 = 2;
const CODE_UNWINDING_INFO: u32 = 4;

pub(super) type Fields<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Default)]
pub(super) struct Jitdump {
    pub(super) loads: Loads,
    /// The time of the latest load. Every earlier one is known.
    pub(super) known_until: u64,
    /// The file ends within its header or a record.
    pub(super) is_cut: bool,
    /// What ended the reading for good.
    pub(super) damage: Option<String>,
    /// Loads here are left out: V8 lists thousands of functions that are in its own file.
    ignored: Range<u64>,
    header: Option<Header>,
    /// Where the next record starts.
    offset: u64,
    /// The records that describe the next load.
    debug_info: Vec<u8>,
    eh_frame: Box<[u8]>,
    files: Files,
    has_line_within_elf_header: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Header {
    endian: RunTimeEndian,
    size: u32,
    padding: u32,
    timestamp: u64,
    flags: u64,
}

impl Header {
    fn parse(bytes: &[u8; HEADER_SIZE]) -> Option<Self> {
        let endian = [RunTimeEndian::Little, RunTimeEndian::Big]
            .into_iter()
            .find(|&endian| Fields::new(bytes, endian).read_u32() == Ok(MAGIC))?;
        let word = |offset: usize| Fields::new(&bytes[offset..], endian).read_u32().ok();
        let long = |offset: usize| Fields::new(&bytes[offset..], endian).read_u64().ok();
        let size = word(8).filter(|&size| size as usize >= HEADER_SIZE)?;
        Some(Self { endian, size, padding: word(16)?, timestamp: long(24)?, flags: long(32)? })
    }
}

impl Jitdump {
    pub(super) fn ignoring(ignored: Range<u64>) -> Self {
        Self { ignored, ..Self::default() }
    }

    /// Whether its times are on the monotonic clock.
    pub(super) fn has_times(&self) -> bool {
        self.header.is_none_or(|header| header.flags & FLAG_ARCH_TIMESTAMP == 0)
    }

    /// Whether its writer keeps records in a buffer. V8 keeps 2 MiB.
    pub(super) fn lags(&self) -> bool {
        self.is_cut || self.header.is_none_or(|header| header.padding == V8_MARK)
    }

    /// The source of the code at `address`.
    pub(super) fn line<'a>(&self, load: &'a Load, address: u64) -> Option<&'a Line> {
        let shift = if self.has_line_within_elf_header { 0 } else { ELF_HEADER_SIZE };
        let (lines, offset) = (&load.code.lines, address - load.start + shift);
        lines[..lines.partition_point(|line| line.offset <= offset)].last()
    }

    /// Reads the records that are new since the last call.
    pub(super) fn read_on(&mut self, file: File) -> io::Result<()> {
        let length = file.metadata()?.len();
        self.is_cut = length < HEADER_SIZE as u64;
        if self.is_cut || self.damage.is_some() {
            return Ok(());
        }
        let mut file = BufReader::with_capacity(64 << 10, file);
        let mut bytes = [0; HEADER_SIZE];
        file.get_mut().read_exact(&mut bytes)?;
        let Some(header) = Header::parse(&bytes) else {
            self.damage = Some("it is not a jitdump file".into());
            return Ok(());
        };
        if *self.header.get_or_insert(header) != header {
            self.damage = Some("a later program with the same pid has written over it".into());
            return Ok(());
        }
        self.offset = self.offset.max(header.size.into());
        file.seek(SeekFrom::Start(self.offset))?;
        let mut record = Vec::new();
        while self.offset < length {
            if !read_record(&mut file, header.endian, length - self.offset, &mut record)? {
                self.is_cut = true;
                break;
            }
            if self.take(Fields::new(&record, header.endian)).is_none() {
                self.damage = Some(format!("it is damaged at offset {}", self.offset));
                break;
            }
            self.offset += record.len() as u64;
        }
        Ok(())
    }

    /// `None` if the record does not hold what its type calls for.
    fn take(&mut self, mut record: Fields<'_>) -> Option<()> {
        let (kind, _size) = (record.read_u32().ok()?, record.read_u32().ok()?);
        let time = record.read_u64().ok()?;
        match kind {
            CODE_LOAD => {
                record.skip(16).ok()?; // pid, tid and vma
                let [start, size, _index] = longs(&mut record)?;
                let name = record.read_null_terminated_slice().ok()?;
                let debug_info = std::mem::take(&mut self.debug_info);
                let debug_info = Fields::new(&debug_info, record.endian());
                let lines = lines::parse(debug_info, start, size, &mut self.files);
                let lines = lines.unwrap_or_default();
                self.has_line_within_elf_header |=
                    lines.first().is_some_and(|line| line.offset < ELF_HEADER_SIZE);
                let eh_frame = std::mem::take(&mut self.eh_frame);
                let code = Code { name: name.to_string_lossy().into(), size, lines, eh_frame };
                self.load(start, Arc::new(code), time);
            }
            CODE_MOVE => {
                record.skip(16).ok()?;
                let [old, new] = longs(&mut record)?;
                if let Some(moved) = self.loads.at(old, u64::MAX).filter(|it| it.start == old) {
                    self.load(new, Arc::clone(&moved.code), time);
                }
            }
            CODE_DEBUG_INFO => self.debug_info = record.slice().to_vec(),
            CODE_UNWINDING_INFO => {
                // The table comes before its index, though the specification has them in the
                // other order.
                let [size, index_size, _mapped] = longs(&mut record)?;
                let table_size = usize::try_from(size.checked_sub(index_size)?).ok()?;
                self.eh_frame = record.slice().get(..table_size)?.into();
            }
            _ => {}
        }
        Some(())
    }

    fn load(&mut self, start: u64, code: Arc<Code>, time: u64) {
        let appeared = if self.has_times() { During::at(time) } else { During::ALWAYS };
        self.known_until = self.known_until.max(appeared.first);
        if !self.ignored.contains(&start) {
            self.loads.push(Load { start, code, appeared });
        }
    }
}

/// Fills `record`, and says whether all of it was among the bytes that are `left`.
fn read_record(
    file: &mut impl Read,
    endian: RunTimeEndian,
    left: u64,
    record: &mut Vec<u8>,
) -> io::Result<bool> {
    if left < RECORD_HEADER_SIZE as u64 {
        return Ok(false);
    }
    record.resize(RECORD_HEADER_SIZE, 0);
    file.read_exact(record)?;
    let size = gimli::Endianity::read_u32(endian, &record[4..]);
    if u64::from(size) > left {
        return Ok(false);
    }
    record.resize(size as usize, 0);
    file.read_exact(record.get_mut(RECORD_HEADER_SIZE..).unwrap_or_default())?;
    Ok(true)
}

fn longs<const N: usize>(fields: &mut Fields<'_>) -> Option<[u64; N]> {
    let mut longs = [0; N];
    for long in &mut longs {
        *long = fields.read_u64().ok()?;
    }
    Some(longs)
}

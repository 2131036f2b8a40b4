//! A small writer of perf.data. Every event has the fields of [`BASE`], and event N has the ids
//! 10 × N + 1 and 10 × N + 2, as on a machine with two processors.

use std::collections::BTreeMap;
use std::io::Write;

use crate::bytes::Bytes;

/// `IDENTIFIER`, `IP`, `TID`, `TIME` and `PERIOD`.
pub(crate) const BASE: u64 = 1 << 16 | 1 | 2 | 4 | 1 << 8;
pub(crate) const READ: u64 = 1 << 4;
pub(crate) const CALLCHAIN: u64 = 1 << 5;
pub(crate) const RAW: u64 = 1 << 10;
pub(crate) const KERNEL: u64 = -128i64 as u64;
pub(crate) const USER: u64 = -512i64 as u64;
pub(crate) const PID: u32 = 7;
pub(crate) const IP: u64 = 0x1234;
pub(crate) const SAMPLE: u32 = 9;
pub(crate) const FINISHED_ROUND: u32 = 68;
pub(crate) const MISC_KERNEL: u16 = 1;
pub(crate) const MISC_USER: u16 = 2;

/// The default is `cycles`.
#[derive(Clone, Default)]
pub(crate) struct Attr {
    pub(crate) kind: u32,
    pub(crate) config: u64,
    /// Beyond [`BASE`].
    pub(crate) fields: u64,
    pub(crate) read_format: u64,
    /// Bit numbers, beyond `sample_id_all` and `exclude_guest`.
    pub(crate) flags: Vec<u32>,
    pub(crate) branch_sample_type: u64,
    pub(crate) registers: u64,
    /// Bytes that a later version appended.
    pub(crate) extra: usize,
}

#[derive(Clone)]
pub(crate) struct Recording {
    is_big: bool,
    /// Written by a 32-bit perf.
    pub(crate) is_narrow: bool,
    attrs: Vec<Attr>,
    pub(crate) data: Vec<u8>,
    pub(crate) features: BTreeMap<u64, Vec<u8>>,
}

impl Recording {
    pub(crate) fn new(is_big: bool, attrs: &[Attr]) -> Self {
        let hostname = Bytes::new(is_big).u32(8).text("host").all;
        let features = BTreeMap::from([(3, hostname)]);
        Self { is_big, is_narrow: false, attrs: attrs.to_vec(), data: Vec::new(), features }
    }

    pub(crate) fn bytes(&self) -> Bytes {
        Bytes::new(self.is_big)
    }

    pub(crate) fn record(&mut self, kind: u32, misc: u16, body: impl AsRef<[u8]>) {
        self.data.extend(self.framed(kind, misc, body).all);
    }

    /// A record other than a sample, from event `id`.
    pub(crate) fn timed(&mut self, kind: u32, body: Bytes, time: u64, id: u64) {
        self.record(kind, MISC_USER, body.u32(PID).u32(PID).u64(time).u64(id));
    }

    /// The fields of [`BASE`].
    pub(crate) fn start_sample(&self, id: u64, tid: u32, time: u64, period: u64) -> Bytes {
        self.bytes().u64(id).u64(IP).u32(PID).u32(tid).u64(time).u64(period)
    }

    pub(crate) fn sample(&mut self, time: u64, period: u64) {
        self.record(SAMPLE, MISC_USER, self.start_sample(1, PID, time, period));
    }

    /// Maps `path` at [`IP`].
    pub(crate) fn map(&mut self, time: u64, path: &str) {
        self.timed(
            1,
            self.bytes().u32(PID).u32(PID).words(&[0x1000, 0x1000, 0]).text(path),
            time,
            1,
        );
    }

    pub(crate) fn name(&mut self, time: u64, name: &str) {
        self.timed(3, self.bytes().u32(PID).u32(PID).text(name), time, 1);
    }

    /// Adds the `format` files of one system's tracepoints.
    pub(crate) fn describe_tracepoints(&mut self, system: &str, formats: &[impl AsRef<[u8]>]) {
        let start = self.bytes().raw(b"\x17\x08\x44tracing0.6\0").raw([self.is_big.into(), 4]);
        let headers = start.u32(4096).raw("header_page\0").u64(0).raw("header_event\0").u64(0);
        let mut data = headers.u32(0).u32(1).raw(system).raw([0]).u32(formats.len() as u32);
        for format in formats {
            data = data.u64(format.as_ref().len() as u64).raw(format);
        }
        self.features.insert(1, data.all);
    }

    /// Turns the records into one zstd stream, cut into records of this type every `size` bytes.
    pub(crate) fn compress(&mut self, kind: u32, size: usize) {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        for piece in std::mem::take(&mut self.data).chunks(size) {
            encoder.write_all(piece).and_then(|()| encoder.flush()).unwrap();
            let packed = std::mem::take(encoder.get_mut());
            let padding = vec![0; packed.len().next_multiple_of(8) - packed.len()];
            match kind {
                81 => self.record(kind, 0, packed),
                _ => self.record(
                    kind,
                    0,
                    self.bytes().u64(packed.len() as u64).raw(packed).raw(padding),
                ),
            }
        }
    }

    pub(crate) fn data_offset(&self) -> usize {
        104 + self.attrs.iter().map(|attr| self.attr(attr).all.len() + 32).sum::<usize>()
    }

    pub(crate) fn file(&self) -> Vec<u8> {
        let (count, data_offset) = (self.attrs.len() as u64, self.data_offset() as u64);
        let attrs_offset = 104 + 16 * count;
        let attrs_size = data_offset - attrs_offset;
        let data_size = self.data.len() as u64;
        let sections =
            [104, attrs_size / count, attrs_offset, attrs_size, data_offset, data_size, 0, 0];
        let mut file = self.magic().words(&sections);
        let width = if self.is_narrow { 32 } else { 64 };
        for word in 0..256 / width {
            let in_word = self.features.keys().filter(|&feature| feature / width == word);
            let bits: u64 = in_word.map(|feature| 1 << (feature % width)).sum();
            file = if self.is_narrow { file.u32(bits as u32) } else { file.u64(bits) };
        }
        file = (0..count).fold(file, |file, index| file.words(&ids(index)));
        for (index, attr) in (0..).zip(&self.attrs) {
            file = file.raw(self.attr(attr)).words(&[104 + 16 * index, 16]);
        }
        file = file.raw(&self.data);
        let mut offset = (file.all.len() + 16 * self.features.len()) as u64;
        for feature in self.features.values() {
            file = file.words(&[offset, feature.len() as u64]);
            offset += feature.len() as u64;
        }
        self.features.values().fold(file, Bytes::raw).all
    }

    pub(crate) fn pipe(&self) -> Vec<u8> {
        let mut pipe = self.magic().u64(16);
        for (index, attr) in (0..).zip(&self.attrs) {
            pipe = pipe.raw(self.framed(64, 0, self.attr(attr).words(&ids(index))));
        }
        for (&id, feature) in &self.features {
            pipe = match id {
                1 => pipe
                    .raw(self.framed(66, 0, self.bytes().u32(feature.len() as u32)))
                    .raw(feature),
                _ => pipe.raw(self.framed(80, 0, self.bytes().u64(id).raw(feature))),
            };
        }
        pipe.raw(&self.data).all
    }

    fn magic(&self) -> Bytes {
        self.bytes().u64(u64::from_le_bytes(*b"PERFILE2"))
    }

    fn framed(&self, kind: u32, misc: u16, body: impl AsRef<[u8]>) -> Bytes {
        self.bytes().u32(kind).u16(misc).u16(8 + body.as_ref().len() as u16).raw(body)
    }

    fn attr(&self, attr: &Attr) -> Bytes {
        let bit = |&number: &u32| 1u64 << if self.is_big { 63 - number } else { number };
        let flags = attr.flags.iter().chain(&[18, 20]).map(bit).sum();
        let start = self.bytes().u32(attr.kind).u32(128 + attr.extra as u32);
        start
            .words(&[attr.config, 1, BASE | attr.fields, attr.read_format, flags, 0, 0, 0])
            .words(&[attr.branch_sample_type, attr.registers])
            .raw([0; 40])
            .raw(vec![0xff; attr.extra])
    }
}

fn ids(index: u64) -> [u64; 2] {
    [10 * index + 1, 10 * index + 2]
}

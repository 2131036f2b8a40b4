//! Layouts of .syscap that the installed sysprof cannot write: the newest, and big-endian.

use std::io::Write;

use flate2::write::GzEncoder;
use proftally_capture::{Kind, Metric, Needs};
use proptest::prelude::*;

use crate::bytes::Bytes;
use crate::collect::{Collected, all_needs, collect, try_collect};

const PID: u32 = 7;

pub(crate) struct Syscap {
    is_big: bool,
    pub(crate) file: Vec<u8>,
}

impl Syscap {
    pub(crate) fn new(is_big: bool) -> Self {
        let start = Bytes::new(is_big).raw([0x5e, 0x97, 0xca, 0xfd, 1, u8::from(!is_big), 0, 0]);
        let header = start.field("2020-06-30T14:34:00Z", 64).u64(1).raw([0; 176]);
        Self { is_big, file: header.all }
    }

    fn bytes(&self) -> Bytes {
        Bytes::new(self.is_big)
    }

    /// Padding holds stale bytes, as it may in real files.
    fn frame(&mut self, kind: u8, time: u64, pid: u32, body: Bytes) {
        let length = (24 + body.all.len()).next_multiple_of(8);
        let header = self.bytes().u16(length as u16).u16(0).u32(pid).u64(time).raw([kind]);
        let mut frame = header.raw([b'@'; 7]).raw(body).all;
        frame.resize(length, b'@');
        self.file.extend(frame);
    }

    pub(crate) fn sample(&mut self, time: u64, pid: u32, tid: u32, stack: &[u64]) {
        self.frame(2, time, pid, self.bytes().u16(stack.len() as u16).u16(0).u32(tid).words(stack));
    }

    fn allocation(&mut self, time: u64, tid: u32, address: u64, size: u64, stack: &[u64]) {
        let body = self.bytes().words(&[address, size]).u32(tid).u16(stack.len() as u16).u16(0);
        self.frame(14, time, PID, body.words(stack));
    }

    fn map(&mut self, time: u64, start: u64, path: &str) {
        self.frame(
            3,
            time,
            PID,
            self.bytes().words(&[start, start + 0x1000, 0, 0]).raw(path).raw([0]),
        );
    }

    fn process(&mut self, time: u64, name: &str) {
        self.frame(4, time, PID, self.bytes().raw(name).raw([0]));
    }

    fn embed(&mut self, path: &str, content: &[u8]) {
        for chunk in content.chunks(20).chain([&[][..]]) {
            let is_last = u8::from(chunk.is_empty()) << if self.is_big { 7 } else { 0 };
            let body = self.bytes().raw([is_last, 0]).u16(chunk.len() as u16).field(path, 256);
            self.frame(13, 1, u32::MAX, body.raw(chunk));
        }
    }
}

fn sizes_only() -> Needs {
    let mut needs = Needs::default();
    needs.kinds = vec![Kind::Allocations];
    needs
}

fn with_frees(syscap: &Syscap) -> Collected {
    let mut needs = sizes_only();
    needs.frees = true;
    try_collect(&syscap.file, &needs).unwrap()
}

#[test]
fn the_heap_over_time_follows_frees_and_ends_with_its_process() {
    const SECOND: u64 = 1_000_000_000;
    let mut syscap = Syscap::new(false);
    syscap.allocation(1, 7, 0x100, 1000, &[0xa]);
    syscap.allocation(SECOND + 5, 7, 0x200, 30, &[0xb]);
    syscap.allocation(2 * SECOND + 5, 8, 0x100, 0, &[]);
    syscap.frame(6, 3 * SECOND + 5, PID, syscap.bytes());
    let other = syscap.bytes().words(&[0x100, 4]).u32(9).u16(0).u16(0);
    syscap.frame(14, 3 * SECOND + 6, 9, other);
    let directory = proftally_tests::scratch();
    let path = directory.path().join("heap.syscap");
    std::fs::write(&path, syscap.file).unwrap();
    let run = proftally_tests::tool("alloc-sizes").arg(path);
    let rows = run.args("--growth --by time --interval 1s --format csv").ok().rows();
    let levels = rows.iter().map(|row| (row.signed("live_bytes"), row.signed("growth_bytes")));
    assert_eq!(Vec::from_iter(levels), [(1000, 1000), (1030, 30), (30, -1000), (4, -26)]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn allocations_read_back_in_time_order_and_add_up_alike(
        is_big: bool,
        allocations in prop::collection::vec((1..50u64, 7..10u32, 0..5u64), 0..40),
    ) {
        let mut syscap = Syscap::new(is_big);
        for &(time, tid, size) in &allocations {
            syscap.allocation(time, tid, 0x100, size, &[0xa, 0xb]);
            syscap.allocation(time + 1, tid, 0x100, 0, &[]);
        }
        let mut sorted = allocations;
        sorted.sort_by_key(|&(time, ..)| time);
        let hits = collect(&syscap.file).hits;
        prop_assert!(hits.iter().all(|hit| hit.user == [0xa, 0xb] && hit.size == Some(hit.weight)));
        let read: Vec<_> = hits.iter().map(|hit| (hit.time.unwrap() + 1, hit.tid as u32, hit.weight)).collect();
        prop_assert_eq!(&read, &sorted);

        let sums = try_collect(&syscap.file, &sizes_only()).unwrap().hits;
        prop_assert_eq!(sums.iter().map(|sum| sum.count).sum::<u64>(), sorted.len() as u64);
        for sum in sums {
            let alike = sorted.iter().filter(|it| (it.1 as i32, Some(it.2)) == (sum.tid, sum.size));
            prop_assert_eq!((sum.count, sum.weight), alike.fold((0, 0), |all, it| (all.0 + 1, all.1 + it.2)));
        }
    }
}

#[test]
fn a_file_cut_anywhere_gives_every_whole_frame() {
    let mut syscap = Syscap::new(false);
    let mut ends = vec![syscap.file.len()];
    for depth in 1..8 {
        syscap.sample(5, PID, PID, &vec![0xa; depth]);
        ends.push(syscap.file.len());
    }
    for length in 8..=syscap.file.len() {
        let read = collect(&syscap.file[..length]);
        let whole = ends.iter().rposition(|&end| end <= length);
        assert_eq!(read.hits.len(), whole.unwrap_or(0), "cut at {length}");
        let offset = whole.map_or(length, |whole| ends[whole]);
        assert_eq!(read.damage_offset(), (!ends.contains(&length)).then_some(offset));
    }
}

#[test]
fn the_newest_frames_are_read_or_stepped_over() {
    for is_big in [false, true] {
        let mut syscap = Syscap::new(is_big);
        // An index, a trace, a D-Bus message and a frame of the future.
        for kind in [1, 16, 17, 99] {
            syscap.frame(kind, 2, PID, syscap.bytes().u64(0));
        }
        syscap.sample(3, PID, PID, &[0x1010]);
        syscap.map(4, 0x1000, "/lib/new\0@0123456789abcdef");
        syscap.map(4, 0x2000, "/lib/old");
        let table =
            syscap.bytes().words(&[0x1000, 0x1020]).u32(PID).u32(64).raw([0; 40]).text("named");
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(&table.all).unwrap();
        syscap.embed("__symbols__.gz", &packed.finish().unwrap());

        let read = collect(&syscap.file);
        assert_eq!(read.hits.iter().map(|hit| &hit.image).collect::<Vec<_>>(), ["/lib/new"]);
        assert_eq!(read.symbols, [(0x1000..0x1020, "named".into())]);
        assert_eq!(
            read.build_ids,
            [("/lib/new".into(), 0x0123_4567_89ab_cdef_u64.to_be_bytes().into())].into()
        );
        assert_eq!(read.outcome.warnings, ["skipped 1 frame(s) of unknown type"]);
        assert_eq!(read.outcome.wall_start, Some(1_593_527_640_000_000_000));
    }
}

#[test]
fn an_old_symbol_table_includes_its_end_addresses() {
    let mut syscap = Syscap::new(false);
    syscap.sample(3, PID, PID, &[0x1010]);
    let table = syscap.bytes().words(&[0x1010, 0x1010]).u32(PID).u32(64).raw([0; 40]).text("named");
    syscap.embed("__symbols__", &table.all);
    assert_eq!(collect(&syscap.file).symbols, [(0x1010..0x1011, "named".into())]);
}

#[test]
fn a_process_is_renamed_by_an_exec_and_not_by_its_threads() {
    let mut syscap = Syscap::new(false);
    syscap.process(1, "bin/server --root /srv");
    syscap.map(1, 0x1000, "/bin/server");
    syscap.process(2, "worker-1");
    syscap.sample(3, PID, PID + 1, &[0x1010]);
    assert_eq!(collect(&syscap.file).names[&7], "server");

    syscap.process(4, "next");
    syscap.map(5, 0x7000, "[vdso]");
    assert_eq!(collect(&syscap.file).names[&7], "next");
}

#[test]
fn only_a_frame_in_sysprofs_own_library_is_dropped() {
    let mut syscap = Syscap::new(false);
    syscap.allocation(2, PID, 0x100, 8, &[0x1010, 0xb]);
    syscap.allocation(3, PID, 0x200, 8, &[0x2010, 0xb]);
    syscap.map(4, 0x1000, "/usr/lib/libsysprof-memory-6.so");
    let stacks: Vec<_> = try_collect(&syscap.file, &all_needs())
        .unwrap()
        .hits
        .into_iter()
        .map(|hit| hit.user)
        .collect();
    assert_eq!(stacks, [vec![0xb], vec![0x2010, 0xb]]);
}

#[test]
fn a_free_stamped_after_the_reuse_of_its_block_frees_the_old_block() {
    let mut syscap = Syscap::new(false);
    syscap.allocation(1, 7, 0x999, 0, &[]);
    syscap.allocation(2, 7, 0x100, 10, &[0xa]);
    syscap.allocation(3, 8, 0x100, 7, &[0xa]);
    syscap.allocation(4, 7, 0x100, 0, &[]);
    let read = with_frees(&syscap);
    assert_eq!([Metric::PeakBytes, Metric::LiveBytes].map(|it| read.metric(it)), [10, 7]);

    syscap.allocation(5, 7, 0x100, 0, &[]);
    assert_eq!(with_frees(&syscap).metric(Metric::LiveBytes), 0);
}

#[test]
fn a_page_of_zeros_at_the_end_is_no_damage() {
    let mut syscap = Syscap::new(false);
    syscap.sample(3, PID, PID, &[0x1010]);
    syscap.file.resize(4096, 0);
    let read = collect(&syscap.file);
    assert_eq!((read.hits.len(), read.damage_offset(), read.outcome.warnings.len()), (1, None, 1));
}

//! What the fuzz targets share. No input may panic, hang or exhaust memory.

pub mod binaries;
pub mod jitdump;
pub mod views;

use std::fs;
use std::sync::LazyLock;

use libfuzzer_sys::Corpus;
use proftally_capture::{Kind, Needs, read_stream};
use proftally_profile::{Pipeline, Settings};
use proftally_symbols::{AddressSpace, CodeAddress, Detail, Machine, Map, Namer, Place, Search};
use tempfile::TempDir;

/// The root for every path that an input names, so that none leads to this machine's files.
static SYSROOT: LazyLock<TempDir> = LazyLock::new(|| {
    let root = TempDir::new().unwrap();
    fs::create_dir(root.path().join("tmp")).unwrap();
    fs::write(root.path().join("kallsyms"), "ffffffff81000000 T _text\n").unwrap();
    root
});

/// Tallies a capture, once for each way that the tools ask.
///
/// The format is told from the content, so only an input that starts in one of the given ways, and
/// is not taken for another format, is worth keeping.
pub fn tally(bytes: &[u8], starts: &[&[u8]], format: &str) -> Corpus {
    if !starts.iter().any(|start| bytes.starts_with(start)) {
        return Corpus::Reject;
    }
    let mut least = Needs::default();
    least.kinds = vec![Kind::Allocations, Kind::Counters];
    let mut most = least.clone();
    most.kinds.extend([Kind::Samples, Kind::Waits, Kind::Calls]);
    (most.stacks, most.times, most.frees) = (true, false, true);
    let mut timed = most.clone();
    (timed.stacks, timed.times) = (false, true);
    let mut wall = most.clone();
    (wall.times, wall.wall) = (true, true);

    for needs in [least, most, timed, wall] {
        let mut settings = Settings::default();
        settings.search = search();
        let mut namer = Namer::new(Detail::Functions);
        let mut pipeline = Pipeline::new(settings, &mut namer).unwrap();
        match read_stream(&mut &*bytes, &needs, &mut pipeline) {
            Ok(outcome) if !outcome.format.contains(format) => return Corpus::Reject,
            Ok(outcome) => drop(pipeline.snapshot(&outcome)),
            Err(_) => {}
        }
    }
    Corpus::Keep
}

/// Names kernel addresses with `text` for kallsyms.
pub fn name_by_kallsyms(text: &[u8]) {
    fs::write(SYSROOT.path().join("kallsyms"), text).unwrap();
    let Ok(mut machine) = Machine::new(&search()) else { return };
    machine.map_kernel(&Map::new(0x1000..0x8000, 0x1000, b"[kernel.kallsyms]_text"));
    machine.map_kernel(&Map::new(0x8000..u64::MAX, 0, b"/lib/modules/fuzz.ko"));
    name(&machine, |address| machine.locate_in_kernel(address));
}

/// Names generated code with `text` for its JIT map.
pub fn name_by_jit_map(text: &[u8]) {
    fs::write(SYSROOT.path().join("tmp/perf-7.map"), text).unwrap();
    let mut machine = Machine::new(&search()).unwrap();
    let mut space = AddressSpace::default();
    machine.map(&mut space, 7, &Map::new(0..u64::MAX, 0, b"//anon"));
    name(&machine, |address| machine.locate(&space, 7, address));
}

fn name(machine: &Machine, locate: impl Fn(CodeAddress) -> Place) {
    let addresses = [0, 0x1000, 0x1010, 0x2000, 0x8010, u64::MAX - 1];
    let places = addresses.map(|address| locate(CodeAddress::Instruction(address)));
    assert_eq!(Namer::new(Detail::Functions).name(machine, &places).len(), places.len());
}

fn search() -> Search {
    let mut search = Search::default();
    search.sysroot = Some(SYSROOT.path().into());
    // Reading this machine's kernel symbols would take a thousand times as long as an input.
    search.kallsyms = Some(SYSROOT.path().join("kallsyms"));
    search
}

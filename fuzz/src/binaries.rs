//! Inputs that are ELF files: their symbols, their DWARF and their unwind tables.

use std::fs;
use std::sync::LazyLock;

use proftally_symbols::{
    AddressSpace, Arch, CodeAddress, Detail, Machine, Map, Namer, Registers, Search, Unwinder,
};
use tempfile::TempDir;

const CODE: u64 = 0x10_0000;
const STACK: u64 = 0x7000_0000;
/// The most addresses to try in one input.
const PROBES: usize = 400;

/// The root for every path that an input names, so that none leads to this machine's files.
static SYSROOT: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// Names addresses all over the file, as code and as variables.
pub fn name(file: &[u8], detail: Detail) {
    let (mut machine, mut space) = mapped(file);
    let locate = |address| machine.locate(&space, 1, CodeAddress::Instruction(address));
    let places: Vec<_> = probes(file).map(locate).collect();
    let name = |detail| Namer::new(detail).on_one_thread().name(&machine, &places);
    let functions = name(Detail::Functions);
    if detail == Detail::Lines {
        for (plain, with_lines) in functions.iter().zip(name(detail)) {
            let [plain, with_lines] = [plain, &with_lines].map(|named| named.frames.last());
            assert_eq!(plain.map(|frame| &frame.function), with_lines.map(|frame| &frame.function));
        }
        return;
    }
    for address in probes(file) {
        machine.variable(&space, address);
    }
    machine.map(&mut space, 1, &Map::new(CODE..CODE + 0x1000, 0, b"//anon"));
}

/// Unwinds from addresses all over the file, on a stack that points into the file and at itself.
pub fn unwind(file: &[u8]) {
    let (machine, space) = mapped(file);
    let words = probes(file).zip(1..).flat_map(|(code, index)| [STACK + 16 * index, code]);
    let stack: Vec<u8> = words.take(64).flat_map(u64::to_le_bytes).collect();
    for (arch, ip) in [(Arch::X86_64, 8), (Arch::Aarch64, 32)] {
        let mut unwinder = Unwinder::default();
        let mut values = [STACK; 33];
        for address in probes(file) {
            values[ip] = address;
            let sampled = Registers::from_perf(arch, (1 << 33) - 1, &values);
            let blocked = Registers::with_ip_and_sp(arch, address, STACK);
            for registers in [sampled, blocked] {
                let mut frames = Vec::new();
                unwinder.unwind(&machine, &space, registers, &stack, &mut frames);
                assert_eq!(frames[0], CodeAddress::Instruction(address));
            }
        }
    }
}

fn mapped(file: &[u8]) -> (Machine, AddressSpace) {
    fs::write(SYSROOT.path().join("input"), file).unwrap();
    let mut search = Search::default();
    search.sysroot = Some(SYSROOT.path().into());
    let (mut machine, mut space) = (Machine::new(&search).unwrap(), AddressSpace::default());
    machine.map(&mut space, 1, &Map::new(CODE..CODE + file.len() as u64, 0, b"/input"));
    (machine, space)
}

fn probes(file: &[u8]) -> impl Iterator<Item = u64> {
    (CODE..CODE + file.len() as u64).step_by(file.len().div_ceil(PROBES).max(1))
}

//! Inputs that are jitdumps: their names, times, lines and unwind tables.

use std::fs;

use proftally_symbols::{
    AddressSpace, Arch, CodeAddress, Detail, During, Machine, Map, Namer, Registers, Unwinder,
};

use crate::{SYSROOT, search};

const STACK: u64 = 0x7000_0000;
/// The most addresses to try in one input.
const PROBES: usize = 600;

/// Unwinds from, and names, each address that the file seems to hold.
pub fn read(file: &[u8]) {
    fs::write(SYSROOT.path().join("jit-7.dump"), file).unwrap();
    let (mut machine, mut space) = (Machine::new(&search()).unwrap(), AddressSpace::default());
    machine.map(&mut space, 7, &Map::new(0..0x1000, 0, b"/jit-7.dump"));
    machine.map(&mut space, 7, &Map::new(0..u64::MAX, 0, b"//anon"));
    let words = file.windows(8).map(|word| u64::from_le_bytes(word.try_into().unwrap()));
    let words: Vec<u64> = words.take(PROBES).collect();
    let (mut unwinder, mut places) = (Unwinder::default(), Vec::new());
    for now in [During::at(0), During::at(1 << 62), During::ALWAYS] {
        machine.advance(&mut space, now);
        for address in words.iter().map(|word| word.wrapping_add(3)) {
            let registers = Registers::from_perf(Arch::X86_64, 0b111 << 6, &[0, STACK, address]);
            unwinder.unwind(&machine, &space, registers, &[0; 32], &mut Vec::new());
            places.push(machine.locate(&space, 7, CodeAddress::Instruction(address)));
        }
    }
    let names = Namer::new(Detail::Lines).on_one_thread().name(&machine, &places);
    assert_eq!(names.len(), places.len());
}

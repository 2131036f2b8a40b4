//! The in-process stack walker, on unwind tables that are the fuzzer's bytes.

#![no_main]

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;
use std::{mem, ptr, slice};

use proftally_preload::layout::Segment;
use proftally_preload::walk::{self, Module, Registers};

/// A multiple of every page size.
const SIZE: usize = 1 << 16;
/// `.eh_frame_hdr` with one entry: code at its own address, described just after it.
const HEADER: [u32; 5] = [0x3b03_1b01, 0, 1, 0, 20];

unsafe extern "C" {
    fn mmap(
        at: *mut c_void,
        size: usize,
        rights: c_int,
        flags: c_int,
        fd: c_int,
        offset: i64,
    ) -> *mut u8;
    fn mprotect(start: *mut u8, size: usize, rights: c_int) -> c_int;
}

/// Memory between two unreadable regions, so that a read outside the module is a crash.
static MEMORY: LazyLock<usize> = LazyLock::new(|| {
    // SAFETY: the mapping is new.
    unsafe {
        let start = mmap(ptr::null_mut(), 3 * SIZE, 0, 0x22, -1, 0).add(SIZE);
        assert_eq!(mprotect(start, SIZE, 3), 0);
        start.expose_provenance()
    }
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [offset, choice, tables @ ..] = input else { return };
    let tables = &tables[..tables.len().min(SIZE / 2)];
    // Random bytes seldom get as far as the instructions, so they are also tried in valid frames.
    let image = match choice % 3 {
        0 => tables.to_vec(),
        1 => [&words(&HEADER), tables].concat(),
        _ => with_instructions(tables),
    };
    let start = *MEMORY + SIZE - image.len();
    let length = image.len() as u64;
    let segments = [Segment::PT_LOAD, Segment::PT_GNU_EH_FRAME, Segment::PT_NOTE].map(|p_type| {
        let (p_offset, p_vaddr, p_paddr) = (0, 0, 0);
        let (p_filesz, p_memsz) = (length, length);
        Segment { p_type, p_flags: 4, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align: 4 }
    });
    // SAFETY: the image fits the memory, and the module does not outlive its segments.
    let module = unsafe {
        slice::from_raw_parts_mut(start as *mut u8, image.len()).copy_from_slice(&image);
        Module::new(start as u64, c"", mem::transmute::<&[Segment], &'static [Segment]>(&segments))
    };
    module.build_id();
    walk::return_address(&module, start as u64 + u64::from(*offset), &Registers::here());
});

/// A header, a CIE and an FDE that covers 256 bytes from the header's address.
fn with_instructions(instructions: &[u8]) -> Vec<u8> {
    let cie = [&words(&[16, 0]), &b"\x01zR\0\x01\x78\x10\x01\x1b\0\0\0"[..]].concat();
    let header = words(&[HEADER[0], 0, 1, 0, 40]);
    let fde = words(&[13 + instructions.len() as u32, 24, -48i32 as u32, 256]);
    [&header, &cie, &fde, &[0][..], instructions].concat()
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

//! The vDSO's build id, which the kernel leaves out of its records of maps.

use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr};
use proftally_capture::{Sink, Symbols};

use super::system;

/// Sends the build id of our own vDSO, which every 64-bit process on this kernel has.
pub(super) fn describe(sink: &mut dyn Sink) {
    if let Some(id) = build_id() {
        sink.symbols(&Symbols::BuildId { path: b"[vdso]", id });
    }
}

fn build_id() -> Option<&'static [u8]> {
    // SAFETY: this only reads the auxiliary vector.
    let address = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    if address == 0 || cfg!(not(target_pointer_width = "64")) {
        return None;
    }
    let image = std::ptr::with_exposed_provenance::<u8>(address);
    // SAFETY: the kernel maps the vDSO's whole ELF file at this address, for good and read-only.
    let segments = unsafe {
        let header = &*image.cast::<Elf64_Ehdr>();
        let first = image.add(header.e_phoff as usize).cast::<Elf64_Phdr>();
        slice::from_raw_parts(first, header.e_phnum.into())
    };
    segments.iter().filter(|segment| segment.p_type == libc::PT_NOTE).find_map(|notes| {
        let (offset, size) = (notes.p_offset as usize, notes.p_filesz as usize);
        // SAFETY: a segment lies within that file.
        system::build_id(unsafe { slice::from_raw_parts(image.add(offset), size) })
    })
}

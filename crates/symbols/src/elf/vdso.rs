//! The vDSO that the running kernel has mapped into this process.

use std::path::Path;
use std::sync::Arc;
use std::{ptr, slice};

use super::file::ElfFile;

/// `None` if there is none, or if this is a 32-bit process.
#[allow(unsafe_code)]
pub(super) fn own_vdso() -> Option<ElfFile> {
    // SAFETY: getauxval takes any key, and reads only the process's auxiliary vector.
    let address = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize;
    if address == 0 || !cfg!(target_pointer_width = "64") {
        return None;
    }
    let start = ptr::with_exposed_provenance::<libc::Elf64_Ehdr>(address);
    // SAFETY: the kernel maps the whole ELF file there, read-only and aligned to a page, for the
    // life of the process. The table of sections is the file's last part.
    let bytes = unsafe {
        let header = start.read();
        let table_size = usize::from(header.e_shnum) * usize::from(header.e_shentsize);
        slice::from_raw_parts(start.cast::<u8>(), header.e_shoff as usize + table_size)
    };
    ElfFile::new(Path::new("[vdso]"), Arc::new(bytes)).ok()
}

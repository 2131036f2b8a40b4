//! Interns modules, each with what the tool needs to find its file.

use core::ffi::CStr;
use core::slice;

use crate::layout::{self, Entry, Id};
use crate::runtime::index::{self, Index};
use crate::runtime::pages;
use crate::runtime::writer::Writer;
use crate::sys;
use crate::walk::Module;

/// All zeros is an empty one. Its buffers are here to keep them off the program's stack.
#[repr(C)]
pub(crate) struct Modules {
    index: Index,
    link: [u8; 64],
    /// A `struct stat`, whose second word is `st_ino`.
    stat: [u64; 18],
    path: [u8; 4096],
}

impl Modules {
    #[inline(never)]
    pub(crate) fn intern(&mut self, module: &Module, writer: &mut Writer) -> Option<Id> {
        let (name, build_id) = (module.name.to_bytes(), module.build_id());
        let hash = index::hash(module.bias);
        let known = self.index.find(hash, |known: &Entry<layout::Module>| {
            known.bias == module.bias
                && known.bytes(layout::Module::BUILD_ID) == build_id
                && known.bytes(layout::Module::NAME) == name
        });
        if let Some(known) = known {
            return Some(known.id());
        }
        self.index.reserve()?;
        let path = mapped_path(module, &mut self.link, &mut self.path).unwrap_or_default();
        let inode = if build_id.is_empty() { inode(module, path, &mut self.stat) } else { 0 };
        let table = module.segments;
        // SAFETY: program headers have no padding.
        let segments = unsafe { slice::from_raw_parts(table.as_ptr().cast(), size_of_val(table)) };
        let record = layout::Module { bias: module.bias, inode };
        let entry = writer.append(record, &[name, build_id, path.to_bytes(), segments])?;
        self.index.insert(hash, entry);
        Some(entry.id())
    }

    pub(crate) fn path_buffer(&mut self) -> &mut [u8] {
        &mut self.path
    }
}

/// The linker's name for a module can be relative to a directory that the process has left.
#[inline(never)]
fn mapped_path<'a>(module: &Module, link: &mut [u8; 64], buffer: &'a mut [u8]) -> Option<&'a CStr> {
    let page = pages::size() as u64;
    let first = module.segments.iter().find(|segment| segment.is_loaded())?.range(module.bias);
    let link = map_files_link(first.start / page * page, first.end.next_multiple_of(page), link);
    let length = sys::read_link(link, buffer)?.len();
    *buffer.get_mut(length)? = 0;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Writes `/proc/self/map_files/START-END`.
fn map_files_link(start: u64, end: u64, link: &mut [u8; 64]) -> &CStr {
    const PREFIX: &[u8] = b"/proc/self/map_files/";
    link[..PREFIX.len()].copy_from_slice(PREFIX);
    let mut length = PREFIX.len();
    for (number, terminator) in [(start, b'-'), (end, 0)] {
        for digit in (0..=number.max(1).ilog2() / 4).rev() {
            link[length] = b"0123456789abcdef"[(number >> (4 * digit)) as usize % 16];
            length += 1;
        }
        link[length] = terminator;
        length += 1;
    }
    CStr::from_bytes_until_nul(link).unwrap_or_default()
}

/// The inode number of a module's file, or 0. A file that is gone already gets one that none has.
#[inline(never)]
fn inode(module: &Module, path: &CStr, stat: &mut [u64; 18]) -> u64 {
    if path.to_bytes().ends_with(b" (deleted)") {
        return u64::MAX;
    }
    let path = [path, module.name].into_iter().find(|path| !path.is_empty());
    let path = path.unwrap_or(c"/proc/self/exe").as_ptr().expose_provenance();
    let arguments = [sys::AT_FDCWD, path, stat.as_mut_ptr().expose_provenance()];
    // SAFETY: the path is a string, and the structure fits on both architectures.
    if unsafe { sys::call(sys::NEWFSTATAT, arguments) }.is_ok() { stat[1] } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_is_spelled_as_the_kernel_does() {
        let link = &mut [b'x'; 64];
        let longest = c"/proc/self/map_files/ffffffffffffe000-fffffffffffff000";
        assert_eq!(map_files_link(!0x1fff, !0xfff, link), longest);
        assert_eq!(map_files_link(0, 0x40a000, link), c"/proc/self/map_files/0-40a000");
    }
}

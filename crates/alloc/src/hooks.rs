//! Finds the recorder's functions, or lets the recorder find us.
//!
//! The first allocation asks the dynamic linker for them. A recorder that comes later reads an ELF
//! note that leads to the table of hooks, and fills that in. Both stay the same in every release.

use core::arch::global_asm;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::{mem, ptr};

use crate::recorded_allocator::{Allocate, Free, Hooks, Resize};

/// In place of the first hook, until it has been looked up.
const UNKNOWN: usize = 1;

// The table is weak, so that several versions of this crate share one.
global_asm!(
    ".pushsection .data.proftally_hooks_v1, \"aw\", %progbits",
    ".p2align 3",
    ".weak proftally_hooks_v1",
    ".hidden proftally_hooks_v1",
    "proftally_hooks_v1: .quad {UNKNOWN}, 0, 0",
    ".popsection",
    ".pushsection .note.proftally, \"a\", %note",
    ".p2align 2",
    ".long 10, 8, 1",
    ".asciz \"proftally\"",
    ".p2align 2",
    ".quad proftally_hooks_v1 - .",
    ".popsection",
    UNKNOWN = const UNKNOWN,
);

/// The addresses of the recorder's functions, or 0. `allocate` is written last.
#[repr(C)]
struct Table {
    allocate: AtomicUsize,
    resize: AtomicUsize,
    free: AtomicUsize,
}

unsafe extern "C" {
    #[link_name = "proftally_hooks_v1"]
    safe static TABLE: Table;
}

#[link(name = "dl")]
unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

#[inline(always)]
pub(crate) fn may_be_recorded() -> bool {
    TABLE.allocate.load(Relaxed) != 0
}

#[inline]
pub(crate) fn find() -> Option<Hooks> {
    let allocate = match TABLE.allocate.load(Acquire) {
        UNKNOWN => look_up(),
        known => known,
    };
    // SAFETY: the recorder's functions have these types, and it is never unloaded.
    (allocate != 0).then(|| unsafe {
        Hooks {
            allocate: mem::transmute::<usize, Allocate>(allocate),
            resize: mem::transmute::<usize, Resize>(TABLE.resize.load(Relaxed)),
            free: mem::transmute::<usize, Free>(TABLE.free.load(Relaxed)),
        }
    })
}

#[cold]
fn look_up() -> usize {
    // Should `malloc` lead back to this allocator, the lookup's own calls must not come here.
    if TABLE.allocate.compare_exchange(UNKNOWN, 0, Relaxed, Relaxed).is_err() {
        return 0;
    }
    let allocate = address_of(c"proftally_allocate_v1");
    if allocate == 0 {
        // A success clears the error, which the program must not find.
        address_of(c"dlsym");
        return 0;
    }
    TABLE.resize.store(address_of(c"proftally_resize_v1"), Relaxed);
    TABLE.free.store(address_of(c"proftally_free_v1"), Relaxed);
    TABLE.allocate.store(allocate, Release);
    allocate
}

fn address_of(name: &CStr) -> usize {
    // SAFETY: the null handle is `RTLD_DEFAULT`, and the name is a string.
    unsafe { dlsym(ptr::null_mut(), name.as_ptr()) }.expose_provenance()
}

//! The further functions of an allocator library, such as jemalloc's `sdallocx` and C23's
//! `free_sized`. They work on the same blocks as its `malloc` and `free`, but do not call those.
//!
//! They cannot be exported like the other wrappers: a program tells by their presence which
//! allocator it has. So they are put in place at the start, and only where the allocator has them.

use core::arch::naked_asm;
use core::ffi::CStr;
use core::mem;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::{Block, counted, mode, origin};
use crate::runtime::{interpose, rebind};
use crate::walk::Module;

/// What a function does, and what its first arguments are. Any further ones are passed on.
#[derive(Clone, Copy)]
enum Signature {
    /// `(block)`
    Free,
    /// `(size) -> block`
    Allocate,
    /// `(count, size) -> block`
    AllocateArray,
    /// `(alignment, size) -> block`
    AllocateAligned,
    /// `(&block, alignment, size) -> error`
    PosixMemalign,
    /// `(string) -> copy`
    CopyString,
    /// `(block, size) -> block`
    Resize,
    /// `(block, count, size) -> block`
    ResizeArray,
    /// `(block, size, extra) -> usable size`
    ResizeInPlace,
}

struct Extension {
    name: &'static str,
    signature: Signature,
    wrapper: unsafe extern "C" fn(),
    /// The address of the allocator's function.
    function: AtomicUsize,
}

macro_rules! extensions {
    ($($signature:ident: $($name:ident),*;)*) => {
        static EXTENSIONS: &[&Extension] = &[$($({
            static EXTENSION: Extension = Extension {
                name: concat!(stringify!($name), "\0"),
                signature: Signature::$signature,
                wrapper: $name,
                function: AtomicUsize::new(0),
            };

            /// Adds the extension and the return address to the caller's four arguments.
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!(
                    ".cfi_startproc", "lea r8, [rip + {0}]", "mov r9, [rsp]", "jmp {1}",
                    ".cfi_endproc", sym EXTENSION, sym call,
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    ".cfi_startproc", "adrp x4, {0}", "add x4, x4, :lo12:{0}", "mov x5, x30",
                    "b {1}", ".cfi_endproc", sym EXTENSION, sym call,
                );
            }
            &EXTENSION
        },)*)*];
        const COUNT: usize = [$($(stringify!($name),)*)*].len();
    };
}

extensions! {
    Free:
        free_sized, free_aligned_sized, cfree, dallocx, sdallocx, tc_free, tc_free_sized, tc_cfree,
        tc_delete, tc_deletearray, tc_delete_sized, tc_deletearray_sized, mi_free, mi_free_size,
        mi_free_aligned, mi_free_size_aligned, mi_cfree;
    Allocate:
        mallocx, tc_malloc, tc_malloc_skip_new_handler, tc_valloc, tc_pvalloc, tc_new, tc_newarray,
        mi_malloc, mi_zalloc, mi_malloc_small, mi_zalloc_small, mi_malloc_aligned,
        mi_zalloc_aligned, mi_malloc_aligned_at, mi_zalloc_aligned_at, mi_valloc, mi_pvalloc,
        mi_new, mi_new_nothrow, mi_new_aligned, mi_new_aligned_nothrow;
    AllocateArray:
        tc_calloc, mi_calloc, mi_mallocn, mi_calloc_aligned, mi_calloc_aligned_at, mi_new_n;
    AllocateAligned:
        tc_memalign, mi_memalign, mi_aligned_alloc;
    PosixMemalign:
        tc_posix_memalign, mi_posix_memalign;
    CopyString:
        mi_strdup, mi_strndup;
    Resize:
        rallocx, tc_realloc, mi_realloc, mi_reallocf, mi_rezalloc, mi_realloc_aligned,
        mi_realloc_aligned_at, mi_rezalloc_aligned, mi_new_realloc;
    ResizeArray:
        mi_reallocn, mi_reallocarray, mi_recalloc, mi_recalloc_aligned, mi_new_reallocn;
    ResizeInPlace:
        xallocx;
}

static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Whether the allocator library has functions that could not be wrapped.
pub(super) fn are_missed() -> bool {
    origin::foreign_allocator().is_some() && WAS_REFUSED.load(Relaxed)
}

/// Wraps those that the allocator library has. Other libraries' constructors run before ours and
/// may use them, so this is done as soon as the allocator is known: at the first allocation.
#[inline(never)]
pub(super) fn intercept(library: Range<u64>) {
    // `malloc` can be another name of `tc_malloc`, so a later lookup would find the wrapper.
    interpose::resolve_all();
    let (mut pairs, mut count) = ([(0, 0); COUNT], 0);
    for extension in EXTENSIONS {
        let name = CStr::from_bytes_with_nul(extension.name.as_bytes()).unwrap_or_default();
        let function = interpose::first_definition(name);
        if library.contains(&(function as u64)) {
            extension.function.store(function, Relaxed);
            pairs[count] = (function as u64, extension.wrapper as usize as u64);
            count += 1;
        }
    }
    // SAFETY: the allocator stays loaded, and each wrapper passes its arguments and result on.
    let is_allowed = count == 0
        || unsafe {
            Module::containing(library.start)
                .is_some_and(|owner| rebind::redirect(&owner, &pairs[..count]))
        };
    WAS_REFUSED.store(!is_allowed, Relaxed);
}

/// # Safety
/// The first four arguments must be those that the extension takes, as far as it takes any.
unsafe extern "C" fn call(
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    extension: &Extension,
    caller: u64,
) -> Block {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> Block;
    // SAFETY: each takes at most four words and returns at most one; the words are the caller's.
    let run = || unsafe {
        let function = mem::transmute::<usize, Function>(extension.function.load(Relaxed));
        function(first, second, third, fourth)
    };
    let old = first as Block;
    let resize = |size| counted(mode::resize(old, size, run), size, !old.is_null(), caller);
    match extension.signature {
        Signature::Free => {
            mode::freed(old);
            run()
        }
        // The wrapper of the outer call counts what the allocator does for itself.
        _ if origin::is_allocators_own(caller) => run(),
        Signature::Allocate => counted(run(), first, false, caller),
        Signature::AllocateArray => counted(run(), first.wrapping_mul(second), false, caller),
        Signature::AllocateAligned => counted(run(), second, false, caller),
        Signature::PosixMemalign => {
            let error = run();
            if error.addr() as i32 == 0 {
                // SAFETY: a success has filled in the caller's pointer.
                counted(unsafe { *(first as *const Block) }, third, false, caller);
            }
            error
        }
        Signature::CopyString => {
            let copy = run();
            if !copy.is_null() {
                // SAFETY: the copy is a string.
                counted(
                    copy,
                    unsafe { CStr::from_ptr(copy.cast()) }.count_bytes() + 1,
                    false,
                    caller,
                );
            }
            copy
        }
        Signature::Resize => resize(second),
        Signature::ResizeArray => resize(second.saturating_mul(third)),
        Signature::ResizeInPlace => {
            let usable = run();
            if usable.addr() >= second {
                mode::freed(old);
                counted(old, usable.addr().min(second.saturating_add(third)), true, caller);
            }
            usable
        }
    }
}

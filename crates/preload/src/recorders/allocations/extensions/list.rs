//! The functions of each allocator library, and what they do.

use core::arch::naked_asm;
use core::ffi::CStr;
use core::sync::atomic::AtomicUsize;

use super::super::origin::Allocator;
use super::call::call;

/// What a function does, and what its first arguments are. Any further ones are passed on.
#[derive(Clone, Copy)]
pub(super) enum Signature {
    /// `(block)`
    Free,
    /// Likewise, but the block may be another allocator's.
    FreeIfOwn,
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
    /// `(path, buffer) -> buffer`, or a new string if there is no buffer
    ResolvePath,
    /// `(block, size) -> block`
    Resize,
    /// The same, but a failure frees the block.
    ResizeOrFree,
    /// `(block, count, size) -> block`
    ResizeArray,
    /// `(&block, count, size) -> error`
    ResizeArrayAt,
    /// `(block, size, extra) -> usable size`
    ResizeInPlace,
    /// `(block, size) -> block`, which is the same or null
    Expand,
    /// `(heap)`, with all its blocks
    DestroyHeap,
}

pub(super) struct Extension {
    /// It ends in a zero.
    pub(super) name: &'static str,
    pub(super) allocator: Allocator,
    pub(super) signature: Signature,
    /// A heap comes before the arguments of the signature.
    pub(super) takes_heap: bool,
    pub(super) wrapper: unsafe extern "C" fn(),
    /// The address of the allocator's function.
    pub(super) function: AtomicUsize,
}

pub(super) struct Family {
    pub(super) allocator: Allocator,
    /// The function that gives a block's usable size. It also shows which library has the family.
    pub(super) usable_size: Option<&'static CStr>,
    pub(super) extensions: &'static [&'static Extension],
}

macro_rules! family {
    ($allocator:ident, $usable_size:expr, $prefix:literal, takes_heap: $takes_heap:literal,
     $($signature:ident: $($name:ident),*;)*) => {
        Family {
            allocator: Allocator::$allocator,
            usable_size: $usable_size,
            extensions: &[$($({
                static EXTENSION: Extension = Extension {
                    name: concat!($prefix, stringify!($name), "\0"),
                    allocator: Allocator::$allocator,
                    signature: Signature::$signature,
                    takes_heap: $takes_heap,
                    wrapper: $name,
                    function: AtomicUsize::new(0),
                };

                /// Adds the extension and the return address to the caller's arguments. Those can
                /// fill every integer register, so these two travel as floating-point numbers.
                #[unsafe(naked)]
                unsafe extern "C" fn $name() {
                    #[cfg(target_arch = "x86_64")]
                    naked_asm!(
                        ".cfi_startproc", "lea rax, [rip + {0}]", "movq xmm0, rax",
                        "movq xmm1, [rsp]", "jmp {1}", ".cfi_endproc", sym EXTENSION, sym call,
                    );
                    #[cfg(target_arch = "aarch64")]
                    naked_asm!(
                        ".cfi_startproc", "adrp x9, {0}", "add x9, x9, :lo12:{0}", "fmov d0, x9",
                        "fmov d1, x30", "b {1}", ".cfi_endproc", sym EXTENSION, sym call,
                    );
                }
                &EXTENSION
            },)*)*],
        }
    };
}

macro_rules! prefixed_jemalloc {
    ($allocator:ident, $usable_size:literal, $prefix:literal) => {
        family! {
            $allocator, Some($usable_size), $prefix, takes_heap: false,
            Free: free, dallocx, sdallocx, free_sized, free_aligned_sized;
            Allocate: malloc, valloc, pvalloc, mallocx;
            AllocateArray: calloc;
            AllocateAligned: aligned_alloc, memalign;
            PosixMemalign: posix_memalign;
            Resize: realloc, rallocx;
            ResizeInPlace: xallocx;
        }
    };
}

/// The most extensions that a family has.
pub(super) const LARGEST_FAMILY: usize = 64;

pub(super) static FAMILIES: [Family; 7] = [
    family! {
        Malloc, None, "", takes_heap: false,
        Free: free_sized, free_aligned_sized, cfree, vfree;
        AllocateAligned: _aligned_malloc;
        CopyString: strdup, strndup;
        ResizeOrFree: reallocf;
        ResizeArrayAt: reallocarr;
    },
    family! {
        Jemalloc, Some(c"sallocx"), "", takes_heap: false,
        Free: dallocx, sdallocx;
        Allocate: mallocx;
        Resize: rallocx;
        ResizeInPlace: xallocx;
    },
    prefixed_jemalloc!(PrefixedJemalloc, c"je_sallocx", "je_"),
    prefixed_jemalloc!(RustJemalloc, c"_rjem_sallocx", "_rjem_"),
    family! {
        Tcmalloc, Some(c"tc_malloc_size"), "tc_", takes_heap: false,
        Free:
            free, free_sized, cfree, delete, delete_sized, delete_nothrow, delete_aligned,
            delete_sized_aligned, delete_aligned_nothrow, deletearray, deletearray_sized,
            deletearray_nothrow, deletearray_aligned, deletearray_sized_aligned,
            deletearray_aligned_nothrow;
        Allocate:
            malloc, malloc_skip_new_handler, valloc, pvalloc, new, new_nothrow, new_aligned,
            new_aligned_nothrow, newarray, newarray_nothrow, newarray_aligned,
            newarray_aligned_nothrow;
        AllocateArray: calloc;
        AllocateAligned: memalign;
        PosixMemalign: posix_memalign;
        Resize: realloc;
    },
    family! {
        Mimalloc, Some(c"mi_usable_size"), "mi_", takes_heap: false,
        Free: free, free_size, free_aligned, free_size_aligned;
        FreeIfOwn: cfree;
        Allocate:
            malloc, zalloc, malloc_small, zalloc_small, malloc_aligned, zalloc_aligned,
            malloc_aligned_at, zalloc_aligned_at, valloc, pvalloc, new, new_nothrow, new_aligned,
            new_aligned_nothrow;
        AllocateArray: calloc, mallocn, calloc_aligned, calloc_aligned_at, new_n;
        AllocateAligned: memalign, aligned_alloc;
        PosixMemalign: posix_memalign;
        CopyString: strdup, strndup, mbsdup;
        ResolvePath: realpath;
        Resize:
            realloc, rezalloc, realloc_aligned, realloc_aligned_at, rezalloc_aligned,
            rezalloc_aligned_at, new_realloc;
        ResizeOrFree: reallocf;
        ResizeArray:
            reallocn, reallocarray, recalloc, recalloc_aligned, recalloc_aligned_at,
            aligned_recalloc, aligned_offset_recalloc, new_reallocn;
        ResizeArrayAt: reallocarr;
        Expand: expand, _expand;
        DestroyHeap: heap_destroy;
    },
    family! {
        Mimalloc, Some(c"mi_usable_size"), "mi_heap_", takes_heap: true,
        Allocate:
            malloc, zalloc, malloc_small, malloc_aligned, malloc_aligned_at, zalloc_aligned,
            zalloc_aligned_at, alloc_new;
        AllocateArray: calloc, mallocn, calloc_aligned, calloc_aligned_at, alloc_new_n;
        CopyString: strdup, strndup;
        ResolvePath: realpath;
        Resize:
            realloc, rezalloc, realloc_aligned, realloc_aligned_at, rezalloc_aligned,
            rezalloc_aligned_at;
        ResizeOrFree: reallocf;
        ResizeArray: reallocn, recalloc, recalloc_aligned, recalloc_aligned_at;
    },
];

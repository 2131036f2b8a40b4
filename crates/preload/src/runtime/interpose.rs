//! Exporting a wrapper, and finding the function that it stands in front of.

use core::ffi::{CStr, c_char, c_void};
use core::marker::PhantomData;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use core::{mem, slice};

use crate::runtime::{late, late_lookup, tls};

/// Declares the next definition of functions: `static NAME: fn(A) -> R = c"symbol";`, with
/// `@ c"VERSION"` after the symbol where x86-64 has several.
macro_rules! next {
    ($($vis:vis static $name:ident: fn($($argument:ty),*) $(-> $result:ty)?
        = $symbol:literal $(@ $version:literal)?;)*) => {$(
        #[used]
        #[unsafe(link_section = "proftally_next")]
        $vis static $name: $crate::runtime::interpose::Next<
            unsafe extern "C" fn($($argument),*) $(-> $result)?
        > = $crate::runtime::interpose::Next::new($symbol, &[$($version)?]);
    )*};
}

/// Exports `$target` under a name, where `#[unsafe(no_mangle)]` will not do.
///
/// With `@ "VERSION"`, which `versions.map` must list, callers of older versions bypass it. With
/// `with_caller`, its fourth argument is the return address. A function with more arguments takes
/// `with_caller_as_float`, and gets the address as the bits of a last `f64`.
macro_rules! export {
    ($name:literal => $target:path) => {
        export!(@jump $name, $target, "", "");
    };
    ($name:literal => $target:path, with_caller) => {
        export!(@jump $name, $target, "mov rcx, [rsp]", "mov x3, x30");
    };
    ($name:literal => $target:path, with_caller_as_float) => {
        export!(@jump $name, $target, "movq xmm0, [rsp]", "fmov d0, x30");
    };
    ($name:literal @ $version:literal => $target:path) => {
        export!($name => $target);
        #[cfg(all(preloaded, target_arch = "x86_64"))]
        core::arch::global_asm!(concat!(".symver ", $name, ", ", $name, "@@@", $version));
    };
    (@jump $name:literal, $target:path, $x86_64:literal, $aarch64:literal) => {
        #[cfg(target_arch = "x86_64")]
        export!(@function $name, $target, $x86_64, "jmp {}");
        #[cfg(target_arch = "aarch64")]
        export!(@function $name, $target, $aarch64, "b {}");
    };
    (@function $name:literal, $target:path, $($line:literal),*) => {
        #[cfg(not(preloaded))]
        const _: () = _ = $target;
        #[cfg(preloaded)]
        core::arch::global_asm!(
            concat!(".text\n.p2align 4\n.globl ", $name, "\n.type ", $name, ", %function"),
            concat!($name, ":\n.cfi_startproc"),
            $($line,)*
            concat!(".cfi_endproc\n.size ", $name, ", . - ", $name),
            sym $target,
        );
    };
}

const RTLD_DEFAULT: isize = 0;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    pub(super) fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlvsym(handle: *mut c_void, name: *const c_char, version: *const c_char) -> *mut c_void;
}

// A child that uses musl loads this library too, and must be able to run with it.
#[cfg(preloaded)]
core::arch::global_asm!(".weak dlvsym, dladdr1, __register_atfork");

/// Whether the functions that only glibc has can be called.
pub(crate) fn has_glibc() -> bool {
    first_definition(c"gnu_get_libc_version") != 0
}

/// Lets a child that is built with AddressSanitizer start with this library in front.
#[cfg_attr(preloaded, unsafe(no_mangle))]
extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

/// A function of the libraries that were loaded after this one. See `next!`.
#[repr(C)]
pub(crate) struct Next<F> {
    address: AtomicUsize,
    pub(crate) name: &'static CStr,
    versions: &'static [&'static CStr],
    function: PhantomData<F>,
}

impl<F: Copy> Next<F> {
    pub(crate) const fn new(name: &'static CStr, versions: &'static [&'static CStr]) -> Self {
        Self { address: AtomicUsize::new(0), name, versions, function: PhantomData }
    }

    /// The function, which must exist.
    #[inline(always)]
    pub(crate) fn get(&self) -> F {
        self.find().expect("libc has it")
    }

    /// The function, if a library has it.
    #[inline(always)]
    pub(crate) fn find(&self) -> Option<F> {
        Self::function(self.address())
    }

    #[inline(always)]
    fn function(address: usize) -> Option<F> {
        // SAFETY: `next!` makes `F` a function pointer, of the type that the symbol has.
        (address != 0).then(|| unsafe { mem::transmute_copy(&address) })
    }

    /// The function, if it has been looked up.
    #[inline(always)]
    pub(crate) fn known(&self) -> Option<F> {
        Self::function(self.address.load(Relaxed))
    }

    /// Its address, or 0.
    #[inline(always)]
    pub(crate) fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.resolve(),
            address => address,
        }
    }

    #[cold]
    fn resolve(&self) -> usize {
        let version = self.versions.first().filter(|_| cfg!(target_arch = "x86_64") && has_glibc());
        let address = next_definition(self.name, version.copied());
        self.address.store(address, Relaxed);
        address
    }
}

/// Looks everything up now: later, that could clear the program's `dlerror` or be in a handler.
pub(crate) fn resolve_all() {
    for next in all_next() {
        next.address();
    }
}

/// The statics of `next!`.
pub(crate) fn all_next() -> &'static [Next<fn()>] {
    unsafe extern "C" {
        static __start_proftally_next: u8;
        static __stop_proftally_next: u8;
    }
    let first = (&raw const __start_proftally_next).cast::<Next<fn()>>();
    let count =
        ((&raw const __stop_proftally_next).addr() - first.addr()) / size_of::<Next<fn()>>();
    // SAFETY: the linker puts these two around the statics of `next!`, which share one layout.
    unsafe { slice::from_raw_parts(first, count) }
}

/// The address of the definition that a wrapper stands in front of, or 0.
pub(crate) fn next_definition(name: &CStr, version: Option<&CStr>) -> usize {
    if late::is_late() {
        late_lookup::in_libraries(name)
    } else {
        look_up(RTLD_NEXT, name, version)
    }
}

/// The address of the definition that the program uses, or 0.
pub(crate) fn first_definition(name: &CStr) -> usize {
    look_up(RTLD_DEFAULT, name, None)
}

/// Whether the program's calls of a function come to this library.
pub(crate) fn is_ours(name: &CStr) -> bool {
    let definition = first_definition(name) as u64;
    if late::is_late() {
        return !late_lookup::is_in_executable(definition);
    }
    own_code().contains(&definition)
}

pub(super) fn look_up(handle: isize, name: &CStr, version: Option<&CStr>) -> usize {
    // SAFETY: the handles are special or open ones, and the names are strings.
    tls::unrecorded(|| unsafe {
        let address = match version {
            Some(version) => dlvsym(handle as _, name.as_ptr(), version.as_ptr()),
            None => dlsym(handle as _, name.as_ptr()),
        };
        if address.is_null() {
            // A success clears the error, which the program must not find.
            dlsym(RTLD_DEFAULT as _, c"dlsym".as_ptr());
        }
        address.addr()
    })
}

/// The addresses of this library's code.
#[inline(always)]
pub(crate) fn own_code() -> core::ops::Range<u64> {
    unsafe extern "C" {
        static __ehdr_start: u8;
        static __start_proftally_next: u8;
    }
    // Every linker puts the code between the header and the writable data.
    &raw const __ehdr_start as u64..&raw const __start_proftally_next as u64
}

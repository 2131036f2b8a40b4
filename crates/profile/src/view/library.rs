//! Tells allocators, locks and the languages' standard libraries by their files and names.

use crate::{Frame, Location};

/// Allocators, locks and language runtimes, by the start of their file's name.
const LIBRARY_IMAGES: &[&str] = &[
    "[kernel",
    "[vdso]",
    "ld-2.",
    "ld-linux",
    "ld-musl",
    "libc.so",
    "libc-2.",
    "libc.musl",
    "libc++",
    "libgcc_s",
    "libheaptrack",
    "libjemalloc",
    "libmimalloc",
    "libproftally",
    "libpthread",
    "libstd-",
    "libstdc++",
    "libsysprof-memory",
    "libtcmalloc",
];

/// Rust's standard library, for a frame that has no source line. C++ programs use these names too.
const STANDARD_PREFIXES: &[&str] = &["std::", "core::", "alloc::"];

/// Other libraries by the start of a function's name, for code that is linked in or inlined.
const LIBRARY_PREFIXES: &[&str] = &[
    // Rust
    "hashbrown::",
    "parking_lot::",
    "parking_lot_core::",
    "lock_api::",
    "proftally_alloc::",
    "__rust_",
    "__rdl_",
    "__rustc::",
    // C and C++
    "std::",
    "__gnu_cxx::",
    "__gthread_",
    "__libc_",
    "__lll_",
    "__pthread_",
    "pthread_",
    "je_",
    "_rjem_",
    "tc_calloc",
    "tc_malloc",
    "tc_memalign",
    "tc_new",
    "tc_posix_memalign",
    "tc_pvalloc",
    "tc_realloc",
    "tc_valloc",
    "tcmalloc::",
    "mi_malloc",
    "mi_new",
    "MallocHook",
    // GLib
    "g_malloc",
    "g_realloc",
    "g_mutex_",
    "g_rec_mutex_",
    "g_rw_lock_",
    "g_cond_",
    // The locks of libuv, CPython and the JVM
    "uv_mutex_",
    "uv_rwlock_",
    "uv_cond_",
    "uv_sem_",
    "uv__sem_",
    "uv_thread_join",
    "PyThread_",
    "PyCOND_",
    "PyMUTEX_",
    "os::Platform",
    "PosixSemaphore::",
    "Mutex::Mutex",
    "Mutex::lock",
    "Monitor::Monitor",
    "Monitor::wait",
    // Go
    "runtime.",
    "sync.",
    "internal/",
];

const LIBRARY_FUNCTIONS: &[&str] = &[
    "aligned_alloc",
    "calloc",
    "malloc",
    "memalign",
    "mmap",
    "mmap64",
    "mprotect",
    "mremap",
    "posix_memalign",
    "realloc",
    "reallocarray",
    "strdup",
    "syscall",
    "valloc",
];

/// Where the sources of the standard libraries lie.
const LIBRARY_SOURCES: &[&str] = &[
    "/include/c++/",
    "/rustc/",
    "/src/recorded_allocator.rs",
    "/rust/deps/",
    "/rustlib/src/rust/",
    "library/alloc/src/",
    "library/core/src/",
    "library/std/src/",
];

/// Waits that are watched from outside also have the frames of OpenMP's runtime, and of a glibc
/// that is linked in. Most of its names are of the forms that C reserves.
pub(super) const WAITING_PREFIXES: &[&str] = &[
    "__",
    "_IO_",
    "_int_",
    "_dl_",
    "GOMP_",
    "gomp_",
    "omp_",
    "arena_get",
    "tcache_",
    "mtx_",
    "cnd_",
    "thrd_",
    "sem_wait",
    "sem_timedwait",
    "sem_clockwait",
    "do_futex_wait",
    "buffered_vfprintf",
];
pub(super) const WAITING_FUNCTIONS: &[&str] = &[
    "fclose",
    "fflush",
    "fgets",
    "flockfile",
    "fprintf",
    "fputc",
    "fputs",
    "fread",
    "free",
    "fwrite",
    "getc",
    "printf",
    "putc",
    "putchar",
    "puts",
    "rand",
    "random",
    "vfprintf",
];

pub(super) fn is_waiting_code(location: &Location, path: &str) -> bool {
    let function = location.frames.last().map_or("", |frame| &frame.function);
    path.contains("/libgomp")
        || WAITING_FUNCTIONS.contains(&function)
        || WAITING_PREFIXES.iter().any(|start| function.starts_with(start))
}

pub(super) fn is_library_image(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    LIBRARY_IMAGES.iter().any(|start| name.starts_with(start)) || path.contains("/lib/modules/")
}

/// The source file tells it even where an inlined function has only a short name.
/// `name` is the frame's function, as it is called without a tag.
pub(super) fn is_library(frame: &Frame, name: &str) -> bool {
    let file = frame.file.as_deref();
    file.is_some_and(|file| LIBRARY_SOURCES.iter().any(|part| file.contains(part)))
        || is_library_name(name, frame.line.is_none())
}

fn is_library_name(name: &str, may_be_rusts: bool) -> bool {
    is_library_name_or_of(name, may_be_rusts, &[])
}

/// `further` has the starts of more libraries' names.
pub(super) fn is_library_name_or_of(name: &str, may_be_rusts: bool, further: &[&str]) -> bool {
    let starts_with_any =
        |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_rusts = |name: &str| starts_with_any(name, STANDARD_PREFIXES);
    let has_prefix = |name: &str| {
        starts_with_any(name, LIBRARY_PREFIXES)
            || starts_with_any(name, further)
            || may_be_rusts && is_rusts(name)
    };
    if let Some(inside) = name.strip_prefix('<') {
        // Rust's `<Type as Trait>::method` is the user's if the type or the trait is.
        let outline = without_brackets(inside);
        let paths = outline.split('>').next().unwrap_or_default().split(' ');
        let paths = paths.map(|path| path.trim_start_matches(['&', '*', '[', '(']));
        let mut others = paths.filter(|path| path.contains("::") && !is_rusts(path)).peekable();
        return (may_be_rusts || others.peek().is_some()) && others.all(has_prefix);
    }
    if LIBRARY_FUNCTIONS.contains(&name) || name.starts_with("operator new") {
        return true;
    }
    // `#[global_allocator]` puts these into the user's own module.
    if name.contains("::__rust_alloc") || name.ends_with("::__rust_realloc") {
        return true;
    }
    // A C++ template's name starts with its return type, which says nothing of whose it is.
    let outline = without_brackets(name).replace("(anonymous namespace)", "");
    let path = outline.split('(').next().unwrap_or_default();
    let path = path.split_once("operator").map_or(path, |(owner, _)| owner);
    has_prefix(path.rsplit(' ').next().unwrap_or_default())
}

/// `name` without its `<...>` parts.
fn without_brackets(name: &str) -> String {
    let mut depth: usize = 0;
    let is_outside = |&c: &char| {
        let was_outside = depth == 0;
        match c {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        was_outside && depth == 0
    };
    name.chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::is_library_name;

    #[test]
    fn standard_libraries_are_told_from_the_users_code() {
        for library in [
            "operator new[](unsigned long)",
            "void std::vector<app::Row, std::allocator<app::Row> >::_M_realloc_insert<app::Row>(int)",
            "app::Row* std::__uninitialized_copy<false>::copy(app::Row*)",
            "std::map<int, int>::operator[](int const&)",
            "alloc::vec::Vec<T,A>::push",
            "<alloc::vec::Vec<app::Row> as core::clone::Clone>::clone",
            "<T as alloc::string::ToString>::to_string",
            "<alloc::raw_vec::RawVec<app::Row>>::grow_one",
            "app::__rust_alloc_zeroed",
            "sync.(*Mutex).Unlock",
        ] {
            assert!(is_library_name(library, true), "{library}");
        }
        for own in [
            "malloc_pool_get",
            "std::vector<int, std::allocator<int> > app::make<int>(std::string const&)",
            "app::Row::operator std::string() const",
            "(anonymous namespace)::build(std::string)",
            "<app::Row as core::clone::Clone>::clone",
            "<alloc::vec::Vec<T> as app::Encode>::encode",
            "<&app::Row as core::fmt::Display>::fmt",
            "main.(*Cache).Get",
        ] {
            assert!(!is_library_name(own, true), "{own}");
        }
    }

    #[test]
    fn a_source_file_outside_the_standard_library_outweighs_its_names() {
        let from = "<alloc::string::String as core::convert::From<app::Row>>::from";
        for own in ["core::load()", "alloc::get()", "tc_parse", from] {
            assert!(!is_library_name(own, false), "{own}");
        }
        for library in ["<hashbrown::raw::RawTable<T> as core::clone::Clone>::clone", "tc_newarray"]
        {
            assert!(is_library_name(library, false), "{library}");
        }
    }
}

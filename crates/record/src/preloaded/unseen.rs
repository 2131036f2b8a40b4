//! Says why a program cannot be seen from inside.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use memchr::memmem;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, elf};
use rustix::fs::{StatVfsMountFlags, getxattr, statvfs};
use rustix::process::{getgid, getuid};

use super::memory::map_program;

pub(super) const NOT_LOADED: &str = "it ended before the recorder was loaded, or could not load it or open this process's /proc entry";

/// The kernel follows no more interpreters than this either.
const MAX_SCRIPTS: usize = 5;

type Elf<'a> = ElfFile64<'a, NativeEndian>;

/// What is missed of the program at `path`, if its file tells.
pub(super) fn blind_spot_in_file(path: &Path, needs_malloc: bool) -> Option<String> {
    let bytes = map_program(&File::open(path).ok()?).ok()?;
    blind_spot(&Elf::parse(&*bytes).ok()?, needs_malloc)
}

/// Why nothing of `program` can be recorded, if its file tells.
pub(super) fn obstacle(program: &OsStr, needs_malloc: bool) -> Option<String> {
    let mut path = locate(program)?;
    for _ in 0..MAX_SCRIPTS {
        let bytes = File::open(&path).and_then(|file| map_program(&file)).ok();
        let Some(script) = bytes.as_ref().and_then(|bytes| bytes.strip_prefix(b"#!")) else {
            let in_file = || obstacle_in_file(bytes.as_ref()?, needs_malloc);
            return privilege(&path).map(String::from).or_else(in_file);
        };
        let interpreter = script.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
        path = OsStr::from_bytes(interpreter).into();
    }
    None
}

/// Why no allocation of the running program at this path in `/proc` can be recorded.
pub(super) fn obstacle_in_running(program: &Path) -> Option<String> {
    obstacle_in_file(&map_program(&File::open(program).ok()?).ok()?, true)
}

/// Why watching `program` from outside would show nothing of its waits either.
pub(super) fn obstacle_from_outside(program: &OsStr) -> Option<String> {
    if privilege(&locate(program)?).is_some() {
        let cause = obstacle(program, false)?;
        return Some(format!("{cause}, and the kernel hides it from other processes"));
    }
    parks_goroutines(program)
}

/// The obstacle, if `program` is all Go, whose threads do not sleep when its goroutines do.
pub(super) fn parks_goroutines(program: &OsStr) -> Option<String> {
    obstacle(program, false).filter(|cause| cause.ends_with(GO))
}

/// A line for the running program at this path in `/proc`, if its threads' sleeps miss its waits.
pub(super) fn blind_spot_from_outside(program: &str) -> Option<String> {
    let cause = blind_spot_in_file(program.as_ref(), false)?;
    Some(format!("{} was recorded only in part: {cause}", fs::read_link(program).ok()?.display()))
}

pub(crate) fn locate(program: &OsStr) -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|facts| facts.is_file() && facts.mode() & 0o111 != 0)
    };
    if program.as_bytes().contains(&b'/') {
        return Some(program.into()).filter(is_program);
    }
    env::split_paths(&env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(is_program)
}

fn privilege(path: &Path) -> Option<&'static str> {
    let facts = fs::metadata(path).ok()?;
    if statvfs(path).ok()?.f_flag.contains(StatVfsMountFlags::NOSUID) {
        None
    } else if facts.mode() & libc::S_ISUID != 0 && facts.uid() != getuid().as_raw() {
        Some("it is setuid, so the dynamic linker ignores LD_PRELOAD")
    } else if facts.mode() & libc::S_ISGID != 0 && facts.gid() != getgid().as_raw() {
        Some("it is setgid, so the dynamic linker ignores LD_PRELOAD")
    } else if !getuid().is_root() && getxattr(path, "security.capability", &mut [0; 64]).is_ok() {
        Some("it has file capabilities, so the dynamic linker ignores LD_PRELOAD")
    } else {
        None
    }
}

fn obstacle_in_file(bytes: &[u8], needs_malloc: bool) -> Option<String> {
    if let [0x7f, b'E', b'L', b'F', 1, ..] = bytes {
        return Some("it is a 32-bit program, and the recorder is a 64-bit library".into());
    }
    let file = Elf::parse(bytes).ok()?;
    let machine = if cfg!(target_arch = "aarch64") { elf::EM_AARCH64 } else { elf::EM_X86_64 };
    if file.elf_header().e_machine(NativeEndian) != machine {
        return Some("it is built for another processor".into());
    }
    let mut headers = file.elf_program_headers().iter();
    match headers.find_map(|header| header.interpreter(NativeEndian, bytes).ok()?) {
        // The dynamic linker itself, run as a command.
        None if defines(&file, "_rtld_global") => None,
        None if is_go(&file) => Some(format!("it is statically linked, and {GO}")),
        None => Some("it is statically linked, so no library can be loaded into it".into()),
        Some(linker) if memmem::find(linker, b"musl").is_some() => {
            Some("it uses musl, and the recorder needs glibc".into())
        }
        Some(_) => sanitizer(&file)
            .or_else(|| (needs_malloc && defines(&file, "malloc")).then(|| OWN_MALLOC.into())),
    }
}

const GO: &str = "Go allocates and locks without libc; give the tool one of Go's own profiles";
const OWN_MALLOC: &str = "it has a built-in allocator, whose malloc comes before the recorder's";

fn blind_spot(file: &Elf<'_>, needs_malloc: bool) -> Option<String> {
    if is_go(file) {
        return Some(GO.into());
    }
    if !needs_malloc {
        return None;
    }
    if defines(file, "malloc") {
        return Some(OWN_MALLOC.into());
    }
    // Their messages give them away even in a stripped program.
    let constants = file.section_by_name(".rodata")?.data().ok()?;
    let marks = [("<", "jemalloc", ">: "), ("", "mimalloc", ": warning: ")];
    // CPython has carried mimalloc since 3.13, and the recorder tells whether it is in use.
    let is_python = defines(file, "Py_Initialize");
    let (_, name, _) = marks.into_iter().find(|&(before, name, after)| {
        !(is_python && name == "mimalloc")
            && memmem::find(constants, [before, name, after].concat().as_bytes()).is_some()
    })?;
    let mut cause =
        format!("it has a built-in allocator ({name}); only its calls of malloc itself are seen");
    if memmem::find(constants, b"/rustc/").is_some() {
        cause += "; to see all, wrap its #[global_allocator] in proftally_alloc::Recorded";
    }
    Some(cause)
}

fn sanitizer(file: &Elf<'_>) -> Option<String> {
    let name = file.dynamic_symbols().find_map(|symbol| match symbol.name_bytes().ok()? {
        b"__asan_init" => Some("AddressSanitizer"),
        b"__hwasan_init" => Some("HWAddressSanitizer"),
        b"__msan_init" => Some("MemorySanitizer"),
        b"__tsan_init" => Some("ThreadSanitizer"),
        b"__lsan_init" => Some("LeakSanitizer"),
        _ => None,
    })?;
    Some(format!("it is built with {name}, which takes over the functions that the recorder wraps"))
}

fn is_go(file: &Elf<'_>) -> bool {
    file.section_by_name(".go.buildinfo").is_some()
}

fn defines(file: &Elf<'_>, name: &str) -> bool {
    file.dynamic_symbols().any(|symbol| symbol.name() == Ok(name) && !symbol.is_undefined())
}

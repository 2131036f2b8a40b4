//! Says why a program cannot be seen from inside.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs};

use memchr::memmem;
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{NativeEndian, Object, ObjectSection, ObjectSymbol, elf};
use proftally_preload::layout::{BlindSpot, Entry, Launch};
use rustix::fs::{StatVfsMountFlags, getxattr, statvfs};
use rustix::process::{getgid, getuid};

use super::memory::map_program;
use super::programs::Program;

pub(super) const NOT_LOADED: &str = "it ended before the recorder was loaded, or could not load it or open this process's /proc entry";

/// The kernel follows no more interpreters than this either.
const MAX_SCRIPTS: usize = 5;

type Elf<'a> = ElfFile64<'a, NativeEndian>;

/// A line for each program that ran and is missing from the recording, wholly or in part.
///
/// Before the end, a program that has not answered for no known cause may only be starting.
pub(super) fn survey(programs: &[Program<'_>], needs_malloc: bool, is_end: bool) -> Vec<String> {
    let mut runs = BTreeMap::<_, u64>::new();
    for launch in unanswered_launches(programs) {
        let cause = match launch.obstacle {
            Launch::CLEARED_ENVIRONMENT => "its environment was cleared",
            Launch::OTHER_RECORDING => {
                "another recording of the same kind was started inside this one, and has its events"
            }
            Launch::OUT_OF_REACH => {
                "it cannot reach this process through /proc, as after a change of user or namespace"
            }
            _ => NOT_LOADED,
        };
        *runs.entry((OsStr::from_bytes(launch.bytes(0)), cause)).or_default() += 1;
    }
    let mut lines = Vec::new();
    for ((path, cause), runs) in runs {
        let cause = obstacle(path, false).unwrap_or(cause.into());
        if !is_end && cause == NOT_LOADED {
            continue;
        }
        let runs = if runs > 1 && is_end { format!(" ({runs} runs)") } else { String::new() };
        lines.push(format!("{} was not recorded{runs}: {cause}", path.display()));
    }

    let mut causes_by_path = BTreeMap::<_, BTreeSet<_>>::new();
    for program in programs {
        let causes = program.entries::<BlindSpot>().filter_map(|spot| describe(spot));
        causes_by_path.entry(program.record.bytes(0)).or_default().extend(causes);
    }
    for (path, causes) in causes_by_path {
        let path = Path::new(OsStr::from_bytes(path));
        let bytes = File::open(path).and_then(|file| map_program(&file)).ok();
        let in_file = bytes.and_then(|bytes| blind_spot(&Elf::parse(&*bytes).ok()?, needs_malloc));
        for cause in causes.into_iter().chain(in_file.as_deref()) {
            lines.push(format!("{} was recorded only in part: {cause}", path.display()));
        }
    }
    lines
}

/// The attempts to run a program after which no recorded program began in that process.
///
/// Several processes can have one pid, so each program answers only one launch: the latest before it.
fn unanswered_launches<'a>(programs: &[Program<'a>]) -> Vec<&'a Entry<Launch>> {
    let new_programs = programs.iter().filter(|program| program.record.is_new_program != 0);
    // A parent outside a pid namespace knows its child by the outer pid.
    let mut by_pid = BTreeSet::new();
    for Program { record, number, .. } in new_programs {
        by_pid.extend([(record.pid, *number), (record.outer_pid, *number)]);
    }
    let mut launches: Vec<_> = programs.iter().flat_map(Program::entries::<Launch>).collect();
    launches.sort_by_key(|launch| Reverse(launch.after_process));
    let mut unanswered = Vec::new();
    for launch in launches {
        let pid = launch.pid.load(Relaxed);
        if pid == 0 {
            continue;
        }
        let later = (pid, launch.after_process.saturating_add(1))..=(pid, u64::MAX);
        match by_pid.range(later).next().copied() {
            Some(answer) => _ = by_pid.remove(&answer),
            None => unanswered.push(launch),
        }
    }
    unanswered
}

fn describe(spot: &BlindSpot) -> Option<&'static str> {
    match spot.cause {
        BlindSpot::PYTHON_MIMALLOC => Some(
            "CPython takes its objects from its built-in mimalloc; set PYTHONMALLOC=malloc to \
             count them, which a free-threaded build does not allow",
        ),
        BlindSpot::ALLOCATOR_FUNCTIONS => {
            Some("mprotect was refused, so its allocator's own functions could not be wrapped")
        }
        _ => None,
    }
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
    let bytes = map_program(&File::open(program).ok()?).ok()?;
    let cause = blind_spot(&Elf::parse(&*bytes).ok()?, false)?;
    Some(format!("{} was recorded only in part: {cause}", fs::read_link(program).ok()?.display()))
}

fn locate(program: &OsStr) -> Option<PathBuf> {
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
    Some(format!("it has a built-in allocator ({name}); only its calls of malloc itself are seen"))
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

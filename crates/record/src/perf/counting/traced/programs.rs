//! Recognises the programs that tracing would harm.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use foldhash::HashMap;
use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};
use proftally_capture::TaskId;
use rustix::fs::{StatVfsMountFlags, getxattr, statvfs};

use crate::perf::counting::procfs;
use crate::proc_fields::Fields;

/// The program waits while a section is searched, so larger ones are not.
const LARGEST_SECTION: u64 = 16 << 20;
/// Symbols and libraries that bring LeakSanitizer, which is part of AddressSanitizer.
const SANITIZER_NAMES: [&str; 7] = [
    "__asan_init\0",
    "__lsan_init\0",
    "__hwasan_init\0",
    "libasan.so",
    "liblsan.so",
    "libhwasan.so",
    "libclang_rt.asan",
];

/// Why a program must not be traced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    /// It is set-id or has file capabilities, or it is unreadable and so may be either.
    Privileges,
    /// LeakSanitizer traces the program's threads at exit, and a thread has only one tracer.
    Sanitizer,
    /// It calls `ptrace`, which it cannot do on children that we trace.
    Debugger,
}

#[derive(Default)]
pub(super) struct Programs {
    /// By device, inode and time of change.
    known: HashMap<(u64, u64, i64, i64), Option<Obstacle>>,
}

impl Programs {
    pub(super) fn obstacle(&mut self, task: TaskId) -> Option<Obstacle> {
        let path = format!("/proc/{}/exe", task.pid);
        let file = match fs::metadata(&path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
                return Some(Obstacle::Privileges);
            }
            Err(_) => return None,
        };
        if gains_privileges(&path, &file, &Fields::status(task.tid)?)? {
            return Some(Obstacle::Privileges);
        }
        let preloads_sanitizer =
            |variable: &Vec<u8>| variable.starts_with(b"LD_PRELOAD=") && names_sanitizer(variable);
        if procfs::strings(task, "environ").iter().any(preloads_sanitizer) {
            return Some(Obstacle::Sanitizer);
        }
        let key = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        *self.known.entry(key).or_insert_with(|| search_program(&path))
    }
}

fn gains_privileges(path: &str, file: &Metadata, status: &Fields) -> Option<bool> {
    let ((user, effective_user), (group, effective_group)) =
        (status.ids("Uid")?, status.ids("Gid")?);
    if user != effective_user || group != effective_group {
        return Some(true);
    }
    let has_mode = |bits: libc::mode_t| file.mode() & bits == bits;
    let sets_user = has_mode(libc::S_ISUID) && file.uid() != user;
    let sets_group = has_mode(libc::S_ISGID | libc::S_IXGRP) && file.gid() != group;
    let has_capabilities =
        user != 0 && getxattr(path, "security.capability", &mut [0_u8; 64]).is_ok();
    if !(sets_user || sets_group || has_capabilities) || status.number("NoNewPrivs") == Some(1) {
        return Some(false);
    }
    Some(!statvfs(path).ok()?.f_flag.contains(StatVfsMountFlags::NOSUID))
}

fn search_program(path: &str) -> Option<Obstacle> {
    let file = ReadCache::new(File::open(path).ok()?);
    let elf = object::File::parse(&file).ok()?;
    let section = |name| {
        let section = elf.section_by_name(name).filter(|section| section.size() <= LARGEST_SECTION);
        section.and_then(|section| section.data().ok()).unwrap_or_default()
    };
    let string_tables = [section(".dynstr"), section(".strtab")];
    // A stripped program with the sanitizer linked into it still has the sanitizer's messages.
    let has_sanitizer = string_tables.into_iter().any(names_sanitizer)
        || (elf.section_by_name(".strtab").is_none()
            && memmem::find(section(".rodata"), b"LeakSanitizer has encountered").is_some());
    if has_sanitizer {
        return Some(Obstacle::Sanitizer);
    }
    string_tables.into_iter().any(names_ptrace).then_some(Obstacle::Debugger)
}

fn names_sanitizer(text: &[u8]) -> bool {
    SANITIZER_NAMES.iter().any(|name| memmem::find(text, name.as_bytes()).is_some())
}

/// A linker stores `ptrace` as the end of a longer name where it can, and Go calls it `syscall.ptrace`.
fn names_ptrace(table: &[u8]) -> bool {
    let mut matches = memmem::find_iter(table, b"ptrace\0");
    matches.any(|start| !table[..start].last().is_some_and(u8::is_ascii_alphanumeric))
}

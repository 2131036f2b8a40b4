//! The names of system calls, whose numbers differ between architectures.

use std::fs::File;
use std::io::Read;

use proftally_capture::TaskId;
#[cfg(target_arch = "aarch64")]
use syscalls::arm::Sysno as Narrow;
#[cfg(not(target_arch = "aarch64"))]
use syscalls::x86::Sysno as Narrow;

use super::procfs::{self, Call};

/// `None` for a call that is newer than the table.
pub(super) fn name(number: u32, is_narrow: bool) -> Option<&'static str> {
    let number = number as usize;
    if is_narrow {
        Narrow::new(number).map(|call| call.name())
    } else {
        syscalls::Sysno::new(number).map(|call| call.name())
    }
}

/// Whether the thread belongs to a 32-bit program on a 64-bit kernel.
pub(super) fn is_narrow(task: TaskId, call: &Call) -> bool {
    const ELF_CLASS_32: [u8; 5] = *b"\x7fELF\x01";
    let has_narrow_programs = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    if !has_narrow_programs || call.stack_pointer.max(call.instruction_pointer) > u32::MAX.into() {
        return false;
    }
    let mut start = [0; 5];
    let read = File::open(procfs::path(task, "exe")).and_then(|mut exe| exe.read_exact(&mut start));
    read.is_ok() && start == ELF_CLASS_32
}

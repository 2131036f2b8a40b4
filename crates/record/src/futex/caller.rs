//! Tells whose code made a `futex` call.

use std::fs;

use proftally_capture::TaskId;
use proftally_capture::proc_maps::{Region, regions};

use super::descriptor::address_in_descriptor;
use crate::outside::{kernel, procfs};

/// The end of libc's `syscall`: it moves its last argument into place, and enters the kernel.
const END_OF_SYSCALL_FUNCTION: &[u8] = if cfg!(target_arch = "aarch64") {
    // mov x6, x7; svc #0
    &[0xe6, 0x03, 0x07, 0xaa, 0x01, 0x00, 0x00, 0xd4]
} else {
    // mov r9, [rsp + 8]; syscall
    &[0x4c, 0x8b, 0x4c, 0x24, 0x08, 0x0f, 0x05]
};

const GLIBC: [&str; 4] = ["libc.so.6", "libc-2.", "libpthread.so.0", "libpthread-2."];
const DYNAMIC_LINKERS: [&str; 2] = ["ld-linux", "ld-2."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Caller {
    /// glibc, or a static program with glibc, in which only names could tell glibc from the rest.
    MaybeGlibc,
    /// GCC's OpenMP runtime.
    Libgomp,
    Other,
}

impl Caller {
    /// `code` is the address after the instruction that entered the kernel.
    pub(super) fn at(task: TaskId, code: u64) -> Self {
        let mut before = [0; END_OF_SYSCALL_FUNCTION.len()];
        let start = code.saturating_sub(before.len() as u64);
        if kernel::read_memory(task, start, &mut before) == END_OF_SYSCALL_FUNCTION {
            return Self::Other;
        }
        let maps = fs::read(procfs::path(task, "maps")).unwrap_or_default();
        let Some(region) = regions(&maps).find(|region| region.range.contains(&code)) else {
            return Self::Other;
        };
        let is_static = || !regions(&maps).any(|region| is_one_of(&region, &DYNAMIC_LINKERS));
        if is_one_of(&region, &["libgomp"]) {
            Self::Libgomp
        } else if is_one_of(&region, &GLIBC) || is_static() && address_in_descriptor(task).is_some()
        {
            Self::MaybeGlibc
        } else {
            Self::Other
        }
    }
}

fn is_one_of(region: &Region<'_>, starts_of_names: &[&str]) -> bool {
    let name = region.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    starts_of_names.iter().any(|start| name.starts_with(start.as_bytes()))
}

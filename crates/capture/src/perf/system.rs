//! The records that describe tasks and their address spaces.

use super::record::{self, Mode, Record};
use crate::fields::until_nul;
use crate::{Map, Symbols, Task, TaskId};

/// On `COMM`: the name comes from an exec. On `FORK`: perf made the record up for a task that was
/// already running, whose maps are no longer its parent's.
const MISC_EXEC: u16 = 1 << 13;
const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;
const KSYMBOL_UNREGISTER: u16 = 1;

pub(super) const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };

/// `COMM`, `FORK` or `EXIT`.
pub(super) fn task<'a>(record: &Record<'a>) -> Option<Task<'a>> {
    let mut body = record.body();
    let is_exec = record.misc & MISC_EXEC != 0;
    if record.kind == record::COMM {
        let task = TaskId { pid: body.i32()?, tid: body.i32()? };
        let name = until_nul(body.rest());
        return Some(if is_exec { Task::Exec(task, name) } else { Task::Name(task, name) });
    }
    let (pid, ppid, tid, ptid) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
    let task = TaskId { pid, tid };
    Some(match record.kind {
        record::EXIT => Task::End(task),
        _ if is_exec && pid != ppid => Task::Start { task, parent: NO_TASK },
        _ => Task::Start { task, parent: TaskId { pid: ppid, tid: ptid } },
    })
}

/// `MMAP` or `MMAP2`.
pub(super) fn map<'a>(record: &Record<'a>) -> Option<Map<'a>> {
    let mut body = record.body();
    let (pid, _tid) = (body.i32()?, body.i32()?);
    let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let (mut build_id, mut inode) = (&[][..], 0);
    if record.kind == record::MMAP2 {
        if record.misc & MISC_MMAP_BUILD_ID != 0 {
            build_id = body.at(4).bytes(body.at(0).u8()?.min(20).into())?;
        } else {
            inode = body.at(8).u64()?;
        }
        body.bytes(32)?;
    }
    let path = until_nul(body.rest());
    let is_kernel = record.mode() == Mode::Kernel;
    // Where the kernel hides its addresses, perf writes an empty map for all of it.
    let is_hidden = is_kernel && length == 0 && path.starts_with(b"[kernel.kallsyms]");
    let end = if is_hidden { u64::MAX } else { start.saturating_add(length) };
    Some(Map { build_id, inode, ..Map::new((!is_kernel).then_some(pid), start..end, offset, path) })
}

/// Whether a map is of use: a stack walk takes any mapped address for code.
pub(super) fn maps_host_code(map: &Record<'_>) -> bool {
    map.misc & MISC_MMAP_DATA == 0 && !map.is_from_guest()
}

/// `KSYMBOL`: code that the kernel generated, such as a BPF program. perf makes each an image.
/// The map is empty when the code goes away.
pub(super) fn generated_code<'a>(record: &Record<'a>) -> Option<Map<'a>> {
    let mut body = record.body();
    let (start, length, _kind, flags) = (body.u64()?, body.u32()?, body.u16()?, body.u16()?);
    let length = if flags & KSYMBOL_UNREGISTER == 0 { length } else { 0 };
    Some(Map::new(None, start..start.saturating_add(length.into()), 0, until_nul(body.rest())))
}

/// `HEADER_BUILD_ID`, or an entry of the feature, which has the same layout.
pub(super) fn build_id<'a>(misc: u16, body: &'a [u8]) -> Option<Symbols<'a>> {
    let (field, path) = body.get(4..)?.split_first_chunk::<24>()?;
    let size = if misc & MISC_BUILD_ID_SIZE != 0 { field[20].min(20) } else { 20 };
    Some(Symbols::BuildId { path: until_nul(path), id: &field[..size.into()] })
}

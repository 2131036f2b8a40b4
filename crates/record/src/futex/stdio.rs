//! The locks of glibc's streams.

use std::fs;

use proftally_capture::TaskId;
use proftally_capture::proc_maps::regions;

use super::glibc::Surroundings;
use super::owner::RecordedOwner;
use crate::outside::{kernel, procfs};

/// Offsets in `FILE`, which are part of glibc's ABI.
const FILENO: usize = 112;
const LOCK: usize = 136;
const FILE_SIZE: usize = LOCK + 8;
/// The upper half of a stream's first word.
const MAGIC: u32 = 0xfbad;

/// A stream that was opened shares an allocation with its lock, which lies this near after it.
const NEAR: u64 = 512;
/// The standard streams are in the data of glibc's file. A static program's can be large.
const MOST_DATA: u64 = 1 << 20;

/// The address of the stream that points at this lock.
pub(super) fn stream_with_lock(task: TaskId, lock: u64) -> Option<u64> {
    // The nearer search serves a stream at the start of a mapping.
    let before = |distance: u64| search(task, lock.saturating_sub(distance), lock, lock);
    before(NEAR / 2).or_else(|| before(NEAR)).or_else(|| standard_stream(task, lock))
}

/// The lock of a standard stream is in the zeroed data, which follows the stream itself.
fn standard_stream(task: TaskId, lock: u64) -> Option<u64> {
    let maps = fs::read(procfs::path(task, "maps")).ok()?;
    let mut data = None;
    for region in regions(&maps) {
        let follows_data = data.as_ref().is_some_and(|&(_, end)| end == region.range.start);
        if region.inode != 0 {
            data = region.is_writable.then_some((region.range.start, region.range.end));
        } else if !follows_data {
            data = None;
        }
        if region.range.contains(&lock) {
            let (start, end) = data?;
            return search(task, start.max(end.saturating_sub(MOST_DATA)), end, lock);
        }
    }
    None
}

fn search(task: TaskId, start: u64, end: u64, lock: u64) -> Option<u64> {
    let mut buffer = vec![0; (end - start) as usize];
    let bytes = kernel::read_memory(task, start, &mut buffer);
    let mut candidates = bytes.windows(FILE_SIZE).enumerate().step_by(8);
    candidates.find(|(_, file)| has_lock(file, lock)).map(|(offset, _)| start + offset as u64)
}

fn has_lock(file: &[u8], lock: u64) -> bool {
    file.get(LOCK..FILE_SIZE) == Some(&lock.to_ne_bytes()[..])
        && file.first_chunk().is_some_and(|&flags| u32::from_ne_bytes(flags) >> 16 == MAGIC)
}

/// Such as `stdio lock of stdout`. `None` if the memory no longer holds that stream.
pub(super) fn name_of_lock(task: TaskId, stream: u64, lock: u64) -> Option<String> {
    let mut buffer = [0; FILE_SIZE];
    let file =
        Some(kernel::read_memory(task, stream, &mut buffer)).filter(|it| has_lock(it, lock))?;
    let name = match i32::from_ne_bytes(*file[FILENO..].first_chunk()?) {
        0 => "stdin".to_owned(),
        1 => "stdout".to_owned(),
        2 => "stderr".to_owned(),
        descriptor => match fs::read_link(procfs::path(task, &format!("fd/{descriptor}"))) {
            Ok(path) => path.display().to_string(),
            Err(_) => "a stream with no file".to_owned(),
        },
    };
    Some(format!("stdio lock of {name}"))
}

/// `_IO_lock_t` has the futex, a count, and the descriptor of the thread that holds it.
pub(super) fn owner(task: TaskId, lock: &Surroundings) -> Option<RecordedOwner> {
    RecordedOwner::with_descriptor(task, lock.long(8))
}

//! The anonymous addresses of a process that are known not to be an allocator's.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use object::NativeEndian;
use object::elf::{FileHeader64, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use proftally_capture::TaskId;
use proftally_preload::layout::Row;
use proftally_preload::layout::allocations::OwnRange;

use super::smaps::Area;
use crate::futex::descriptor::address_in_descriptor;
use crate::outside::kernel::read_memory;
use crate::preloaded::programs::Program;
use crate::target::processes;

/// glibc's descriptor of a thread ends within so many bytes of any address in it.
const DESCRIPTOR_SIZE: u64 = 2560;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    Mapping,
    Stack,
    Statics,
}

/// Ranges that do not overlap: by their start, with their end.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<u64, (u64, Use)>);

impl Claims {
    pub(super) fn of(program: &Program<'_>, areas: &[Area<'_>]) -> Self {
        let (mut claims, pid) = (Self::default(), program.outer_pid());
        claims.add_mappings(program);
        claims.add_statics(pid, areas);
        claims.add_stacks(pid, areas);
        claims
    }

    /// The parts of `range` that are claimed, from the highest down.
    pub(super) fn within(&self, range: &Range<u64>) -> impl Iterator<Item = (Range<u64>, Use)> {
        let Range { start: low, end: high } = *range;
        let claims = self.0.range(..high).rev().take_while(move |(_, (end, _))| *end > low);
        claims.map(move |(&start, &(end, purpose))| (start.max(low)..end.min(high), purpose))
    }

    /// Replaces whatever was said of these addresses.
    fn set(&mut self, range: Range<u64>, purpose: Option<Use>) {
        if range.is_empty() {
            return;
        }
        while let Some((&start, &(end, earlier))) = self.0.range(..range.end).next_back()
            && end > range.start
        {
            self.0.remove(&start);
            if start < range.start {
                self.0.insert(start, (range.start, earlier));
            }
            if end > range.end {
                self.0.insert(range.end, (end, earlier));
            }
        }
        self.0.extend(purpose.map(|purpose| (range.start, (range.end, purpose))));
    }

    fn add_mappings(&mut self, program: &Program<'_>) {
        let mut changes = Vec::new();
        for row in program.entries::<Row<OwnRange>>() {
            let [mapped, unmapped] = [&row.values.mapped, &row.values.unmapped];
            let [mapped, unmapped] = [mapped.load(Relaxed), unmapped.load(Relaxed)];
            let purpose = (mapped > unmapped).then_some(Use::Mapping);
            changes.push((mapped.max(unmapped), row.key.start..row.key.end, purpose));
        }
        changes.sort_unstable_by_key(|&(number, ..)| number);
        for (_, range, purpose) in changes {
            self.set(range, purpose);
        }
    }

    /// A module's variables that start as zeros follow the last region of its file.
    fn add_statics(&mut self, pid: i32, areas: &[Area<'_>]) {
        for (position, pair) in areas.windows(2).enumerate() {
            let (data, zeros) = (&pair[0].region, &pair[1].region);
            if data.inode == 0 || zeros.inode != 0 || data.range.end != zeros.range.start {
                continue;
            }
            let regions = areas[..=position].iter().rev().map(|area| &area.region);
            let first = regions.filter(|it| it.inode == data.inode).find(|it| it.offset == 0);
            if data.is_writable
                && let Some(end) = first.and_then(|first| end_of_module(pid, first.range.start))
            {
                self.set(zeros.range.start..end, Some(Use::Statics));
            }
        }
    }

    /// A stack that glibc made reaches from its guard up to the thread's descriptor.
    fn add_stacks(&mut self, pid: i32, areas: &[Area<'_>]) {
        for thread in processes::threads(pid).into_iter().filter(|thread| thread.tid != pid) {
            let Some(descriptor) = address_in_descriptor(thread) else { continue };
            let position = areas.partition_point(|area| area.region.range.end <= descriptor);
            let Some([below, stack]) = areas.get(position.saturating_sub(1)..=position) else {
                continue;
            };
            let (below, stack) = (&below.region, &stack.region.range);
            let has_guard = !below.is_readable && below.range.end == stack.start;
            if has_guard || stack.end - descriptor <= DESCRIPTOR_SIZE {
                self.set(stack.start..page_end(descriptor), Some(Use::Stack));
            }
        }
    }
}

/// Where the ELF module whose header lies at `start` ends.
fn end_of_module(pid: i32, start: u64) -> Option<u64> {
    // Words give the header its alignment.
    let mut buffer = [0_u64; 512];
    let buffer = object::bytes_of_slice_mut(&mut buffer);
    let bytes = read_memory(TaskId { pid, tid: pid }, start, buffer);
    let header = FileHeader64::<NativeEndian>::parse(bytes).ok()?;
    let segments = header.program_headers(NativeEndian, bytes).ok()?.iter();
    let mut loaded = segments.filter(|segment| segment.p_type(NativeEndian) == PT_LOAD);
    let (first, last) = (loaded.next()?, loaded.next_back()?);
    let end = last.p_vaddr(NativeEndian).checked_add(last.p_memsz(NativeEndian))?;
    let size = end.checked_sub(first.p_vaddr(NativeEndian))?;
    Some(page_end(start.checked_add(size)?))
}

fn page_end(address: u64) -> u64 {
    address.checked_next_multiple_of(rustix::param::page_size() as u64).unwrap_or(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_agree_with_an_array_of_addresses() {
        let (mut claims, mut expected, mut random) = (Claims::default(), [None; 100], 1_u64);
        for step in 0..2000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let [a, b] = [(random >> 50) % 101, (random >> 30) % 101];
            let purpose = [None, Some(Use::Mapping), Some(Use::Stack)][step % 3];
            claims.set(a.min(b)..a.max(b), purpose);
            expected[a.min(b) as usize..a.max(b) as usize].fill(purpose);
            let mut found = [None; 100];
            for (range, purpose) in claims.within(&(10..90)) {
                found[range.start as usize..range.end as usize].fill(Some(purpose));
            }
            assert_eq!(found[10..90], expected[10..90]);
            assert_eq!((found[9], found[90]), (None, None));
        }
    }
}

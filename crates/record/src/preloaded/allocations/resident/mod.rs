//! Finds out what the largest process has in memory when it is fullest.
//!
//! A look reads only the resident size. If that is a new high, it goes on to the process's regions.

mod claims;
mod smaps;

use std::fs::{self, File};
use std::time::Duration;

use proftally_preload::layout::allocations::{Heap, TooManyOwnRanges};

use crate::preloaded::looks::Looker;
use crate::preloaded::programs::{ProcessId, Program};
use crate::target::now;
use crate::{Progress, Recording, Resident, Run};
use claims::{Claims, Use};
use smaps::Area;

/// A new high is worth the closer look if it adds this part to the last.
const GROWTH_DIVISOR: u64 = 64;
const SHARED_MEMORY: [&[u8]; 4] = [b"/dev/zero", b"/dev/shm/", b"/SYSV", b"/memfd:"];

pub(super) struct Fullest {
    progress: Progress,
    is_attached: bool,
    follows_frees: bool,
    /// Blocks from before the window are not followed.
    begins_late: bool,
    first_process: Option<ProcessId>,
    has_several: bool,
    /// What `statm` said at the last closer look. It can lag behind the sum of the regions.
    size: u64,
    opened: Option<u64>,
    /// The first look at the process that is fullest now.
    first: Option<Resident>,
    /// The time and the size of each high of this period, without the recorder's part.
    highs: Vec<(u64, u64)>,
}

impl Fullest {
    pub(super) fn new(run: &Run, follows_frees: bool) -> Self {
        Self {
            follows_frees,
            progress: run.progress.clone(),
            is_attached: run.is_attached(),
            begins_late: run.delay.is_some() && !run.heap.follows_earlier,
            first_process: None,
            has_several: false,
            size: 0,
            opened: None,
            first: None,
            highs: Vec::new(),
        }
    }

    fn late_rise(&self) -> Option<u64> {
        let (&(start, _), &(_, highest)) = (self.highs.first()?, self.highs.last()?);
        let middle = start.midpoint(now());
        let &(_, then) = self.highs.iter().rfind(|&&(time, _)| time <= middle)?;
        Some(highest.saturating_sub(then))
    }

    fn examine(&self, program: &Program<'_>) -> Option<Resident> {
        // A process has no heap before its first recorded allocation.
        let none = self.follows_frees.then_some(0);
        let live = || program.entries::<Heap>().map(|heap| heap.live_in_blocks()).max().or(none);
        let (pid, live_before) = (program.outer_pid(), live());
        let text = fs::read(format!("/proc/{pid}/smaps")).ok()?;
        let live = live_before.zip(live()).map(|(before, after)| before.midpoint(after));
        let mut resident = split(program, &smaps::areas(&text))?;
        let is_inherited = self.is_attached || program.record.is_new_program == 0;
        resident.has_older_blocks = is_inherited || self.begins_late;
        resident.has_older_mappings =
            is_inherited || program.entries::<TooManyOwnRanges>().next().is_some();
        resident.time = Duration::from_nanos(now().saturating_sub(self.opened?));
        Some(Resident { pid: program.process.pid, live, ..resident })
    }
}

impl Looker for Fullest {
    /// While the kernel adds up a region, the program's `mmap` waits. So a large one is spared.
    fn pause_per_cost(&self) -> u64 {
        (self.size >> 24).clamp(20, 500)
    }

    fn look(&mut self, program: &Program<'_>, since: u64) -> bool {
        self.opened.get_or_insert_with(|| now() - since);
        self.has_several |= *self.first_process.get_or_insert(program.process) != program.process;
        let Some(size) = resident_size(program.outer_pid()) else { return false };
        // Each period starts without one.
        let mut fullest = self.progress.resident();
        if (fullest.is_none() || size > self.size + self.size / GROWTH_DIVISOR)
            && let Some(resident) = self.examine(program)
            // A process that ends or execs meanwhile leaves only a part of its regions.
            && resident_size(program.outer_pid()).is_some_and(|after| after >= size / 2)
            && fullest.is_none_or(|fullest| resident.total() > fullest.total())
        {
            if fullest.is_none() {
                self.highs.clear();
            }
            self.highs.push((now(), resident.total() - resident.recorder));
            (self.size, fullest) = (size, Some(resident));
            self.first = self.first.filter(|first| first.pid == resident.pid).or(fullest);
        }
        if let Some(fullest) = fullest {
            let (is_one_of_several, late_rise) = (self.has_several, self.late_rise().unwrap_or(0));
            self.progress.set_resident(Resident { is_one_of_several, late_rise, ..fullest });
        }
        true
    }

    fn finish(&self, recording: &mut Recording) {
        recording.resident = self.progress.resident();
        if self.is_attached
            && let Some((first, fullest)) = self.first.zip(recording.resident)
        {
            recording.outcome.warnings.extend(warning_of_unseen_growth(&first, &fullest));
        }
    }
}

/// Calls through a pointer that was copied before attaching pass the recorder by.
fn warning_of_unseen_growth(first: &Resident, fullest: &Resident) -> Option<String> {
    const MIB: u64 = 1 << 20;
    // Small blocks can take twice their size.
    let (grown, live) = (fullest.allocator.checked_sub(first.allocator)?, fullest.live?);
    (grown > 2 * live + MIB).then(|| {
        format!(
            "the memory of process {} grew by {}, far more than its recorded blocks hold. It \
             may be filling older blocks, mapping memory (see --mappings), or calling malloc \
             through a pointer from before attaching, which is seen only if it starts under this tool",
            fullest.pid,
            proftally_names::show_bytes(grown.into())
        )
    })
}

/// There is none once the process has ended.
fn resident_size(pid: i32) -> Option<u64> {
    let statm = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let pages: u64 = statm.split(' ').nth(1)?.parse().ok()?;
    (pages > 0).then(|| pages * rustix::param::page_size() as u64)
}

/// There is no answer for a process that no longer has the recorder in it.
fn split(program: &Program<'_>, areas: &[Area<'_>]) -> Option<Resident> {
    let is_recorders = |area: &Area<'_>| area.region.path.starts_with(b"/memfd:proftally-");
    if !areas.iter().any(is_recorders) {
        return None;
    }
    let pagemap = File::open(format!("/proc/{}/pagemap", program.outer_pid())).ok()?;
    let (claims, mut resident) = (Claims::of(program, areas), Resident::default());
    for area in areas.iter().filter(|area| area.resident > 0) {
        let path = area.region.path;
        if is_recorders(area) || path.starts_with(b"/memfd:libproftally-") {
            resident.recorder += area.resident;
        } else if SHARED_MEMORY.iter().any(|prefix| path.starts_with(prefix)) {
            resident.shared += area.resident;
        } else if area.region.inode != 0 || path == b"[vdso]" {
            resident.files += area.resident;
        } else if path == b"[stack]" {
            resident.stacks += area.resident;
        } else {
            // The kernel joins neighbours that are alike, whoever mapped them.
            let mut rest = area.resident;
            for (range, purpose) in claims.within(&area.region.range) {
                let bytes = area.resident_within(&range, &pagemap)?.min(rest);
                rest -= bytes;
                match purpose {
                    Use::Mapping => resident.mappings += bytes,
                    Use::Stack => resident.stacks += bytes,
                    Use::Statics => resident.statics += bytes,
                }
            }
            // The library gives this advice for its private tables, to mark them.
            if area.is_read_at_random {
                resident.recorder += rest;
            } else {
                resident.allocator += rest;
            }
        }
    }
    Some(resident)
}

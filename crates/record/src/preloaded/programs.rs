//! Indexes the shared memory by process as it grows.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use proftally_preload::layout::{self, Damaged, Entry, Id, Log, Record, Reusable};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// What one process recorded from a fork or an exec until its next exec.
pub(crate) struct Program<'a> {
    /// Counts up in the order that programs began.
    pub(crate) number: u64,
    pub(crate) record: &'a Entry<layout::Process>,
    /// The programs that one process ran in turn have this in common.
    pub(crate) process: ProcessId,
    pub(super) log: Log<'a>,
    blocks: &'a [IndexedBlock],
    entries: &'a EntriesByTag,
}

/// A process, which a pid alone is not: pids are reused, and each pid namespace has its own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ProcessId {
    pub(crate) pid: i32,
    /// How many recorded processes had this pid before.
    pub(crate) generation: u32,
}

type EntriesByTag = BTreeMap<u32, Vec<Id>>;

impl<'a> Program<'a> {
    /// Its entries of one type. A later reading finds the same ones first, in the same order.
    pub(crate) fn entries<T: Record>(&self) -> impl Iterator<Item = &'a Entry<T>> + use<'a, T> {
        self.entries_after(0)
    }

    /// The same, without the first `count`.
    pub(crate) fn entries_after<T: Record>(
        &self,
        count: usize,
    ) -> impl Iterator<Item = &'a Entry<T>> + use<'a, T> {
        let log = self.log;
        let ids = self.entries.get(&T::TAG).and_then(|ids| ids.get(count..)).unwrap_or_default();
        ids.iter().filter_map(move |&id| log.get(id))
    }

    /// Lets it use one of its entries again. That keeps its place among [`Self::entries`].
    pub(super) fn hand_back<T: Reusable>(&self, entry: &Entry<T>) {
        let earlier = self.blocks.partition_point(|block| block.range.start <= entry.id().0);
        if let Some(block) = self.blocks[..earlier].last() {
            self.log.hand_back::<T>(self.record, block.range.start, entry.id());
        }
    }

    /// The parts of the shared memory that it has written to.
    pub(super) fn blocks(&self) -> Vec<Range<u64>> {
        self.blocks.iter().map(|block| block.range.clone()).collect()
    }

    /// Its pid in the tool's namespace, as far as that is known.
    pub(super) fn outer_pid(&self) -> i32 {
        if self.record.outer_pid == 0 { self.process.pid } else { self.record.outer_pid as i32 }
    }
}

/// The programs in the shared memory.
#[derive(Default)]
pub(super) struct Programs {
    /// The newest block that has been indexed.
    newest_block: u64,
    /// Those that may still write, by number.
    current: BTreeMap<u64, Indexed>,
    /// The latest process with each pid, outer pid and start time.
    processes: HashMap<[u64; 3], ProcessId>,
    /// How many processes have had each pid.
    generations: HashMap<i32, u32>,
}

#[derive(Default)]
struct Indexed {
    /// By offset.
    blocks: Vec<IndexedBlock>,
    entries: EntriesByTag,
    /// Known once its [`layout::Process`] record is there.
    process: Option<ProcessId>,
}

struct IndexedBlock {
    range: Range<u64>,
    /// How many of its bytes have been indexed.
    position: u64,
}

impl Programs {
    /// Indexes what has been written since the last call.
    pub(super) fn update(&mut self, log: Log<'_>, newest_block: u64) -> Result<(), Damaged> {
        for block in log.blocks(newest_block, self.newest_block) {
            let (offset, block) = block?;
            let range = offset..offset.saturating_add(block.size);
            let program = self.current.entry(block.process).or_default();
            program.blocks.push(IndexedBlock { range, position: 0 });
        }
        self.newest_block = newest_block;
        for program in self.current.values_mut() {
            program.update(log)?;
            if program.process.is_none()
                && let Some(record) = program.record(log)
            {
                let pid = record.pid as i32;
                let process = match self.processes.get(&identity(record)) {
                    Some(&process) if record.is_new_program != 0 => process,
                    _ => {
                        let count = self.generations.entry(pid).or_default();
                        *count += 1;
                        ProcessId { pid, generation: *count - 1 }
                    }
                };
                self.processes.insert(identity(record), process);
                program.process = Some(process);
            }
        }
        Ok(())
    }

    /// The programs that have not been forgotten, in the order they began.
    pub(super) fn current<'a>(&'a self, log: Log<'a>) -> Vec<Program<'a>> {
        self.current.iter().filter_map(|(&number, program)| program.view(number, log)).collect()
    }

    /// The processes that are certain to write nothing more.
    pub(super) fn exited_processes(&self, log: Log<'_>) -> Vec<ProcessId> {
        let mut exited = Vec::new();
        for program in self.current(log) {
            if is_gone(program.record.outer_pid) {
                exited.push(program.process);
            }
        }
        exited
    }

    /// Drops the index of a program whose process has exited and has been read since.
    pub(super) fn forget(&mut self, number: u64, log: Log<'_>) {
        let Some(program) = self.current.remove(&number) else { return };
        if let Some(record) = program.record(log)
            && self.processes.get(&identity(record)) == program.process.as_ref()
        {
            self.processes.remove(&identity(record));
        }
    }
}

/// Whether no process has this pid. Signal 0 also finds one that `/proc` hides.
pub(super) fn is_gone(pid: u64) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// What an exec leaves unchanged.
fn identity(record: &layout::Process) -> [u64; 3] {
    [record.pid, record.outer_pid, record.start_time]
}

impl Indexed {
    fn update(&mut self, log: Log<'_>) -> Result<(), Damaged> {
        self.blocks.sort_unstable_by_key(|block| block.range.start);
        for block in &mut self.blocks {
            for entry in log.entries(block.range.start, &mut block.position) {
                let (tag, id) = entry?;
                self.entries.entry(tag).or_default().push(id);
            }
        }
        Ok(())
    }

    /// A process that was killed before its first event has none.
    fn record<'a>(&self, log: Log<'a>) -> Option<&'a Entry<layout::Process>> {
        log.get(*self.entries.get(&layout::Process::TAG)?.first()?)
    }

    fn view<'a>(&'a self, number: u64, log: Log<'a>) -> Option<Program<'a>> {
        let (record, process) = (self.record(log)?, self.process?);
        Some(Program { number, record, process, log, blocks: &self.blocks, entries: &self.entries })
    }
}

//! Frees the blocks of programs that have exited and been read.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::memory::Memory;
use super::programs::Program;

/// A child that has just been forked has this long to say whose it is.
const GRACE: Duration = Duration::from_secs(1);
/// Each costs a few hundred bytes of page tables, until the memory is mapped anew.
const PROGRAMS_BETWEEN_MAPPINGS: usize = 1024;

pub(super) struct Departed {
    /// A forked child's records can refer to those of its ancestors.
    waits_for_children: bool,
    programs: Vec<Remains>,
    freed_since_mapping: usize,
}

/// What a program has left in the shared memory.
struct Remains {
    number: u64,
    forked_from: u64,
    blocks: Vec<Range<u64>>,
    since: Instant,
}

impl Departed {
    pub(super) fn new(waits_for_children: bool) -> Self {
        Self { waits_for_children, programs: Vec::new(), freed_since_mapping: 0 }
    }

    pub(super) fn add(&mut self, program: &Program<'_>) {
        self.programs.push(Remains {
            number: program.number,
            forked_from: program.record.forked_from,
            blocks: program.blocks(),
            since: Instant::now(),
        });
    }

    /// `parents` are the programs from which those that ran at `time` were forked.
    pub(super) fn free(&mut self, mut parents: HashSet<u64>, time: Instant, memory: &mut Memory) {
        // Children come before their parents, so that one which stays keeps all its ancestors.
        self.programs.sort_unstable_by_key(|program| Reverse(program.number));
        self.programs.retain(|program| {
            let stays = self.waits_for_children
                && (time < program.since + GRACE || parents.contains(&program.number));
            if stays {
                parents.insert(program.forked_from);
            } else {
                for block in &program.blocks {
                    memory.discard(block.start, block.end - block.start);
                }
                self.freed_since_mapping += 1;
            }
            stays
        });
        if self.freed_since_mapping >= PROGRAMS_BETWEEN_MAPPINGS {
            self.freed_since_mapping = 0;
            memory.drop_page_tables();
        }
    }
}

//! Matches frees with their allocations, for the peak and the leaks of each process.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::ledger::Ledger;
use crate::{Measure, Owner, SeriesId, Sink, Stack, StackId, TaskId};

/// What the blocks of one account have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) task: TaskId,
    pub(super) size: u64,
    pub(super) stack: Option<StackId>,
}

#[derive(Default)]
pub(super) struct Heaps(BTreeMap<i32, Heap>);

#[derive(Default)]
struct Heap {
    ledger: Ledger,
    accounts: HashMap<Origin, usize>,
    origins: Vec<Origin>,
    live: HashMap<u64, Block>,
}

struct Block {
    account: u32,
    /// It took the address of a block whose free has not been seen yet.
    awaits_late_free: bool,
}

impl Heaps {
    pub(super) fn allocate(&mut self, origin: Origin, address: u64) {
        let heap = self.0.entry(origin.task.pid).or_default();
        let account = *heap.accounts.entry(origin).or_insert_with(|| {
            heap.origins.push(origin);
            heap.ledger.open(origin.size)
        });
        // A free is stamped after the fact, so another thread may be seen to reuse its block first.
        let previous = heap.live.remove(&address);
        if let Some(previous) = &previous {
            heap.ledger.free(previous.account as usize, address);
        }
        heap.live.insert(
            address,
            Block { account: account as u32, awaits_late_free: previous.is_some() },
        );
        heap.ledger.allocate(account, address);
    }

    /// Blocks from before the recording began are not known, and their frees change nothing.
    pub(super) fn free(&mut self, task: TaskId, address: u64) {
        let Some(heap) = self.0.get_mut(&task.pid) else { return };
        let Some(Block { account, awaits_late_free }) = heap.live.remove(&address) else { return };
        if awaits_late_free && heap.origins[account as usize].task != task {
            heap.live.insert(address, Block { account, awaits_late_free: false });
        } else {
            heap.ledger.free(account as usize, address);
        }
    }

    /// Sends the metrics of a process that is gone, and forgets it.
    pub(super) fn close(&mut self, pid: i32, series: SeriesId, sink: &mut dyn Sink) {
        let Some(heap) = self.0.remove(&pid) else { return };
        for (account, origin) in heap.origins.iter().enumerate() {
            sink.measure(&Measure {
                metrics: &heap.ledger.metrics(account),
                ..origin.measure(series, 0)
            });
        }
    }

    pub(super) fn close_all(&mut self, series: SeriesId, sink: &mut dyn Sink) {
        while let Some((&pid, _)) = self.0.first_key_value() {
            self.close(pid, series, sink);
        }
    }
}

impl Origin {
    pub(super) fn measure(&self, series: SeriesId, count: u64) -> Measure<'static> {
        Measure {
            size: Some(self.size),
            stack: self.stack.map_or(Stack::None, Stack::Defined),
            ..Measure::new(series, Owner::Task(self.task), count, self.size.saturating_mul(count))
        }
    }
}

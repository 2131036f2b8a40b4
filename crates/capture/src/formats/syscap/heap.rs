//! Matches frees with their allocations, for the peak and the leaks of each process.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::ledger::{Ledger, live_metrics};
use crate::{Measure, Metric, Owner, SeriesId, Sink, Stack, StackId, TaskId};

/// What the blocks of one account have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub(super) task: TaskId,
    pub(super) size: u64,
    pub(super) stack: Option<StackId>,
}

#[derive(Default)]
pub(super) struct Heaps(BTreeMap<i32, Heap>);

/// How the heap of a process ends.
#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub(super) series: SeriesId,
    /// Its live blocks were sent as they came and went.
    pub(super) has_times: bool,
    /// When it exited or exec'd, if the capture goes on after that.
    pub(super) exit: Option<u64>,
}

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
    /// Returns the origin of a block that was still at this address, and now counts as freed.
    pub(super) fn allocate(&mut self, origin: Origin, address: u64) -> Option<Origin> {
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
        previous.map(|block| heap.origins[block.account as usize])
    }

    /// Returns the block's origin. Blocks from before the recording began are not known, and their
    /// frees change nothing.
    pub(super) fn free(&mut self, task: TaskId, address: u64) -> Option<Origin> {
        let heap = self.0.get_mut(&task.pid)?;
        let Block { account, awaits_late_free } = heap.live.remove(&address)?;
        let origin = heap.origins[account as usize];
        if awaits_late_free && origin.task != task {
            heap.live.insert(address, Block { account, awaits_late_free: false });
            return None;
        }
        heap.ledger.free(account as usize, address);
        Some(origin)
    }

    /// Sends the metrics of a process that is gone, and forgets it.
    pub(super) fn close(&mut self, pid: i32, ending: Ending, sink: &mut dyn Sink) {
        let Some(heap) = self.0.remove(&pid) else { return };
        for (account, origin) in heap.origins.iter().enumerate() {
            let (ledger, measure) = (&heap.ledger, origin.measure(ending.series, 0));
            let (all, of_run) = (ledger.metrics(account), ledger.metrics_of_whole_run(account));
            let metrics = if ending.has_times { &of_run[..] } else { &all };
            sink.measure(&Measure { metrics, ..measure });
            if let (Some(time), blocks @ 1..) = (ending.exit, ledger.live(account)) {
                let bytes = blocks.saturating_mul(origin.size);
                let metrics = &[(Metric::ExitedObjects, blocks), (Metric::ExitedBytes, bytes)];
                sink.measure(&Measure { time: Some(time), metrics, ..measure });
            }
        }
    }

    pub(super) fn close_all(&mut self, ending: Ending, sink: &mut dyn Sink) {
        while let Some((&pid, _)) = self.0.first_key_value() {
            self.close(pid, ending, sink);
        }
    }
}

impl Origin {
    /// Takes one block from the live heap.
    pub(super) fn send_free(&self, series: SeriesId, time: u64, sink: &mut dyn Sink) {
        let withdrawn = &live_metrics(1, self.size);
        sink.measure(&Measure { time: Some(time), withdrawn, ..self.measure(series, 0) });
    }

    pub(super) fn measure(&self, series: SeriesId, count: u64) -> Measure<'static> {
        Measure {
            size: Some(self.size),
            stack: self.stack.map_or(Stack::None, Stack::Defined),
            ..Measure::new(series, Owner::Task(self.task), count, self.size.saturating_mul(count))
        }
    }
}

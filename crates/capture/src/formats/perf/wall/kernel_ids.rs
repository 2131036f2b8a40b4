//! Tracepoints number threads as the kernel does, and perf as its own pid namespace does.

use foldhash::HashMap;

#[derive(Default)]
pub(super) struct KernelIds {
    /// Some thread has two different numbers.
    differ: bool,
    tids: HashMap<i32, i32>,
    /// When threads got a CPU whose number in the namespace is not known yet.
    arrivals: HashMap<i32, u64>,
}

impl KernelIds {
    /// `None` for a thread that has not left a CPU yet, which is when both its numbers show.
    pub(super) fn tid(&self, kernel_id: i32) -> Option<i32> {
        if self.differ { self.tids.get(&kernel_id).copied() } else { Some(kernel_id) }
    }

    pub(super) fn note_arrival(&mut self, kernel_id: i32, time: u64) {
        self.arrivals.insert(kernel_id, time);
    }

    /// Notes both numbers of a thread that leaves a CPU. Returns its arrival, if that had to wait.
    pub(super) fn learn(&mut self, kernel_id: i32, tid: i32) -> Option<u64> {
        // A task that has been reaped has the tid -1.
        self.differ |= tid >= 0 && tid != kernel_id;
        if self.differ && tid > 0 {
            self.tids.insert(kernel_id, tid);
        }
        self.arrivals.remove(&kernel_id)
    }

    pub(super) fn forget(&mut self, kernel_id: i32) {
        self.tids.remove(&kernel_id);
    }
}

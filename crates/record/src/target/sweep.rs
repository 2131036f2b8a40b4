//! Reaches every thread of running processes, which go on starting more of them meanwhile.
//!
//! A new thread takes over its parent's events or tracer at the start of `clone`, but appears in
//! `/proc` only at its end. So after each pass we let the calls in progress end, and look again.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};
use std::{fs, thread};

use proftally_capture::TaskId;

use super::{Attached, processes};

/// A busy server has new threads at every pass. By the last one, they have inherited all they need.
const MOST_PASSES: usize = 6;
/// Apart from copying an address space, no `clone` takes this much CPU time.
const CLONE_NS: u64 = 1_000_000;
/// How long all passes together wait for threads that get no CPU.
const PATIENCE: Duration = Duration::from_millis(500);

impl Attached {
    /// Gives `attach` every thread, and then those that have started meanwhile. These later ones
    /// may have inherited all, some or none of what `attach` did to their parents.
    pub(crate) fn sweep<E>(
        &self,
        mut attach: impl FnMut(&[TaskId]) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut known = BTreeSet::new();
        let mut patience = PATIENCE;
        for pass in 1..=MOST_PASSES {
            let mut threads: Vec<_> =
                self.processes().into_iter().flat_map(processes::threads).collect();
            threads.retain(|&task| known.insert(task));
            if threads.is_empty() {
                break;
            }
            attach(&threads)?;
            if pass < MOST_PASSES {
                let start = Instant::now();
                await_clones(&threads, start + patience);
                patience = patience.saturating_sub(start.elapsed());
            }
        }
        Ok(())
    }
}

/// Returns when none of the threads can still be in a `clone` that it had begun before.
fn await_clones(threads: &[TaskId], deadline: Instant) {
    let busy = threads.iter().filter(|&&task| is_busy(task));
    let mut busy: Vec<_> = busy.filter_map(|&task| Some((task, cpu_time(task)?))).collect();
    let pids: BTreeSet<i32> = busy.iter().map(|(task, _)| task.pid).collect();
    while !busy.is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_micros(500));
        busy.retain(|&(task, before)| {
            is_busy(task) && cpu_time(task).is_some_and(|time| time < before + CLONE_NS)
        });
    }
    // The command line is in the address space, so it cannot be read while a fork copies that.
    for pid in pids {
        processes::runs_a_program(pid);
    }
}

/// Whether the thread runs, wants to, or waits within the kernel.
fn is_busy(TaskId { pid, tid }: TaskId) -> bool {
    let stat = fs::read(format!("/proc/{pid}/task/{tid}/stat")).unwrap_or_default();
    matches!(stat.rsplit(|&byte| byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
}

fn cpu_time(TaskId { pid, tid }: TaskId) -> Option<u64> {
    let times = fs::read_to_string(format!("/proc/{pid}/task/{tid}/schedstat")).ok()?;
    times.split(' ').next()?.parse().ok()
}

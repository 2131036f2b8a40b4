//! Finds the threads that spend their lives in one sleep on the clock, as a heartbeat does.

use std::collections::HashMap;

use proftally_capture::ThreadState;
use proftally_profile::{Entry, Selection, Stack, Thread};

use super::idle::RUNTIMES;

/// The sleep takes more than this percentage of the time that its thread did not wait for a CPU.
const LEAST_PERCENT: u64 = 90;

pub(super) struct Tickers<'a> {
    stacks: HashMap<&'a Thread, Stack>,
    threads_at: HashMap<Stack, usize>,
}

impl<'a> Tickers<'a> {
    pub(super) fn new(selection: &Selection<'a>) -> Self {
        let mut lives: HashMap<&Thread, u64> = HashMap::new();
        let mut sleeps: HashMap<(&Thread, Stack), u64> = HashMap::new();
        for entry in selection.entries().filter(|it| it.state() != Some(ThreadState::Runnable)) {
            let thread = entry.thread();
            *lives.entry(thread).or_default() += entry.weight();
            // A process's first thread does its work, and a sleep in a task holds a runtime up.
            if thread.tid != thread.pid && is_on_the_clock(entry) && !is_in_a_task(entry) {
                *sleeps.entry((thread, entry.stack())).or_default() += entry.weight();
            }
        }
        let mut tickers = Self { stacks: HashMap::new(), threads_at: HashMap::new() };
        for ((thread, stack), time) in sleeps {
            if time > lives[thread] / 100 * LEAST_PERCENT {
                tickers.stacks.insert(thread, stack);
                *tickers.threads_at.entry(stack).or_default() += 1;
            }
        }
        tickers
    }

    /// How many threads spend their lives in this sleep, or 0 if the entry's own does not.
    pub(super) fn threads_with(&self, entry: Entry<'a>) -> usize {
        let stack = entry.stack();
        let is_tick = self.stacks.get(entry.thread()) == Some(&stack) && is_on_the_clock(entry);
        if is_tick { self.threads_at[&stack] } else { 0 }
    }

    /// Whether such a thread waits for a CPU, as it does after each sleep on a busy machine.
    pub(super) fn is_waking(&self, entry: Entry<'a>) -> bool {
        entry.state() == Some(ThreadState::Runnable) && self.stacks.contains_key(entry.thread())
    }
}

fn is_on_the_clock(entry: Entry<'_>) -> bool {
    entry.text("syscall").is_some_and(|name| name.contains("nanosleep"))
}

fn is_in_a_task(entry: Entry<'_>) -> bool {
    let mut frames = entry.locations().flat_map(|location| &location.frames);
    frames.any(|frame| {
        RUNTIMES.iter().any(|start| frame.function.trim_start_matches('<').starts_with(start))
    })
}

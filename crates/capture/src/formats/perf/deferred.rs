//! Samples whose user frames the kernel sends later, when their thread returns to user space.

use foldhash::HashMap;

use crate::callchain::Callchain;
use crate::{Measure, Metric, Sink, Stack};

/// Samples wait for their user frames only while there are fewer than this.
const MAX_DEFERRED: usize = 1 << 16;

/// Why a thread's samples wait no longer.
#[derive(Clone, Copy)]
pub(super) enum Release<'a> {
    /// The user frames for this cookie have come.
    Frames { cookie: u64, user: &'a [u64] },
    /// The thread has ended or runs another program, so it has no stack to return to.
    StackGone,
    /// The frames have not come.
    Missing,
}

impl Release<'_> {
    /// Adds the user frames if they are this chain's, and tells whether the chain is now whole.
    pub(super) fn complete(self, chain: &mut Callchain) -> bool {
        match self {
            Self::Frames { cookie, user } if chain.cookie == Some(cookie) => {
                // A sample of user code has its exact address already.
                chain.user.extend(user.iter().skip(chain.user.len()));
                true
            }
            Self::StackGone => true,
            _ => false,
        }
    }
}

#[derive(Default)]
pub(super) struct Deferred {
    by_thread: HashMap<i32, Vec<(Measure<'static>, Callchain)>>,
    count: usize,
}

impl Deferred {
    pub(super) fn hold(
        &mut self,
        tid: i32,
        measure: Measure<'static>,
        callchain: &Callchain,
        sink: &mut dyn Sink,
    ) {
        self.by_thread.entry(tid).or_default().push((measure, callchain.clone()));
        self.count += 1;
        if self.count == MAX_DEFERRED {
            self.release_all(sink);
        }
    }

    /// Sends a thread's samples. Those whose frames are missing are marked as cut.
    pub(super) fn release(&mut self, tid: i32, release: Release<'_>, sink: &mut dyn Sink) {
        for (measure, mut callchain) in self.by_thread.remove(&tid).unwrap_or_default() {
            let is_whole = release.complete(&mut callchain);
            let metrics: &[_] = if is_whole { &[] } else { &[(Metric::CutStacks, 1)] };
            let stack = Stack::Chain(callchain.as_chain());
            sink.measure(&Measure { stack, metrics, ..measure });
            self.count -= 1;
        }
    }

    pub(super) fn release_all(&mut self, sink: &mut dyn Sink) {
        let mut threads: Vec<i32> = self.by_thread.keys().copied().collect();
        threads.sort_unstable();
        for tid in threads {
            self.release(tid, Release::Missing, sink);
        }
    }
}

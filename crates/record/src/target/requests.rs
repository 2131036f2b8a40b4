//! What a sink asks of a running recording: a checkpoint, or its end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use proftally_capture::Sink;

use super::now;

/// Carries a sink's requests to [`super::Target::wait`], which may run on another thread.
#[derive(Clone, Default)]
pub(crate) struct Requests(Arc<Shared>);

#[derive(Default)]
struct Shared {
    should_stop: AtomicBool,
    /// Nanoseconds since `window_start`, or 0 if no checkpoint is wanted.
    next_checkpoint: AtomicU64,
    window_start: OnceLock<u64>,
}

impl Requests {
    /// A recorder calls [`Self::update`] at least this often.
    pub(crate) const INTERVAL: Duration = Duration::from_millis(50);

    /// Asks the sink whether it is done, and when it next wants a checkpoint.
    pub(crate) fn update(&self, sink: &dyn Sink) {
        self.0.should_stop.fetch_or(sink.is_done(), Relaxed);
        self.0.next_checkpoint.store(sink.next_checkpoint().unwrap_or(0), Relaxed);
    }

    /// Ends the recording as a sink that is done would.
    pub(crate) fn stop(&self) {
        self.0.should_stop.store(true, Relaxed);
    }

    /// The time for [`Sink::checkpoint`], if the sink wants one by `moment`, which is on the
    /// clock of [`now`]. There are none before the time window opens.
    pub(crate) fn due_checkpoint(&self, sink: &dyn Sink, moment: u64) -> Option<u64> {
        let elapsed = moment.checked_sub(*self.0.window_start.get()?)?;
        (sink.next_checkpoint()? <= elapsed).then_some(elapsed)
    }

    pub(super) fn open_window(&self, start: u64) {
        self.0.window_start.get_or_init(|| start);
    }

    pub(super) fn should_stop(&self) -> bool {
        self.0.should_stop.load(Relaxed)
    }

    /// A checkpoint that is overdue gives `None`, so that a slow sink does not cause a busy loop.
    pub(super) fn time_to_checkpoint(&self) -> Option<Duration> {
        let start = self.0.window_start.get()?;
        let due = start.saturating_add(self.0.next_checkpoint.load(Relaxed));
        due.checked_sub(now()).map(Duration::from_nanos)
    }
}

//! Work on several threads, with the feature `parallel` and where threads can start.

#[cfg(feature = "parallel")]
use rayon::prelude::*;

/// Where work runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Threads {
    /// On the calling thread.
    One,
    /// In the pool that [`Threads::start`] made.
    #[cfg(feature = "parallel")]
    Pool,
}

impl Threads {
    /// Runs `work` in a pool of its own. rayon's global pool panics where no thread can start,
    /// and is dead in a forked child.
    pub(crate) fn start<T: Send>(work: impl FnOnce(Self) -> T + Send) -> T {
        #[cfg(feature = "parallel")]
        if let Ok(pool) = rayon::ThreadPoolBuilder::new().build() {
            return pool.install(|| work(Self::Pool));
        }
        work(Self::One)
    }

    pub(crate) fn count(self) -> usize {
        match self {
            Self::One => 1,
            #[cfg(feature = "parallel")]
            Self::Pool => rayon::current_num_threads(),
        }
    }

    /// The results are in the order of the items, each of which may be a long job.
    pub(crate) fn map<I: Send, T: Send>(
        self,
        items: Vec<I>,
        work: impl Fn(I) -> T + Send + Sync,
    ) -> Vec<T> {
        match self {
            Self::One => items.into_iter().map(work).collect(),
            #[cfg(feature = "parallel")]
            Self::Pool => items.into_par_iter().with_max_len(1).map(work).collect(),
        }
    }

    pub(crate) fn join<A: Send, B: Send>(
        self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        match self {
            Self::One => (first(), second()),
            #[cfg(feature = "parallel")]
            Self::Pool => rayon::join(first, second),
        }
    }
}

//! One distinct stack of one thread, with its values.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use proftally_capture::{Metric, ThreadState};
use proftally_profile as profile;

/// The samples, allocations or waits that agree in everything that is kept of them, added up.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    profile: &'a profile::Profile,
    inner: profile::Entry<'a>,
}

/// A thread, while its process ran one program. Whatever the capture does not tell is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread<'a> {
    /// The process id.
    pub pid: Option<i32>,
    /// The thread id.
    pub tid: Option<i32>,
    /// The thread's last name.
    pub name: Option<&'a str>,
    /// The process's last name.
    pub process: Option<&'a str>,
}

/// One function in a stack. Names come from the capture, and may hold any character.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The demangled name.
    pub function: Option<&'a str>,
    /// The source file.
    pub file: Option<&'a str>,
    /// The source line.
    pub line: Option<u32>,
    /// The path of the program or library.
    pub image: Option<&'a str>,
    /// It was inlined into the next frame.
    pub is_inlined: bool,
}

/// Whether a thread runs, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// It is on a CPU.
    Running,
    /// It waits for a CPU.
    Runnable,
    /// It waits for something else.
    Blocked,
    /// It is runnable or blocked, and the capture cannot tell which.
    OffCpu,
}

impl<'a> Entry<'a> {
    pub(crate) fn new(profile: &'a profile::Profile, inner: profile::Entry<'a>) -> Self {
        Self { profile, inner }
    }

    /// How many there were.
    pub fn count(self) -> u64 {
        self.inner.count()
    }

    /// Their sum, in the series' [unit](crate::Series::unit).
    pub fn weight(self) -> u64 {
        self.inner.weight()
    }

    /// How many waits have not ended, as in a deadlock. They are in neither count nor weight.
    pub fn open_waits(self) -> u64 {
        self.inner.metric(Metric::OpenWaits)
    }

    /// Whose they are.
    pub fn thread(self) -> Thread<'a> {
        let profile::Thread { pid, tid, name, process, .. } = self.inner.thread();
        Thread { pid: *pid, tid: *tid, name: name.as_deref(), process: process.as_deref() }
    }

    /// The stack, innermost first.
    pub fn frames(self) -> impl Iterator<Item = Frame<'a>> {
        self.inner.locations().flat_map(move |location| {
            let image = self.profile.image(location).map(|image| &*image.path);
            // A location without a name is still one frame.
            let count = location.frames.len().max(1);
            (0..count).map(move |depth| {
                let frame = location.frames.get(depth);
                Frame {
                    function: frame.map(|frame| &*frame.function),
                    file: frame.and_then(|frame| frame.file.as_deref()),
                    line: frame.and_then(|frame| frame.line),
                    image,
                    is_inlined: depth + 1 < count,
                }
            })
        })
    }

    /// Whether the stack is known to end before its outermost frame.
    pub fn is_cut(self) -> bool {
        self.inner.metric(Metric::CutStacks) > 0
    }

    /// The size of each allocation.
    pub fn size(self) -> Option<u64> {
        self.inner.size()
    }

    /// The text of a label. Waits have `kind`, `object` and `holder`.
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.inner.text(key).map(|text| &**text)
    }

    /// Their time step since the capture's start, after [`Profiler::by_time`](crate::Profiler::by_time).
    pub fn time(self) -> Option<Range<Duration>> {
        let step = self.inner.time_step()?;
        Some(Duration::from_nanos(step.start)..Duration::from_nanos(step.end))
    }

    /// Their CPU, after [`Profiler::by_cpu`](crate::Profiler::by_cpu).
    pub fn cpu(self) -> Option<u32> {
        self.inner.cpu()
    }

    /// What the thread was doing, if the capture says so.
    pub fn state(self) -> Option<State> {
        match self.inner.state()? {
            ThreadState::Running => Some(State::Running),
            ThreadState::Runnable => Some(State::Runnable),
            ThreadState::Blocked => Some(State::Blocked),
            ThreadState::OffCpu => Some(State::OffCpu),
            _ => None,
        }
    }
}

impl fmt::Debug for Entry<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Entry")
            .field("count", &self.count())
            .field("weight", &self.weight())
            .field("thread", &self.thread())
            .field("frames", &self.frames().collect::<Vec<_>>())
            .finish_non_exhaustive()
    }
}

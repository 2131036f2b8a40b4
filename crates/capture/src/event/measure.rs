//! The numbers themselves: measures with their stacks, and counter readings.

use std::num::NonZeroU64;
use std::sync::Arc;

use super::{FrameId, InterpretedStack, LabelsId, MappedFile, SeriesId, StackId, TaskId, ThreadId};

/// Samples, allocations, finished waits or counted calls that agree in everything but their number.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Measure<'a> {
    /// What was measured.
    pub series: SeriesId,
    /// Whose it is.
    pub owner: Owner,
    /// Nanoseconds since the capture's start. For a wait, when it began.
    pub time: Option<u64>,
    /// The nanoseconds from `time` on that the measure covers, if it is a stretch and not a moment.
    /// Its values are then shared out among the time steps that it covers.
    pub duration: Option<u64>,
    /// How many there were. It is 0 in a measure that only brings `metrics`.
    pub count: u64,
    /// Their sum, in the series' unit.
    pub weight: u64,
    /// Further values.
    pub metrics: &'a [(Metric, u64)],
    /// Values that earlier measures with this owner, size, labels and stack brought, and that no
    /// longer hold, such as the live bytes of blocks that were freed since. Only a source that
    /// gives [checkpoints](super::Sink::checkpoint), or one that has times, sends any.
    pub withdrawn: &'a [(Metric, u64)],
    /// The CPU that the thread ran on.
    pub cpu: Option<u32>,
    /// What the thread was doing.
    pub state: Option<ThreadState>,
    /// The size of each allocation.
    pub size: Option<u64>,
    /// Further facts.
    pub labels: Option<LabelsId>,
    /// Where it happened.
    pub stack: Stack<'a>,
}

impl Measure<'_> {
    /// A measure with no time, labels or stack.
    pub fn new(series: SeriesId, owner: Owner, count: u64, weight: u64) -> Self {
        Self {
            series,
            owner,
            time: None,
            duration: None,
            count,
            weight,
            metrics: &[],
            withdrawn: &[],
            cpu: None,
            state: None,
            size: None,
            labels: None,
            stack: Stack::None,
        }
    }
}

/// Whether a thread runs, and if not, why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ThreadState {
    /// It is on a CPU.
    Running,
    /// It waits for a CPU.
    Runnable,
    /// It waits for something else.
    Blocked,
    /// It is runnable or blocked, and the capture cannot tell which.
    OffCpu,
}

impl ThreadState {
    /// Every state.
    pub const ALL: &[Self] = &[Self::Running, Self::Runnable, Self::Blocked, Self::OffCpu];

    /// The state's name in reports and profiles.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Runnable => "runnable",
            Self::Blocked => "blocked",
            Self::OffCpu => "off-cpu",
        }
    }

    /// The state that has this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|state| state.name() == name)
    }
}

/// The thread that a measure belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Owner {
    /// The capture does not say. Its addresses are those of the maps with pid -1.
    Unknown,
    /// A task, under the name and address space that it has now.
    Task(TaskId),
    /// A thread that was defined earlier. Its addresses are those of the maps with its pid, or -1.
    Defined(ThreadId),
}

/// A value beyond count and weight. All of them add up, except [`Metric::LongestWait`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Metric {
    /// Allocations that resized an earlier block.
    Reallocs,
    /// Bytes held at the moment when the process's heap was largest.
    PeakBytes,
    /// Blocks not freed at the end.
    LiveObjects,
    /// Bytes not freed at the end.
    LiveBytes,
    /// Blocks freed before any other allocation or free.
    Temporary,
    /// The longest of the measure's waits. The others lie in the same 32nd of a doubling: they
    /// agree with it in the highest set bit and the five bits below.
    LongestWait,
    /// Waits that had not ended when the capture did.
    OpenWaits,
    /// How long those had lasted, in nanoseconds.
    OpenTime,
    /// Times a lock was held. The measure's stack is the one that took it.
    Holds,
    /// How long it was held, in nanoseconds.
    HoldTime,
    /// Measures whose stack ends before its outermost frame.
    CutStacks,
    /// Bytes that the allocator gave beyond those asked for.
    RoundingBytes,
    /// Reallocs that grew a block by less than a tenth.
    ReallocSteps,
    /// Those of [`Self::LiveObjects`] whose process exited or exec'd while the capture went on, so
    /// that they take no memory any more; and freed blocks from before attaching. A series need not
    /// list it.
    ExitedObjects,
    /// Their bytes.
    ExitedBytes,
    /// A function's weight with that of all that it calls, from a call graph that has no stacks. It
    /// adds up over one function's measures, but not over functions.
    InclusiveWeight,
    /// It is not 0 where recursion or inconsistent calls leave [`Self::InclusiveWeight`] unknown.
    UnknownInclusive,
}

/// Where a measure happened.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Stack<'a> {
    /// Not known, or not asked for.
    None,
    /// Addresses in the owner's address space as it stands now.
    Chain(Chain<'a>),
    /// A stack that was defined earlier.
    Defined(StackId),
    /// Frames that were defined earlier, innermost first.
    Frames(&'a [FrameId]),
}

/// Run-time addresses, innermost first: `foreign`, then `kernel`, then `user` or the `dump`.
///
/// The first address of each part is an instruction pointer and the rest are return addresses.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Chain<'a> {
    /// Addresses in a guest or a hypervisor, which have no names here.
    pub foreign: &'a [u64],
    /// Kernel addresses.
    pub kernel: &'a [u64],
    /// User addresses.
    pub user: &'a [u64],
    /// The first user address is a return address too, as in a stack that a wrapper took.
    pub starts_at_return: bool,
    /// The user part, still to be unwound. `user` then holds at most the sampled address.
    pub dump: Option<Dump<'a>>,
    /// aarch64's x30, beside `user` addresses that come from frame pointers. It holds the caller
    /// of a function without a frame record, which those addresses lack.
    pub link_register: Option<NonZeroU64>,
    /// The frames that an interpreter was running.
    #[doc(hidden)]
    pub interpreted: Option<&'a InterpretedStack>,
}

/// A processor architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// Little-endian 64-bit ARM.
    Aarch64,
    /// One whose stack dumps cannot be unwound.
    Other,
}

/// A thread's user registers and the top of its stack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Dump<'a> {
    /// Whose registers these are.
    pub arch: Arch,
    /// A bit for each register that is present, numbered as in the kernel's `perf_regs.h`.
    pub mask: u64,
    /// One value for each bit of `mask`, lowest first.
    pub registers: &'a [u64],
    /// Memory from the stack pointer upwards.
    pub stack: &'a [u8],
    /// The copy ended before it was full: at the stack's top, or at a page that was not in memory.
    pub ends_at_absent_page: bool,
    /// The instruction pointer, and what the kernel found by following the frame pointer at the
    /// same moment. It reaches above `stack`, but is wrong for code without frame pointers.
    pub frame_pointer_chain: &'a [u64],
    /// The file in which `stack` may lie, if its event's dumps can be unwound in any order.
    #[doc(hidden)]
    pub file: Option<&'a Arc<dyn MappedFile>>,
}

impl<'a> Dump<'a> {
    /// A dump with these parts.
    pub fn new(arch: Arch, mask: u64, registers: &'a [u64], stack: &'a [u8]) -> Self {
        Self {
            arch,
            mask,
            registers,
            stack,
            ends_at_absent_page: false,
            frame_pointer_chain: &[],
            file: None,
        }
    }
}

/// What a thread counted since its last reading. Readings add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// The event.
    pub series: SeriesId,
    /// The thread.
    pub owner: Owner,
    /// Nanoseconds since the capture's start.
    pub time: Option<u64>,
    /// The count, not scaled.
    pub value: u64,
    /// Nanoseconds that the event was enabled.
    pub enabled: Option<u64>,
    /// Nanoseconds that it was really counting.
    pub running: Option<u64>,
}

impl Counter {
    /// A reading with no times.
    pub fn new(series: SeriesId, owner: Owner, value: u64) -> Self {
        Self { series, owner, time: None, value, enabled: None, running: None }
    }
}

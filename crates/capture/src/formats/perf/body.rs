//! The layouts of the kernel's records other than samples.

use super::events::Events;
use super::record::{self, Mode, Record};
use super::sample::{Reading, Readings};
use crate::fields::until_nul;
use crate::{Map, Task, TaskId};

/// On `COMM`: the name comes from an exec. On `FORK`: perf made the record up for a task that was
/// already running, whose maps are no longer its parent's.
const MISC_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;
const MISC_MMAP_DATA: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const MISC_SWITCH_OUT: u16 = 1 << 13;
/// On `LOST_SAMPLES`: the user's own filter dropped them.
const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;
const KSYMBOL_UNREGISTER: u16 = 1;

pub(super) const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };

/// What a record other than a sample says.
pub enum Body<'a> {
    /// `COMM`, `FORK` or `EXIT`.
    Task(Task<'a>),
    /// `MMAP` or `MMAP2`, for the host's code.
    Map(Map<'a>),
    /// `KSYMBOL`: code that the kernel generated, such as a BPF program. perf makes each an image.
    GeneratedCode(Map<'a>),
    /// `READ`: what a thread had counted when it ended.
    Read(Read<'a>),
    /// `CALLCHAIN_DEFERRED`: the user frames of the samples that have this cookie.
    DeferredChain {
        /// The same for all samples between a thread's entry to the kernel and its return.
        cookie: u64,
        /// The addresses, in the file's byte order.
        frames: &'a [u8],
    },
    /// `SWITCH`: the thread leaves a CPU or gets one.
    Switch {
        /// It leaves.
        out: bool,
        /// It leaves although it could run on.
        is_preempted: bool,
    },
    /// `LOST`: a buffer was full.
    Lost {
        /// The event that wrote to the buffer next.
        id: u64,
        /// How many records found no room.
        count: u64,
    },
    /// `LOST_SAMPLES`: so many samples of one event.
    LostSamples(u64),
    /// `THROTTLE`: the kernel paused sampling.
    Throttle,
    /// Nothing that we use.
    Other,
}

/// The body of a `READ` record.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    /// The thread that counted.
    pub task: TaskId,
    /// The index of the event that wrote the record.
    pub(super) event: usize,
    pub(super) readings: Readings<'a>,
}

impl<'a> Body<'a> {
    /// `None` if the record is malformed.
    #[inline]
    pub(super) fn parse(record: &Record<'a>, events: &Events) -> Option<Self> {
        let mut fields = record.body();
        Some(match record.kind {
            record::COMM | record::FORK | record::EXIT => Self::Task(task(record)?),
            record::MMAP | record::MMAP2 => {
                let map = map(record)?;
                // A stack walk takes any mapped address for code, so other maps are left out.
                let is_host_code = record.misc & MISC_MMAP_DATA == 0 && !record.is_from_guest();
                if is_host_code { Self::Map(map) } else { Self::Other }
            }
            record::KSYMBOL => {
                let (start, length) = (fields.u64()?, fields.u32()?);
                let (_kind, flags) = (fields.u16()?, fields.u16()?);
                let range = start..start.saturating_add(length.into());
                if flags & KSYMBOL_UNREGISTER != 0 || range.is_empty() {
                    return Some(Self::Other);
                }
                Self::GeneratedCode(Map::new(None, range, 0, until_nul(fields.rest())))
            }
            record::READ => Self::Read(Read::parse(record, events)?),
            record::CALLCHAIN_DEFERRED => {
                let (cookie, depth) = (fields.u64()?, fields.u64()?);
                Self::DeferredChain { cookie, frames: fields.array(depth, 8)? }
            }
            record::SWITCH | record::SWITCH_CPU_WIDE => Self::Switch {
                out: record.misc & MISC_SWITCH_OUT != 0,
                is_preempted: record.misc & MISC_SWITCH_OUT_PREEMPT != 0,
            },
            record::LOST => Self::Lost { id: fields.u64()?, count: fields.u64()? },
            record::LOST_SAMPLES if record.misc & MISC_LOST_SAMPLES_BPF == 0 => {
                Self::LostSamples(fields.u64()?)
            }
            record::THROTTLE => Self::Throttle,
            _ => Self::Other,
        })
    }
}

impl<'a> Read<'a> {
    #[inline(always)]
    fn parse(record: &Record<'a>, events: &Events) -> Option<Self> {
        let mut fields = record.body();
        let task = TaskId { pid: fields.i32()?, tid: fields.i32()? };
        let event = events.of_other(record);
        let format = events.all.get(event.unwrap_or(0))?.attr.read_format;
        let readings = Readings::parse(&mut fields, format)?;
        let event = event.or_else(|| events.with_id(readings.iter().next()?.id?));
        Some(Self { task, event: event.unwrap_or(0), readings })
    }

    /// The totals of the counter, or of its group's leader.
    pub fn first(&self) -> Option<Reading> {
        self.readings.iter().next()
    }
}

fn task<'a>(record: &Record<'a>) -> Option<Task<'a>> {
    let mut body = record.body();
    let is_exec = record.misc & MISC_EXEC != 0;
    if record.kind == record::COMM {
        let task = TaskId { pid: body.i32()?, tid: body.i32()? };
        let name = until_nul(body.rest());
        return Some(if is_exec { Task::Exec(task, name) } else { Task::Name(task, name) });
    }
    let (pid, ppid, tid, ptid) = (body.i32()?, body.i32()?, body.i32()?, body.i32()?);
    let task = TaskId { pid, tid };
    Some(match record.kind {
        record::EXIT => Task::End(task),
        _ if is_exec && pid != ppid => Task::Start { task, parent: NO_TASK },
        _ => Task::Start { task, parent: TaskId { pid: ppid, tid: ptid } },
    })
}

fn map<'a>(record: &Record<'a>) -> Option<Map<'a>> {
    let mut body = record.body();
    let (pid, _tid) = (body.i32()?, body.i32()?);
    let (start, length, offset) = (body.u64()?, body.u64()?, body.u64()?);
    let (mut build_id, mut inode) = (&[][..], 0);
    if record.kind == record::MMAP2 {
        if record.misc & MISC_MMAP_BUILD_ID != 0 {
            build_id = body.at(4).bytes(body.at(0).u8()?.min(20).into())?;
        } else {
            inode = body.at(8).u64()?;
        }
        body.bytes(32)?;
    }
    let path = until_nul(body.rest());
    let is_kernel = record.mode() == Mode::Kernel;
    // Where the kernel hides its addresses, perf writes an empty map for all of it.
    let is_hidden = is_kernel && length == 0 && path.starts_with(b"[kernel.kallsyms]");
    let end = if is_hidden { u64::MAX } else { start.saturating_add(length) };
    Some(Map { build_id, inode, ..Map::new((!is_kernel).then_some(pid), start..end, offset, path) })
}

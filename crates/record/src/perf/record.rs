//! Copies out of a ring what we use of a record, in the one layout that we ask the kernel for.

use perf_event_open_sys::bindings as sys;
use proftally_capture::{Map, Sink, Task, TaskId};

use super::descriptor::Reading;

pub(super) struct Record {
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub(super) time: u64,
    pub(super) task: TaskId,
    /// The index of the ring that it came through.
    pub(super) ring: usize,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// Recording starts or stops. The session adds these among the kernel's records.
    Window {
        open: bool,
    },
    Start {
        parent: TaskId,
    },
    Name {
        name: Vec<u8>,
        exec: bool,
    },
    End,
    Map(Box<Mapping>),
    Sample(Box<Sample>),
    /// What a thread had counted when it ended.
    Read(Reading),
    Switch {
        out: bool,
    },
    Lost(u64),
    Throttled,
}

pub(super) struct Mapping {
    start: u64,
    length: u64,
    offset: u64,
    inode: u64,
    build_id: Vec<u8>,
    path: Vec<u8>,
}

pub(super) struct Sample {
    pub(super) id: u64,
    pub(super) address: u64,
    /// One of `PERF_RECORD_MISC_KERNEL`, `PERF_RECORD_MISC_USER` and the like.
    pub(super) mode: u32,
    /// Meaningless for an event with a fixed period.
    pub(super) period: u64,
    /// The kernel's call chain, with its context markers.
    pub(super) chain: Vec<u64>,
    pub(super) is_64_bit: bool,
    pub(super) registers: Vec<u64>,
    pub(super) stack: Vec<u8>,
}

/// The fields that every sample has.
///
/// Asked for the period, the kernel samples every occurrence of a software event whatever fixed
/// period it has. The CPU's number then fills the same place, so that there is one layout.
pub(super) fn sample_fields(has_fixed_period: bool) -> u64 {
    let last = if has_fixed_period { sys::PERF_SAMPLE_CPU } else { sys::PERF_SAMPLE_PERIOD };
    let task = sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
    u64::from(sys::PERF_SAMPLE_IP | task | sys::PERF_SAMPLE_ID | last)
}

/// The user registers in a stack dump: all general ones, numbered as in `asm/perf_regs.h`.
pub(super) const REGISTERS: u64 = cfg_select! {
    target_arch = "x86_64" => { 0xff_01ff }
    target_arch = "aarch64" => { (1 << 33) - 1 }
    _ => { 0 }
};

impl Record {
    /// `None` for a kind of record that we have no use for.
    pub(super) fn decode(bytes: &[u8], ring: usize) -> Option<Self> {
        let mut fields = Fields(bytes);
        let kind = fields.u32()?;
        let misc = u32::from(u16::from_ne_bytes(fields.array()?));
        let _size: [u8; 2] = fields.array()?;
        if kind == sys::PERF_RECORD_SAMPLE {
            return Self::sample(fields, misc, ring);
        }
        if let sys::PERF_RECORD_THROTTLE | sys::PERF_RECORD_LOST = kind {
            // A sampled event writes these too, and its records end differently.
            let (_, count) = (fields.u64()?, fields.u64()?);
            let lost = kind == sys::PERF_RECORD_LOST;
            return Some(Self::ours(0, if lost { Body::Lost(count) } else { Body::Throttled }));
        }
        let time = u64::from_ne_bytes(*bytes.last_chunk()?);
        let (task, body) = match kind {
            sys::PERF_RECORD_FORK | sys::PERF_RECORD_EXIT => {
                let (pid, parent_pid) = (fields.i32()?, fields.i32()?);
                let (tid, parent_tid) = (fields.i32()?, fields.i32()?);
                let start = Body::Start { parent: TaskId { pid: parent_pid, tid: parent_tid } };
                (TaskId { pid, tid }, if kind == sys::PERF_RECORD_FORK { start } else { Body::End })
            }
            sys::PERF_RECORD_COMM => {
                let exec = misc & sys::PERF_RECORD_MISC_COMM_EXEC != 0;
                (fields.task()?, Body::Name { name: fields.text()?, exec })
            }
            sys::PERF_RECORD_MMAP2 => (fields.task()?, Body::Map(Mapping::decode(fields, misc)?)),
            sys::PERF_RECORD_READ => {
                let task = fields.task()?;
                let (value, enabled, running) = (fields.u64()?, fields.u64()?, fields.u64()?);
                (task, Body::Read(Reading { value, enabled, running }))
            }
            sys::PERF_RECORD_SWITCH => {
                (fields.task()?, Body::Switch { out: misc & sys::PERF_RECORD_MISC_SWITCH_OUT != 0 })
            }
            _ => return None,
        };
        Some(Self { time, task, ring, body })
    }

    /// A record that belongs to no task.
    pub(super) fn ours(time: u64, body: Body) -> Self {
        Self { time, task: TaskId { pid: -1, tid: -1 }, ring: 0, body }
    }

    fn sample(mut fields: Fields<'_>, misc: u32, ring: usize) -> Option<Self> {
        let (address, task, time) = (fields.u64()?, fields.task()?, fields.u64()?);
        let (id, period) = (fields.u64()?, fields.u64()?);
        // The chain, the registers and the stack are there only if they were asked for.
        let chain = fields.u64().and_then(|length| fields.words(length)).unwrap_or_default();
        let abi = fields.u64().filter(|&abi| abi != u64::from(sys::PERF_SAMPLE_REGS_ABI_NONE));
        let registers = abi.and_then(|_| fields.words(REGISTERS.count_ones().into()));
        let sample = Sample {
            id,
            address,
            mode: misc & sys::PERF_RECORD_MISC_CPUMODE_MASK,
            period,
            chain,
            is_64_bit: abi == Some(sys::PERF_SAMPLE_REGS_ABI_64.into()),
            registers: registers.unwrap_or_default(),
            stack: fields.stack().unwrap_or_default().to_vec(),
        };
        Some(Self { time, task, ring, body: Body::Sample(Box::new(sample)) })
    }

    /// Passes on a record about a task or an address space, and ignores any other.
    pub(super) fn describe(&self, sink: &mut dyn Sink) {
        let task = self.task;
        match &self.body {
            &Body::Start { parent } => sink.task(&Task::Start { task, parent }),
            Body::Name { name, exec: true } => sink.task(&Task::Exec(task, name)),
            Body::Name { name, exec: false } => sink.task(&Task::Name(task, name)),
            Body::End => sink.task(&Task::End(task)),
            Body::Map(mapping) => {
                let range = mapping.start..mapping.start.saturating_add(mapping.length);
                let mut map = Map::new(Some(task.pid), range, mapping.offset, &mapping.path);
                map.build_id = &mapping.build_id;
                map.inode = mapping.inode;
                sink.map(&map);
            }
            _ => {}
        }
    }
}

impl Mapping {
    fn decode(mut fields: Fields<'_>, misc: u32) -> Option<Box<Self>> {
        let (start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let identity: [u8; 24] = fields.array()?;
        let (inode, build_id) = match misc & sys::PERF_RECORD_MISC_MMAP_BUILD_ID {
            0 => (Fields(&identity[8..]).u64()?, Vec::new()),
            _ => (0, identity[4..].get(..identity[0].into())?.to_vec()),
        };
        let _protection_and_flags = fields.u64()?;
        Some(Box::new(Self { start, length, offset, inode, build_id, path: fields.text()? }))
    }
}

/// The unread part of a record.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(length).ok()?)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_ne_bytes)
    }

    fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_ne_bytes)
    }

    fn task(&mut self) -> Option<TaskId> {
        Some(TaskId { pid: self.i32()?, tid: self.i32()? })
    }

    fn words(&mut self, count: u64) -> Option<Vec<u64>> {
        let (words, _) = self.bytes(count.checked_mul(8)?)?.as_chunks();
        Some(words.iter().copied().map(u64::from_ne_bytes).collect())
    }

    fn text(&self) -> Option<Vec<u8>> {
        self.0.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
    }

    /// The part of a stack dump that the kernel filled.
    fn stack(&mut self) -> Option<&'a [u8]> {
        let room = self.u64()?;
        self.bytes(room)?.get(..usize::try_from(self.u64()?).ok()?)
    }
}

//! A traced thread's twins of the events, and its samples.

use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};

use proftally_capture::{Arch, Chain, Dump, TaskId};

use super::{Message, Shared, signals};
use crate::interpreted::{Copied, Process};
use crate::outside::kernel;
use crate::perf::descriptor::Descriptor;
use crate::perf::ignored_signals::IgnoredSignals;
use crate::perf::record::{Body, Record, Sample};
use crate::ptrace::Registers;
use crate::target::now;

const STACK_BYTES: usize = 64 << 10;
const ARCH: Arch = if cfg!(target_arch = "x86_64") { Arch::X86_64 } else { Arch::Aarch64 };

/// What reads the stacks of one process.
pub(super) struct Reader {
    process: Process,
    buffer: Vec<u8>,
}

impl Reader {
    pub(super) fn new(process: Process) -> Self {
        Self { process, buffer: vec![0; STACK_BYTES] }
    }
}

pub(super) struct TracedThread<'a> {
    task: TaskId,
    shared: &'a Shared,
    /// It has none if the kernel refused one, and the session's samples then stay.
    twins: Vec<Twin>,
    pub(super) ignored_signals: IgnoredSignals,
}

struct Twin {
    descriptor: Descriptor,
    event: usize,
    /// What it had counted at its last sample, if its period is not fixed.
    counted: Option<u64>,
}

impl<'a> TracedThread<'a> {
    pub(super) fn new(task: TaskId, shared: &'a Shared) -> Self {
        let open = |&(attr, event)| -> io::Result<Twin> {
            let descriptor = Descriptor::open(attr, task.tid, None)?;
            signals::signal_overflows(descriptor.as_fd(), task.tid)?;
            descriptor.set_enabled(true)?;
            Ok(Twin { descriptor, event, counted: (attr.freq() != 0).then_some(0) })
        };
        let twins: Vec<Twin> =
            shared.twins.iter().map(open).collect::<io::Result<_>>().unwrap_or_default();
        if !twins.is_empty() {
            let _ = shared.messages.send(Message::Covered(task, now()));
        }
        Self { task, shared, twins, ignored_signals: IgnoredSignals::default() }
    }

    /// Takes a sample of the stopped thread. Returns false if `sender` is none of its twins.
    pub(super) fn sample(&mut self, sender: RawFd, reader: &mut Reader) -> bool {
        let is_sender = |twin: &&mut Twin| twin.descriptor.as_fd().as_raw_fd() == sender;
        let Some(twin) = self.twins.iter_mut().find(is_sender) else { return false };
        let Ok(registers) = Registers::read(self.task.tid) else { return true };
        let time = now();
        let period = twin.counted.as_mut().map(|before| {
            let counted = twin.descriptor.read().map_or(*before, |(reading, _)| reading.value);
            counted.saturating_sub(std::mem::replace(before, counted))
        });

        let stack_pointer = registers.stack_pointer();
        let stack = kernel::read_memory(self.task, stack_pointer, &mut reader.buffer);
        let copied =
            Copied { stack_pointer, length: stack.len(), is_full: stack.len() == STACK_BYTES };
        let (mask, values) = registers.as_in_perf();
        let address = [registers.instruction_pointer()];
        let mut chain = Chain::default();
        chain.user = &address;
        chain.dump = self.shared.has_stacks.then(|| Dump::new(ARCH, mask, &values, stack));
        let mut sample = Sample::copy(twin.event, 0, period, &chain);
        sample.interpreted = reader.process.stack(self.task, copied);
        if let Some(interpreted) = &mut sample.interpreted {
            interpreted.keeps_innermost = false;
            interpreted.is_cut &= self.shared.has_stacks;
        }
        let body = Body::Sample(Box::new(sample));
        let record = Record { time, task: self.task, ring: Record::NO_RING, body };
        let _ = self.shared.messages.send(Message::Stop(record));
        true
    }
}

impl Drop for TracedThread<'_> {
    fn drop(&mut self) {
        let _ = self.shared.messages.send(Message::Uncovered(self.task, now()));
    }
}

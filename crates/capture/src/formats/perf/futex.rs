//! Waits, from the tracepoints at the entry to and the exit from the futex system call.

use foldhash::HashMap;

use super::attr::{Flag, TYPE_TRACEPOINT, field};
use super::deferred::Release;
use super::events::Event;
use super::stack::End;
use super::tracing::{Field, Tracepoint};
use crate::callchain::Callchain;
use crate::fields::Fields;
use crate::stack_ids::StackIds;
use crate::waits::{self, Pairing, Wait};
use crate::{Chain, Label, LabelsId, LockKind, Owner, Series, SeriesId, Sink, Task, TaskId};

/// `FUTEX_WAIT`, `LOCK_PI`, `WAIT_BITSET`, `WAIT_REQUEUE_PI` and `LOCK_PI2`.
const WAITING_COMMANDS: [u64; 5] = [0, 6, 9, 11, 13];
const COMMAND_MASK: u64 = 0x7f;
/// Errors of a call that returned without sleeping. `EAGAIN` says that the word had changed already.
/// The others are `EPERM`, `ESRCH`, `EFAULT`, `EINVAL`, `EDEADLK` and `ENOSYS`.
const NEVER_SLEPT: [i32; 7] = [-11, -1, -3, -14, -22, -35, -38];
/// The kernel's own codes for a call that a signal interrupted, `ERESTARTSYS` among them.
const INTERRUPTED: std::ops::RangeInclusive<i32> = -516..=-512;
/// `futex_time64`, on every 32-bit machine.
const FUTEX_TIME64: u64 = 422;

/// What an event's samples say about futexes.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    /// For `raw_syscalls`, which sees every call: the field with its number, and futex's number.
    call: Option<(Field, u64)>,
    edge: Edge,
}

#[derive(Clone, Copy)]
enum Edge {
    /// `futex_wait` has no command.
    Enter {
        address: Field,
        command: Option<Field>,
    },
    Exit {
        result: Field,
    },
}

/// The probe of each event, if there are both entries and exits. The error is a warning.
pub(super) fn probes(
    events: &[Event],
    tracepoints: &HashMap<u64, Tracepoint>,
    machine: &str,
) -> Result<Option<Vec<Option<Probe>>>, &'static str> {
    let probe = |event: &Event| {
        let is_usable = event.attr.kind == TYPE_TRACEPOINT && event.attr.has(field::RAW);
        Probe::of(tracepoints.get(&event.attr.config).filter(|_| is_usable)?, machine)
    };
    let all: Vec<_> = events.iter().map(probe).collect();
    // A recording with both sorts of tracepoint has every call twice.
    for is_raw in [false, true] {
        let of_sort = |probe: &Option<Probe>| probe.filter(|probe| probe.call.is_some() == is_raw);
        let probes: Vec<_> = all.iter().map(of_sort).collect();
        let has = |enters| probes.iter().flatten().any(|probe| probe.enters() == enters);
        if !has(true) || !has(false) {
            continue;
        }
        let skips = |event: &Event| event.attr.is(Flag::Freq) || event.attr.sample_period > 1;
        if events.iter().zip(&probes).any(|(event, probe)| probe.is_some() && skips(event)) {
            return Err(
                "only some futex calls were recorded, so none can be timed; record with -c 1",
            );
        }
        return Ok(Some(probes));
    }
    match all.iter().flatten().next() {
        Some(_) => Err("a wait needs both syscalls:sys_enter_futex and syscalls:sys_exit_futex"),
        None => Ok(None),
    }
}

impl Probe {
    fn of(tracepoint: &Tracepoint, machine: &str) -> Option<Self> {
        let field = |name| tracepoint.field(name);
        let call = || Some((field("id")?, futex_number(machine)?));
        let (call, edge) = match tracepoint.name.trim_end_matches("_time32") {
            "syscalls:sys_enter_futex" => {
                (None, Edge::Enter { address: field("uaddr")?, command: Some(field("op")?) })
            }
            "syscalls:sys_enter_futex_wait" => {
                (None, Edge::Enter { address: field("uaddr")?, command: None })
            }
            "syscalls:sys_exit_futex" | "syscalls:sys_exit_futex_wait" => {
                (None, Edge::Exit { result: field("ret")? })
            }
            "raw_syscalls:sys_enter" => {
                let address = field("args")?;
                (Some(call()?), Edge::Enter { address, command: Some(address.next_element()) })
            }
            "raw_syscalls:sys_exit" => (Some(call()?), Edge::Exit { result: field("ret")? }),
            _ => return None,
        };
        Some(Self { call, edge })
    }

    fn enters(&self) -> bool {
        matches!(self.edge, Edge::Enter { .. })
    }
}

fn futex_number(machine: &str) -> Option<u64> {
    match machine {
        "x86_64" => Some(202),
        "aarch64" | "arm64" | "riscv64" | "loongarch64" => Some(98),
        "i386" | "i486" | "i586" | "i686" => Some(240),
        "ppc" | "ppc64" | "ppc64le" => Some(221),
        "s390" | "s390x" => Some(238),
        _ => machine.starts_with("arm").then_some(240),
    }
}

/// A wait that is not sent until its user frames have come, which is after the exit from the call.
struct DeferredWait {
    pid: i32,
    callchain: Callchain,
    end: Option<u64>,
}

/// Pairs the entries and exits of a recording.
pub(super) struct Futexes {
    pub(super) series: SeriesId,
    probes: Vec<Option<Probe>>,
    pairing: Pairing,
    /// When a signal interrupted a thread's wait. If the thread ends next, the signal killed it,
    /// and the wait was still open.
    interrupted: HashMap<i32, u64>,
    deferred: HashMap<i32, DeferredWait>,
    /// The waits whose deferred frames never came.
    without_callers: u64,
    /// The labels of each process's futexes, by address.
    objects: HashMap<i32, HashMap<u64, LabelsId>>,
    labels_defined: u32,
    pub(super) stacks: StackIds,
}

impl Futexes {
    pub(super) fn new(series: SeriesId, probes: Vec<Option<Probe>>) -> Self {
        Self {
            series,
            probes,
            pairing: Pairing::new(series),
            interrupted: HashMap::default(),
            deferred: HashMap::default(),
            without_callers: 0,
            objects: HashMap::default(),
            labels_defined: 0,
            stacks: StackIds::default(),
        }
    }

    pub(super) fn describe(&self, events: &[Event]) -> Series {
        let mut entries = events
            .iter()
            .zip(&self.probes)
            .filter(|(_, probe)| probe.is_some_and(|probe| probe.enters()));
        waits::series(
            entries.any(|(event, _)| event.attr.has(field::CALLCHAIN | field::STACK_USER)),
        )
    }

    #[inline]
    pub(super) fn probe(&self, event: usize) -> Option<Probe> {
        *self.probes.get(event)?
    }

    /// Takes a sample of a probe. `None` if its raw data is too short.
    pub(super) fn sample<'a>(
        &mut self,
        probe: Probe,
        raw: Fields<'_>,
        (task, time): (TaskId, u64),
        stack: impl FnOnce() -> Option<(Chain<'a>, End)>,
        sink: &mut dyn Sink,
    ) -> Option<()> {
        if let Some((field, futex)) = probe.call
            && ![futex, FUTEX_TIME64].contains(&field.read(raw)?)
        {
            return Some(());
        }
        let thread = task.tid as u32;
        let has_ended = self.deferred.get(&task.tid).is_some_and(|wait| wait.end.is_some());
        if probe.enters() || has_ended || self.interrupted.contains_key(&task.tid) {
            self.release(task.tid, Release::Missing, sink);
        }
        if let Some(end) = self.interrupted.remove(&task.tid) {
            self.pairing.end(thread, end, sink);
        }
        match probe.edge {
            Edge::Enter { address, command } => {
                let command = command.map_or(Some(0), |command| command.read(raw))? & COMMAND_MASK;
                let mut wait =
                    Wait { owner: Owner::Task(task), start: time, labels: None, stack: None };
                if WAITING_COMMANDS.contains(&command) {
                    wait.labels = Some(self.object(task.pid, address.read(raw)?, sink));
                    match stack() {
                        Some((chain, End::Deferred(cookie))) => {
                            let (user, cookie) = (chain.user.to_vec(), Some(cookie));
                            let callchain = Callchain { user, cookie, ..Callchain::default() };
                            let deferred = DeferredWait { pid: task.pid, callchain, end: None };
                            self.deferred.insert(task.tid, deferred);
                        }
                        Some((chain, _)) => {
                            wait.stack = Some(self.stacks.define(task.pid, chain, sink));
                        }
                        None => {}
                    }
                    self.pairing.begin(thread, wait);
                } else {
                    // The exit from this call must not end a wait whose own exit was lost.
                    self.pairing.begin(thread, wait);
                    self.pairing.take(thread);
                }
            }
            Edge::Exit { result } => {
                let result = result.read(raw)? as i32;
                if NEVER_SLEPT.contains(&result) {
                    self.deferred.remove(&task.tid);
                    self.pairing.take(thread);
                } else if INTERRUPTED.contains(&result) {
                    self.interrupted.insert(task.tid, time);
                } else if let Some(deferred) = self.deferred.get_mut(&task.tid) {
                    deferred.end = Some(time);
                } else {
                    self.pairing.end(thread, time, sink);
                }
            }
        }
        Some(())
    }

    /// Gives the thread's wait its stack if that was deferred, and sends the wait if it has ended.
    pub(super) fn release(&mut self, tid: i32, release: Release<'_>, sink: &mut dyn Sink) {
        let Some(mut deferred) = self.deferred.remove(&tid) else { return };
        let Some(mut wait) = self.pairing.take(tid as u32) else { return };
        self.without_callers += u64::from(!release.complete(&mut deferred.callchain));
        wait.stack = Some(self.stacks.define(deferred.pid, deferred.callchain.as_chain(), sink));
        self.pairing.begin(tid as u32, wait);
        if let Some(end) = deferred.end {
            self.pairing.end(tid as u32, end, sink);
        }
    }

    /// Follows a task's life. Call it before the sink hears of that.
    pub(super) fn task(&mut self, task: &Task<'_>, time: u64, sink: &mut dyn Sink) {
        match *task {
            Task::End(task) => {
                self.release(task.tid, Release::Missing, sink);
                let time = self.interrupted.remove(&task.tid).unwrap_or(time);
                self.pairing.leave_open(task.tid as u32, time, sink);
            }
            Task::Exec(task, _) => self.forget(task.pid),
            Task::Start { task, parent } if task.pid != parent.pid => self.forget(task.pid),
            _ => {}
        }
    }

    fn forget(&mut self, pid: i32) {
        self.objects.remove(&pid);
        self.stacks.forget(pid);
    }

    /// Sends the waits that are left, and returns the warnings.
    pub(super) fn finish(mut self, time: u64, sink: &mut dyn Sink) -> Vec<String> {
        let mut deferred: Vec<i32> = self.deferred.keys().copied().collect();
        deferred.sort_unstable();
        for tid in deferred {
            self.release(tid, Release::Missing, sink);
        }
        let mut interrupted: Vec<_> = self.interrupted.into_iter().collect();
        interrupted.sort_unstable();
        for (tid, end) in interrupted {
            self.pairing.end(tid as u32, end, sink);
        }
        let mut warnings = Vec::from_iter(self.pairing.finish(time, sink));
        if self.without_callers > 0 {
            warnings.push(format!(
                "{} wait(s) have no callers, because their deferred call chains are not in the file",
                self.without_callers
            ));
        }
        warnings
    }

    fn object(&mut self, pid: i32, address: u64, sink: &mut dyn Sink) -> LabelsId {
        *self.objects.entry(pid).or_default().entry(address).or_insert_with(|| {
            let id = LabelsId(self.labels_defined);
            self.labels_defined += 1;
            let object = Label::Object { pid, address, generation: 0, born: None };
            sink.define_labels(id, &[Label::Kind(LockKind::Futex), object]);
            id
        })
    }
}

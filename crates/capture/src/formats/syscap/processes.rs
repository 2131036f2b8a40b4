//! Processes and their maps, from frames that leave much unsaid.
//!
//! A `FORK` may be a new thread, a `PROCESS` may be an exec or any thread's new name, and the maps
//! of a process that was already running are stamped with the time when sysprof got to read them.

use std::mem;
use std::ops::{Range, RangeInclusive};

use foldhash::{HashMap, HashSet};

use super::frame::{self, Frame};
use super::overlays::Overlays;
use crate::fields::until_nul;
use crate::text::hex_bytes;
use crate::{Map, Sink, Task, TaskId};

const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };

/// What the survey collects.
#[derive(Default)]
pub(super) struct History<'a> {
    steps: Vec<Step<'a>>,
    /// The process of each thread that has measures.
    owners: HashMap<i32, i32>,
    last_task: Option<TaskId>,
    pub(super) overlays: Overlays<'a>,
}

struct Step<'a> {
    time: u64,
    pid: i32,
    change: Change<'a>,
}

enum Change<'a> {
    Map(Map<'a>, &'a [u8]),
    Name(&'a [u8]),
    Fork { child: i32 },
    Exit,
}

/// Sends the history as time passes.
pub(super) struct Processes<'a> {
    steps: Vec<Step<'a>>,
    next: usize,
    owners: HashMap<i32, i32>,
    all: HashMap<i32, Process>,
    overlays: Overlays<'a>,
    last_task: Option<TaskId>,
}

#[derive(Default)]
struct Process {
    /// Its maps and names, and the forks that gave it its id.
    steps: Vec<usize>,
    has_threads: bool,
    known_threads: HashSet<i32>,
    is_introduced: bool,
    /// Its first name, which was sent ahead, has had its turn.
    is_named: bool,
    /// Where sysprof's own malloc wrappers are.
    wrappers: Option<Range<u64>>,
}

/// What a step means for state that the caller keeps by process.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// Its addresses may mean other code now.
    Remapped(i32),
    /// It is about to run a new program, or to give its id to a new process.
    Replaced(i32),
    /// Its first thread ends.
    Exited(i32),
}

type Listener<'l> = &'l mut dyn FnMut(Effect, &mut dyn Sink);

impl<'a> History<'a> {
    #[inline(always)]
    pub(super) fn note_task(&mut self, task: TaskId) {
        if self.last_task.replace(task) != Some(task) {
            self.owners.insert(task.tid, task.pid);
        }
    }

    /// Takes a `MAP`, `PROCESS`, `FORK` or `EXIT`. `None` if it is malformed.
    pub(super) fn note(&mut self, frame: Frame<'a>) -> Option<()> {
        let change = match frame.kind {
            frame::MAP => frame.map().map(|(map, build_id)| Change::Map(map, build_id))?,
            frame::PROCESS => Change::Name(until_nul(frame.body.rest())),
            frame::FORK => Change::Fork { child: frame.body.at(0).i32()? },
            _ => Change::Exit,
        };
        self.steps.push(Step { time: frame.time, pid: frame.pid, change });
        Some(())
    }
}

impl<'a> Processes<'a> {
    pub(super) fn new(History { mut steps, owners, overlays, .. }: History<'a>) -> Self {
        steps.sort_by_key(|step| step.time);
        let mut all: HashMap<i32, Process> = HashMap::default();
        for (&tid, &pid) in &owners {
            all.entry(pid).or_default().has_threads |= tid != pid;
        }
        for step in steps.iter().filter(|step| !matches!(step.change, Change::Fork { .. })) {
            all.entry(step.pid).or_default();
        }
        for (index, step) in steps.iter().enumerate() {
            let pid = if let Change::Fork { child } = step.change { child } else { step.pid };
            if let Some(process) = all.get_mut(&pid) {
                process.steps.push(index);
            }
        }
        Self { steps, next: 0, owners, all, overlays, last_task: None }
    }

    /// Whether the process takes a name or is replaced after the first of these times.
    pub(super) fn changes_during(&self, pid: i32, times: RangeInclusive<u64>) -> bool {
        let steps = self.all.get(&pid).map_or(&[][..], |process| &process.steps);
        let is_change =
            |step: &&Step<'_>| matches!(step.change, Change::Name(_) | Change::Fork { .. });
        let mut changes =
            steps.iter().map(|&index| &self.steps[index]).filter(is_change).peekable();
        // The first name holds from the start.
        changes.next_if(|step| matches!(step.change, Change::Name(_)));
        changes.any(|step| step.time > *times.start() && step.time <= *times.end())
    }

    /// Sends what has happened up to `time`.
    #[inline]
    pub(super) fn advance(
        &mut self,
        time: u64,
        sink: &mut dyn Sink,
        mut before: impl FnMut(Effect, &mut dyn Sink),
    ) {
        while self.steps.get(self.next).is_some_and(|step| step.time <= time) {
            self.take_step(sink, &mut before);
            self.next += 1;
        }
    }

    /// Sends whatever is known of `task`, if it is new.
    #[inline]
    pub(super) fn meet(&mut self, task: TaskId, sink: &mut dyn Sink) {
        if self.last_task.replace(task) != Some(task)
            && self.all.entry(task.pid).or_default().known_threads.insert(task.tid)
        {
            self.introduce(task.pid, sink);
            if task.tid != task.pid {
                sink.task(&Task::Start { task, parent: main_thread(task.pid) });
            }
        }
    }

    pub(super) fn is_wrapper(&self, pid: i32, address: u64) -> bool {
        let wrappers = self.all.get(&pid).and_then(|process| process.wrappers.as_ref());
        wrappers.is_some_and(|range| range.contains(&address))
    }

    fn take_step(&mut self, sink: &mut dyn Sink, before: Listener<'_>) {
        let (index, pid) = (self.next, self.steps[self.next].pid);
        match self.steps[index].change {
            Change::Map(..) => {
                self.introduce(pid, sink);
                before(Effect::Remapped(pid), sink);
                self.send_map(index, sink);
            }
            Change::Name(text) => {
                self.introduce(pid, sink);
                if self.all.get_mut(&pid).is_some_and(|it| mem::replace(&mut it.is_named, true)) {
                    self.rename(pid, text, sink, before);
                }
            }
            Change::Exit => {
                before(Effect::Exited(pid), sink);
                sink.task(&Task::End(main_thread(pid)));
            }
            Change::Fork { child } => {
                let parent =
                    TaskId { pid: self.owners.get(&pid).copied().unwrap_or(pid), tid: pid };
                if self.all.contains_key(&child) {
                    before(Effect::Replaced(child), sink);
                    self.fork(parent.pid, child, sink);
                } else {
                    self.owners.insert(child, parent.pid);
                }
            }
        }
    }

    fn fork(&mut self, parent: i32, child: i32, sink: &mut dyn Sink) {
        self.introduce(parent, sink);
        self.overlays.fork(parent, child, sink);
        let from = self.all.get(&parent);
        let wrappers = from.and_then(|process| process.wrappers.clone());
        let parent = from.map_or(NO_TASK, |_| main_thread(parent));
        sink.task(&Task::Start { task: main_thread(child), parent });
        let process = self.all.entry(child).or_default();
        // Without a known parent, the child's own maps are all there is to go by.
        (process.is_introduced, process.is_named) = (parent != NO_TASK, parent != NO_TASK);
        process.wrappers = wrappers;
        process.known_threads.clear();
        self.last_task = None;
    }

    /// Sends a process's first name, and the first map at each address, ahead of their times.
    fn introduce(&mut self, pid: i32, sink: &mut dyn Sink) {
        let Some(process) = self.all.get_mut(&pid).filter(|it| !it.is_introduced) else { return };
        process.is_introduced = true;
        self.overlays.send(pid, sink);
        let steps =
            self.steps_from(pid, self.next, |change| !matches!(change, Change::Fork { .. }));
        let first_name = steps.iter().find_map(|&index| match self.steps[index].change {
            Change::Name(text) => Some(text),
            _ => None,
        });
        if let Some(text) = first_name {
            // Kernel threads have no maps, and slashes in their names.
            let has_maps = steps.iter().any(|&it| matches!(self.steps[it].change, Change::Map(..)));
            let name = if has_maps { program(text) } else { short_name(text) };
            sink.task(&Task::Name(main_thread(pid), name));
        }
        self.send_maps_ahead(&steps, sink);
    }

    fn rename(&mut self, pid: i32, text: &[u8], sink: &mut dyn Sink, before: Listener<'_>) {
        let maps = self.steps_from(pid, self.next + 1, |change| matches!(change, Change::Map(..)));
        let is_vdso = |&index: &usize| matches!(&self.steps[index].change, Change::Map(map, _) if map.path == b"[vdso]");
        // Every exec maps a vDSO. Any other new name may be that of just one thread.
        if maps.iter().any(is_vdso) {
            before(Effect::Replaced(pid), sink);
            sink.task(&Task::Exec(main_thread(pid), short_name(text)));
            self.all.entry(pid).or_default().known_threads.clear();
            self.last_task = None;
            self.send_maps_ahead(&maps, sink);
        } else if self.all.get(&pid).is_some_and(|process| !process.has_threads) {
            sink.task(&Task::Name(main_thread(pid), short_name(text)));
        }
    }

    /// The process's steps from the `first` on, for as long as they are of some sort.
    fn steps_from(
        &self,
        pid: i32,
        first: usize,
        is_of_sort: fn(&Change<'_>) -> bool,
    ) -> Vec<usize> {
        let steps = self.all.get(&pid).map_or(&[][..], |process| &process.steps);
        let later = steps[steps.partition_point(|&index| index < first)..].iter().copied();
        later.take_while(|&index| is_of_sort(&self.steps[index].change)).collect()
    }

    /// Last to first, so that the earliest map at an address stays.
    fn send_maps_ahead(&mut self, steps: &[usize], sink: &mut dyn Sink) {
        for &index in steps.iter().rev() {
            self.send_map(index, sink);
        }
    }

    fn send_map(&mut self, index: usize, sink: &mut dyn Sink) {
        let Step { pid, change: Change::Map(map, build_id), .. } = &self.steps[index] else {
            return;
        };
        if base_name(map.path).starts_with(b"libsysprof-memory") {
            let wrappers = &mut self.all.entry(*pid).or_default().wrappers;
            // The library's segments lie side by side.
            *wrappers = Some(match wrappers.take() {
                Some(known) if known.start <= map.range.end && map.range.start <= known.end => {
                    known.start.min(map.range.start)..known.end.max(map.range.end)
                }
                _ => map.range.clone(),
            });
        }
        sink.map(&Map { build_id: &hex_bytes(build_id).unwrap_or_default(), ..map.clone() });
    }
}

/// The name of a command line's program.
fn program(command: &[u8]) -> &[u8] {
    base_name(command.split(|&byte| byte == b' ').next().unwrap_or_default())
}

/// The name in what may be a command line, or a name as the kernel keeps it.
fn short_name(text: &[u8]) -> &[u8] {
    if text.starts_with(b"/") || text.starts_with(b"./") { program(text) } else { text }
}

fn main_thread(pid: i32) -> TaskId {
    TaskId { pid, tid: pid }
}

fn base_name(path: &[u8]) -> &[u8] {
    memchr::memrchr(b'/', path).map_or(path, |slash| &path[slash + 1..])
}

//! Turns one program's threads, modules and stacks into events, each when it is first needed.

mod interpreted;
mod spares;
mod stacks;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use foldhash::{HashMap, HashSet};
use proftally_capture::{
    Definition, InterpretedLine, Map, Measure, Owner, Sink, StackId, Task, TaskId, Thread, ThreadId,
};
use proftally_preload::layout::{self, Entry, Id, Name, Record, Row, Tally};

pub(super) use self::stacks::maps_of;
use crate::preloaded::programs::Program;

/// The sink builds its own copy of the rows, so those that it has got need not stay mapped.
const ROWS_BETWEEN_RELEASES: usize = 1 << 16;
const ROWS_AT_ONCE: usize = 1 << 13;

/// What the sink has been told, over all programs.
#[derive(Default)]
pub(super) struct SentToSink {
    threads: u32,
    stacks: u32,
    /// The program whose address space the sink has under each pid: its number and generation.
    address_spaces: HashMap<i32, (u64, u32)>,
    /// See [`crate::preloaded::Setup::has_generated_code`].
    pub(super) has_generated_code: bool,
    pub(super) warnings: Vec<String>,
    /// The time that the present reading covers, if the series has times.
    pub(super) stretch: Option<Range<u64>>,
}

/// What the sink has been told of one program.
#[derive(Default)]
pub(super) struct Sent {
    is_announced: bool,
    name: Vec<u8>,
    first_thread: Option<Id>,
    threads: BTreeMap<Id, SentThread>,
    /// The latest thread with each tid, and its name.
    tasks: BTreeMap<i32, (Id, Vec<u8>)>,
    stacks: HashMap<Id, KnownStack>,
    lines: HashMap<Id, Arc<InterpretedLine>>,
    /// The modules in the sink's address space, by their first address, with their end.
    mapped: BTreeMap<u64, (u64, Id)>,
    /// The stacks and labels that the sink can forget with the program.
    definitions: Vec<Definition>,
    /// The values of each row in turn.
    rows: Vec<u64>,
    /// The threads that were gone at the end of the last reading.
    gone_threads: HashSet<Id>,
}

struct SentThread {
    id: ThreadId,
    tid: Option<i32>,
    name: Vec<u8>,
}

/// A stack that the sink knows.
#[derive(Clone, Copy)]
pub(crate) struct KnownStack {
    pub(crate) id: StackId,
    pub(crate) is_cut: bool,
}

/// One reading of one program.
pub(crate) struct Replay<'a> {
    pub(crate) sink: &'a mut dyn Sink,
    pub(crate) program: &'a Program<'a>,
    pub(crate) pid: i32,
    /// The program will not be read again.
    pub(crate) is_last: bool,
    sent: &'a mut Sent,
    overall: &'a mut SentToSink,
}

impl<'a> Replay<'a> {
    pub(super) fn new(
        program: &'a Program<'a>,
        sent: &'a mut Sent,
        overall: &'a mut SentToSink,
        sink: &'a mut dyn Sink,
        is_last: bool,
    ) -> Self {
        let mut replay = Self { sink, program, pid: program.process.pid, is_last, sent, overall };
        replay.update_names();
        replay.warn_of_unknown_interpreter();
        if !replay.sent.is_announced {
            replay.sent.is_announced = true;
            replay.select_address_space();
        }
        replay
    }

    /// The process's name.
    pub(crate) fn name(&self) -> &[u8] {
        &self.sent.name
    }

    /// The entry with this id, if it holds a `T`.
    pub(crate) fn get<T: Record>(&self, id: Id) -> Option<&'a Entry<T>> {
        self.program.log.get(id)
    }

    /// Gives a measure the time since the last reading, which is all that is known of a sum.
    pub(crate) fn stamp(&self, measure: &mut Measure<'_>) {
        if let Some(stretch) = &self.overall.stretch {
            measure.time = Some(stretch.start);
            measure.duration = Some(stretch.end - stretch.start);
        }
    }

    /// Adds a line to the warnings, unless it is there already.
    pub(crate) fn warn(&mut self, warning: String) {
        if !self.overall.warnings.contains(&warning) {
            self.overall.warnings.push(warning);
        }
    }

    /// Calls `send` for each row whose `values` have changed, with those of the last reading and
    /// those of this one. A recorder has one type of row.
    pub(crate) fn for_changed_rows<T: Tally, const N: usize>(
        &mut self,
        values: impl Fn(&Row<T>) -> [u64; N],
        mut send: impl FnMut(&mut Self, &'a Row<T>, [u64; N], [u64; N]),
    ) {
        // Sending is slow and the program runs on, so many rows are read before any is sent.
        let mut changed = Vec::new();
        for (position, row) in self.program.entries::<Row<T>>().enumerate() {
            if changed.len() == ROWS_AT_ONCE {
                changed.drain(..).for_each(|(row, before, now)| send(self, row, before, now));
            }
            if (position + 1) % ROWS_BETWEEN_RELEASES == 0 {
                crate::preloaded::memory::release_pages(self.program.log);
            }
            let (mut before, now) = ([0; N], values(row));
            match self.sent.rows.get_mut(position * N..(position + 1) * N) {
                Some(sent) => {
                    before.copy_from_slice(sent);
                    sent.copy_from_slice(&now);
                }
                None if self.is_last => {}
                None => self.sent.rows.extend(now),
            }
            if before != now {
                changed.push((&**row, before, now));
            }
        }
        // A row may have just been used again, with another key.
        fence(Acquire);
        for (row, before, now) in changed {
            send(self, row, before, now);
        }
    }

    /// A thread, as the owner of measures with defined stacks.
    pub(crate) fn owner(&mut self, thread: Id) -> Owner {
        self.define_thread(thread, true)
    }

    /// All the threads that have this one's name, as one owner.
    pub(crate) fn owner_by_name(&mut self, thread: Id) -> Owner {
        self.define_thread(thread, false)
    }

    /// A thread, as the owner of a measure with a call chain, which is how perf.data has them.
    pub(crate) fn task(&mut self, thread: Id) -> Option<TaskId> {
        let record = self.get::<layout::Thread>(thread)?;
        self.select_address_space();
        let (task, name) =
            (TaskId { pid: self.pid, tid: record.tid as i32 }, self.program.name_of(record));
        if self.sent.tasks.get(&task.tid).is_none_or(|(_, sent)| *sent != name) {
            self.sink.task(&Task::Name(task, &name));
        }
        self.sent.tasks.insert(task.tid, (thread, name));
        Some(task)
    }

    /// Has the sink use this program's address space for its pid, which others can have too.
    fn select_address_space(&mut self) {
        if self.is_selected() {
            return;
        }
        let (number, generation) = (self.program.number, self.program.process.generation);
        let earlier = self.overall.address_spaces.insert(self.pid, (number, generation));
        if earlier.is_some_and(|(_, earlier)| earlier != generation) {
            self.sink.task(&Task::End(self.first_task()));
        }
        self.sink.task(&Task::Exec(self.first_task(), &self.sent.name));
        if self.overall.has_generated_code {
            self.sink.map(&Map::new(Some(self.pid), 0..1 << 56, 0, b"//anon"));
        }
        self.sent.mapped.clear();
        self.sent.tasks.clear();
    }

    /// Lets the sink forget a process that has exited.
    pub(super) fn end_tasks(&mut self) {
        if !self.is_selected() {
            return;
        }
        self.overall.address_spaces.remove(&self.pid);
        for &tid in self.sent.tasks.keys().filter(|&&tid| tid != self.pid) {
            self.sink.task(&Task::End(TaskId { pid: self.pid, tid }));
        }
        self.sink.task(&Task::End(self.first_task()));
    }

    /// Has [`Self::forget_definitions`] include this one.
    pub(crate) fn note_definition(&mut self, definition: Definition) {
        self.sent.definitions.push(definition);
    }

    /// Lets the sink forget what was defined for a program that will not be read again.
    pub(super) fn forget_definitions(&mut self) {
        let threads = self.sent.threads.values().map(|thread| Definition::Thread(thread.id));
        for definition in threads.chain(self.sent.definitions.drain(..)) {
            self.sink.forget(definition);
        }
    }

    fn is_selected(&self) -> bool {
        let selected = self.overall.address_spaces.get(&self.pid);
        selected.is_some_and(|&(number, _)| number == self.program.number)
    }

    fn first_task(&self) -> TaskId {
        TaskId { pid: self.pid, tid: self.pid }
    }

    /// Sends the names that have changed since the last reading.
    fn update_names(&mut self) {
        let (log, record) = (self.program.log, self.program.record);
        let program = self.program;
        let name_of = |thread: Id| log.get::<layout::Thread>(thread).map(|it| program.name_of(it));
        if self.sent.first_thread.is_none() {
            let mut threads = self.program.entries::<layout::Thread>();
            self.sent.first_thread = threads.find(|it| it.tid == record.pid).map(Entry::id);
        }
        let process_name = self.sent.first_thread.and_then(name_of);
        let process_name = process_name.unwrap_or_else(|| text(&record.name));
        let is_renamed = process_name != self.sent.name;
        self.sent.name = process_name;

        for (&thread, sent) in &mut self.sent.threads {
            let name = name_of(thread).unwrap_or_default();
            if is_renamed || name != sent.name {
                sent.name = name;
                send_thread(self.sink, self.program, sent, &self.sent.name);
            }
        }
        if !self.is_selected() {
            return;
        }
        if is_renamed {
            self.sink.task(&Task::Name(self.first_task(), &self.sent.name));
        }
        for (&tid, (thread, sent_name)) in &mut self.sent.tasks {
            let name = name_of(*thread).unwrap_or_default();
            if name != *sent_name {
                self.sink.task(&Task::Name(TaskId { pid: self.pid, tid }, &name));
                *sent_name = name;
            }
        }
    }

    fn define_thread(&mut self, thread: Id, has_tid: bool) -> Owner {
        if let Some(sent) = self.sent.threads.get(&thread) {
            return Owner::Defined(sent.id);
        }
        let Some(record) = self.get::<layout::Thread>(thread) else { return Owner::Unknown };
        let id = ThreadId(self.overall.threads);
        self.overall.threads += 1;
        let tid = has_tid.then_some(record.tid as i32);
        let sent = SentThread { id, tid, name: self.program.name_of(record) };
        send_thread(self.sink, self.program, &sent, &self.sent.name);
        self.sent.threads.insert(thread, sent);
        Owner::Defined(id)
    }
}

fn send_thread(sink: &mut dyn Sink, program: &Program<'_>, sent: &SentThread, process: &[u8]) {
    let mut thread = Thread::default();
    (thread.pid, thread.generation) = (Some(program.process.pid), program.process.generation);
    (thread.tid, thread.name, thread.process) = (sent.tid, &sent.name, process);
    sink.define_thread(sent.id, &thread);
}

impl Program<'_> {
    /// The first thread's name is the process's, so an interpreted program's is not used for it.
    fn name_of(&self, thread: &layout::Thread) -> Vec<u8> {
        let given: Vec<u8> = thread.given_name.iter().flat_map(text).collect();
        if given.is_empty() || thread.tid == self.record.pid { text(&thread.name) } else { given }
    }
}

fn text(name: &Name) -> Vec<u8> {
    name.get().into_iter().take_while(|&byte| byte != 0).collect()
}

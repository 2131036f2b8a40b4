//! Turns one program's threads, modules and stacks into events, each when it is first needed.

use std::collections::BTreeMap;

use foldhash::HashMap;
use proftally_capture::{Chain, Frames, Map, Owner, Sink, StackId, Task, TaskId, Thread, ThreadId};
use proftally_preload::layout::{self, Entry, Id, Module, Name, Record, Row, Segment, Tally};

use super::programs::Program;

/// The sink builds its own copy of the rows, so those that it has got need not stay mapped.
const ROWS_BETWEEN_RELEASES: usize = 1 << 16;

/// What the sink has been told, over all programs.
#[derive(Default)]
pub(super) struct SentToSink {
    threads: u32,
    stacks: u32,
    /// The program whose address space the sink has under each pid: its number and generation.
    address_spaces: HashMap<i32, (u64, u32)>,
    /// See [`super::Setup::has_generated_code`].
    pub(super) has_generated_code: bool,
    pub(super) warnings: Vec<String>,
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
    /// The modules in the sink's address space, by their first address, with their end.
    mapped: BTreeMap<u64, (u64, Id)>,
    /// The values of each row in turn.
    rows: Vec<u64>,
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
        for (position, row) in self.program.entries::<Row<T>>().enumerate() {
            if (position + 1) % ROWS_BETWEEN_RELEASES == 0 {
                super::memory::release_pages(self.program.log);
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
                send(self, row, before, now);
            }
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
        let (task, name) = (TaskId { pid: self.pid, tid: record.tid as i32 }, text(&record.name));
        if self.sent.tasks.get(&task.tid).is_none_or(|(_, sent)| *sent != name) {
            self.sink.task(&Task::Name(task, &name));
        }
        self.sent.tasks.insert(task.tid, (thread, name));
        Some(task)
    }

    pub(crate) fn stack(&mut self, id: Id) -> Option<KnownStack> {
        if let Some(&known) = self.sent.stacks.get(&id) {
            return Some(known);
        }
        let stack = self.get::<layout::Stack>(id)?;
        let frames = self.map_frames(stack);
        let known = KnownStack { id: self.define_stack(frames), is_cut: stack.is_cut != 0 };
        self.sent.stacks.insert(id, known);
        Some(known)
    }

    /// A stack with one more return address before it. Either may be missing. That address is in
    /// `module`, or else in one of the stack's, or in none.
    pub(crate) fn stack_from(&mut self, first: u64, module: Id, rest: Id) -> Option<StackId> {
        if first == 0 {
            return Some(self.stack(rest)?.id);
        }
        let mut frames = vec![first];
        let mut overlaps_rest = false;
        if let Some(stack) = self.get(rest) {
            frames.extend(self.map_frames(stack));
            let modules = stack.words(layout::Stack::MODULES);
            overlaps_rest = modules.iter().any(|&other| self.module_holds(Id(other), first));
        }
        if self.module_holds(module, first) {
            let record = self.get::<Module>(module)?;
            // The library was unloaded, and another had its addresses when `rest` was taken.
            if overlaps_rest && !self.is_mapped(record) {
                frames.truncate(1);
            }
            self.map_module(module);
        } else if !overlaps_rest {
            self.unmap(first);
        }
        Some(self.define_stack(&frames))
    }

    /// Makes the sink's address space what it was when a stack was taken, and returns its frames.
    pub(crate) fn map_frames(&mut self, stack: &'a Entry<layout::Stack>) -> &'a [u64] {
        self.select_address_space();
        let (frames, modules) =
            (stack.words(layout::Stack::FRAMES), stack.words(layout::Stack::MODULES));
        for &module in modules {
            self.map_module(Id(module));
        }
        // A walk ends at generated code, which can lie where an unloaded library was.
        if let Some(&last) = frames.last()
            && !modules.iter().any(|&module| self.module_holds(Id(module), last))
        {
            self.unmap(last);
        }
        frames
    }

    /// Puts a module into the sink's address space, in place of whatever was at its addresses.
    pub(crate) fn map_module(&mut self, id: Id) -> Option<()> {
        let module = self.get::<Module>(id)?;
        self.select_address_space();
        let (start, end) = extent(module)?;
        if self.is_mapped(module) {
            return Some(());
        }
        // What a smaller module leaves of an earlier one is still in the sink, and stays listed.
        let overlapping = self.sent.mapped.range(..end).rev();
        let overlapping: Vec<(u64, u64)> = overlapping
            .map(|(&other_start, &(other_end, _))| (other_start, other_end))
            .take_while(|&(_, other_end)| start < other_end)
            .collect();
        for (other_start, other_end) in overlapping {
            self.sent.mapped.remove(&other_start);
            if other_start < start {
                self.sent.mapped.insert(other_start, (start, Id::NONE));
            }
            if end < other_end {
                self.sent.mapped.insert(end, (other_end, Id::NONE));
            }
        }
        self.sent.mapped.insert(start, (end, id));
        let path = self.path(module);
        for segment in Segment::all(module.bytes(Module::SEGMENTS)) {
            if segment.is_loaded() {
                let range = segment.range(module.bias);
                let mut map = Map::new(Some(self.pid), range, segment.p_offset, path);
                map.build_id = module.bytes(Module::BUILD_ID);
                map.inode = module.inode;
                self.sink.map(&map);
            }
        }
        Some(())
    }

    /// Takes out of the sink's address space the module at an address that belongs to none.
    pub(crate) fn unmap(&mut self, address: u64) {
        self.select_address_space();
        if let Some((&start, &(end, _))) = self.sent.mapped.range(..=address).next_back()
            && address < end
        {
            self.sent.mapped.remove(&start);
            self.sink.map(&Map::new(Some(self.pid), start..end, 0, b"//anon"));
        }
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
        let name_of = |thread: Id| log.get::<layout::Thread>(thread).map(|it| text(&it.name));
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
        let sent = SentThread { id, tid, name: text(&record.name) };
        send_thread(self.sink, self.program, &sent, &self.sent.name);
        self.sent.threads.insert(thread, sent);
        Owner::Defined(id)
    }

    fn define_stack(&mut self, frames: &[u64]) -> StackId {
        let mut chain = Chain::default();
        (chain.user, chain.starts_at_return) = (frames, true);
        let id = StackId(self.overall.stacks);
        self.overall.stacks += 1;
        self.sink.define_stack(id, &Frames::Chain(self.pid, chain));
        id
    }

    fn is_mapped(&self, module: &Entry<Module>) -> bool {
        let mapped = extent(module).and_then(|(start, _)| self.sent.mapped.get(&start));
        mapped.is_some_and(|&(_, mapped)| self.is_same_module(mapped, module))
    }

    pub(crate) fn module_holds(&self, module: Id, address: u64) -> bool {
        self.get(module)
            .and_then(extent)
            .is_some_and(|(start, end)| (start..end).contains(&address))
    }

    /// Each thread has its own entries for the modules that it meets.
    fn is_same_module(&self, id: Id, module: &Entry<Module>) -> bool {
        let is_same = |other: &Entry<Module>| {
            other.inode == module.inode
                && [Module::BUILD_ID, Module::PATH, Module::NAME]
                    .iter()
                    .all(|&part| other.bytes(part) == module.bytes(part))
        };
        id == module.id() || self.get(id).is_some_and(is_same)
    }

    fn path(&self, module: &'a Entry<Module>) -> &'a [u8] {
        match (module.bytes(Module::PATH), module.bytes(Module::NAME)) {
            ([], []) => self.program.record.bytes(0),
            ([], name) if name.starts_with(b"linux-vdso") => b"[vdso]",
            ([], path) | (path, _) => path.strip_suffix(b" (deleted)").unwrap_or(path),
        }
    }
}

fn send_thread(sink: &mut dyn Sink, program: &Program<'_>, sent: &SentThread, process: &[u8]) {
    let mut thread = Thread::default();
    (thread.pid, thread.generation) = (Some(program.process.pid), program.process.generation);
    (thread.tid, thread.name, thread.process) = (sent.tid, &sent.name, process);
    sink.define_thread(sent.id, &thread);
}

/// A module's first address and its end.
fn extent(module: &Entry<Module>) -> Option<(u64, u64)> {
    let segments = Segment::all(module.bytes(Module::SEGMENTS));
    let mut loaded = segments.iter().filter(|segment| segment.is_loaded());
    let start = loaded.clone().next()?.range(module.bias).start;
    Some((start, loaded.next_back()?.range(module.bias).end))
}

fn text(name: &Name) -> Vec<u8> {
    name.get().into_iter().take_while(|&byte| byte != 0).collect()
}

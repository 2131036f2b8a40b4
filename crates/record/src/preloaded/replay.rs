//! Turns the processes, threads, modules and stacks in the shared memory into events.

use std::collections::BTreeMap;

use foldhash::HashMap;
use proftally_capture::{Chain, Frames, Map, Owner, Sink, StackId, Task, TaskId, Thread, ThreadId};
use proftally_preload::layout::{self, Damaged, Entry, Id, Log, Module, Name, Record, Segment};

use crate::Error;

/// One process in the shared memory, from a fork or an exec until the next exec.
pub(super) struct Image<'a> {
    pub(super) number: u64,
    pub(super) record: &'a Entry<layout::Process>,
    log: Log<'a>,
    entries: Vec<Id>,
}

impl<'a> Image<'a> {
    /// Every process, in the order they began.
    pub(super) fn all(log: Log<'a>, newest_block: u64) -> Result<Vec<Self>, Error> {
        let entries = entries_by_process(log, newest_block).map_err(|Damaged(offset)| {
            let cause = format!("the program overwrote the recorder's memory, at offset {offset}");
            Error::Unavailable(cause)
        })?;
        let images = entries.into_iter().filter_map(|(number, mut entries)| {
            entries.sort();
            // Without this record it was killed before its first event.
            let record = entries.iter().find_map(|&id| log.get(id))?;
            Some(Self { number, record, log, entries })
        });
        Ok(images.collect())
    }

    pub(super) fn entries<T: Record>(&self) -> impl Iterator<Item = &'a Entry<T>> {
        self.entries.iter().filter_map(|&id| self.log.get(id))
    }
}

fn entries_by_process(log: Log<'_>, newest_block: u64) -> Result<BTreeMap<u64, Vec<Id>>, Damaged> {
    let mut processes = BTreeMap::<u64, Vec<Id>>::new();
    for block in log.blocks(newest_block) {
        let (offset, block) = block?;
        let entries = processes.entry(block.process).or_default();
        for id in log.entries(offset, block) {
            entries.push(id?);
        }
    }
    Ok(processes)
}

/// How many ids of each kind the sink has been given.
#[derive(Default)]
pub(super) struct Defined {
    threads: u32,
    stacks: u32,
}

/// A stack that the sink knows.
#[derive(Clone, Copy)]
pub(crate) struct KnownStack {
    pub(crate) id: StackId,
    pub(crate) is_cut: bool,
}

/// A process being replayed. It defines threads and stacks when they are first asked for.
pub(crate) struct Process<'a> {
    pub(crate) sink: &'a mut dyn Sink,
    pub(crate) pid: i32,
    pub(crate) name: Vec<u8>,
    /// Whether a stack's first address is a return address. It is, unless a signal gave it.
    pub(crate) starts_at_return: bool,
    image: &'a Image<'a>,
    defined: &'a mut Defined,
    warnings: &'a mut Vec<String>,
    threads: HashMap<Id, ThreadId>,
    stacks: HashMap<Id, KnownStack>,
    /// The modules that the sink takes to be loaded, by their first address, with their end.
    shown: BTreeMap<u64, (u64, Id)>,
}

impl<'a> Process<'a> {
    pub(super) fn begin(
        image: &'a Image<'a>,
        defined: &'a mut Defined,
        warnings: &'a mut Vec<String>,
        sink: &'a mut dyn Sink,
    ) -> Self {
        let first = image.entries::<layout::Thread>().find(|thread| thread.tid == image.record.pid);
        let name = text(first.map_or(&image.record.name, |thread| &thread.name));
        let pid = image.record.pid as i32;
        sink.task(&Task::Exec(TaskId { pid, tid: pid }, &name));
        let (threads, stacks, shown) = Default::default();
        let starts_at_return = true;
        Self { sink, pid, name, starts_at_return, image, defined, warnings, threads, stacks, shown }
    }

    /// Its entries of one type. Those of one thread are in the order they were written.
    pub(crate) fn entries<T: Record>(&self) -> impl Iterator<Item = &'a Entry<T>> + use<'a, T> {
        self.image.entries()
    }

    /// The entry with this id, if it holds a `T`.
    pub(crate) fn get<T: Record>(&self, id: Id) -> Option<&'a Entry<T>> {
        self.image.log.get(id)
    }

    /// Adds a line to the warnings, unless it is there already.
    pub(crate) fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn owner(&mut self, id: Id) -> Owner {
        self.define_thread(id, true)
    }

    /// All the threads that have this one's name, as one.
    pub(crate) fn namesakes(&mut self, id: Id) -> Owner {
        self.define_thread(id, false)
    }

    fn define_thread(&mut self, id: Id, is_apart: bool) -> Owner {
        let Some(record) = self.get::<layout::Thread>(id) else { return Owner::Unknown };
        Owner::Defined(*self.threads.entry(id).or_insert_with(|| {
            let name = text(&record.name);
            let mut thread = Thread::default();
            (thread.pid, thread.tid) = (Some(self.pid), is_apart.then_some(record.tid as i32));
            (thread.name, thread.process) = (&name, &self.name);
            let id = ThreadId(self.defined.threads);
            self.defined.threads += 1;
            self.sink.define_thread(id, &thread);
            id
        }))
    }

    pub(crate) fn stack(&mut self, id: Id) -> Option<KnownStack> {
        if let Some(&known) = self.stacks.get(&id) {
            return Some(known);
        }
        let stack = self.get::<layout::Stack>(id)?;
        let frames = self.show_frames(stack);
        let known = KnownStack { id: self.define_stack(frames), is_cut: stack.is_cut != 0 };
        self.stacks.insert(id, known);
        Some(known)
    }

    /// A stack with one more return address before it. Either may be missing.
    pub(crate) fn stack_from(&mut self, first: u64, rest: Id) -> Option<StackId> {
        if first == 0 {
            return Some(self.stack(rest)?.id);
        }
        let holds_first = |module: &&Entry<Module>| {
            let mut segments = Segment::all(module.bytes(Module::SEGMENTS)).iter();
            segments.any(|it| it.is_loaded() && it.range(module.bias).contains(&first))
        };
        if let Some(module) = self.entries::<Module>().find(holds_first) {
            self.show_module(module.id());
        }
        let rest = self.get(rest).map_or(&[][..], |stack| self.show_frames(stack));
        Some(self.define_stack(&[&[first], rest].concat()))
    }

    fn show_frames(&mut self, stack: &'a Entry<layout::Stack>) -> &'a [u64] {
        for &module in stack.words(layout::Stack::MODULES) {
            self.show_module(Id(module));
        }
        stack.words(layout::Stack::FRAMES)
    }

    fn define_stack(&mut self, frames: &[u64]) -> StackId {
        let mut chain = Chain::default();
        (chain.user, chain.starts_at_return) = (frames, self.starts_at_return);
        let id = StackId(self.defined.stacks);
        self.defined.stacks += 1;
        self.sink.define_stack(id, &Frames::Chain(self.pid, chain));
        id
    }

    /// Puts a module into the sink's address space, in place of whatever was at its addresses.
    pub(crate) fn show_module(&mut self, id: Id) -> Option<()> {
        let module = self.get::<Module>(id)?;
        let segments = Segment::all(module.bytes(Module::SEGMENTS));
        let mut loaded = segments.iter().filter(|segment| segment.is_loaded());
        let start = loaded.clone().next()?.range(module.bias).start;
        if self.shown.get(&start).is_some_and(|&(_, shown)| self.is_same_module(shown, module)) {
            return Some(());
        }
        let end = loaded.clone().next_back()?.range(module.bias).end;
        self.shown
            .retain(|&other_start, &mut (other_end, _)| other_end <= start || end <= other_start);
        self.shown.insert(start, (end, id));
        let path = self.path(module);
        loaded.try_for_each(|segment| {
            let mut map =
                Map::new(Some(self.pid), segment.range(module.bias), segment.p_offset, path);
            map.build_id = module.bytes(Module::BUILD_ID);
            map.inode = module.inode;
            self.sink.map(&map);
            Some(())
        })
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
            ([], []) => self.image.record.bytes(0),
            ([], name) if name.starts_with(b"linux-vdso") => b"[vdso]",
            ([], path) | (path, _) => path.strip_suffix(b" (deleted)").unwrap_or(path),
        }
    }
}

fn text(name: &Name) -> Vec<u8> {
    name.get().into_iter().take_while(|&byte| byte != 0).collect()
}

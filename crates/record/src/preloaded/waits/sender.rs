//! Gives a wait its owner, labels and stack, and defines each of them once.

use foldhash::HashMap;
use proftally_capture::{Definition, Label, LabelsId, LockKind, Measure, Owner, Stack, StackId};
use proftally_preload::layout::locks::{Holder, Key, Kind, MAX_OBJECTS, Object};
use proftally_preload::layout::{self, Id};

use super::open::has_ended;
use crate::preloaded::SERIES;
use crate::preloaded::replay::Replay;

/// The most threads of a process that are kept apart. Later ones that have ended fold by name.
const MAX_THREADS: usize = 4096;

const KINDS: [(Kind, LockKind); 7] = [
    (Kind::Mutex, LockKind::Mutex),
    (Kind::RwLock, LockKind::RwLock),
    (Kind::CondVar, LockKind::CondVar),
    (Kind::Barrier, LockKind::Barrier),
    (Kind::Semaphore, LockKind::Semaphore),
    (Kind::Spinlock, LockKind::Spinlock),
    (Kind::Join, LockKind::Join),
];

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) has_stacks: bool,
    pub(super) has_times: bool,
    pub(super) times_rare_waits: bool,
    /// When the recording window opened.
    pub(super) clock_start: u64,
}

/// What the sink knows of one program's waits.
#[derive(Default)]
pub(super) struct Definitions {
    labels: HashMap<Labels, LabelsId>,
    holders: HashMap<Holder, Option<StackId>>,
    owners: HashMap<Id, Owner>,
    /// How many owners there have been.
    threads: usize,
}

impl Definitions {
    /// Their ids may pass to other threads.
    pub(super) fn forget_threads(&mut self, threads: &[Id]) {
        for thread in threads {
            self.owners.remove(thread);
        }
    }
}

/// What a set of labels says.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Labels {
    pub(super) kind: u64,
    /// As in [`Key`].
    pub(super) object: Id,
    /// The address of an object that has no record, where `object` is the stack that made it.
    pub(super) address: Option<u64>,
    pub(super) holder: Holder,
    pub(super) holder_tid: Option<u64>,
    pub(super) has_timeout: bool,
}

pub(super) struct Sender<'a> {
    pub(super) settings: Settings,
    pub(super) definitions: &'a mut Definitions,
    pub(super) labels_defined: &'a mut u32,
}

impl Sender<'_> {
    /// A measure with no values yet.
    pub(super) fn measure(
        &mut self,
        replay: &mut Replay<'_>,
        thread: Id,
        key: Key,
        start: Option<u64>,
    ) -> Measure<'static> {
        let Key { kind, object, holder, .. } = key;
        let labels =
            Labels { kind, object, address: None, holder, holder_tid: None, has_timeout: false };
        self.measure_with(replay, thread, labels, key.stack, start)
    }

    pub(super) fn measure_with(
        &mut self,
        replay: &mut Replay<'_>,
        thread: Id,
        labels: Labels,
        stack: Id,
        start: Option<u64>,
    ) -> Measure<'static> {
        let mut measure = Measure::new(SERIES, self.owner(replay, thread), 0, 0);
        if self.settings.has_times {
            measure.time = start.map(|start| start.saturating_sub(self.settings.clock_start));
        }
        measure.labels = Some(self.labels(replay, labels));
        measure.stack = replay.stack(stack).map_or(Stack::None, |stack| Stack::Defined(stack.id));
        measure
    }

    fn owner(&mut self, replay: &mut Replay<'_>, thread: Id) -> Owner {
        let Definitions { owners, threads, .. } = self.definitions;
        if let Some(&owner) = owners.get(&thread) {
            return owner;
        }
        let owner = if *threads >= MAX_THREADS && has_ended(replay, thread) {
            replay.warn(format!(
                "a process had more than {MAX_THREADS} waiting threads; the rest are folded by name"
            ));
            replay.owner_by_name(thread)
        } else {
            replay.owner(thread)
        };
        owners.insert(thread, owner);
        *threads += 1;
        owner
    }

    fn labels(&mut self, replay: &mut Replay<'_>, labels: Labels) -> LabelsId {
        if let Some(&known) = self.definitions.labels.get(&labels) {
            return known;
        }
        let known_kind = KINDS.iter().find(|(kind, _)| *kind as u64 == labels.kind);
        let kind = known_kind.map_or(LockKind::Futex, |&(_, kind)| kind);
        // The object comes last, because it is located in the address space as that then stands.
        let holder = self.holder(replay, labels.holder).map(Label::Holder);
        let mut all = vec![Label::Kind(kind), object(replay, kind, labels)];
        all.extend(holder);
        all.extend(labels.holder_tid.map(|tid| Label::Number(b"holder_tid", tid as i64, b"")));
        all.extend(labels.has_timeout.then_some(Label::Number(b"has_timeout", 1, b"")));
        let id = LabelsId(*self.labels_defined);
        *self.labels_defined += 1;
        replay.sink.define_labels(id, &all);
        replay.note_definition(Definition::Labels(id));
        self.definitions.labels.insert(labels, id);
        id
    }

    fn holder(&mut self, replay: &mut Replay<'_>, holder: Holder) -> Option<StackId> {
        if !self.settings.has_stacks {
            return None;
        }
        let define = || replay.stack_from(holder.caller, holder.module, holder.stack);
        *self.definitions.holders.entry(holder).or_insert_with(define)
    }
}

fn object(replay: &mut Replay<'_>, kind: LockKind, labels: Labels) -> Label<'static> {
    let (pid, record) = (replay.pid, replay.get::<Object>(labels.object));
    let born = replay.stack(record.map_or(labels.object, |record| record.born));
    let born = born.map(|stack| stack.id);
    match (record, labels.address) {
        (Some(record), _) => {
            if replay.map_module(record.module).is_none() {
                replay.unmap(record.address);
            }
            Label::Object { pid, address: record.address, generation: record.number as u32, born }
        }
        (None, Some(address)) => {
            let modules = replay.program.entries::<layout::Module>();
            match modules.filter(|module| replay.module_holds(module.id(), address)).last() {
                Some(module) => _ = replay.map_module(module.id()),
                None => replay.unmap(address),
            }
            Label::Object { pid, address, generation: u32::MAX, born }
        }
        (None, None) => {
            if kind != LockKind::Join {
                replay.warn(format!(
                    "a process had more than {MAX_OBJECTS} objects; the rest are folded by the \
                     place that made them, and marked (many)"
                ));
            }
            Label::Object { pid, address: 0, generation: 0, born }
        }
    }
}

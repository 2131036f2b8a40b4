//! Gives every part of an inherited count its thread.
//!
//! Each event is opened twice on each first thread. One copy is inherited, and the kernel writes a
//! record with a descendant's count when that ends. The other, its twin, is not inherited:
//!
//! - With it, the kernel no longer takes a child's events for a clone of its parent's. It swaps
//!   clones at a context switch and pairs them up by position, which puts one event's count in
//!   another's place, or loses a thread.
//! - It counts the first thread alone, of which there is no record.

use std::io;

use foldhash::HashMap;
use proftally_capture::{Counter, Owner, SeriesId, Sink, TaskId};

use super::descriptor::{Descriptor, Reading, attributes};
use super::record::{Body, Record};
use super::ring;
use super::session::Session;
use crate::Run;
use crate::event::{Event, Source};

/// One event on one first thread and its descendants.
pub(super) struct Tree {
    pub(super) series: SeriesId,
    root: TaskId,
    /// One for each CPU, since only such events can be both inherited and given a ring.
    inherited: Vec<Descriptor>,
    twin: Descriptor,
    /// Hardware counters are scarce: they may be shared in turns, and a twin stays off.
    is_hardware: bool,
}

impl Tree {
    pub(super) fn open(
        series: SeriesId,
        event: &Event,
        root: TaskId,
        session: &Session,
    ) -> io::Result<Self> {
        let is_hardware = !matches!(event.source, Source::Software | Source::Tracepoint);
        let plain = attributes(event);
        let twin = if is_hardware { plain } else { session.timed(plain) };
        let twin = Descriptor::open(twin, root.tid, None)?;
        let mut attr = session.timed(session.inherited(plain));
        attr.set_inherit_stat(1);
        let inherited = (session.cpus.iter())
            .map(|&cpu| Descriptor::open(attr, root.tid, Some(cpu)))
            // On a hybrid processor an event exists on some CPUs only, and its count is scaled.
            .filter(|opened| !opened.as_ref().is_err_and(|e| e.kind() == io::ErrorKind::NotFound))
            .collect::<io::Result<_>>()?;
        Ok(Self { series, root, inherited, twin, is_hardware })
    }

    /// Gives the trees the session's first rings. Threads end on any CPU and the kernel locks only
    /// the event that it writes for, so no two events may share one.
    pub(super) fn connect(trees: &[Self], session: &mut Session) {
        let owners: Vec<_> = trees.iter().flat_map(|tree| &tree.inherited).collect();
        let size = ring::budget(session.cpus.len()) / 2 / owners.len().max(1);
        // An attached process may have too many threads for that. New ones then share one row.
        if size >= 2 * rustix::param::page_size() {
            let _ = session.add_rings(&owners, size.min(256 << 10));
        }
    }

    /// The descriptors that count during the time window.
    pub(super) fn counting(&self) -> impl Iterator<Item = &Descriptor> {
        self.inherited.iter().chain((!self.is_hardware).then_some(&self.twin))
    }

    fn total(&self) -> io::Result<Reading> {
        let mut total = Reading::default();
        for descriptor in &self.inherited {
            total.add_cpu(descriptor.read()?.0);
        }
        Ok(total)
    }

    fn send(&self, owner: Owner, reading: Reading, sink: &mut dyn Sink) {
        let mut counter = Counter::new(self.series, owner, reading.value);
        counter.enabled = Some(if self.is_hardware { reading.enabled } else { reading.running });
        counter.running = Some(reading.running);
        sink.counter(&counter);
    }
}

/// Passes on the readings of threads that end, and at last gives the rest of each total an owner.
pub(super) struct Ledger<'a> {
    trees: &'a [Tree],
    /// The index of each ring's tree.
    tree_of_ring: Vec<usize>,
    /// Readings that some CPUs have yet to add to, by tree and thread, and how many have.
    partial: HashMap<(usize, i32), (Reading, usize)>,
    /// For each tree, the sum of the readings that were passed on.
    reported: Vec<Reading>,
    /// For each series, their number.
    readings: HashMap<SeriesId, u64>,
    /// The one process whose threads count, if children are left out.
    only_process: Option<i32>,
    descendants: u64,
    lost: u64,
}

impl<'a> Ledger<'a> {
    pub(super) fn new(trees: &'a [Tree], session: &Session, run: &Run) -> Self {
        let rings = |(index, tree): (usize, &Tree)| vec![index; tree.inherited.len()];
        Self {
            trees,
            tree_of_ring: trees.iter().enumerate().flat_map(rings).collect(),
            partial: HashMap::default(),
            reported: vec![Reading::default(); trees.len()],
            readings: HashMap::default(),
            only_process: run.no_inherit.then(|| session.target.pid()),
            descendants: 0,
            lost: 0,
        }
    }

    pub(super) fn consume(&mut self, record: &Record, sink: &mut dyn Sink) {
        record.describe(sink);
        match record.body {
            Body::Read(part) => self.read(self.tree_of_ring[record.ring], record.task, part, sink),
            Body::Start { .. } if self.only_process.is_none_or(|pid| pid == record.task.pid) => {
                self.descendants += 1;
            }
            Body::Lost(count) => self.lost += count,
            _ => {}
        }
    }

    fn read(&mut self, index: usize, task: TaskId, part: Reading, sink: &mut dyn Sink) {
        let tree = &self.trees[index];
        let (sum, parts) = self.partial.entry((index, task.tid)).or_default();
        sum.add_cpu(part);
        *parts += 1;
        if *parts < tree.inherited.len() {
            return;
        }
        let reading = *sum;
        self.partial.remove(&(index, task.tid));
        self.reported[index].add(reading);
        *self.readings.entry(tree.series).or_default() += 1;
        // A thread that never ran within the time window has nothing to report.
        if reading.enabled > 0 {
            tree.send(Owner::Task(task), reading, sink);
        }
    }

    /// How many records found no room.
    pub(super) fn lost(&self, session: &Session) -> u64 {
        self.lost.max(session.lost_by_watchers().unwrap_or(0))
    }

    /// Sends what has no record, and returns a warning if some of it has no known thread.
    pub(super) fn settle(
        self,
        session: &Session,
        sink: &mut dyn Sink,
    ) -> io::Result<Option<String>> {
        let lost = self.lost(session);
        let mut most_unread = 0;
        for (tree, &reported) in self.trees.iter().zip(&self.reported) {
            let readings = self.readings.get(&tree.series).copied().unwrap_or(0);
            let unread = self.descendants.saturating_sub(readings);
            most_unread = most_unread.max(unread);
            let is_complete = unread == 0 && lost == 0;
            let rest = tree.total()?.without(reported);
            let own = match (tree.is_hardware, is_complete) {
                (false, _) => tree.twin.read()?.0,
                (true, true) => rest,
                // It cannot be told from the others' counts, and reads as not counted.
                (true, false) => Reading { enabled: 1, ..Reading::default() },
            };
            tree.send(Owner::Task(tree.root), own, sink);
            if !is_complete {
                tree.send(Owner::Unknown, rest.without(own), sink);
            }
        }
        Ok(match (lost, most_unread) {
            (0, 0) => None,
            (0, threads) => Some(format!(
                "the unknown row holds the threads ({threads}) that began during the recording \
                 and gave no count by its end"
            )),
            (records, _) => Some(format!(
                "{records} records were lost: some threads are in the unknown row or have no \
                 name, and context switches and migrations may be too few"
            )),
        })
    }
}

//! Divides a sample's labels into its thread, its size and the rest.

use foldhash::HashMap;

use super::tables::Tables;
use crate::pprof_schema::{self as schema, key};
use crate::{
    Error, Kind, Label, LabelsId, LockKind, Owner, Series, Sink, Thread, ThreadId, ThreadState,
};

/// What a sample's labels say.
#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub owner: Owner,
    pub size: Option<u64>,
    pub wait: Option<u64>,
    pub state: Option<ThreadState>,
    pub labels: Option<LabelsId>,
    /// The start and the end of its time step, as they are written.
    pub step: [Option<u64>; 2],
}

pub(super) struct Labels<'a> {
    tables: &'a Tables<'a>,
    is_ours: bool,
    /// A series was saved with its times.
    pub has_times: bool,
    threads: HashMap<Thread<'a>, ThreadId>,
    sets: HashMap<(Vec<schema::Label>, Option<LockKind>), LabelsId>,
}

impl<'a> Labels<'a> {
    pub(super) fn new(tables: &'a Tables<'a>, is_ours: bool) -> Self {
        let (threads, sets) = Default::default();
        Self { tables, is_ours, has_times: false, threads, sets }
    }

    /// The bytes in these labels, were they written out.
    pub(super) fn size(&self, labels: &[schema::Label]) -> u64 {
        let strings = labels.iter().flat_map(|label| [label.key, label.str, label.num_unit]);
        strings.map(|index| self.tables.string(index).map_or(0, |it| it.len() as u64 + 16)).sum()
    }

    /// `lock` is added as the kind of a wait whose labels give none.
    pub(super) fn facts(
        &mut self,
        labels: &[schema::Label],
        series: &Series,
        mut lock: Option<LockKind>,
        sink: &mut dyn Sink,
    ) -> Result<Facts, Error> {
        let (kind, has_states) = (series.kind, self.is_ours && series.name == "wall");
        let mut facts = Facts {
            owner: Owner::Unknown,
            size: None,
            wait: None,
            state: None,
            labels: None,
            step: [None; 2],
        };
        let mut thread = Thread::default();
        let mut others = Vec::new();
        for label in labels {
            let (key, text) = (self.tables.string(label.key)?, self.tables.string(label.str)?);
            let is_text = !text.is_empty();
            let id = i32::try_from(label.num).ok().filter(|_| !is_text);
            let amount = u64::try_from(label.num).ok().filter(|_| !is_text);
            let state = || ThreadState::named(str::from_utf8(text).ok()?);
            match self.our_key(str::from_utf8(key).unwrap_or_default()) {
                key::PID if id.is_some() => thread.pid = id,
                key::TID if id.is_some() => thread.tid = id,
                key::THREAD if is_text => thread.name = text,
                key::PROCESS if is_text => thread.process = text,
                key::ORIGIN if is_text && self.is_ours => thread.origin = text,
                key::SIZE if kind == Kind::Allocations && !is_text => facts.size = amount,
                key::WAIT if kind == Kind::Waits && self.is_ours && !is_text => facts.wait = amount,
                key::STATE if has_states && state().is_some() => facts.state = state(),
                key::TIME_START if self.has_times => facts.step[0] = amount,
                key::TIME_END if self.has_times => facts.step[1] = amount,
                key => {
                    lock = lock.filter(|_| key != "kind");
                    others.push(*label);
                }
            }
        }
        if thread != Thread::default() {
            let next = ThreadId(self.threads.len() as u32);
            facts.owner = Owner::Defined(*self.threads.entry(thread).or_insert_with(|| {
                sink.define_thread(next, &thread);
                next
            }));
        }
        if !others.is_empty() || lock.is_some() {
            facts.labels = Some(self.define((others, lock), sink)?);
        }
        Ok(facts)
    }

    /// Our key for what perf_to_profile and others call differently.
    fn our_key<'k>(&self, key: &'k str) -> &'k str {
        match key {
            _ if self.is_ours => key,
            "thread_comm" | "thread_name" | "thread name" => key::THREAD,
            "thread_id" | "thread id" => key::TID,
            "comm" => key::PROCESS,
            _ => key,
        }
    }

    fn define(
        &mut self,
        set: (Vec<schema::Label>, Option<LockKind>),
        sink: &mut dyn Sink,
    ) -> Result<LabelsId, Error> {
        if let Some(&id) = self.sets.get(&set) {
            return Ok(id);
        }
        let mut labels: Vec<_> = set.1.map(Label::Kind).into_iter().collect();
        for label in &set.0 {
            let key = self.tables.string(label.key)?;
            labels.push(
                match (self.tables.string(label.str)?, self.tables.string(label.num_unit)?) {
                    // A label with nothing but a key says nothing. The key is the default unit.
                    ([], []) if label.num == 0 => continue,
                    ([], unit) => {
                        Label::Number(key, label.num, if unit == key { &[] } else { unit })
                    }
                    (text, _) => Label::Text(key, text),
                },
            );
        }
        let id = LabelsId(self.sets.len() as u32);
        sink.define_labels(id, &labels);
        self.sets.insert(set, id);
        Ok(id)
    }
}

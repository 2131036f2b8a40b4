//! Defines the stacks and labels of waits, and forgets them again.

use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{
    Chain, Definition, Frames, InterpretedLine, Label, LabelsId, Measure, Sink, StackId,
};

use super::wait_at;
use crate::futex::Wait;
use crate::outside::Site;

/// The sets are forgotten when there are more, since locks come and go.
const MOST_SETS: usize = 8192;

pub(super) struct LabelSets {
    has_stacks: bool,
    known: HashMap<Key, LabelsId>,
    defined_sets: u32,
    defined_stacks: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    pid: i32,
    wait: Wait,
    holder: Option<Arc<[u8]>>,
    holders_lines: Vec<Arc<InterpretedLine>>,
}

impl LabelSets {
    pub(super) fn new(has_stacks: bool) -> Self {
        Self { has_stacks, known: HashMap::default(), defined_sets: 0, defined_stacks: 0 }
    }

    /// Sends a measure of finished waits at `site`. `holder` is the name of a thread.
    pub(super) fn send_with(
        &mut self,
        mut measure: Measure<'_>,
        pid: i32,
        site: &Site,
        holder: Option<Arc<[u8]>>,
        sink: &mut dyn Sink,
    ) {
        let Some(wait) = wait_at(site) else { return };
        let holders_frames = site.global_lock_holder.iter().flat_map(|stack| &stack.frames);
        let holders_lines = holders_frames.map(|(line, _)| line.clone()).collect();
        let key = Key { pid, wait: Wait { owner: None, ..wait.clone() }, holder, holders_lines };
        let id = self.known.get(&key).copied().unwrap_or_else(|| {
            let more = key.holder.as_deref().map(|name| Label::Text(b"holder_thread", name));
            self.define(pid, site, more.as_slice(), sink)
        });
        measure.labels = Some(id);
        sink.measure(&measure);

        // Joins have no address, so only their stacks tell them apart.
        if wait.is_join() {
            return sink.forget(Definition::Labels(id));
        }
        self.known.insert(key, id);
        if self.known.len() > MOST_SETS {
            for (_, id) in self.known.drain() {
                sink.forget(Definition::Labels(id));
            }
        }
    }

    /// The labels of the wait at `site`, and `more`. The caller has the sink forget them.
    pub(super) fn define(
        &mut self,
        pid: i32,
        site: &Site,
        more: &[Label<'_>],
        sink: &mut dyn Sink,
    ) -> LabelsId {
        let born = self.has_stacks.then(|| self.define_stack(pid, site, sink));
        let mut labels = wait_at(site).map(|wait| wait.labels(pid, born)).unwrap_or_default();
        labels.extend(more);
        let holder = site.global_lock_holder.as_ref().map(|frames| {
            let mut chain = Chain::default();
            chain.interpreted = Some(frames);
            self.define_chain(pid, chain, sink)
        });
        labels.extend(holder.map(Label::Holder));
        let id = LabelsId(self.defined_sets);
        self.defined_sets += 1;
        sink.define_labels(id, &labels);
        for stack in born.into_iter().chain(holder) {
            sink.forget(Definition::Stack(stack));
        }
        id
    }

    /// The caller has the sink forget it.
    pub(super) fn define_stack(&mut self, pid: i32, site: &Site, sink: &mut dyn Sink) -> StackId {
        self.define_chain(pid, site.chain().unwrap_or_default(), sink)
    }

    fn define_chain(&mut self, pid: i32, chain: Chain<'_>, sink: &mut dyn Sink) -> StackId {
        let id = StackId(self.defined_stacks);
        self.defined_stacks += 1;
        sink.define_stack(id, &Frames::Chain(pid, chain));
        id
    }

    pub(super) fn forget_process(&mut self, pid: i32, sink: &mut dyn Sink) {
        for (_, id) in self.known.extract_if(|key, _| key.pid == pid) {
            sink.forget(Definition::Labels(id));
        }
    }
}

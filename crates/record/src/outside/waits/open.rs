//! A wait that had not ended at the last checkpoint, as the sink has it.

use std::ops::Range;
use std::sync::Arc;

use proftally_capture::{
    self as capture, Definition, Label, LabelsId, Measure, Metric, Sink, Stack, StackId, TaskId,
};

use super::holders::Holder;
use super::labels::LabelSets;
use super::{SERIES, wait_at};
use crate::futex::owner::Owner;
use crate::outside::{Site, Spent};

/// What the labels of an open wait say beyond its object.
pub(super) struct Facts {
    pub(super) holder: Option<Holder>,
    /// Where the holder sleeps.
    pub(super) holders_site: Option<Arc<Site>>,
    /// How many threads the process has, where only one of them can end the wait.
    pub(super) threads: Option<usize>,
}

pub(super) struct OpenWait {
    task: TaskId,
    during: Range<u64>,
    site: Arc<Site>,
    facts: Facts,
    stack: StackId,
    labels: LabelsId,
}

impl OpenWait {
    /// Sends the part `spent` of a wait, which goes on from an `earlier` part if it has one.
    pub(super) fn extend(
        earlier: Option<Self>,
        spent: &Spent<'_>,
        site: &Arc<Site>,
        facts: Facts,
        sets: &mut LabelSets,
        sink: &mut dyn Sink,
    ) -> Self {
        let (task, mut during) = (spent.task, spent.during.clone());
        if let Some(mut earlier) = earlier {
            if (&earlier.facts.holder, earlier.facts.threads) == (&facts.holder, facts.threads) {
                earlier.send(&[(Metric::OpenTime, during.end - during.start)], &[], sink);
                earlier.during.end = during.end;
                return earlier;
            }
            during.start = earlier.withdraw(sink).start;
        }
        let stack = sets.define_stack(task.pid, site, sink);
        let labels = facts.define(task.pid, site, sets, sink);
        let open = Self { task, during, site: site.clone(), facts, stack, labels };
        open.send(&open.metrics(), &[], sink);
        open
    }

    pub(super) fn is_continued_by(&self, spent: &Spent<'_>, site: &Site) -> bool {
        spent.during.start == self.during.end && site.call == self.site.call && spent.sleeps <= 1
    }

    pub(super) fn end(&self) -> u64 {
        self.during.end
    }

    pub(super) fn site(&self) -> Arc<Site> {
        self.site.clone()
    }

    /// Takes it back from the sink, and returns its time so far.
    pub(super) fn withdraw(self, sink: &mut dyn Sink) -> Range<u64> {
        self.send(&[], &self.metrics(), sink);
        let during = self.during.clone();
        self.leave_open(sink);
        during
    }

    pub(super) fn leave_open(self, sink: &mut dyn Sink) {
        sink.forget(Definition::Labels(self.labels));
        sink.forget(Definition::Stack(self.stack));
    }

    fn metrics(&self) -> [(Metric, u64); 2] {
        [(Metric::OpenWaits, 1), (Metric::OpenTime, self.during.end - self.during.start)]
    }

    fn send(&self, added: &[(Metric, u64)], withdrawn: &[(Metric, u64)], sink: &mut dyn Sink) {
        let mut measure = Measure::new(SERIES, capture::Owner::Task(self.task), 0, 0);
        (measure.metrics, measure.withdrawn) = (added, withdrawn);
        (measure.time, measure.labels) = (Some(self.during.start), Some(self.labels));
        measure.stack = Stack::Defined(self.stack);
        sink.measure(&measure);
    }
}

impl Facts {
    fn define(&self, pid: i32, site: &Site, sets: &mut LabelSets, sink: &mut dyn Sink) -> LabelsId {
        let number = |key: &'static str, value: i64| Label::Number(key.as_bytes(), value, b"");
        let mut labels = Vec::new();
        let mut holders_stack = None;
        if wait_at(site).is_some_and(|wait| wait.has_timeout) {
            labels.push(number("has_timeout", 1));
        }
        labels.extend(self.threads.map(|count| number("process_threads", count as i64)));
        match self.holder.as_ref().map(|holder| (holder.owner, holder.name.as_deref())) {
            Some((Owner::Gone(tid), _)) => {
                labels.push(number("holder_gone", tid.unwrap_or(0).into()));
            }
            Some((Owner::Thread(thread), name)) => {
                labels.push(number("holder_tid", thread.tid.into()));
                labels.extend((thread.pid != pid).then(|| number("holder_pid", thread.pid.into())));
                labels.extend(name.map(|name| Label::Text(b"holder_thread", name)));
                let holders_site = self.holders_site.as_ref();
                holders_stack = holders_site.map(|site| sets.define_stack(thread.pid, site, sink));
            }
            None => {}
        }
        labels.extend(holders_stack.map(Label::Holder));
        let id = sets.define(pid, site, &labels, sink);
        if let Some(stack) = holders_stack {
            sink.forget(Definition::Stack(stack));
        }
        id
    }
}

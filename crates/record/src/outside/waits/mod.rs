//! The series of waits, from the sleeps that threads take on futexes.

mod holders;
mod labels;
mod open;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use proftally_capture::{
    BlockedElsewhere, Kind, Measure, Metric, Needs, Owner, Series, SeriesId, Sink, Stack, Task,
    TaskId, ThreadState, Unit,
};
use proftally_names::show_duration;

use super::look::Sight;
use super::procfs::{self, Activity, Call, ThreadFiles};
use super::wall::why_hidden;
use super::{Observer, Place, Resource, Site, Spent, Wanted, Watched};
use crate::futex::Wait;
use crate::{Error, Recording, Run};
use holders::Holders;
use labels::LabelSets;
use open::{Facts, OpenWait};

const SERIES: SeriesId = SeriesId(0);

const OVERLOADED: &str = "threads waited long for a CPU after waking, which makes short sleeps hard \
                          to tell apart from outside; the waits' times may be far off";

/// Tells from the path of a program why its waits do not show as its threads', if they do not.
pub(crate) type BlindSpot = fn(&str) -> Option<String>;

pub(crate) fn record(
    run: &Run,
    needs: &Needs,
    blind_spot: BlindSpot,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    check(run)?;
    let mut series = Series::new("waits", Kind::Waits, Unit::Nanoseconds);
    (series.has_stacks, series.has_times, series.estimated) = (needs.stacks, needs.times, true);
    series.metrics = vec![Metric::LongestWait, Metric::OpenWaits, Metric::OpenTime];
    sink.series(SERIES, &series);

    let mut waits = Waits {
        run,
        blind_spot,
        threads: HashMap::default(),
        processes: HashMap::default(),
        holders: Holders::new(),
        labels: LabelSets::new(needs.stacks),
        hidden: 0,
        summed: SummedSleeps::default(),
        gaps: BTreeSet::new(),
    };
    run.progress.add_blocked_elsewhere(BlockedElsewhere::default());
    let wanted = Wanted { stacks: needs.stacks, whole_sleeps: true, ..Wanted::default() };
    let Watched { mut recording, ban } = super::watch(run, wanted, sink, &mut waits)?;
    if let Some(ban) = ban {
        let note = format!("{ban}, so sleeps are known only as totals, and their counts are rough");
        recording.outcome.warnings.push(note);
    }
    if waits.hidden > 0 {
        let time = show_duration(Duration::from_nanos(waits.hidden));
        waits.gaps.insert(format!("{time} of waiting could not be seen: {}", why_hidden()));
    }
    let outcome = &mut recording.outcome;
    outcome.holds = vec![Kind::Waits];
    outcome.blocked_elsewhere = run.progress.blocked_elsewhere();
    outcome.is_partial |= !waits.gaps.is_empty();
    outcome.warnings.extend(waits.gaps);
    outcome.warnings.extend(waits.summed.are_doubtful().then(|| OVERLOADED.to_owned()));
    Ok(recording)
}

/// Refuses what is sure to record nothing, before the user has waited for it.
fn check(run: &Run) -> Result<(), Error> {
    if run.requires_times && !run.accepts_checkpoint_times {
        let reason = "cannot write a timeline: from outside, short waits are known only as sums";
        return Err(Error::Unavailable(reason.into()));
    }
    for &pid in &run.attach {
        let task = TaskId { pid: pid as i32, tid: pid as i32 };
        if ThreadFiles::default().activity(task) == Activity::Hidden {
            let reason = format!("cannot see what process {pid} waits for: {}", why_hidden());
            return Err(Error::Unavailable(reason));
        }
    }
    Ok(())
}

struct Waits<'a> {
    run: &'a Run,
    blind_spot: BlindSpot,
    threads: HashMap<TaskId, Thread>,
    /// Those that have slept on a futex.
    processes: HashMap<i32, Process>,
    holders: Holders,
    labels: LabelSets,
    /// The nanoseconds of sleep in threads that we may not look into.
    hidden: u64,
    summed: SummedSleeps,
    gaps: BTreeSet<String>,
}

/// The nanoseconds of the waits that were not each seen.
#[derive(Default)]
struct SummedSleeps {
    blocked: u64,
    runnable: u64,
}

impl SummedSleeps {
    /// A sleep that was not seen is placed by its length, which a wait for a CPU blurs.
    fn are_doubtful(&self) -> bool {
        const LEAST_NS: u64 = 50_000_000;
        self.runnable > LEAST_NS.max(self.blocked / 5)
    }
}

#[derive(Default)]
struct Thread {
    /// Where it was last found asleep.
    site: Option<Arc<Site>>,
    open: Option<OpenWait>,
    /// A wait in this call has been counted, and the time of its last moments is still to come.
    counted: Option<Call>,
}

#[derive(Default)]
struct Process {
    /// How many threads it had, and at which checkpoint.
    threads: Option<(usize, u64)>,
}

impl Observer for Waits<'_> {
    fn blocked(&mut self, task: TaskId, site: &Arc<Site>, _: u64, sink: &mut dyn Sink) {
        // An open wait's stack is defined apart from its thread.
        if let Some(name) = site.chain().and_then(|chain| chain.interpreted?.thread_name.as_ref())
            && task.tid != task.pid
        {
            sink.task(&Task::Name(task, name));
        }
        self.threads.entry(task).or_default().site = Some(site.clone());
        self.holders.note_sleep(task, site);
        if wait_at(site).is_some() && !self.processes.contains_key(&task.pid) {
            self.processes.insert(task.pid, Process::default());
            if let Some(gap) = (self.blind_spot)(&procfs::path(task, "exe")) {
                self.run.progress.warn_of_gap(&gap);
                self.gaps.insert(gap);
            }
        }
    }

    fn spent(&mut self, spent: &Spent<'_>, sink: &mut dyn Sink) {
        let is_asleep = matches!(spent.state, ThreadState::Blocked | ThreadState::OffCpu);
        let site = match spent.place {
            Place::Site(site) if is_asleep => Some(site),
            _ => None,
        };
        if let Some(site) = site.filter(|site| wait_at(site).is_some()) {
            return self.waited(spent, site, sink);
        }
        // A thread that could never get its lock runs only to end with its process.
        if is_asleep || !self.holders.is_stuck_for_good(spent.task) {
            self.finish_open_wait_before(spent, sink);
        }
        let mut elsewhere = BlockedElsewhere::default();
        match site {
            None if !is_asleep => return,
            Some(site) if site.sight == Sight::Hidden => {
                self.hidden += spent.weight;
                elsewhere.unidentified = spent.weight;
            }
            Some(site) if !is_on_a_futex(site) => elsewhere.in_other_calls = spent.weight,
            _ => elsewhere.unidentified = spent.weight,
        }
        self.run.progress.add_blocked_elsewhere(elsewhere);
    }

    fn gone(&mut self, task: TaskId, sink: &mut dyn Sink) {
        if let Some(open) = self.threads.remove(&task).and_then(|thread| thread.open) {
            open.leave_open(sink);
        }
        self.holders.forget(task);
        if task.tid == task.pid {
            self.processes.remove(&task.pid);
            self.labels.forget_process(task.pid, sink);
        }
    }

    fn tick(&mut self, _: u64, _: &mut dyn Sink) -> ControlFlow<()> {
        // By the end of the recording, the threads may no longer be there to ask.
        self.holders.survey();
        if self.run.has_periods && self.summed.are_doubtful() {
            self.run.progress.warn(OVERLOADED);
        }
        ControlFlow::Continue(())
    }
}

impl Waits<'_> {
    /// Takes time that was spent asleep on a futex.
    fn waited(&mut self, spent: &Spent<'_>, site: &Arc<Site>, sink: &mut dyn Sink) {
        let task = spent.task;
        let thread = self.threads.entry(task).or_default();
        let goes_on = |open: &mut OpenWait| open.is_continued_by(spent, site);
        let earlier = thread.open.take_if(goes_on);
        self.finish_open_wait_before(spent, sink);

        let is_last_sleep =
            spent.sleeps == 1 && self.holders.of(task, site).is_some_and(|it| it.is_for_good);
        if spent.is_open || is_last_sleep {
            let facts = self.facts(task, site, spent.during.end);
            let open = OpenWait::extend(earlier, spent, site, facts, &mut self.labels, sink);
            self.threads.entry(task).or_default().open = Some(open);
            return;
        }
        let (mut start, mut weight) = (spent.during.start, spent.weight + spent.then_runnable);
        if let Some(earlier) = earlier {
            let during = earlier.withdraw(sink);
            (start, weight) = (during.start, weight + (during.end - during.start));
        }
        if spent.sleeps > 1 {
            self.summed.blocked += spent.weight;
            self.summed.runnable += spent.then_runnable;
        }
        let counted = self.threads.entry(task).or_default().counted.take_if(|it| *it == site.call);
        let count = spent.sleeps.saturating_sub(counted.is_some().into());
        let duration = (count != 1).then(|| spent.during.end.saturating_sub(start));
        self.send(task, site, (count, weight), (start, duration), sink);
    }

    /// Ends the thread's open wait, if `spent` shows that the thread has moved on.
    fn finish_open_wait_before(&mut self, spent: &Spent<'_>, sink: &mut dyn Sink) {
        let Some(thread) = self.threads.get_mut(&spent.task) else { return };
        let Some(open) = thread.open.take_if(|open| spent.during.end > open.end()) else { return };
        let site = open.site();
        thread.counted = Some(site.call);
        let during = open.withdraw(sink);
        self.send(spent.task, &site, (1, during.end - during.start), (during.start, None), sink);
    }

    fn send(
        &mut self,
        task: TaskId,
        site: &Site,
        (count, weight): (u64, u64),
        (start, duration): (u64, Option<u64>),
        sink: &mut dyn Sink,
    ) {
        let Some(wait) = wait_at(site) else { return };
        let holder = self.holders.name_of_owner(task, wait);
        // Sleeps that are added up are of about the same length.
        let longest = [(Metric::LongestWait, weight.div_ceil(count.max(1)))];
        let mut measure = Measure::new(SERIES, Owner::Task(task), count, weight);
        (measure.time, measure.duration) = (Some(start), duration);
        measure.metrics = if count > 0 { &longest } else { &[] };
        measure.stack = site.chain().map_or(Stack::None, Stack::Chain);
        self.labels.send_with(measure, task.pid, site, holder, sink);
    }

    /// What is known at the checkpoint `time` of the wait that goes on at `site`.
    fn facts(&mut self, task: TaskId, site: &Site, time: u64) -> Facts {
        self.holders.survey_once_at(time);
        let holder = self.holders.of(task, site).cloned();
        let holders_site = holder.as_ref().and_then(|holder| {
            let (thread, call) = holder.asleep?;
            self.threads.get(&thread)?.site.clone().filter(|site| site.call == call)
        });
        let mut threads = None;
        if self.run.is_attached() && wait_at(site).is_some_and(|it| !it.is_shared || it.is_join()) {
            let known = &mut self.processes.entry(task.pid).or_default().threads;
            known.take_if(|(_, counted_at)| *counted_at != time);
            let count = || (crate::target::processes::threads(task.pid).len(), time);
            threads = Some(known.get_or_insert_with(count).0);
        }
        Facts { holder, holders_site, threads }
    }
}

fn wait_at(site: &Site) -> Option<&Wait> {
    match &site.resource {
        Resource::Futex(wait) => Some(wait),
        _ => None,
    }
}

fn is_on_a_futex(site: &Site) -> bool {
    site.name.as_deref().is_some_and(|name| name.starts_with("futex"))
}

//! Finds the waits that have not ended, each with the thread that it waits for.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

use proftally_capture::{Measure, Metric};
use proftally_preload::layout::locks::{Activity, Holder, Kind, Object};
use proftally_preload::layout::{self, Id};

use super::sender::{Labels, Sender};
use crate::preloaded::programs::Program;
use crate::preloaded::replay::Replay;

/// The open waits that the sink has for one program.
#[derive(Default)]
pub(super) struct OpenWaits(foldhash::HashMap<OpenWait, (Measure<'static>, u64)>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OpenWait {
    thread: Id,
    start: u64,
    stack: Id,
    labels: Labels,
}

impl OpenWaits {
    /// Sends those that are open at `end`, and withdraws those that no longer are.
    pub(super) fn update(&mut self, sender: &mut Sender<'_>, replay: &mut Replay<'_>, end: u64) {
        let clock_start = sender.settings.clock_start;
        let open = if end > clock_start { find(replay, end) } else { Vec::new() };
        let mut earlier = std::mem::take(&mut self.0);
        for wait in open {
            let length = end.saturating_sub(wait.start.max(clock_start));
            if let Some((measure, sent)) = earlier.remove(&wait) {
                let change = [(Metric::OpenTime, length.abs_diff(sent))];
                if length > sent {
                    send(replay, measure, &change, &[]);
                } else if length < sent {
                    send(replay, measure, &[], &change);
                }
                self.0.insert(wait, (measure, length));
            } else {
                let OpenWait { thread, start, stack, labels } = wait;
                let measure = sender.measure_with(replay, thread, labels, stack, Some(start));
                send(replay, measure, &[(Metric::OpenWaits, 1), (Metric::OpenTime, length)], &[]);
                self.0.insert(wait, (measure, length));
            }
        }
        let mut ended = Vec::from_iter(earlier);
        ended.sort_unstable_by_key(|(wait, _)| wait.thread);
        for (_, (measure, sent)) in ended {
            send(replay, measure, &[], &[(Metric::OpenWaits, 1), (Metric::OpenTime, sent)]);
        }
    }
}

fn send(
    replay: &mut Replay<'_>,
    measure: Measure<'_>,
    added: &[(Metric, u64)],
    withdrawn: &[(Metric, u64)],
) {
    let mut measure = measure;
    (measure.metrics, measure.withdrawn) = (added, withdrawn);
    replay.sink.measure(&measure);
}

pub(super) fn is_any_open(program: &Program<'_>) -> bool {
    program.entries::<Activity>().any(|activity| activity.wait.start.load(Relaxed) != 0)
}

pub(super) fn has_ended(replay: &Replay<'_>, thread: Id) -> bool {
    replay.get::<layout::Thread>(thread).is_none_or(|record| record.has_ended.load(Relaxed) != 0)
}

/// The program may be running. Only waits that last from before all holders are looked up until
/// afterwards are returned, so a cycle among them did exist at one moment.
fn find(replay: &Replay<'_>, end: u64) -> Vec<OpenWait> {
    let mut threads: Vec<&Activity> =
        replay.program.entries::<Activity>().map(|it| &**it).collect();
    // A thread that has ended can leave a hold behind, and its handle goes to a new thread.
    threads.sort_by_cached_key(|activity| has_ended(replay, Id(activity.thread.load(Relaxed))));
    let mut waiters = Vec::new();
    for &activity in &threads {
        let start = activity.wait.start.load(Acquire);
        if start != 0 && (start <= end || replay.is_last) {
            waiters.push((activity, start));
        }
    }
    let described: Vec<OpenWait> = waiters
        .iter()
        .map(|&(waiter, start)| describe(replay, waiter, start, end, &threads))
        .collect();
    fence(Acquire);
    let mut open = Vec::new();
    for (wait, (waiter, start)) in described.into_iter().zip(waiters) {
        // A hold can be newer than the part of the shared memory that is mapped.
        let Holder { module, stack, .. } = wait.labels.holder;
        let is_mapped = replay.program.log.reaches(module.max(stack));
        if is_mapped && waiter.wait.start.load(Relaxed) == start {
            open.push(wait);
        }
    }
    open
}

fn describe(
    replay: &Replay<'_>,
    waiter: &Activity,
    start: u64,
    end: u64,
    threads: &[&Activity],
) -> OpenWait {
    let (key, address) = (waiter.wait.key(), waiter.wait.address.load(Relaxed));
    let (kind, object, holder) = (key.kind, key.object, Holder::default());
    let has_timeout = waiter.wait.has_timeout.load(Relaxed) != 0;
    let labels = Labels { kind, object, address: None, holder, holder_tid: None, has_timeout };
    let thread = Id(waiter.thread.load(Relaxed));
    let mut wait = OpenWait { thread, start, stack: key.stack, labels };
    let record = |other: &Activity| replay.get::<layout::Thread>(Id(other.thread.load(Relaxed)));

    if kind == Kind::Join as u64 {
        let joined = threads.iter().find(|other| other.handle.load(Relaxed) == address);
        let running = joined.and_then(|it| record(it)).filter(|it| it.has_ended.load(Relaxed) == 0);
        wait.labels.holder_tid = running.map(|thread| thread.tid);
        return wait;
    }
    let (mutex, woken) = (waiter.wait.mutex.load(Acquire), waiter.wait.woken.load(Relaxed));
    let is_retaking = mutex != 0 && woken <= end;
    let Some((other, holder)) = holder_of(if is_retaking { mutex } else { address }, threads)
    else {
        return wait;
    };
    (wait.labels.holder, wait.labels.holder_tid) = (holder, record(other).map(|it| it.tid));
    if is_retaking {
        wait.start = woken;
        wait.labels.kind = Kind::Mutex as u64;
        // A mutex has a record only once a thread has waited for it, maybe after this wait began.
        let mut waits = threads.iter().map(|other| &other.wait);
        let direct =
            waits.find(|it| it.start.load(Acquire) != 0 && it.address.load(Relaxed) == mutex);
        let object = Id(direct.map_or(&waiter.wait.mutex_object, |it| &it.object).load(Relaxed));
        wait.labels.object = object;
        wait.labels.address = replay.get::<Object>(object).is_none().then_some(mutex);
    }
    wait
}

/// Of several readers, one that waits itself may close a cycle, so it is preferred.
fn holder_of<'a>(address: u64, threads: &[&'a Activity]) -> Option<(&'a Activity, Holder)> {
    let holders = threads.iter().filter_map(|&thread| Some((thread, thread.holder_of(address)?)));
    holders.min_by_key(|(thread, _)| thread.wait.start.load(Relaxed) == 0)
}

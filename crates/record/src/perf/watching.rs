//! Switch records, looks and samples of a clock, for [`crate::outside::watch`].

use proftally_capture::{Chain, Needs, Outcome, Sink, Task};

use super::access::Access;
use super::introduction::Introduction;
use super::lookout::Lookout;
use super::record::{Body, Record, Sample};
use super::sampler::{self, Plan, Sampler};
use super::session::Session;
use super::stops::Stops;
use super::{FORMAT, system, vdso};
use crate::outside::look::Looker;
use crate::outside::switched::{Event, Ledger, Means, Sampled};
use crate::outside::ticks::Ticks;
use crate::outside::{self, Observer, Wanted, procfs};
use crate::runtimes::Runtimes;
use crate::target::Requests;
use crate::{Error, Recording, Run};

const LOST: &str = "the kernel dropped records, so some time may have the wrong state or stack; \
                    lower --frequency or raise `ulimit -l`";
const THROTTLED: &str = "the kernel throttled sampling, so some running time has no stack or the \
                         wrong one; lower --frequency";

pub(crate) fn watch(
    run: &Run,
    wanted: Wanted,
    sink: &mut dyn Sink,
    observer: &mut dyn Observer,
) -> Result<Recording, Error> {
    let access = Access::probe()?;
    let mut needs = Needs::default();
    needs.stacks = wanted.stacks;
    let plan = Plan::new(run, &needs)?;
    let mut outcome = Outcome::default();
    outcome.format = FORMAT;

    let mut session = Session::start(run)?;
    observer.prepare(&session.target)?;
    session.records_switches = true;
    let by_clock = Run { events: vec!["cpu-clock".into()], ..run.clone() };
    let mut samplers: Vec<Sampler> = Vec::new();
    session.watch(4 << 20, |session, threads| {
        if session.has_latecomers {
            let added = samplers.iter_mut().try_for_each(|it| it.add_threads(threads, session));
            return added.map_err(|cause| session.refusal(cause));
        }
        if wanted.running_samples {
            samplers = sampler::open_all(&by_clock, access, plan, session, &mut outcome)?;
        }
        Ok(())
    })?;
    let mut twins = Vec::new();
    for sampler in &samplers {
        plan.check_rings(&session)?;
        let event = sampler.register(&mut session).map_err(|cause| session.refusal(cause))?;
        twins.extend(sampler.twin().map(|attr| (attr, event)));
    }
    session.stops = Stops::new(run, plan.stacks, twins);

    let means = Means {
        period: samplers.first().and_then(|sampler| sampler.series.period),
        sees_kernel: access.kernel,
        has_schedstat: procfs::has_schedstat(),
        whole_sleeps: wanted.whole_sleeps,
    };
    if means.period.is_some() && access.kernel {
        system::describe_kernel(sink);
    }
    vdso::describe(sink);
    // A command's first thread begins with its `exec`.
    let threads = if session.attached { &session.threads[..] } else { &[] };
    let mut runtimes = Runtimes::default();
    let mut stream = Stream {
        run,
        ledger: Ledger::new(observer, means, threads),
        introduction: Introduction::send(&session, sink, |pid, name| runtimes.note(pid, name)),
        requests: session.target.requests(),
        origin: 0,
        was_throttled: false,
        runtimes,
    };
    let (looker, ticks) = (Looker::for_run(wanted, run), Ticks::new(outside::period(run)));
    session.lookout = Some(Lookout::new(looker, ticks, threads));

    let events: Vec<_> = samplers.iter().flat_map(Sampler::descriptors).collect();
    session.run(&events, &mut outcome, sink, |record, sink| stream.consume(record, sink))?;

    let is_lossy =
        session.has_uncounted_losses || session.lost_by_watchers().is_some_and(|n| n > 0);
    if stream.ledger.has_losses || is_lossy {
        outcome.is_partial = true;
        outcome.warnings.push(LOST.into());
    }
    if stream.was_throttled {
        outcome.warnings.push(THROTTLED.into());
    }
    if session.shed_dumps > 0 {
        let count = session.shed_dumps;
        outcome.warnings.push(format!("{count} stacks came too fast to unwind; lower --frequency"));
    }
    let mut recording = session.close().finish(outcome);
    if wanted.running_samples {
        recording.outcome.warnings.extend(stream.runtimes.warnings(run));
    }
    Ok(recording)
}

/// Hands the records to the ledger and the sink.
struct Stream<'a> {
    run: &'a Run,
    ledger: Ledger<'a>,
    introduction: Introduction,
    requests: Requests,
    origin: u64,
    was_throttled: bool,
    runtimes: Runtimes,
}

impl Stream<'_> {
    fn consume(&mut self, record: Record, sink: &mut dyn Sink) {
        if self.introduction.is_redundant(&record) {
            return;
        }
        let (task, time) = (record.task, record.time.saturating_sub(self.origin));
        let ledger = &mut self.ledger;
        match &record.body {
            Body::Start { .. } => _ = ledger.follow(task, time, Event::Start, sink),
            Body::End => _ = ledger.follow(task, time, Event::End, sink),
            Body::Name { name, exec: true } => {
                ledger.follow(task, time, Event::Exec, sink);
                self.runtimes.note(task.pid, name);
            }
            _ => {}
        }
        record.describe(sink);
        let event = match record.body {
            Body::Switch { out: false, .. } => Event::SwitchIn,
            Body::Switch { out: true, is_preempted } => Event::SwitchOut { is_preempted },
            Body::Sample(sample) if record.ring == Record::NO_RING => Event::Stop(Some(sample)),
            Body::Stopped => Event::Stop(None),
            Body::Sample(sample) => Event::Sample(sample),
            Body::Look(look) => Event::Look(*look),
            other => return self.note(&other, record.time, sink),
        };
        if ledger.follow(task, time, event, sink) {
            sink.task(&Task::End(task));
        }
    }

    /// Takes a record that belongs to no thread.
    fn note(&mut self, body: &Body, moment: u64, sink: &mut dyn Sink) {
        let time = moment.saturating_sub(self.origin);
        match body {
            Body::Window { open: true } => {
                self.origin = moment;
                sink.start(moment);
                self.ledger.open_window();
            }
            Body::Window { open: false } => self.ledger.close_window(time, sink),
            Body::Checkpoint => self.ledger.send_everything(time, sink),
            Body::Round => {
                let flow = self.ledger.tick(time, sink);
                if flow.is_break() {
                    self.requests.stop();
                }
            }
            Body::Throttled => self.was_throttled = true,
            Body::Lost(_) => {
                self.ledger.has_losses = true;
                self.run.progress.warn_of_gap(LOST);
            }
            _ => {}
        }
    }
}

impl Sampled for Sample {
    fn chain(&self) -> Chain<'_> {
        Sample::chain(self)
    }
}

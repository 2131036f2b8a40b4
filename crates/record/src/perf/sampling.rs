//! Samples, with the stack dumps that unwinding without frame pointers needs.

use std::io;

use foldhash::HashMap;
use proftally_capture::{
    Kind, Measure, Multiplexing, Needs, Outcome, Owner, Series, SeriesId, Sink, Stack,
};
use proftally_names::show_duration;

use super::access::{Access, LIFT_KERNEL};
use super::exits::Exits;
use super::introduction::Introduction;
use super::record::{Body, Record};
use super::sampler::{self, Plan, Sampler};
use super::session::Session;
use super::stops::Stops;
use super::{FORMAT, system, vdso};
use crate::advice::{Advisor, Clock};
use crate::{Error, Recording, Run};

const THROTTLED: &str = "the kernel throttled sampling and left gaps; lower --frequency";

pub(crate) fn sample(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let access = Access::probe()?;
    let plan = Plan::new(run, needs)?;
    let mut outcome = Outcome::default();
    (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Samples]);

    let mut session = Session::start(run)?;
    let mut samplers: Vec<Sampler> = Vec::new();
    session.watch(if plan.stacks { 4 << 20 } else { 512 << 10 }, |session, threads| {
        if session.has_latecomers {
            let added = samplers.iter_mut().try_for_each(|it| it.add_threads(threads, session));
            return added.map_err(|cause| session.refusal(cause));
        }
        samplers = sampler::open_all(run, access, plan, session, &mut outcome)?;
        Ok(())
    })?;
    plan.check_rings(&session)?;
    run.progress.tell(&outcome);

    let stream = Stream::new(run, &samplers, &mut session);
    let mut stream = stream.map_err(|cause| session.refusal(cause))?;
    stream.introduce(&session, sink);
    let events: Vec<_> = samplers.iter().flat_map(Sampler::descriptors).collect();
    session.run(&events, &mut outcome, sink, |record, sink| stream.consume(&record, sink))?;
    stream.finish(&session, sink, &mut outcome).map_err(Error::during("read a counter"))?;

    let mut recording = session.close().finish(outcome);
    let measures_time =
        samplers.iter().any(|sampler| sampler.event.is_clock() || sampler.event.is("cycles"));
    let is_much = recording.system > recording.user / 20 && recording.system.as_millis() > 20;
    if !access.kernel && measures_time && is_much {
        recording.outcome.warnings.push(format!(
            "{} of system time went unsampled, since only user space may be recorded; \
             {LIFT_KERNEL} too",
            show_duration(recording.system)
        ));
    }
    stream.advisor.advise(run, &mut recording);
    Ok(recording)
}

/// Turns records into events.
struct Stream<'a> {
    run: &'a Run,
    samplers: &'a [Sampler],
    /// What the sink was last told of each sampler.
    series: Vec<Series>,
    /// The sum of the weights that were sent for each.
    weights: Vec<u64>,
    /// The enabled and running times of each when the present period began.
    earlier_times: Vec<(u64, u64)>,
    /// The same at the latest checkpoint, and how many periods had ended before that.
    latest_times: Vec<(u64, u64)>,
    periods: u64,
    /// How many lost samples of each the sink knows of.
    lost: Vec<u64>,
    /// The position among the samplers of each event that the decoder knows.
    by_event: HashMap<usize, usize>,
    /// The CPU of each ring.
    cpus: Vec<i32>,
    origin: u64,
    introduction: Introduction,
    exits: Exits,
    advisor: Advisor,
    lost_in_rings: u64,
    was_throttled: bool,
}

impl<'a> Stream<'a> {
    fn new(run: &'a Run, samplers: &'a [Sampler], session: &mut Session) -> io::Result<Self> {
        let mut by_event = HashMap::default();
        let mut twins = Vec::new();
        for (index, sampler) in samplers.iter().enumerate() {
            let event = sampler.register(session)?;
            by_event.insert(event, index);
            twins.extend(sampler.twin().map(|attr| (attr, event)));
        }
        session.stops = Stops::new(run, samplers.iter().any(|it| it.series.has_stacks), twins);
        Ok(Self {
            run,
            samplers,
            series: samplers.iter().map(|sampler| sampler.series.clone()).collect(),
            weights: vec![0; samplers.len()],
            earlier_times: vec![(0, 0); samplers.len()],
            latest_times: vec![(0, 0); samplers.len()],
            periods: 0,
            lost: vec![0; samplers.len()],
            by_event,
            cpus: session.cpus.clone(),
            origin: 0,
            introduction: Introduction::default(),
            exits: Exits::new(&session.threads),
            advisor: Advisor::default(),
            lost_in_rings: 0,
            was_throttled: false,
        })
    }

    /// Sends the series, and what was there before the first record.
    fn introduce(&mut self, session: &Session, sink: &mut dyn Sink) {
        for (id, series) in (0..).map(SeriesId).zip(&self.series) {
            sink.series(id, series);
        }
        if let [Sampler { event, .. }] = self.samplers
            && event.is_clock()
            && event.in_user
        {
            self.advisor.clock = Some(Clock { nanoseconds: 0, includes_kernel: event.in_kernel });
        }
        if self.samplers.iter().any(|sampler| sampler.event.in_kernel) {
            system::describe_kernel(sink);
        }
        vdso::describe(sink);
        self.introduction =
            Introduction::send(session, sink, |pid, name| self.advisor.runs(pid, name));
    }

    fn consume(&mut self, record: &Record, sink: &mut dyn Sink) {
        if self.introduction.is_redundant(record) {
            return;
        }
        self.exits.follow(record, sink);
        record.describe(sink);
        match &record.body {
            Body::Sample(sample) => {
                let Some(&index) = self.by_event.get(&sample.event) else { return };
                let weight = self.series[index].period.or(sample.period).unwrap_or(0);
                let owner = Owner::Task(record.task);
                let mut measure = Measure::new(SeriesId(index as u32), owner, 1, weight);
                measure.time = Some(record.time.saturating_sub(self.origin));
                measure.cpu = self.cpus.get(record.ring).map(|&cpu| cpu as u32);
                measure.stack = Stack::Chain(sample.chain());
                sink.measure(&measure);
                self.weights[index] = self.weights[index].saturating_add(weight);
                self.advisor.sampled(1, weight);
            }
            Body::Window { open: true } => {
                self.origin = record.time;
                sink.start(record.time);
            }
            Body::Checkpoint => {
                // If this fails, so does the last reading, which is reported.
                let _ = self.announce_multiplexing(sink);
                self.send_losses(sink);
            }
            Body::Name { name, exec: true } => self.advisor.runs(record.task.pid, name),
            Body::Lost(count) => self.lost_in_rings += count,
            Body::Throttled => {
                self.was_throttled = true;
                self.run.progress.warn_of_gap(THROTTLED);
            }
            _ => {}
        }
    }

    /// Sends again each series whose share of a counter has changed.
    fn announce_multiplexing(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        if self.periods != self.run.progress.periods() {
            self.periods = self.run.progress.periods();
            self.earlier_times.clone_from(&self.latest_times);
        }
        for (index, series) in self.series.iter_mut().enumerate() {
            let (enabled, running) = self.samplers[index].enabled_and_running()?;
            self.latest_times[index] = (enabled, running);
            let earlier = self.earlier_times[index];
            let multiplexing = Multiplexing::new(
                enabled.saturating_sub(earlier.0),
                running.saturating_sub(earlier.1),
            );
            if series.multiplexing != multiplexing {
                series.multiplexing = multiplexing;
                sink.series(SeriesId(index as u32), series);
            }
        }
        Ok(())
    }

    /// Sends the losses that are new since the last call.
    fn send_losses(&mut self, sink: &mut dyn Sink) {
        for (index, sampler) in self.samplers.iter().enumerate() {
            // Before Linux 6.0 there is only a ring's count, which cannot tell events apart.
            let all_lost = if index == 0 { self.lost_in_rings } else { 0 };
            let lost = sampler.lost().unwrap_or(all_lost);
            if lost > self.lost[index] {
                sink.lost(SeriesId(index as u32), Owner::Unknown, lost - self.lost[index]);
                self.lost[index] = lost;
                self.advisor.clock = None;
            }
        }
    }

    /// Reports what is missing from the stream.
    fn finish(
        &mut self,
        session: &Session,
        sink: &mut dyn Sink,
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        self.exits.finish(sink);
        self.announce_multiplexing(sink)?;
        let warnings = &mut outcome.warnings;
        warnings.extend(Multiplexing::warnings(&self.series));
        let mut times = self.series.iter().filter_map(|series| series.multiplexing);
        outcome.is_partial |= self.was_throttled || times.any(|times| times.running == 0);

        self.send_losses(sink);
        for (index, sampler) in self.samplers.iter().enumerate() {
            let counts_the_sampled = session.only_processes.is_none() && !session.has_latecomers;
            if self.lost[index] == 0 && self.lost_in_rings == 0 && counts_the_sampled {
                warnings.extend(sampler.coverage_warning(self.weights[index])?);
            }
        }
        match session.lost_by_watchers() {
            Some(lost @ 1..) => warnings.push(format!(
                "{lost} records of threads and maps were lost, so names may be missing or wrong; \
                 lower --frequency"
            )),
            None if self.lost_in_rings > 0 => warnings.push(format!(
                "this kernel does not say which records it dropped, so all count as samples of {}, \
                 and names may be missing or wrong; lower --frequency",
                self.series[0].name
            )),
            _ => {}
        }
        if session.has_uncounted_losses {
            outcome.is_partial = true;
            warnings.push("a buffer was full at the end, so samples may be missing".into());
        }
        if session.shed_dumps > 0 {
            let count = session.shed_dumps;
            warnings.push(format!("{count} stacks came too fast to unwind; lower --frequency"));
        }
        if self.was_throttled {
            warnings.push(THROTTLED.into());
        }
        Ok(())
    }
}

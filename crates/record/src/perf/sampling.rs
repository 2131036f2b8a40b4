//! Samples, with the stack dumps that unwinding without frame pointers needs.

use std::ops::RangeInclusive;
use std::{io, slice};

use foldhash::HashMap;
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use proftally_capture::{
    Arch, Chain, Dump, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Stack,
};

use super::access::{Access, LIFT_KERNEL, happens_in_kernel, is_unsupported, setting};
use super::descriptor::{Descriptor, attributes};
use super::record::{Body, REGISTERS, Record, Sample, sample_fields};
use super::session::Session;
use super::{FORMAT, system};
use crate::advice::{Advisor, Clock};
use crate::event::{Event, Source};
use crate::run::DEFAULT_FREQUENCY;
use crate::{Error, Recording, Run};

/// How much of a thread's stack is copied with each sample: by default, and at the kernel's limit.
const DUMP_BYTES: RangeInclusive<u32> = 32 << 10..=65528;
/// What `--depth` takes a frame to need, when it asks for a larger dump.
const FRAME_BYTES: u32 = 256;

pub(crate) fn sample(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let access = Access::probe()?;
    let dump_bytes = run.depth.unwrap_or(0).saturating_mul(FRAME_BYTES);
    let dump_bytes = dump_bytes.clamp(*DUMP_BYTES.start(), *DUMP_BYTES.end());
    let plan = Plan { frequency: frequency(run)?, stacks: needs.stacks, dump_bytes };
    let mut outcome = Outcome::default();
    (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Samples]);

    let mut session = Session::start(run)?;
    session.watch(if plan.stacks { 4 << 20 } else { 512 << 10 }, |attr| attr.set_build_id(1))?;
    if session.rings.iter().any(|ring| ring.size() <= 2 * dump_bytes as usize) && plan.stacks {
        return Err(Error::Unavailable(
            "too little locked memory for stacks: raise `ulimit -l`".into(),
        ));
    }
    let samplers = open_samplers(run, access, plan, &session)?;
    if run.events.is_empty() && samplers[0].event.is_clock() {
        outcome.warnings.push("this machine cannot sample cycles, so cpu-clock stands in".into());
    }

    let mut stream = Stream { sink, ids: HashMap::default(), origin: 0, notes: Notes::default() };
    stream.introduce(&samplers, plan, &session).map_err(|cause| session.refusal(cause))?;
    let events: Vec<_> = samplers.iter().flat_map(|sampler| &sampler.descriptors).collect();
    session.run(&events, &mut outcome, |record| stream.consume(record))?;
    stream.account(&samplers, &session, &mut outcome.warnings);

    let mut recording = session.close().finish(outcome);
    recording.outcome.is_partial |= stream.notes.throttled;
    let measures_time = samplers.iter().any(|it| it.event.is_clock() || it.event.is("cycles"));
    let is_much = recording.system > recording.user / 20 && recording.system.as_millis() > 20;
    if !access.kernel && measures_time && is_much {
        recording.outcome.warnings.push(format!(
            "{:.2?} of system time went unsampled, since only user space may be recorded; \
             {LIFT_KERNEL} too",
            recording.system
        ));
    }
    stream.notes.advisor.advise(run, &mut recording);
    Ok(recording)
}

fn frequency(run: &Run) -> Result<u64, Error> {
    let limit = setting("perf_event_max_sample_rate").map_or(u64::MAX, i64::unsigned_abs);
    match run.frequency {
        None => Ok(DEFAULT_FREQUENCY.min(limit)),
        Some(frequency) if (1..=limit).contains(&frequency) => Ok(frequency),
        Some(frequency) => Err(Error::Unavailable(format!(
            "cannot take {frequency} samples a second: kernel.perf_event_max_sample_rate \
             allows 1 to {limit}"
        ))),
    }
}

fn open_samplers(
    run: &Run,
    access: Access,
    plan: Plan,
    session: &Session,
) -> Result<Vec<Sampler>, Error> {
    let open = |name: &str| {
        let event = access.restrict(Event::parse(name).map_err(Error::Unavailable)?)?;
        if happens_in_kernel(&event) && !event.in_kernel {
            return Err(Error::Unavailable(format!("{name} never happens in user space")));
        }
        Sampler::open(event, plan, session).map_err(|cause| match is_unsupported(&cause) {
            true => Error::Unavailable(format!("this machine cannot sample {name}; try cpu-clock")),
            false => session.refusal(cause),
        })
    };
    if run.events.is_empty() {
        return Ok(vec![open("cycles").or_else(|_| open("cpu-clock"))?]);
    }
    run.distinct_events().map(open).collect()
}

#[derive(Clone, Copy)]
struct Plan {
    frequency: u64,
    stacks: bool,
    dump_bytes: u32,
}

impl Plan {
    /// The fixed weight of the event's samples, if it has one.
    fn period(self, event: &Event) -> Option<u64> {
        let each = event.source == Source::Tracepoint;
        let tick = 1_000_000_000 / self.frequency;
        event.period.or(each.then_some(1)).or(event.is_clock().then_some(tick))
    }

    fn attributes(self, event: &Event) -> perf_event_attr {
        let mut attr = attributes(event);
        attr.sample_type = sample_fields(self.period(event).is_some());
        attr.sample_period = self.period(event).unwrap_or(self.frequency);
        attr.set_freq(self.period(event).is_none().into());
        if self.stacks {
            attr.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
            attr.set_exclude_callchain_kernel((!event.in_kernel).into());
        }
        // Where dumps cannot be unwound, the kernel follows frame pointers instead.
        if self.stacks && REGISTERS != 0 {
            attr.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
            attr.sample_regs_user = REGISTERS;
            attr.sample_stack_user = self.dump_bytes;
            attr.set_exclude_callchain_user(1);
        }
        attr
    }

    fn series(self, event: &Event) -> Series {
        let mut series = Series::new(&event.name, Kind::Samples, event.unit());
        series.period = self.period(event);
        series.frequency = series.period.is_none().then_some(self.frequency);
        series.has_times = true;
        series.has_stacks = self.stacks;
        series
    }
}

/// One event, open on every CPU for every first thread.
struct Sampler {
    event: Event,
    descriptors: Vec<Descriptor>,
}

impl Sampler {
    fn open(event: Event, plan: Plan, session: &Session) -> io::Result<Self> {
        let attr = session.timed(session.inherited(plan.attributes(&event)));
        let mut descriptors = Vec::new();
        for (&cpu, watchers) in session.cpus.iter().zip(&session.watchers) {
            for descriptor in session.open_on_threads(attr, cpu)? {
                descriptor.redirect(&watchers[0])?;
                descriptors.push(descriptor);
            }
        }
        Ok(Self { event, descriptors })
    }

    fn lost(&self) -> Option<u64> {
        self.descriptors.iter().map(|descriptor| descriptor.read().ok()?.1).sum()
    }
}

/// Turns records into events.
struct Stream<'a> {
    sink: &'a mut dyn Sink,
    /// The series of each descriptor's samples, and their weight where it is fixed.
    ids: HashMap<u64, (SeriesId, Option<u64>)>,
    origin: u64,
    notes: Notes,
}

#[derive(Default)]
struct Notes {
    advisor: Advisor,
    lost: u64,
    throttled: bool,
}

impl Stream<'_> {
    fn introduce(&mut self, samplers: &[Sampler], plan: Plan, session: &Session) -> io::Result<()> {
        for (id, sampler) in (0..).map(SeriesId).zip(samplers) {
            let series = plan.series(&sampler.event);
            self.sink.series(id, &series);
            for descriptor in &sampler.descriptors {
                self.ids.insert(descriptor.id()?, (id, series.period));
            }
        }
        if let [Sampler { event, .. }] = samplers
            && event.is_clock()
            && event.in_user
        {
            self.notes.advisor.clock =
                Some(Clock { nanoseconds: 0, includes_kernel: event.in_kernel });
        }
        if samplers.iter().any(|sampler| sampler.event.in_kernel) {
            system::describe_kernel(self.sink);
        }
        if let (true, Some(&first)) = (session.is_attached(), session.threads.first()) {
            system::describe_threads(&session.threads, self.sink);
            system::describe_maps(&session.threads, self.sink);
            self.notes.advisor.runs(first.pid, &system::name(first).unwrap_or_default());
        }
        Ok(())
    }

    fn consume(&mut self, record: &Record) {
        record.describe(self.sink);
        match &record.body {
            Body::Sample(sample) => {
                let Some(&(series, period)) = self.ids.get(&sample.id) else { return };
                let weight = period.unwrap_or(sample.period);
                let mut measure = Measure::new(series, Owner::Task(record.task), 1, weight);
                measure.time = Some(record.time.saturating_sub(self.origin));
                measure.stack = Stack::Chain(chain(sample));
                self.sink.measure(&measure);
                self.notes.advisor.sampled(1, weight);
            }
            Body::Window { open: true } => self.origin = record.time,
            Body::Name { name, exec: true } => self.notes.advisor.runs(record.task.pid, name),
            Body::Lost(count) => self.notes.lost += count,
            Body::Throttled => self.notes.throttled = true,
            _ => {}
        }
    }

    /// Reports what is missing from the stream.
    fn account(&mut self, samplers: &[Sampler], session: &Session, warnings: &mut Vec<String>) {
        for (id, sampler) in (0..).map(SeriesId).zip(samplers) {
            // Before Linux 6.0 there is only a ring's count, which cannot tell events apart.
            let lost = sampler.lost().unwrap_or(if id.0 == 0 { self.notes.lost } else { 0 });
            if lost > 0 {
                self.sink.lost(id, Owner::Unknown, lost);
                self.notes.advisor.clock = None;
            }
        }
        if let Some(lost @ 1..) = session.lost_by_watchers() {
            warnings.push(format!(
                "{lost} records of threads and maps were lost, so names may be missing or wrong; \
                 lower --frequency"
            ));
        }
        if session.shed_dumps > 0 {
            let count = session.shed_dumps;
            warnings.push(format!("{count} stacks came too fast to unwind; lower --frequency"));
        }
        if self.notes.throttled {
            warnings.push("the kernel throttled sampling and left gaps; lower --frequency".into());
        }
    }
}

fn chain(sample: &Sample) -> Chain<'_> {
    let mut chain = Chain::default();
    let address = slice::from_ref(&sample.address);
    match sample.mode {
        sys::PERF_RECORD_MISC_USER => chain.user = address,
        sys::PERF_RECORD_MISC_KERNEL => chain.kernel = address,
        _ => chain.foreign = address,
    }
    for part in sample.chain.chunk_by(|_, &next| next < sys::PERF_CONTEXT_MAX) {
        match part {
            [sys::PERF_CONTEXT_KERNEL, _, ..] => chain.kernel = &part[1..],
            [sys::PERF_CONTEXT_USER, _, ..] => chain.user = &part[1..],
            _ => {}
        }
    }
    if !sample.registers.is_empty() {
        let native = if cfg!(target_arch = "x86_64") { Arch::X86_64 } else { Arch::Aarch64 };
        let arch = if sample.is_64_bit { native } else { Arch::Other };
        chain.dump = Some(Dump::new(arch, REGISTERS, &sample.registers, &sample.stack));
    }
    chain
}

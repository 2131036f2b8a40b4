//! The events that take samples.

use std::io;

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use proftally_capture::{Kind, Needs, Outcome, Series, TaskId};

use super::access::{Access, happens_in_kernel, is_unsupported, setting};
use super::descriptor::{Descriptor, Reading, attributes, dummy, layout};
use super::ring::Ring;
use super::session::Session;
use crate::event::{Event, Source};
use crate::run::DEFAULT_FREQUENCY;
use crate::{Error, Run};

/// How much of a thread's stack is copied with each sample, by default and at the kernel's limit.
const DUMP_BYTES: u32 = 32 << 10;
const MAX_DUMP_BYTES: u32 = 65528;
/// What `--depth` takes a frame to need, when it asks for a larger dump.
const FRAME_BYTES: u32 = 256;
/// The user registers in a stack dump: all general ones, numbered as in `asm/perf_regs.h`.
const REGISTERS: u64 = if cfg!(target_arch = "x86_64") {
    0xff_01ff
} else if cfg!(target_arch = "aarch64") {
    (1 << 33) - 1
} else {
    0
};
/// The highest `precise_ip`.
const MAX_PRECISION: u64 = 3;
/// In a shorter run the last, unfinished period can be much of an event's count.
const LONG_ENOUGH_NS: u64 = 200_000_000;

/// How often to sample, and what a sample holds.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    frequency: u64,
    pub(super) stacks: bool,
    dump_bytes: u32,
}

impl Plan {
    pub(super) fn new(run: &Run, needs: &Needs) -> Result<Self, Error> {
        let frequency =
            run.frequency.map_or(Ok(DEFAULT_FREQUENCY.min(max_frequency())), allowed)?;
        let dump_bytes = run.depth.unwrap_or(0).saturating_mul(FRAME_BYTES);
        let dump_bytes = dump_bytes.clamp(DUMP_BYTES, MAX_DUMP_BYTES);
        Ok(Self { frequency, stacks: needs.stacks, dump_bytes })
    }

    /// Refuses rings that cannot hold two stack dumps.
    pub(super) fn check_rings(self, session: &Session) -> Result<(), Error> {
        let is_too_small = |ring: &Ring| ring.size() <= 2 * self.dump_bytes as usize;
        if self.stacks && session.rings.iter().any(is_too_small) {
            let message = "too little locked memory for stacks: raise `ulimit -l`";
            return Err(Error::Unavailable(message.into()));
        }
        Ok(())
    }

    fn frequency(self, event: &Event) -> u64 {
        event.frequency.unwrap_or(self.frequency)
    }

    /// The fixed weight of the event's samples, if it has one.
    fn period(self, event: &Event) -> Option<u64> {
        if event.period.is_some() {
            event.period
        } else if event.is_clock() {
            Some(1_000_000_000 / self.frequency(event))
        } else if event.source == Source::Tracepoint && event.frequency.is_none() {
            Some(1)
        } else {
            None
        }
    }

    fn attributes(self, event: &Event) -> perf_event_attr {
        let mut attr = attributes(event);
        attr.sample_type |= u64::from(sys::PERF_SAMPLE_IP);
        // Asked for the period, the kernel would sample every occurrence of a software event,
        // whatever fixed period it has.
        if let Some(period) = self.period(event) {
            attr.sample_period = period;
        } else {
            attr.sample_type |= u64::from(sys::PERF_SAMPLE_PERIOD);
            attr.sample_period = self.frequency(event);
            attr.set_freq(1);
        }
        if self.stacks {
            attr.sample_type |= u64::from(sys::PERF_SAMPLE_CALLCHAIN);
            attr.set_exclude_callchain_kernel((!event.in_kernel).into());
        }
        // Where dumps cannot be unwound, the kernel follows frame pointers instead.
        if self.stacks && REGISTERS != 0 {
            attr.sample_type |= u64::from(sys::PERF_SAMPLE_REGS_USER | sys::PERF_SAMPLE_STACK_USER);
            attr.sample_regs_user = REGISTERS;
            attr.sample_stack_user = self.dump_bytes;
            // The chain leads on above the dump. A precise event takes the two at different moments.
            let is_precise = event.modifiers.precision > 0 || event.modifiers.max_precision;
            attr.set_exclude_callchain_user(is_precise.into());
        }
        attr
    }

    fn series(self, event: &Event) -> Series {
        let mut series = Series::new(&event.name, Kind::Samples, event.unit());
        series.period = self.period(event);
        series.frequency = series.period.is_none().then_some(self.frequency(event));
        series.has_times = true;
        series.has_stacks = self.stacks;
        series
    }
}

fn max_frequency() -> u64 {
    setting("perf_event_max_sample_rate").map_or(u64::MAX, i64::unsigned_abs)
}

fn allowed(frequency: u64) -> Result<u64, Error> {
    let limit = max_frequency();
    if (1..=limit).contains(&frequency) {
        return Ok(frequency);
    }
    Err(Error::Unavailable(format!(
        "cannot take {frequency} samples a second: kernel.perf_event_max_sample_rate allows 1 to \
         {limit}"
    )))
}

/// One event, open on each of its CPUs for every first thread.
pub(super) struct Sampler {
    pub(super) event: Event,
    pub(super) series: Series,
    attr: perf_event_attr,
    by_cpu: Vec<Vec<Descriptor>>,
    /// Software events on the same CPUs, which run whenever this event should. Its own enabled
    /// time cannot tell that if it is for one type of core, or is pinned and gives up.
    timers: Vec<Descriptor>,
}

/// Opens the run's events, or the default one. `outcome` is told of any that a type of core lacks.
pub(super) fn open_all(
    run: &Run,
    access: Access,
    plan: Plan,
    session: &Session,
    outcome: &mut Outcome,
) -> Result<Vec<Sampler>, Error> {
    let open = |name: &str| open_on_core_types(name, access, plan, session);
    if run.events.is_empty() {
        // A clock that sees every core is better than cycles that miss some.
        if let Ok((samplers, missing)) = open("cycles")
            && missing.is_empty()
        {
            return Ok(samplers);
        }
        return Ok(open("cpu-clock")?.0);
    }
    let mut all: Vec<Sampler> = Vec::new();
    for name in run.distinct_events() {
        let (samplers, missing) = open(name)?;
        for sampler in samplers {
            // Two spellings can come to one name, and a report would add up their samples.
            match all.iter().find(|known| known.event.name == sampler.event.name) {
                None => all.push(sampler),
                Some(known) if known.event == sampler.event => {}
                Some(known) => {
                    let name = &known.event.name;
                    return Err(Error::Unavailable(format!("two events have the name {name}")));
                }
            }
        }
        for name in missing {
            outcome.is_partial = true;
            outcome.warnings.push(format!("this machine cannot sample {name}, so it is left out"));
        }
    }
    Ok(all)
}

/// At least one sampler, and the event's names for the types of core that lack it.
fn open_on_core_types(
    name: &str,
    access: Access,
    plan: Plan,
    session: &Session,
) -> Result<(Vec<Sampler>, Vec<String>), Error> {
    let (mut samplers, mut missing) = (Vec::new(), Vec::new());
    for event in Event::expand(name).map_err(Error::Unavailable)? {
        let event = access.restrict(event)?;
        if happens_in_kernel(&event) && !event.in_kernel {
            return Err(Error::Unavailable(format!("{name} never happens in user space")));
        }
        event.frequency.map(allowed).transpose()?;
        match Sampler::open_precisely(&event, plan, session) {
            // The program cannot run on this type of core.
            Ok(sampler) if sampler.by_cpu.is_empty() => {}
            Ok(sampler) => samplers.push(sampler),
            Err(cause) if is_unsupported(&cause) => missing.push(event.name),
            Err(cause) => return Err(session.refusal(cause)),
        }
    }
    if samplers.is_empty() {
        let message = format!("this machine cannot sample {name}; try cpu-clock");
        return Err(Error::Unavailable(message));
    }
    Ok((samplers, missing))
}

impl Sampler {
    /// With the modifier `P`, tries each precision from the highest down.
    fn open_precisely(event: &Event, plan: Plan, session: &Session) -> io::Result<Self> {
        let mut attr = plan.attributes(event);
        if event.modifiers.max_precision && event.needs_counter() {
            for precision in (1..=MAX_PRECISION).rev() {
                attr.set_precise_ip(precision);
                if let Ok(sampler) = Self::open(event, attr, plan, session) {
                    return Ok(sampler);
                }
            }
            attr.set_precise_ip(0);
        }
        Self::open(event, attr, plan, session)
    }

    fn open(
        event: &Event,
        attr: perf_event_attr,
        plan: Plan,
        session: &Session,
    ) -> io::Result<Self> {
        let (series, by_cpu, timers) = (plan.series(event), Vec::new(), Vec::new());
        let mut sampler = Self { event: event.clone(), series, attr, by_cpu, timers };
        sampler.add_threads(&session.threads, session)?;
        Ok(sampler)
    }

    pub(super) fn add_threads(&mut self, threads: &[TaskId], session: &Session) -> io::Result<()> {
        let event = &self.event;
        let open =
            |attr, cpu| session.open_on(threads, session.timed(session.inherited(attr)), cpu);
        let needs_timers =
            event.needs_counter() && (event.cpus.is_some() || event.modifiers.pinned);
        let has_event = |cpu: &i32| event.cpus.as_ref().is_none_or(|cpus| cpus.contains(cpu));
        let cpus = session.cpus.iter().zip(&session.watchers).filter(|(cpu, _)| has_event(cpu));
        for (index, (&cpu, watchers)) in cpus.enumerate() {
            let descriptors = open(self.attr, cpu)?;
            for descriptor in &descriptors {
                descriptor.redirect(&watchers[0])?;
            }
            match self.by_cpu.get_mut(index) {
                Some(earlier) => earlier.extend(descriptors),
                None => self.by_cpu.push(descriptors),
            }
            if needs_timers {
                self.timers.extend(open(attributes(&dummy()), cpu)?);
            }
        }
        Ok(())
    }

    /// Teaches the session the layout of the event's samples, and returns the index that they get.
    pub(super) fn register(&self, session: &mut Session) -> io::Result<usize> {
        let ids = self.by_cpu.iter().flatten().map(Descriptor::id);
        let ids = ids.collect::<io::Result<Vec<u64>>>()?;
        let index = session.decoder.add_event(layout(&self.attr), &ids);
        index.ok_or(io::Error::from_raw_os_error(libc::EMFILE))
    }

    /// The same event in user space alone, with nothing in its samples, if it happens there.
    pub(super) fn twin(&self) -> Option<perf_event_attr> {
        let mut attr = attributes(&Event { in_kernel: false, ..self.event.clone() });
        attr.sample_period = self.attr.sample_period;
        attr.set_freq(self.attr.freq());
        attr.set_precise_ip(0);
        (self.event.in_user && !happens_in_kernel(&self.event)).then_some(attr)
    }

    /// The descriptors that are enabled during the time window.
    pub(super) fn descriptors(&self) -> impl Iterator<Item = &Descriptor> {
        self.by_cpu.iter().flatten().chain(&self.timers)
    }

    /// How many samples found no room, where the kernel says.
    pub(super) fn lost(&self) -> Option<u64> {
        self.by_cpu.iter().flatten().map(|descriptor| descriptor.read().ok()?.1).sum()
    }

    /// Says so if samples of this weight stand for much less than the hardware counter counted.
    pub(super) fn coverage_warning(&self, sampled: u64) -> io::Result<Option<String>> {
        if !self.event.needs_counter() {
            return Ok(None);
        }
        let counted = total(self.by_cpu.iter().flatten())?;
        if counted.running < LONG_ENOUGH_NS || sampled >= counted.value / 3 * 2 {
            return Ok(None);
        }
        Ok(Some(format!(
            "the samples of {} stand for {sampled} of the {} that were counted: threads that end \
             within a period are missed, and a virtual machine can miss a counter's interrupts",
            self.event.name, counted.value
        )))
    }

    /// For how long the event has been enabled so far, and has had a hardware counter if it needs one.
    pub(super) fn enabled_and_running(&self) -> io::Result<(u64, u64)> {
        if !self.event.needs_counter() {
            return Ok((0, 0));
        }
        let (mut enabled, mut running) = (0, 0);
        for descriptors in &self.by_cpu {
            // On each CPU the event is enabled for as long as its threads run anywhere.
            let on_cpu = total(descriptors)?;
            enabled = on_cpu.enabled.max(enabled);
            running += on_cpu.running;
        }
        if !self.timers.is_empty() {
            enabled = total(&self.timers)?.running;
        }
        Ok((enabled, running))
    }
}

fn total<'a>(descriptors: impl IntoIterator<Item = &'a Descriptor>) -> io::Result<Reading> {
    let mut total = Reading::default();
    for descriptor in descriptors {
        total.add(descriptor.read()?.0);
    }
    Ok(total)
}

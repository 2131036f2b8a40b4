//! Reads the shared memory at each checkpoint and at the end, and sends what has changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use proftally_capture::{Owner, Sink};
use proftally_preload::layout::Damaged;

use super::census::Census;
use super::departed::Departed;
use super::in_use::FilesInUse;
use super::looks::Looker;
use super::memory::Memory;
use super::programs::{ProcessId, Program, Programs};
use super::replay::{Replay, Sent, SentToSink};
use super::survey::Survey;
use super::{SERIES, Setup};
use crate::outside::ticks::cpu_time;
use crate::{Error, Run, stretch_until};

/// A survey of unseen programs reads their files, so the time between two doubles up to this.
const LONGEST_SURVEY_INTERVAL_NS: u64 = 60_000_000_000;

/// After so many new threads, a reading frees what those that have ended have left behind.
const THREADS_BETWEEN_READINGS: u64 = 256;
/// The pause before such a reading is so many times as long as the last one, up to a limit.
const PAUSE_FACTOR: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// The part of a recorder that turns its own records into measures.
pub(crate) trait Reader {
    /// What it remembers of one program between readings.
    type State: Default;

    /// Whether a forked child's records can refer to those of its ancestors.
    const INHERITS_IDS: bool = false;

    /// What looks at the processes from outside while they run.
    fn looker(&self, _: &Run) -> Option<Box<dyn Looker>> {
        None
    }

    /// A reading begins. These programs will be [read](Self::read) in this order.
    fn begin(&mut self, _programs: &[Program<'_>], _moment: &Moment<'_>) {}

    /// Sends what has changed in one program since the last reading.
    fn read(&mut self, replay: &mut Replay<'_>, state: &mut Self::State);
}

/// How far the run has come at a reading.
pub(crate) struct Moment<'a> {
    /// The recording window so far, on `CLOCK_MONOTONIC`.
    pub(super) window: Range<u64>,
    pub(super) is_end: bool,
    pub(super) command_pid: i32,
    pub(super) census: &'a Census,
}

/// Everything that lasts from one reading to the next.
pub(super) struct Readings<'a, R: Reader> {
    reader: &'a mut R,
    run: &'a Run,
    survey: Survey,
    departed: Departed,
    /// How many threads had begun at the last reading, and the earliest time for one on their account.
    last_reading: (u64, Instant),
    /// Nanoseconds since the window opened.
    next_survey: u64,
    programs: Programs,
    /// By the program's number.
    states: BTreeMap<u64, (Sent, R::State)>,
    sent: SentToSink,
    files: FilesInUse,
    lost: u64,
}

impl<'a, R: Reader> Readings<'a, R> {
    pub(super) fn new(reader: &'a mut R, run: &'a Run, setup: &Setup) -> Self {
        let mut sent = SentToSink::default();
        sent.has_generated_code = setup.has_generated_code || run.jit;
        sent.stretch = setup.series.has_times.then_some(0..0);
        Self {
            reader,
            run,
            survey: Survey::new(setup.needs_malloc),
            departed: Departed::new(R::INHERITS_IDS),
            last_reading: (0, Instant::now()),
            next_survey: 0,
            programs: Programs::default(),
            states: BTreeMap::new(),
            sent,
            files: FilesInUse::default(),
            lost: 0,
        }
    }

    /// Whether memory would grow without a reading, though the sink asks for none.
    pub(super) fn is_due(&self, memory: &Memory) -> bool {
        let (threads, pause_end) = self.last_reading;
        memory.header().threads.load(Relaxed).saturating_sub(threads) >= THREADS_BETWEEN_READINGS
            && Instant::now() >= pause_end
    }

    pub(super) fn read(
        &mut self,
        memory: &mut Memory,
        moment: &Moment<'_>,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let (began, threads) = (Instant::now(), memory.header().threads.load(Relaxed));
        self.survey.launches.note_vanished();
        // Asked first, so that this reading has all that they wrote.
        let mut exited: HashSet<ProcessId> = HashSet::default();
        if !moment.is_end {
            // A process may have come and gone since the last reading.
            self.index(memory)?;
            exited.extend(self.programs.exited_processes(memory.log()));
        }
        self.index(memory)?;
        if let Some(stretch) = &mut self.sent.stretch {
            let due = sink.next_checkpoint().filter(|_| !moment.is_end);
            *stretch = stretch_until(stretch.end, due, moment.window.end - moment.window.start);
        }
        let programs = self.programs.current(memory.log());
        self.reader.begin(&programs, moment);
        let mut finished = Vec::new();
        for program in &programs {
            let has_exited = exited.contains(&program.process);
            let is_last = has_exited || moment.is_end;
            self.survey.note(program, !self.states.contains_key(&program.number));
            let (sent, state) = self.states.entry(program.number).or_default();
            let mut replay = Replay::new(program, sent, &mut self.sent, sink, is_last);
            self.reader.read(&mut replay, state);
            if has_exited {
                replay.end_tasks();
                replay.forget_definitions();
                finished.push(program.number);
                self.departed.add(program);
            }
            if is_last {
                self.states.remove(&program.number);
            }
        }
        self.survey.launches.settle(&programs, |program| exited.contains(&program.process));
        for number in finished {
            self.programs.forget(number, memory.log());
        }
        let running = self.programs.current(memory.log());
        let parents = running.iter().map(|program| program.record.forked_from).collect();
        self.departed.free(parents, began, memory);

        let lost = memory.header().lost.load(Relaxed);
        if lost > self.lost {
            sink.lost(SERIES, Owner::Unknown, lost - self.lost);
            self.lost = lost;
        }
        if self.run.has_periods && !moment.is_end {
            self.tell_progress(moment.window.end - moment.window.start);
        }
        let pause = (began.elapsed() * PAUSE_FACTOR).min(LONGEST_PAUSE);
        self.last_reading = (threads, Instant::now() + pause);
        Ok(())
    }

    /// Call it often while the programs run. What goes wrong here, the next reading will report.
    pub(super) fn tell_of_files(&mut self, memory: &mut Memory, sink: &mut dyn Sink) {
        if !self.files.is_due() {
            return;
        }
        let (cpu_before, newest_block) = (cpu_time(), memory.header().newest_block.load(Acquire));
        if memory.map_new_blocks().is_ok()
            && self.programs.update(memory.log(), newest_block).is_ok()
        {
            self.files.tell(&self.programs.current(memory.log()), cpu_before, sink);
        }
    }

    /// A period's report must not pass for complete until the end says otherwise.
    fn tell_progress(&mut self, elapsed: u64) {
        for warning in &self.sent.warnings {
            self.run.progress.warn(warning);
        }
        if elapsed >= self.next_survey {
            self.next_survey = elapsed + elapsed.min(LONGEST_SURVEY_INTERVAL_NS);
            for gap in self.survey.lines(false) {
                self.run.progress.warn_of_gap(&gap);
            }
        }
    }

    /// The programs that may still run. Whatever is wrong with them, the next reading tells.
    pub(super) fn programs<'b>(&'b mut self, memory: &'b mut Memory) -> Vec<Program<'b>> {
        match self.index(memory) {
            Ok(()) => self.programs.current(memory.log()),
            Err(_) => Vec::new(),
        }
    }

    fn index(&mut self, memory: &mut Memory) -> Result<(), Error> {
        let newest_block = memory.header().newest_block.load(Acquire);
        memory.map_new_blocks()?;
        self.programs.update(memory.log(), newest_block).map_err(|Damaged(offset)| {
            let cause = format!("the program overwrote the recorder's memory, at offset {offset}");
            Error::Unavailable(cause)
        })?;
        // The entries just indexed can refer to blocks that began meanwhile.
        memory.map_new_blocks()
    }

    /// What went unrecorded, the warnings about the programs, and how many events were lost.
    pub(super) fn finish(self) -> (Survey, Vec<String>, u64) {
        (self.survey, self.sent.warnings, self.lost)
    }
}

//! Recording from inside the program, through the preload library.
//!
//! A recorder calls [`record`] with a [`Reader`] of its own records. The shared memory is read at
//! each checkpoint that the sink asks for, and once more at the end.

mod allocations;
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "attach/absent.rs")]
mod attach;
mod census;
#[allow(unsafe_code)]
mod death_notice;
mod departed;
pub(crate) mod image;
mod in_use;
mod install;
mod launches;
mod looks;
#[allow(unsafe_code)]
mod memory;
mod programs;
mod reading;
mod replay;
mod survey;
pub(crate) mod timer;
pub(crate) mod unseen;
mod waits;
pub(crate) mod whole_stacks;

use std::env;
use std::ffi::{OsStr, OsString};
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use proftally_capture::{Outcome, Series, SeriesId, Sink};
use proftally_preload::Library;
use proftally_preload::layout::{Header, MAX_DEPTH};

pub use allocations::allocations;
use attach::Entered;
use census::Census;
use install::Installed;
use looks::Looks;
use memory::Memory;
use reading::{Moment, Reader, Readings};
use survey::Survey;
pub use waits::{waits, waits_from_outside};

use crate::target::{Requests, Step, Target, now};
use crate::{Error, Recording, Run};

/// Each of these recorders has one series.
const SERIES: SeriesId = SeriesId(0);
const DEFAULT_DEPTH: u32 = 128;
/// An interpreter takes several native frames for one of its own.
pub(crate) const DEFAULT_INTERPRETED_DEPTH: u32 = 512;
const CENSUS_INTERVAL: Duration = Duration::from_millis(250);

/// Which recorder to load, and its settings.
pub(crate) struct Setup {
    pub(crate) library: Library,
    pub(crate) stacks: bool,
    /// Reach the recorder as [`Header::options`].
    pub(crate) options: [u64; 3],
    /// The recorder sees nothing of a program that has its own `malloc`.
    pub(crate) needs_malloc: bool,
    /// Code outside every module is taken to be generated at run time, so a JIT's map may name it.
    pub(crate) has_generated_code: bool,
    pub(crate) series: Series,
}

/// Records the command or the attached processes with the library in them, and sends what `reader` finds.
fn record(
    run: &Run,
    setup: &Setup,
    reader: &mut impl Reader,
    sink: &mut dyn Sink,
) -> Result<Recording, Error> {
    let program = check(run, setup)?;
    let library = (!run.is_attached()).then(|| Installed::find(&setup.library, run.keep_running));
    let library = library.transpose()?;
    let mut entered = Entered::default();
    let begins_open = u64::from(run.delay.is_none() || run.heap.follows_earlier);
    // Entering several processes takes a while, which must not count for the first ones alone.
    let enters_several = run.tree || run.attach.len() > 1;
    let mut memory = Memory::new(Header {
        depth: if setup.stacks { run.depth.unwrap_or(DEFAULT_DEPTH).into() } else { 0 },
        interpreted_depth: match setup.stacks && run.interpreted {
            true => run.depth.unwrap_or(DEFAULT_INTERPRETED_DEPTH).into(),
            false => 0,
        },
        only_child_of: if run.no_inherit { std::process::id().into() } else { 0 },
        options: setup.options,
        trusts_frame_pointers: run.jit.into(),
        recording: if enters_several { 0 } else { begins_open }.into(),
        ..Header::default()
    })?;
    let environment = library.as_ref().map(|it| environment(it, setup, &memory));

    let mut census = Census::before_the_command();
    let mut target = Target::start(run, environment.as_ref().map_or(&[], |it| it))?;
    if run.is_attached() {
        entered.enter(&mut target, &memory, run)?;
        memory.header().recording.store(begins_open, Release);
        for gap in &entered.gaps {
            run.progress.warn_of_gap(gap);
        }
    }
    target.release()?;
    sink.series(SERIES, &setup.series);
    let mut looks = reader.looker(run).map(|looker| Looks::new(looker, run.progress.clone()));
    let mut readings = Readings::new(reader, run, setup);
    let checkpoints =
        follow(&mut target, &mut memory, &mut census, &mut readings, &mut looks, sink)?;
    entered.add_children(&target);
    let running = census.take();
    if !run.no_inherit {
        target.is_outlived_by(running.into_iter().filter(|&pid| memory.is_mapped_by(pid)));
    }
    let mut outcome = Outcome::default();
    outcome.format = "recording";
    outcome.holds.push(setup.series.kind);
    outcome.is_partial = !entered.gaps.is_empty();
    outcome.warnings.append(&mut entered.gaps);
    let mut recording = target.finish(outcome);
    checkpoints?;
    if let Some(looks) = looks {
        looks.finish(&mut recording);
    }

    let start = recording.outcome.clock_start.unwrap_or(0);
    let window = start..start + recording.outcome.elapsed.unwrap_or(0);
    let end = Moment { window, is_end: true, command_pid: recording.pid as i32, census: &census };
    readings.read(&mut memory, &end, sink)?;
    let (survey, warnings, lost) = readings.finish();
    recording.outcome.warnings.extend(warnings);
    report_unseen(&program, &survey, lost, &mut recording)?;
    Ok(recording)
}

/// What leads a command to the library, and the library to the memory.
fn environment(library: &Installed, setup: &Setup, memory: &Memory) -> [(OsString, OsString); 2] {
    let mut preload = library.path().as_os_str().to_owned();
    if let Some(others) = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        preload.extend([":".into(), others]);
    }
    [("LD_PRELOAD".into(), preload), (setup.library.variable.into(), memory.address().into())]
}

/// Opens and closes the window and gives checkpoints, until the command has ended. The inner
/// error is that of a failed reading, which does not cut the command short.
fn follow(
    target: &mut Target,
    memory: &mut Memory,
    census: &mut Census,
    readings: &mut Readings<'_, impl Reader>,
    looks: &mut Option<Looks>,
    sink: &mut dyn Sink,
) -> Result<Result<(), Error>, Error> {
    let requests = target.requests();
    let (mut checkpoints, mut last_census) = (Ok(()), Instant::now());
    let mut has_closed = false;
    if let Some(start) = target.window_start() {
        sink.start(start);
    }
    loop {
        requests.update(sink);
        let mut pause = Requests::INTERVAL;
        if let Some((looks, opened)) = looks.as_mut().zip(target.window_start())
            && !has_closed
        {
            if looks.time_to_next().is_zero() {
                looks.take(opened, || readings.programs(memory));
            }
            pause = pause.min(looks.time_to_next());
        }
        let step = target.wait(&[], pause)?;
        if step == Step::Running {
            readings.tell_of_files(memory, sink);
        }
        let header = memory.header();
        let was_recording = header.recording.load(Relaxed) != 0;
        match step {
            Step::Running => {}
            Step::WindowOpens => {
                header.opened.store(target.window_start().unwrap_or(0), Relaxed);
                header.recording.store(1, Release);
                sink.start(target.window_start().unwrap_or_else(now));
            }
            Step::WindowCloses | Step::Ended => {
                header.has_closed.store(1, Relaxed);
                header.recording.store(0, Relaxed);
                has_closed = true;
            }
        }
        // What was recorded before the window is read apart from what follows.
        if step == Step::WindowOpens && was_recording {
            let (start, command_pid) = (target.window_start().unwrap_or(0), target.pid());
            let moment = Moment { window: start..start, is_end: false, command_pid, census };
            checkpoints = readings.read(memory, &moment, sink);
            continue;
        }
        if step == Step::Ended {
            return Ok(checkpoints);
        }
        let time = now();
        let may_read = !has_closed && checkpoints.is_ok();
        let due = requests.due_checkpoint(sink, time).filter(|_| may_read);
        let reads = due.is_some() || may_read && readings.is_due(memory);
        let has_children = header.processes.load(Relaxed) > 1;
        if step == Step::WindowCloses
            || has_children && (reads || last_census.elapsed() >= CENSUS_INTERVAL)
        {
            census.take();
            last_census = Instant::now();
        }
        if reads {
            let window = target.window_start().unwrap_or(time)..time;
            let moment = Moment { window, is_end: false, command_pid: target.pid(), census };
            checkpoints = readings.read(memory, &moment, sink);
            census.retain(&readings.programs(memory).iter().map(|it| it.outer_pid()).collect());
        }
        if let Some(elapsed) = due.filter(|_| checkpoints.is_ok()) {
            sink.checkpoint(elapsed);
        }
    }
}

/// Refuses what is sure to record nothing, before the user has waited for it.
fn check(run: &Run, setup: &Setup) -> Result<OsString, Error> {
    let refuse = |reason: String| Err(Error::Unavailable(reason));
    if run.is_attached() && setup.library != Library::FREES {
        return refuse(
            "cannot attach: this recorder is a library that is loaded when a program starts; \
             start the program under it, and choose a window with --delay and --duration"
                .into(),
        );
    }
    if run.depth.is_some_and(|depth| depth as usize > MAX_DEPTH) {
        return refuse(format!("this recorder keeps at most {MAX_DEPTH} frames of a stack"));
    }
    let program = run.command.first().cloned().unwrap_or_default();
    match unseen::obstacle(&program, setup.needs_malloc) {
        Some(cause) => refuse(format!("cannot record {}: {cause}", program.display())),
        None => Ok(program),
    }
}

/// Warns of what was lost or not recorded, and fails if that is everything.
fn report_unseen(
    command: &OsStr,
    survey: &Survey,
    lost: u64,
    recording: &mut Recording,
) -> Result<(), Error> {
    let command = command.display();
    // A command that fails before the library is loaded has its own status to give.
    let has_failed = recording.status.is_some_and(|status| status != 0);
    if survey.is_empty() && (lost != 0 || !has_failed) {
        let cause = if lost == 0 { unseen::NOT_LOADED } else { NO_ROOM };
        return Err(Error::Unavailable(format!("cannot record {command}: {cause}")));
    }
    let mut unseen = survey.lines(true);
    if survey.is_empty() {
        unseen.push(format!("{command} was not recorded: it failed before the recorder began"));
    }
    if lost != 0 {
        unseen.push(format!("{lost} events were lost: {NO_ROOM}"));
    }
    recording.outcome.is_partial |= !unseen.is_empty();
    recording.outcome.warnings.extend(unseen);
    Ok(())
}

const NO_ROOM: &str = "the recorder ran out of memory (see `ulimit -v` and `ulimit -f`)";

//! Recording from inside the program, through the preload library.
//!
//! A recorder calls [`run`], announces its series, and then [`Ended::replay`]s each process.

mod allocations;
mod census;
mod install;
#[allow(unsafe_code)]
mod memory;
mod replay;
pub(crate) mod timer;
mod unseen;
mod waits;

use std::env;
use std::ffi::OsString;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use proftally_capture::{Outcome, Owner, SeriesId, Sink};
use proftally_preload::Library;
use proftally_preload::layout::{Header, MAX_DEPTH};

pub use allocations::allocations;
use census::Census;
use install::Installed;
use memory::Memory;
pub(crate) use replay::Process;
use replay::{Defined, Image};
pub use waits::waits;

use crate::target::{Step, Target};
use crate::{Error, Recording, Run};

const DEFAULT_DEPTH: u32 = 128;
const CENSUS_INTERVAL: Duration = Duration::from_millis(250);

/// Which recorder to load, and its settings.
pub(crate) struct Setup {
    pub(crate) library: Library,
    pub(crate) stacks: bool,
    /// Reach the recorder as [`Header::options`].
    pub(crate) options: [u64; 3],
    /// The recorder sees nothing of a program that has its own `malloc`.
    pub(crate) needs_malloc: bool,
}

/// A command that has run, and what it left in the shared memory.
pub(crate) struct Ended {
    pub(crate) recording: Recording,
    memory: Memory,
    census: Census,
    program: OsString,
    needs_malloc: bool,
}

/// Runs the command to its end with the library in it.
pub(crate) fn run(run: &Run, setup: &Setup) -> Result<Ended, Error> {
    let program = check(run, setup)?;
    let library = Installed::find(&setup.library)?;
    let memory = Memory::new(Header {
        depth: if setup.stacks { run.depth.unwrap_or(DEFAULT_DEPTH).into() } else { 0 },
        only_child_of: if run.no_inherit { std::process::id().into() } else { 0 },
        options: setup.options,
        recording: u64::from(run.delay.is_none()).into(),
        ..Header::default()
    })?;
    let mut preload = library.path().as_os_str().to_owned();
    if let Some(others) = env::var_os("LD_PRELOAD").filter(|others| !others.is_empty()) {
        preload.extend([":".into(), others]);
    }
    let environment =
        [("LD_PRELOAD".into(), preload), (setup.library.variable.into(), memory.address().into())];

    let mut census = Census::before_the_command();
    let mut target = Target::start(run, &environment)?;
    target.release()?;
    let header = memory.header();
    let close = || {
        header.has_closed.store(1, Relaxed);
        header.recording.store(0, Relaxed);
    };
    loop {
        match target.wait(&[], CENSUS_INTERVAL)? {
            Step::Running if header.processes.load(Relaxed) > 1 => _ = census.take(),
            Step::Running => {}
            Step::WindowOpens => {
                header.opened.store(target.window_start().unwrap_or(0), Relaxed);
                header.recording.store(1, Release);
            }
            Step::WindowCloses => {
                close();
                census.take();
            }
            Step::Ended => break close(),
        }
    }
    if !run.no_inherit {
        target.is_outlived_by(census.take().into_iter().filter(|&pid| memory.is_mapped_by(pid)));
    }
    let mut outcome = Outcome::default();
    outcome.format = "recording";
    let recording = target.finish(outcome);
    Ok(Ended { recording, memory, census, program, needs_malloc: setup.needs_malloc })
}

/// Refuses what is sure to record nothing, before the user has waited for it.
fn check(run: &Run, setup: &Setup) -> Result<OsString, Error> {
    let refuse = |reason: String| Err(Error::Unavailable(reason));
    if run.attach.is_some() {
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

impl Ended {
    /// Hands each process to `read`, in the order they began, then reports what was lost or unseen.
    pub(crate) fn replay(
        self,
        series: SeriesId,
        sink: &mut dyn Sink,
        mut read: impl FnMut(&mut Process<'_>),
    ) -> Result<Recording, Error> {
        let Self { mut recording, memory, program, needs_malloc, .. } = self;
        let (header, warnings) = (memory.header(), &mut recording.outcome.warnings);
        let view = memory.view()?;
        let images = Image::all(view.log(), header.newest_block.load(Relaxed))?;
        let lost = header.lost.load(Relaxed);
        // A command that fails before the library is loaded has its own status to give.
        let has_failed = recording.status.is_some_and(|status| status != 0);
        if images.is_empty() && (lost != 0 || !has_failed) {
            let cause = if lost == 0 { unseen::NOT_LOADED } else { NO_ROOM };
            return Err(Error::Unavailable(format!(
                "cannot record {}: {cause}",
                program.display()
            )));
        }
        let mut defined = Defined::default();
        for image in &images {
            read(&mut Process::begin(image, &mut defined, warnings, sink));
        }
        let mut unseen = unseen::survey(&images, needs_malloc);
        if images.is_empty() {
            let program = program.display();
            unseen.push(format!("{program} was not recorded: it failed before the recorder began"));
        }
        recording.outcome.is_partial |= !unseen.is_empty() || lost != 0;
        warnings.extend(unseen);
        if lost != 0 {
            sink.lost(series, Owner::Unknown, lost);
            warnings.push(format!("{lost} events were lost: {NO_ROOM}"));
        }
        Ok(recording)
    }
}

const NO_ROOM: &str = "the recorder ran out of memory (see `ulimit -v` and `ulimit -f`)";

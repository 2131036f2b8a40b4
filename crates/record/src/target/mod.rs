//! The recorded process, from its start to its end: the time window, signals and exit status.
//!
//! A recorder calls [`Target::start`], prepares, calls [`Target::release`], then calls
//! [`Target::wait`] until [`Step::Ended`], and at last [`Target::finish`]. Meanwhile it keeps
//! [`Target::requests`] up to date, through which the sink ends a recording or gets a checkpoint.

mod attached;
#[allow(unsafe_code)]
mod child;
#[allow(unsafe_code)]
mod fork;
mod leftovers;
#[allow(unsafe_code)]
mod peak_rss;
pub(crate) mod processes;
mod requests;
mod service;
#[allow(unsafe_code)]
mod signals;
mod sweep;
mod witness;

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant, SystemTime};

use proftally_capture::{CommandCost, Outcome};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use rustix::time::{ClockId, clock_gettime};

use crate::{Error, Progress, Recording, Run};
pub(crate) use attached::Attached;
use child::Child;
pub(crate) use fork::fork;
use leftovers::Leftovers;
use processes::Stat;
pub(crate) use requests::Requests;
use service::Service;
pub(crate) use signals::Blocked;
use signals::Signals;

/// How long a command has between `SIGTERM` and `SIGKILL`.
const GRACE: Duration = Duration::from_secs(5);
/// Bounds a wait where there is no pidfd to tell of the process's end.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// A command or attached processes. Dropping it kills a command that is not to keep running.
pub(crate) struct Target {
    process: Process,
    /// Readable when the process has ended. Linux has it since 5.3.
    pidfd: Option<OwnedFd>,
    signals: Option<Signals>,
    requests: Requests,
    progress: Progress,
    /// The sink closed the time window.
    was_stopped: bool,
    delay: Option<Duration>,
    duration: Option<Duration>,
    phase: Phase,
    released: Instant,
    /// When the window opened, on the monotonic clock and the wall clock.
    opened: Option<(u64, SystemTime)>,
    closed: Option<u64>,
    interrupted: bool,
    follows_children: bool,
    leftovers: Leftovers,
    end: Option<(Duration, Usage)>,
}

/// What [`Target::wait`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Nothing has changed.
    Running,
    /// The delay is over: start recording. Without a delay there is no such step.
    WindowOpens,
    /// Stop recording. The next wait ends a command, or leaves what is to run on.
    WindowCloses,
    /// There is nothing more to wait for.
    Ended,
}

enum Process {
    Child(Child),
    Service(Service),
    Attached(Attached),
}

impl Process {
    fn pid(&self) -> i32 {
        match self {
            Self::Child(child) => child.pid().as_raw_pid(),
            Self::Service(service) => service.command.pid().as_raw_pid(),
            Self::Attached(attached) => attached.pid(),
        }
    }

    fn pidfd(&self) -> Option<OwnedFd> {
        pidfd_open(Pid::from_raw(self.pid())?, PidfdFlags::empty()).ok()
    }

    fn is_outliving_first(&self) -> bool {
        match self {
            Self::Child(_) => false,
            Self::Service(service) => service.has_command_ended(),
            Self::Attached(attached) => attached.has_first_ended(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Delayed,
    Recording,
    Closed,
    Terminated(Instant),
    Killed,
}

/// What a process used, and how it ended if it is ours.
#[derive(Clone, Copy, Default)]
struct Usage {
    status: Option<u8>,
    user: Duration,
    system: Duration,
    peak_rss: Option<u64>,
    peak_rss_bound: Option<u64>,
}

impl Usage {
    fn add(&mut self, stat: &Stat) {
        self.user += stat.user;
        self.system += stat.system;
    }
}

impl Target {
    /// Forks the command and holds it before `exec`, or finds the processes to attach to.
    /// `environment` adds to ours, or replaces variables in it.
    pub(crate) fn start(run: &Run, environment: &[(OsString, OsString)]) -> Result<Self, Error> {
        let environment = &[environment, &crate::runtimes::environment(run)].concat();
        let signals = run.handles_signals.then(Signals::catch).transpose();
        let signals = signals.map_err(Error::during("catch signals"))?;
        let process = if run.is_attached() {
            Process::Attached(Attached::find(run)?)
        } else if run.keep_running {
            let command = Child::fork(run, environment, signals.as_ref())?;
            Process::Service(Service::new(command, !run.no_inherit))
        } else {
            Process::Child(Child::fork(run, environment, signals.as_ref())?)
        };
        Ok(Self {
            pidfd: process.pidfd(),
            process,
            signals,
            requests: Requests::default(),
            progress: run.progress.clone(),
            was_stopped: false,
            delay: run.delay,
            duration: run.duration,
            phase: if run.delay.is_some() { Phase::Delayed } else { Phase::Recording },
            released: Instant::now(),
            opened: None,
            closed: None,
            interrupted: false,
            follows_children: !run.no_inherit,
            leftovers: Leftovers::default(),
            end: None,
        })
    }

    /// The command, or the first of the attached processes.
    pub(crate) fn pid(&self) -> i32 {
        self.process.pid()
    }

    /// Every process that is to be recorded and runs now. It reads all of `/proc`.
    pub(crate) fn processes(&self) -> Vec<i32> {
        let mut pids = match &self.process {
            Process::Attached(attached) => return attached.processes(),
            Process::Service(service) if self.follows_children => service.roots(),
            _ => Vec::from_iter(self.end.is_none().then(|| self.pid())),
        };
        if self.follows_children {
            let descendants = processes::descendants(&pids, |_| false).into_iter();
            pids.extend(descendants.filter(|(_, stat)| !stat.has_ended).map(|(pid, _)| pid));
        }
        pids
    }

    /// The attached processes, unless a command is recorded.
    pub(crate) fn attached(&self) -> Option<&Attached> {
        if let Process::Attached(attached) = &self.process { Some(attached) } else { None }
    }

    /// Asks `probe` whether each attached process may be recorded. With [`Run::tree`], those that
    /// it is denied are left out with a warning. Otherwise, or if none remains, the error is the
    /// first of them.
    pub(crate) fn check_access(
        &mut self,
        probe: impl Fn(i32) -> io::Result<()>,
    ) -> Result<(), i32> {
        match &mut self.process {
            Process::Attached(attached) => attached.check_access(probe)?,
            _ => return Ok(()),
        }
        self.pidfd = self.process.pidfd();
        Ok(())
    }

    /// Where the recorder passes on what its sink asks for. A sink that is done closes the time
    /// window as [`Run::duration`] does.
    pub(crate) fn requests(&self) -> Requests {
        self.requests.clone()
    }

    /// When recording began, on the clock of [`now`].
    pub(crate) fn window_start(&self) -> Option<u64> {
        self.opened.map(|(monotonic, _)| monotonic)
    }

    /// Starts the clock and lets a command `exec`.
    pub(crate) fn release(&mut self) -> Result<(), Error> {
        if self.phase == Phase::Recording {
            self.open_window();
        }
        // In this order, the window is never shorter than its duration.
        self.released = Instant::now();
        match &mut self.process {
            Process::Child(child) => child.release(),
            Process::Service(service) => service.command.release(),
            Process::Attached(_) => Ok(()),
        }
    }

    /// Sleeps for at most `timeout`, until a checkpoint is due, or until something happens to the
    /// process or one of `fds`.
    pub(crate) fn wait(&mut self, fds: &[PollFd], timeout: Duration) -> Result<Step, Error> {
        let step = self.advance();
        if step != Step::Running {
            return Ok(step);
        }
        self.doze(fds, timeout)?;
        Ok(self.advance())
    }

    /// The sleep of [`Self::wait`] alone, for a recorder that wakes very often. Returns whether
    /// it is time to [`Self::advance`] or for a checkpoint.
    pub(crate) fn doze(&self, fds: &[PollFd], timeout: Duration) -> Result<bool, Error> {
        let deadlines = [self.time_left(), self.requests.time_to_checkpoint()];
        let deadline = deadlines.into_iter().flatten().fold(LONGEST_SLEEP, Duration::min);
        let mut all = fds.to_vec();
        let ours = [self.signals.as_ref().map(AsFd::as_fd), self.pidfd.as_ref().map(AsFd::as_fd)];
        for fd in ours.into_iter().flatten() {
            all.push(PollFd::from_borrowed_fd(fd, PollFlags::IN));
        }
        match poll(&mut all, Timespec::try_from(timeout.min(deadline)).ok().as_ref()) {
            Ok(0) => Ok(deadline <= timeout),
            Ok(_) => Ok(all[fds.len()..].iter().any(|fd| !fd.revents().is_empty())),
            Err(Errno::INTR) => Ok(true),
            Err(cause) => Err(Error::during("wait for the process")(cause)),
        }
    }

    /// The command's exit status after [`Step::Ended`], even if we ended it.
    pub(crate) fn status(&self) -> Option<u8> {
        self.end?.1.status
    }

    /// Notes the recorded processes that still run after [`Step::Ended`].
    pub(crate) fn is_outlived_by(&mut self, pids: impl Iterator<Item = i32>) {
        if let Process::Child(_) = self.process {
            self.leftovers.recorded.extend(pids);
        }
    }

    /// Completes `outcome` with the window's times. Call it after [`Step::Ended`].
    pub(crate) fn finish(self, mut outcome: Outcome) -> Recording {
        let (wall, usage) = self.end.unwrap_or_default();
        if let Some((start, wall_start)) = self.opened {
            let since_1970 = wall_start.duration_since(SystemTime::UNIX_EPOCH).ok();
            outcome.clock_start = Some(start);
            outcome.wall_start = since_1970.map(|time| time.as_nanos() as u64);
            outcome.elapsed = self.closed.map(|end| end - start);
        } else if !self.was_stopped {
            outcome.is_partial = true;
            outcome.warnings.push("the run ended within --delay, so nothing was recorded".into());
        }
        outcome.warnings.extend(self.progress.take_notes());
        outcome.was_stopped |= self.was_stopped;
        let ended_by_us = matches!(self.phase, Phase::Terminated(_) | Phase::Killed);
        let pid = self.pid() as u32;
        self.leftovers.report(ended_by_us || self.phase == Phase::Closed, &mut outcome);
        let mut cost = CommandCost::default();
        let ended_by_itself = usage.status.is_some() && !ended_by_us && !self.interrupted;
        cost.wall = ended_by_itself.then_some(wall.as_nanos() as u64);
        cost.peak_rss = usage.peak_rss;
        cost.has_failed =
            usage.status.is_some_and(|it| it != 0 || self.interrupted) && !ended_by_us;
        outcome.command = Some(cost);
        let (mut running_on, mut left_out) = (Vec::new(), 0);
        match &self.process {
            Process::Child(_) => {}
            Process::Service(service) => running_on = service.roots(),
            Process::Attached(attached) => {
                attached.report(&mut outcome);
                left_out = attached.left_out();
            }
        }
        Recording {
            outcome,
            pid,
            running_on,
            left_out,
            status: usage.status.map(|status| if ended_by_us { 0 } else { status }),
            interrupted: self.interrupted,
            wall,
            user: usage.user,
            system: usage.system,
            peak_rss: usage.peak_rss,
            peak_rss_bound: usage.peak_rss_bound,
            resident: None,
        }
    }

    /// What has happened by now.
    pub(crate) fn advance(&mut self) -> Step {
        while let Some(caught) = self.signals.as_mut().and_then(Signals::next) {
            self.interrupted |= caught.asks_to_stop();
            match &mut self.process {
                Process::Child(child) => child.pass_on(caught),
                Process::Service(service) if caught.is_message() => {
                    service.command.signal(caught.signal);
                }
                _ => {}
            }
        }
        if self.end.is_none() {
            let leaving = self.interrupted || self.phase == Phase::Closed;
            let mut usage = match &mut self.process {
                Process::Child(child) => child.reap(),
                Process::Service(service) => service.end(leaving),
                Process::Attached(attached) => attached.end(leaving),
            };
            // The recording can outlast the first process, whose pidfd then stays readable.
            if self.process.is_outliving_first() {
                self.pidfd = None;
            }
            if let Some(usage) = &mut usage {
                self.leftovers.terminate_family(usage);
            }
            self.end = usage.map(|usage| (self.released.elapsed(), usage));
        }
        if self.end.is_some() {
            self.closed.get_or_insert_with(now);
            return Step::Ended;
        }
        if self.requests.should_stop() && matches!(self.phase, Phase::Delayed | Phase::Recording) {
            self.was_stopped = true;
            self.close_window();
            return Step::WindowCloses;
        }
        if self.time_left() == Some(Duration::ZERO) { self.next_phase() } else { Step::Running }
    }

    fn open_window(&mut self) {
        let start = now();
        self.phase = Phase::Recording;
        let wall_start = SystemTime::now();
        self.opened = Some((start, wall_start));
        let since_1970 = wall_start.duration_since(SystemTime::UNIX_EPOCH).ok();
        self.progress.start(self.pid() as u32, start, since_1970.map(|it| it.as_nanos() as u64));
        self.requests.open_window(start);
    }

    fn close_window(&mut self) {
        self.phase = Phase::Closed;
        self.closed = Some(now());
    }

    /// How long the present phase still lasts, if it ends by the clock.
    fn time_left(&self) -> Option<Duration> {
        let (length, since) = match self.phase {
            Phase::Delayed => (self.delay?, self.released),
            Phase::Recording => {
                (self.duration?.saturating_add(self.delay.unwrap_or_default()), self.released)
            }
            Phase::Closed => return Some(Duration::ZERO),
            Phase::Terminated(at) => (GRACE, at),
            Phase::Killed => return None,
        };
        Some(length.saturating_sub(since.elapsed()))
    }

    fn next_phase(&mut self) -> Step {
        let (phase, signal) = match self.phase {
            Phase::Delayed => {
                self.open_window();
                return Step::WindowOpens;
            }
            Phase::Recording => {
                self.close_window();
                return Step::WindowCloses;
            }
            Phase::Closed => (Phase::Terminated(Instant::now()), Signal::TERM),
            Phase::Terminated(_) | Phase::Killed => (Phase::Killed, Signal::KILL),
        };
        self.phase = phase;
        if let Process::Child(child) = &self.process {
            self.leftovers.note_family(child.pid().as_raw_pid());
            child.signal(signal);
        }
        Step::Running
    }
}

/// Nanoseconds on `CLOCK_MONOTONIC`.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

//! What is wanted of a capture or a command, and the calls that get it.

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use proftally_capture::{self as capture, Needs, Outcome, Sink};
use proftally_profile::{self as profile, Detail, Merger, Namer, Pipeline, Resolution, Settings};

use crate::profile::Source;
use crate::{Error, Profile};

/// Time steps widen so that no capture has more than this many.
const MAX_TIME_STEPS: u32 = 1024;

/// What to read or record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Samples of CPU time or of another event. Their weight is the sum of their periods.
    Samples,
    /// Allocations. Their weight is bytes.
    Allocations,
    /// Finished waits for locks and the like. Their weight is nanoseconds.
    Waits,
}

impl Kind {
    pub(crate) fn of_capture(self) -> capture::Kind {
        match self {
            Self::Samples => capture::Kind::Samples,
            Self::Allocations => capture::Kind::Allocations,
            Self::Waits => capture::Kind::Waits,
        }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Allocations => "allocations",
            Self::Waits => "waits",
        }
    }
}

type Observer<'a> = Box<dyn FnMut(&Profile) -> ControlFlow<()> + 'a>;

/// Reads captures or records commands.
pub struct Profiler<'a> {
    kind: Kind,
    settings: Settings<'static>,
    detail: Detail,
    watch: Option<(Duration, Observer<'a>)>,
}

impl<'a> Profiler<'a> {
    /// A profiler for whole stacks, with their source lines and inlined functions.
    pub fn new(kind: Kind) -> Self {
        Self { kind, settings: Settings::default(), detail: Detail::Lines, watch: None }
    }

    /// Names functions from symbol tables alone, which is faster, and gives no lines.
    pub fn without_lines(mut self) -> Self {
        self.detail = Detail::Functions;
        self
    }

    /// Looks for binaries under the recorded system's root, such as a container's.
    pub fn sysroot(mut self, directory: impl Into<PathBuf>) -> Self {
        self.settings.search.sysroot = Some(directory.into());
        self
    }

    /// Also looks in this directory for debug files and unstripped binaries.
    pub fn debug_dir(mut self, directory: impl Into<PathBuf>) -> Self {
        self.settings.search.debug_dirs.push(directory.into());
        self
    }

    /// Keeps time steps of this width apart, for [`Entry::time`](crate::Entry::time).
    ///
    /// The width doubles whenever a run would have more than 1,024 steps, and merged captures
    /// all take the widest. It is an error if the capture or the recorder has no times.
    pub fn by_time(mut self, width: Duration) -> Self {
        let resolution = Resolution { width: nanoseconds(width), max_steps: MAX_TIME_STEPS };
        self.settings.resolution = Some(resolution);
        self
    }

    /// Keeps CPUs apart, for [`Entry::cpu`](crate::Entry::cpu), where samples have their CPU.
    pub fn by_cpu(mut self) -> Self {
        self.settings.by_cpu = true;
        self
    }

    /// Shows `observer` everything so far, after each `period` of a recording or of a capture that
    /// has times. Of several captures, it sees the one that is being read.
    ///
    /// [`ControlFlow::Break`] stops a read, with any later captures left unread, and ends
    /// a recorded command with `SIGTERM`.
    pub fn watch(
        mut self,
        period: Duration,
        observer: impl FnMut(&Profile) -> ControlFlow<()> + 'a,
    ) -> Self {
        self.watch = Some((period, Box::new(observer)));
        self
    }

    /// Reads captures in any format that the tools read, and merges them.
    ///
    /// A capture that is damaged gives what comes before the damage, and a warning.
    pub fn read(
        &mut self,
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Profile, Error> {
        let mut namer = Namer::new(self.detail);
        let mut merger = Merger::default();
        let mut source = Source::default();
        let mut is_empty = true;
        for path in paths {
            let path = path.as_ref();
            let read = |needs: &Needs, sink: &mut dyn Sink| {
                capture::read_file(path, needs, sink).map_err(Error::new)
            };
            let (profile, own) =
                self.run(false, &mut namer, read).map_err(|error| error.in_file(path))?;
            merger.add(profile);
            source.add(own, path);
            is_empty = false;
            if source.was_stopped {
                break;
            }
        }
        if is_empty {
            return Err(Error::new("no capture was named"));
        }
        Ok(Profile::new(merger.finish().map_err(Error::new)?, source, self.kind))
    }

    /// Runs a program with its arguments, and records it and its children until it ends.
    ///
    /// It needs no privileges. The program shares this process's standard streams.
    #[cfg(feature = "record")]
    pub fn record(
        &mut self,
        command: impl IntoIterator<Item = impl Into<std::ffi::OsString>>,
    ) -> Result<Profile, Error> {
        let mut run = proftally_record::Run::default();
        run.command = command.into_iter().map(Into::into).collect();
        run.requires_times = self.settings.resolution.is_some();
        if run.command.is_empty() {
            return Err(Error::new("no command was named"));
        }
        if self.kind == Kind::Allocations && run.requires_times {
            return Err(Error::new("allocations are recorded without times"));
        }
        let recorder = match self.kind {
            Kind::Samples => proftally_record::samples,
            Kind::Allocations => proftally_record::allocations,
            Kind::Waits => proftally_record::waits,
        };
        // A program can be rebuilt between two calls, so no call takes names from an earlier one.
        let mut namer = Namer::new(self.detail);
        let mut status = None;
        let (profile, mut source) = self.run(true, &mut namer, |needs, sink| {
            let recording = recorder(&run, needs, sink).map_err(Error::new)?;
            status = recording.status;
            Ok(recording.outcome)
        })?;
        if !source.was_stopped {
            source.exit_status = status;
        }
        Ok(Profile::new(profile, source, self.kind))
    }

    /// Passes the events of one capture or recording through a pipeline.
    fn run(
        &mut self,
        is_live: bool,
        namer: &mut Namer,
        send: impl FnOnce(&Needs, &mut dyn Sink) -> Result<Outcome, Error>,
    ) -> Result<(profile::Profile, Source), Error> {
        let kind = self.kind;
        let needs = self.needs(is_live);
        let mut settings = self.settings.clone();
        settings.live = is_live;
        // A warning about a file's symbols comes only with the snapshot that first needed them.
        let mut symbol_warnings = Vec::new();
        let mut show;
        let mut pipeline = Pipeline::new(settings, namer).map_err(Error::new)?;
        if let Some((period, observer)) = &mut self.watch {
            show = |snapshot: profile::Profile, mut findings: profile::Findings| {
                symbol_warnings.append(&mut findings.symbols);
                findings.symbols.clone_from(&symbol_warnings);
                observer(&Profile::new(of_kind(&snapshot, kind), Source::so_far(&findings), kind))
            };
            pipeline.watch(nanoseconds(*period), &mut show);
        }
        let outcome = send(&needs, &mut pipeline)?;
        let (snapshot, mut findings) = pipeline.snapshot(&outcome).map_err(Error::new)?;
        drop(pipeline);
        findings.symbols.splice(..0, symbol_warnings);

        let profile = of_kind(&snapshot, kind);
        if profile.series().is_empty() && outcome.damage.is_none() && !outcome.was_stopped {
            return Err(Error::new(format!("this {} holds no {}", outcome.format, kind.noun())));
        }
        if self.settings.resolution.is_some()
            && profile.series().iter().any(|series| !series.has_times)
        {
            return Err(Error::new(format!("these {} have no times", kind.noun())));
        }
        Ok((profile, Source::ended(outcome, &findings)))
    }

    fn needs(&self, is_live: bool) -> Needs {
        let mut needs = Needs::default();
        needs.kinds = vec![self.kind.of_capture()];
        needs.stacks = true;
        // A recorder has a clock for its checkpoints, but a file has only its measures' times.
        needs.times = self.settings.resolution.is_some() || (self.watch.is_some() && !is_live);
        needs
    }
}

impl fmt::Debug for Profiler<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Profiler").field("kind", &self.kind).finish_non_exhaustive()
    }
}

fn of_kind(snapshot: &profile::Profile, kind: Kind) -> profile::Profile {
    let own = snapshot.with_series(|series| snapshot.series()[series].kind == kind.of_capture());
    proftally_locks::name_locks(own, None)
}

fn nanoseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

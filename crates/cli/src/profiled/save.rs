//! Writes the file of `--save`.

use std::path::PathBuf;

use proftally_capture::Kind;
use proftally_profile::{Profile, export};
use proftally_record::Recording;

use super::Plan;
use crate::output::substitute;
use crate::{Output, PerfSave};

pub(super) enum Save<'a> {
    Nothing,
    /// It is written while the command runs.
    PerfData(Box<PerfSave<'a>>),
    /// It is written from the last snapshot.
    Profile(&'a Output),
}

impl<'a> Save<'a> {
    /// Samples are saved as perf.data, unless the file's name asks for profile.proto. Only that
    /// holds what threads waited for.
    pub(super) fn start(
        output: Option<&'a Output>,
        plan: &Plan<'_>,
        has_periods: bool,
    ) -> anyhow::Result<Self> {
        let Some(output) = output else { return Ok(Self::Nothing) };
        let is_profile = output.path().is_some_and(|it| it.to_string_lossy().ends_with(".pb.gz"));
        if is_profile || plan.wall || plan.recorded_kind() != Kind::Samples {
            return Ok(Self::Profile(output));
        }
        Ok(Self::PerfData(Box::new(PerfSave::start(output, has_periods)?)))
    }

    pub(super) fn finish(&self, profile: &Profile, recording: &Recording) -> anyhow::Result<()> {
        let pid = Some(recording.pid);
        match self {
            Self::Nothing => Ok(()),
            Self::PerfData(file) => file.finish(recording),
            Self::Profile(output) => {
                output.write_recording(pid, profile, |output| export::pprof(profile, output))
            }
        }
    }

    /// The file that was saved, if it keeps times.
    pub(super) fn file_with_times(&self, plan: &Plan<'_>, pid: u32) -> Option<PathBuf> {
        let output = match self {
            Self::PerfData(file) => file.output,
            Self::Profile(output) if plan.divides_time().is_some() => output,
            _ => return None,
        };
        let path = substitute(output.path()?, "%p", pid.to_string().as_bytes());
        path.is_file().then_some(path)
    }

    /// Prepares for the period after the one that was finished.
    pub(super) fn start_next(&self, finished: &Recording) {
        if let Self::PerfData(file) = self {
            file.start_next(finished);
        }
    }
}

//! Writes the file of `--save`.

use proftally_capture::Kind;
use proftally_profile::{Profile, export};
use proftally_record::{PerfFile, Recording};

use crate::Output;
use crate::draft::Draft;

pub(super) enum Save<'a> {
    Nothing,
    /// It is written while the command runs.
    PerfData(Draft, Box<PerfFile>),
    /// It is written from the last snapshot.
    Profile(&'a Output),
}

impl<'a> Save<'a> {
    /// Samples are saved as perf.data, unless the file's name asks for profile.proto.
    pub(super) fn start(output: Option<&'a Output>, kind: Kind) -> anyhow::Result<Self> {
        let Some(output) = output else { return Ok(Self::Nothing) };
        let is_profile = output.path().is_some_and(|it| it.to_string_lossy().ends_with(".pb.gz"));
        if is_profile || kind != Kind::Samples {
            return Ok(Self::Profile(output));
        }
        let draft = output.draft()?;
        let file = PerfFile::new(draft.file()?);
        Ok(Self::PerfData(draft, Box::new(file)))
    }

    pub(super) fn finish(self, profile: &Profile, recording: &Recording) -> anyhow::Result<()> {
        let pid = Some(recording.pid);
        match self {
            Self::Nothing => Ok(()),
            Self::PerfData(draft, file) => draft.commit(file.finish(recording), pid),
            Self::Profile(output) => {
                output.write_recording(pid, profile, |output| export::pprof(profile, output))
            }
        }
    }
}

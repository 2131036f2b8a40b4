//! Passes captures or a recording through the pipeline.

use std::path::PathBuf;

use proftally_capture::{Kind, Outcome, TaskId};
use proftally_profile::{Merger, Pipeline, Profile};
use proftally_record::Run;

use super::save::Save;
use super::{Plan, StackOptions, narrow};
use crate::{Loader, Output, Session, advice, usage};

impl Loader for Plan<'_> {
    type Data = Profile;

    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Profile> {
        self.check_flags()?;
        let wanted = |task: TaskId| self.options.filter.keeps_ids(Some(task.pid), Some(task.tid));
        let mut settings = self.settings();
        settings.wanted = Some(&wanted);
        let (events, suite) = (self.options.events(), session.suite);
        let mut namer = self.namer(false);
        let mut merger = Merger::default();
        for path in captures {
            let pipeline = Pipeline::new(settings.clone(), &mut namer)?;
            merger.add(session.read(path, &self.needs(), pipeline, |pipeline, outcome| {
                let profile = self.last_snapshot(pipeline, outcome, false)?;
                narrow::to_events(self, &profile, outcome, &events, suite)
            })?);
        }
        drop(namer);
        narrow::by_filters(self, merger.finish()?, session)
    }

    fn record(
        &self,
        mut run: Run,
        save: Option<&Output>,
        session: &mut Session,
    ) -> anyhow::Result<Profile> {
        self.check_flags()?;
        if self.recorded_kind() != Kind::Samples && !run.events.is_empty() {
            return Err(usage(
                "--event chooses what to sample or count, and this tool does neither",
            ));
        }
        let StackOptions { stacks, no_stacks, depth, .. } = *self.stack_options;
        let mut needs = self.needs();
        needs.stacks = !no_stacks && (needs.stacks || stacks || depth.is_some() || save.is_some());
        run.depth = depth;
        run.frequency = self.frequency;
        run.requires_times = needs.times;
        let mut save = Save::start(save, self.recorded_kind())?;

        let mut settings = self.settings();
        settings.live = true;
        settings.depth = depth.map(|depth| depth as usize);
        let mut namer = self.namer(matches!(save, Save::Profile(_)));
        let mut pipeline = Pipeline::new(settings, &mut namer)?;
        if let Save::PerfData(_, file) = &mut save {
            needs.times = true;
            pipeline.copy_to(&mut **file);
        }
        let mut recording = (self.recorder)(&run, &needs, &mut pipeline)?;
        let profile = self.last_snapshot(pipeline, &mut recording.outcome, true)?;
        drop(namer);
        session.recorded(recording.clone());
        session.fail_after_report(save.finish(&profile, &recording));
        let profile = narrow::to_events(self, &profile, &recording.outcome, &[], session.suite)?;
        narrow::by_filters(self, profile, session)
    }
}

impl Plan<'_> {
    /// Adds what the pipeline found to the outcome's warnings.
    fn last_snapshot(
        &self,
        mut pipeline: Pipeline<'_>,
        outcome: &mut Outcome,
        is_live: bool,
    ) -> anyhow::Result<Profile> {
        let (profile, findings) = pipeline.snapshot(outcome)?;
        drop(pipeline);
        outcome.warnings.extend(advice::findings(&findings, is_live));
        Ok((self.analyse)(profile))
    }
}

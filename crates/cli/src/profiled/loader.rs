//! Passes captures or a recording through the pipeline.

use std::path::PathBuf;

use proftally_capture::{Kind, Outcome, TaskId};
use proftally_page::Page;
use proftally_profile::{Merger, Pipeline, Profile, SymbolWarning};
use proftally_record::{Recording, Run};

use super::early_end::{self, Looks};
use super::save::Save;
use super::{Deeper, Plan, StackOptions, jit, narrow, standouts};
use crate::session::host_name;
use crate::{Every, Loader, Output, Session, advice, usage};

impl Loader for Plan<'_> {
    type Data = Profile;

    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Profile> {
        self.check_flags()?;
        let why = "a capture has the frames that it was recorded with";
        session.warn_of_idle_flags(&[(
            self.stack_options.native && !self.options.is_live(),
            "--native",
            why,
        )]);
        let wanted = |task: TaskId| self.options.filter.keeps_ids(Some(task.pid), Some(task.tid));
        let mut settings = self.settings();
        settings.wanted = Some(&wanted);
        self.keep_steps(&mut settings, session);
        let has_steps = settings.interval.is_some();
        let axis = session.axis(captures, &self.needs(), &self.options.filter, has_steps)?;
        settings.window.clone_from(&axis.window);
        let (events, suite) = (self.options.events(), session.suite);
        let mut namer = self.namer(false);
        if captures.len() > 1 {
            namer = namer.for_captures();
        }
        let mut merger = Merger::default();
        let mut needs = self.needs();
        needs.times |= self.looks_for_standouts();
        for (position, path) in captures.iter().enumerate() {
            settings.offset = axis.offset(position);
            let pipeline = Pipeline::new(settings.clone(), &mut namer)?;
            merger.add(session.read(path, &needs, pipeline, |pipeline, outcome| {
                let mut profile = self.last_snapshot(pipeline, outcome, Deeper::PerfRecord)?;
                if axis.is_shared() {
                    profile = profile.as_one_step();
                }
                narrow::to_events(self, &profile, outcome, &events, suite)
            })?);
        }
        drop(namer);
        let profile = narrow::by_filters(self, merger.finish()?, session)?;
        let file = captures.first().filter(|path| path.is_file());
        session.postscript = standouts::describe(self, &profile, file, session);
        Ok(profile)
    }

    fn record(
        &self,
        mut run: Run,
        save: Option<&Output>,
        every: Option<Every<'_, Profile>>,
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
        run.interpreted = self.stack_options.interpreted
            || self.for_people && !self.stack_options.native && !session.keeps_native_frames;
        run.frequency = self.frequency;
        run.requires_times = needs.times;
        // Samples have their times anyway. The other recorders would slow the program for them.
        needs.times |= self.looks_for_standouts() && self.recorded_kind() == Kind::Samples;
        run.times_rare_waits = self.looks_for_standouts();
        let save = Save::start(save, self, every.is_some())?;
        run.accepts_checkpoint_times =
            self.timeline.is_none() && !matches!(save, Save::PerfData(..));
        let deeper = Deeper::for_run(&run, self);
        let jit_files = jit::prepare(self, &mut run, session);
        let note_file = |pid, path: &[u8]| jit_files.iter().for_each(|files| files.note(pid, path));

        // Only in the hour that a clock repeats can this fail, and then the window is empty.
        let window_at =
            |clock| self.options.filter.window_of_recording(clock).unwrap_or(Some(0..0));
        let mut settings = self.settings();
        if settings.window.is_none() && self.options.filter.has_window() {
            settings.window_at = Some(&window_at);
        }
        self.keep_steps(&mut settings, session);
        settings.live = true;
        settings.note_file = Some(&note_file);
        if every.is_none() && !matches!(save, Save::Profile(_)) {
            settings.folding = self.folding();
        }
        settings.host = every.is_some().then(host_name);
        settings.depth = depth.map(|depth| depth as usize);
        let mut namer = self.namer(matches!(save, Save::Profile(_)));
        let mut looks = Looks::default();
        let mut look = |profile, findings| looks.take(self, profile, findings);
        let mut pipeline = Pipeline::new(settings, &mut namer)?;
        let has_no_end = run.is_attached() && run.duration.is_none() && every.is_none();
        if let Some(end) = self.early_end.filter(|_| has_no_end) {
            let [within, period] = [end.within, early_end::PERIOD].map(|it| it.as_nanos() as u64);
            pipeline.watch_until(within, period, &mut look);
        }
        if let Save::PerfData(file) = &save {
            needs.times = true;
            pipeline.copy_to(&file.sink);
        }
        let mut recording = match every {
            None => (self.recorder)(&run, &needs, &mut pipeline)?,
            Some(every) => every.record(
                run,
                &mut pipeline,
                session,
                |run, sink| (self.recorder)(run, &needs, sink),
                |pipeline, period, session| {
                    self.take_period(pipeline, &period, &save, deeper, session)
                },
            )?,
        };
        // Only an early end stops it, and nothing is missing then.
        recording.outcome.was_stopped &= !has_no_end;
        let profile = self.last_snapshot(pipeline, &mut recording.outcome, deeper)?;
        drop(namer);
        recording.outcome.warnings.extend(advice::findings(&looks.findings, deeper));
        if profile.has_interpreted_frames() {
            let filter = "--focus and --ignore see Python's functions in place of the interpreter's own, which --native records";
            let saved =
                "perf.data cannot hold Python's frames; a --save that ends in .pb.gz keeps them";
            let warnings = &mut recording.outcome.warnings;
            warnings.extend(self.stack_options.filters_stacks().then(|| filter.into()));
            warnings.extend(matches!(save, Save::PerfData(..)).then(|| saved.into()));
        }
        session.recorded(recording.clone());
        jit::finish(jit_files.as_ref(), &save, session);
        if let Some(reason) = looks.reason {
            session.say(reason);
        }
        session.fail_after_report(save.finish(&self.for_saving(&profile), &recording));
        let profile = narrow::to_events(self, &profile, &recording.outcome, &[], session.suite)?;
        let profile = narrow::by_filters(self, profile, session)?;
        let file = save.file_with_times(self, recording.pid);
        session.postscript = standouts::describe(self, &profile, file.as_ref(), session);
        Ok(profile)
    }

    fn explore(
        &self,
        run: &Profile,
        baseline: Option<&Profile>,
        session: &mut Session,
    ) -> anyhow::Result<Page> {
        self.page_of(run, baseline, session)
    }
}

impl Plan<'_> {
    /// Saves a period that has ended, and leaves the pipeline empty for the next.
    fn take_period(
        &self,
        pipeline: &mut Pipeline<'_>,
        period: &Recording,
        save: &Save<'_>,
        deeper: Deeper,
        session: &mut Session,
    ) -> anyhow::Result<Profile> {
        let snapshot = pipeline.snapshot(&period.outcome);
        pipeline.end_period();
        let profile = snapshot.map(|(profile, findings)| {
            for warning in advice::findings(&findings, deeper) {
                session.warn(warning);
            }
            let profile = (self.analyse)(profile);
            session.fail_after_report(save.finish(&self.for_saving(&profile), period));
            profile
        });
        save.start_next(period);
        let profile = narrow::to_events(self, &profile?, &period.outcome, &[], session.suite)?;
        narrow::by_filters(self, profile, session)
    }

    /// Adds what the pipeline found to the outcome's warnings.
    fn last_snapshot(
        &self,
        mut pipeline: Pipeline<'_>,
        outcome: &mut Outcome,
        deeper: Deeper,
    ) -> anyhow::Result<Profile> {
        let (profile, mut findings) = pipeline.snapshot(outcome)?;
        if self.hints_at_lines {
            findings.symbols.retain(|it| !matches!(it, SymbolWarning::RustWithoutLines { .. }));
        }
        drop(pipeline);
        outcome.warnings.extend(advice::findings(&findings, deeper));
        Ok((self.analyse)(profile))
    }
}

//! Gets the counts, from captures or by running a command.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, bail};
use proftally_capture::{Counter, Kind, Needs, Outcome, Series, SeriesId, Sink, Task};
use proftally_cli::time::TimeRows;
use proftally_cli::{Every, Loader, Options, Output, PerfSave, Session, usage};
use proftally_page::Page;
use proftally_record::{Recording, Run};
use proftally_track::{Interval, MAX_STEPS, Steps};

use crate::keys::Keys;
use crate::page;
use crate::ratio::operands;
use crate::report::Presentation;
use crate::tally::Tally;
use crate::timeline::{Timeline, width_for};
use crate::values::{Selection, Values};

pub(crate) struct Source<'a> {
    pub(crate) options: &'a Options,
    pub(crate) selection: Selection<'a>,
    pub(crate) presentation: &'a Presentation<'a>,
    pub(crate) no_ptrace: bool,
    pub(crate) is_page: bool,
}

impl Loader for Source<'_> {
    type Data = Values;

    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Values> {
        let (filter, is_by_time) = (self.selection.filter, self.selection.keys.time);
        let mut needs = Needs::default();
        needs.kinds = vec![Kind::Counters, Kind::Samples];
        needs.times = filter.has_window() || self.keeps_times();
        let axis = session.axis(captures, &needs, filter, self.keeps_times())?;
        let window = axis.window.clone().unwrap_or(0..u64::MAX);
        let mut values = Values::default();
        // The steps depend on all the captures, so with them none can be merged before the last.
        let mut kept = Vec::new();
        let (mut end, mut wall_start) = (0, None);
        for (position, path) in captures.iter().enumerate() {
            let mut tally = Tally::new(axis.window.clone());
            tally.offset = axis.offset(position);
            tally.timeline = self.timeline(window.start, session);
            session.read(path, &needs, tally, |tally, outcome| {
                outcome.is_partial |= !tally.has_readings && tally.lost_samples > 0;
                end = end.max(tally.offset.saturating_add(outcome.elapsed.unwrap_or(0)));
                if tally.offset == 0 && (axis.is_shared() || captures.len() == 1) {
                    wall_start = outcome.wall_start;
                }
                let period_of = outcome.periods_of.pop();
                if is_by_time {
                    check_times(&tally)?;
                } else {
                    values.period_of.clone_from(&period_of);
                    outcome.warnings.extend(values.merge(&tally, &self.selection)?);
                }
                if self.keeps_times() {
                    kept.push((path, tally, period_of));
                }
                Ok(())
            })?;
        }
        if filter.has_window() {
            session.check_window(&window, &(0..end), wall_start);
        }
        let span = window.start..window.end.min(end.max(1));
        let has_times = kept.iter().all(|(_, tally, _)| check_times(tally).is_ok());
        let steps =
            if has_times { self.steps(span, window.end, wall_start, session)? } else { None };
        if self.is_page {
            let tallies = kept.iter().map(|(_, tally, period_of)| (tally, period_of.clone()));
            values.in_detail = Some(self.in_detail(tallies, &self.selection, steps.clone())?);
        }
        values.steps = steps.filter(|_| is_by_time);
        for (path, tally, period_of) in kept.into_iter().filter(|_| is_by_time) {
            values.period_of = period_of;
            let merged = values.merge(&tally, &self.selection);
            for warning in merged.with_context(|| path.display().to_string())? {
                session.warn(warning);
            }
        }
        self.presentation.check(&values).map_err(usage)?;
        Ok(values)
    }

    fn record(
        &self,
        mut run: Run,
        save: Option<&Output>,
        every: Option<Every<'_, Values>>,
        session: &mut Session,
    ) -> anyhow::Result<Values> {
        if self.selection.filter.has_window() {
            return Err(usage("--time cannot divide a thread's count; use --delay and --duration"));
        }
        if save.and_then(Output::path).is_some_and(|it| it.to_string_lossy().ends_with(".pb.gz")) {
            return Err(usage(
                "counts are saved as perf.data, not as a profile; choose another name",
            ));
        }
        if run.events.is_empty() {
            let events = self.presentation.ratios.iter().flat_map(|ratio| operands(ratio));
            run.events = events.map(Into::into).collect();
        }
        run.no_ptrace = self.no_ptrace;
        let file = save.map(|output| PerfSave::start(output, every.is_some())).transpose()?;
        let mut sink = Saving { tally: Tally::new(None), file };
        sink.tally.timeline = self.timeline(0, session);
        let folding = self.selection.keys.folding().filter(|_| every.is_none() && !self.is_page);
        sink.tally.folding = folding.and_then(|folding| self.selection.filter.folding(folding));
        let mut recording = match every {
            None => proftally_record::counters(&run, &mut sink)?,
            Some(every) => {
                let take = |sink: &mut Saving<'_>, period: Recording, session: &mut Session| {
                    self.take_period(sink, &period, session)
                };
                every.record(run, &mut sink, session, proftally_record::counters, take)?
            }
        };
        if let Some(file) = &sink.file {
            session.fail_after_report(file.finish(&recording));
        }
        let (values, warnings) =
            self.recorded_values(&mut sink.tally, &recording.outcome, session)?;
        recording.outcome.warnings.extend(warnings);
        session.recorded(recording);
        Ok(values)
    }

    fn explore(
        &self,
        run: &Values,
        baseline: Option<&Values>,
        _: &mut Session,
    ) -> anyhow::Result<Page> {
        let sides = [run].into_iter().chain(baseline).filter_map(|it| it.in_detail.as_deref());
        let mut page = page::explore(&sides.collect::<Vec<_>>());
        let is_plain = self.presentation.is_perfs_table() || self.options.has_several_runs();
        page.first_tab = (!is_plain).then_some("report");
        Ok(page)
    }
}

impl Source<'_> {
    fn keeps_times(&self) -> bool {
        self.selection.keys.time || self.is_page
    }

    /// The counts as a page needs them. Each tally comes with the recording that it is a period of.
    fn in_detail<'t>(
        &self,
        tallies: impl IntoIterator<Item = (&'t Tally, Option<String>)>,
        selection: &Selection<'_>,
        steps: Option<Steps>,
    ) -> anyhow::Result<Box<Values>> {
        let keys = Keys::of_page(steps.is_some(), self.options.has_several_runs());
        let selection = Selection { keys, events: selection.events.clone(), ..*selection };
        let mut values = Box::<Values>::default();
        values.steps = steps;
        for (tally, period_of) in tallies {
            values.period_of = period_of;
            // The report's own rows have given the same warnings.
            values.merge(tally, &selection)?;
        }
        Ok(values)
    }

    /// Saves a period that has ended, and leaves the sink empty for the next.
    fn take_period(
        &self,
        sink: &mut Saving<'_>,
        period: &Recording,
        session: &mut Session,
    ) -> anyhow::Result<Values> {
        if let Some(file) = &sink.file {
            session.fail_after_report(file.finish(period));
            file.start_next(period);
        }
        let counted = self.recorded_values(&mut sink.tally, &period.outcome, session);
        sink.tally.timeline = self.timeline(0, session);
        for zero in sink.tally.end_period() {
            sink.counter(&zero);
        }
        let (values, warnings) = counted?;
        for warning in warnings {
            session.warn(warning);
        }
        Ok(values)
    }

    /// The counts of a recording, and what the user should know about them.
    fn recorded_values(
        &self,
        tally: &mut Tally,
        outcome: &Outcome,
        session: &mut Session,
    ) -> anyhow::Result<(Values, Vec<String>)> {
        let elapsed = outcome.elapsed.unwrap_or(0).max(1);
        if let Some(timeline) = &mut tally.timeline {
            timeline.checkpoint(elapsed);
        }
        // All that was recorded was asked for, though perhaps under another name.
        let everything = Selection { events: Vec::new(), ..self.selection };
        let mut values = Values::default();
        let steps = self.steps(0..elapsed, u64::MAX, outcome.wall_start, session)?;
        if self.is_page {
            values.in_detail =
                Some(self.in_detail([(&*tally, None)], &everything, steps.clone())?);
        }
        values.steps = steps.filter(|_| self.selection.keys.time);
        let mut warnings = values.merge(tally, &everything)?;
        // The run may have been long, so a wrong name must not cost its report.
        warnings.extend(self.presentation.check(&values).err());
        Ok((values, warnings))
    }

    fn timeline(&self, start: u64, session: &Session) -> Option<Timeline> {
        self.keeps_times().then(|| Timeline::new(session.interval(self.options), start))
    }

    /// With `--by time` or a page, the steps of a run that covers `span`. None reaches beyond `limit`.
    fn steps(
        &self,
        span: Range<u64>,
        limit: u64,
        wall_start: Option<u64>,
        session: &mut Session,
    ) -> anyhow::Result<Option<Steps>> {
        if !self.keeps_times() {
            return Ok(None);
        }
        let steps = match session.interval(self.options) {
            Interval::Fixed(width) => Steps { span, width, limit },
            round => Steps { limit, ..Steps::round(span.clone(), width_for(round, span).width) },
        };
        if steps.count() > MAX_STEPS {
            bail!("that interval makes more than {MAX_STEPS} time steps; choose a wider one");
        }
        session.set_time_rows(TimeRows { steps: steps.clone(), wall_start }, self.options);
        Ok(Some(steps))
    }
}

fn check_times(tally: &Tally) -> anyhow::Result<()> {
    if tally.has_readings && tally.has_untimed_readings {
        bail!(
            "--by time cannot divide counts that cover a thread's whole life; \
             `read-values --by time -- COMMAND` reads them as it goes"
        );
    }
    if !tally.has_readings && tally.has_untimed_samples {
        bail!("--by time needs the time of each event, which this capture does not keep");
    }
    Ok(())
}

/// Tallies a recording, and writes it to a file too if there is one.
struct Saving<'a> {
    tally: Tally,
    file: Option<PerfSave<'a>>,
}

impl Saving<'_> {
    fn each(&mut self, send: impl Fn(&mut dyn Sink)) {
        send(&mut self.tally);
        if let Some(file) = &mut self.file {
            send(file.sink.get_mut());
        }
    }
}

impl Sink for Saving<'_> {
    fn series(&mut self, id: SeriesId, series: &Series) {
        self.each(|sink| sink.series(id, series));
    }

    fn start(&mut self, clock: u64) {
        self.each(|sink| sink.start(clock));
    }

    fn task(&mut self, task: &Task<'_>) {
        self.each(|sink| sink.task(task));
    }

    fn counter(&mut self, counter: &Counter) {
        self.each(|sink| sink.counter(counter));
    }

    fn next_checkpoint(&self) -> Option<u64> {
        self.tally.timeline.as_ref().map(Timeline::next_checkpoint)
    }

    fn checkpoint(&mut self, time: u64) {
        if let Some(timeline) = &mut self.tally.timeline {
            timeline.checkpoint(time);
        }
    }
}

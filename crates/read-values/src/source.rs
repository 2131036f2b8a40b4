//! Gets the counts, from captures or by running a command.

use std::path::PathBuf;

use proftally_capture::{Counter, Kind, Needs, Series, SeriesId, Sink, Task};
use proftally_cli::{Every, Loader, Output, PerfSave, Session, usage};
use proftally_record::{Recording, Run};

use crate::ratio::operands;
use crate::report::Presentation;
use crate::tally::Tally;
use crate::values::{Selection, Values};

pub(crate) struct Source<'a> {
    pub(crate) selection: Selection<'a>,
    pub(crate) presentation: &'a Presentation<'a>,
    pub(crate) no_ptrace: bool,
}

impl Loader for Source<'_> {
    type Data = Values;

    fn read(&self, captures: &[PathBuf], session: &mut Session) -> anyhow::Result<Values> {
        let window = self.selection.filter.window();
        let mut needs = Needs::default();
        needs.kinds = vec![Kind::Counters, Kind::Samples];
        needs.times = window.is_some();
        let mut values = Values::default();
        for path in captures {
            session.read(path, &needs, Tally::new(window.clone()), |tally, outcome| {
                values.period_of = outcome.periods_of.pop();
                outcome.warnings.extend(values.merge(&tally, &self.selection)?);
                outcome.is_partial |= !tally.has_readings && tally.lost_samples > 0;
                Ok(())
            })?;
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
        if self.selection.filter.window().is_some() {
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
        let (values, warnings) = self.recorded_values(&sink.tally)?;
        recording.outcome.warnings.extend(warnings);
        session.recorded(recording);
        Ok(values)
    }
}

impl Source<'_> {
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
        let counted = self.recorded_values(&sink.tally);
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
    fn recorded_values(&self, tally: &Tally) -> anyhow::Result<(Values, Vec<String>)> {
        // All that was recorded was asked for, though perhaps under another name.
        let everything = Selection { events: Vec::new(), ..self.selection };
        let mut values = Values::default();
        let mut warnings = values.merge(tally, &everything)?;
        // The run may have been long, so a wrong name must not cost its report.
        warnings.extend(self.presentation.check(&values).err());
        Ok((values, warnings))
    }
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
}

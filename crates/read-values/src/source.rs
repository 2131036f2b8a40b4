//! Gets the counts, from captures or by running a command.

use std::path::PathBuf;

use proftally_capture::{Counter, Kind, Needs, Series, SeriesId, Sink, Task};
use proftally_cli::{Loader, Output, Session, usage};
use proftally_record::{PerfFile, Run};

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
        let draft = save.map(Output::draft).transpose()?;
        let file = draft.as_ref().map(|draft| draft.file()).transpose()?;
        let mut sink = Saving { tally: Tally::new(None), file: file.map(PerfFile::new) };
        let mut recording = proftally_record::counters(&run, &mut sink)?;
        if let Some((file, draft)) = sink.file.zip(draft) {
            session.fail_after_report(draft.commit(file.finish(&recording), Some(recording.pid)));
        }
        // All that was recorded was asked for, though perhaps under another name.
        let everything = Selection { events: Vec::new(), ..self.selection };
        let mut values = Values::default();
        let warnings = &mut recording.outcome.warnings;
        warnings.extend(values.merge(&sink.tally, &everything)?);
        // The run may have been long, so a wrong name must not cost its report.
        warnings.extend(self.presentation.check(&values).err());
        session.recorded(recording);
        Ok(values)
    }
}

/// Tallies a recording, and writes it to a file too if there is one.
struct Saving {
    tally: Tally,
    file: Option<PerfFile>,
}

impl Saving {
    fn each(&mut self, send: impl Fn(&mut dyn Sink)) {
        send(&mut self.tally);
        if let Some(file) = &mut self.file {
            send(file);
        }
    }
}

impl Sink for Saving {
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

//! `--every`: reports each period of a recording while that goes on.
//!
//! A period is treated as a short recording of its own. The [`cutter`] stops a sink at its end, the
//! tool takes its data and empties the sink, and the report goes to a [file of its own](names) or
//! to one [`stream`] for all periods.

mod cutter;
mod feed;
mod gist;
mod names;
mod period;
mod stream;
#[allow(unsafe_code)]
mod suspend;
mod view;

use std::cell::Cell;
use std::mem;
use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;
use proftally_capture::Sink;
use proftally_record::{Recording, Run};
use proftally_table::counted;

use crate::{Loader, Options, Output, Session};
use cutter::Cutter;
pub(crate) use feed::Feed;
pub(crate) use gist::gist;
pub(crate) use names::{Numbering, has_placeholder};
pub(crate) use period::Period;
pub use stream::Form;
pub(crate) use stream::Stream;

/// What a session keeps under `--every`.
#[derive(Default)]
pub(crate) struct Periods {
    /// The one that is being reported. Outputs name their files after it.
    pub(crate) current: Rc<Cell<Option<Period>>>,
    /// Standard error, once periods have begun: a slow reader must not hold up the recorder.
    pub(crate) messages: Option<Rc<Feed>>,
    /// The process that is being recorded.
    pub(crate) pid: Option<u32>,
    /// How many of the session's warnings came before the recording, and so hold for every period.
    lasting_warnings: usize,
    /// How many periods lack a report or a file.
    failures: u64,
}

/// A request to a [`Loader`] to pass on each period's data. It returns only the last one's.
pub struct Every<'a, Data> {
    length: Duration,
    report: &'a mut dyn FnMut(&Data, &mut Session) -> anyhow::Result<()>,
    /// Whether there is no point in going on.
    is_futile: &'a dyn Fn() -> bool,
}

impl<Data> Every<'_, Data> {
    /// Runs `recorder` into `sink`. At the end of each period but the last, `take` makes data of
    /// the sink and empties it. The result describes the last period, which is still in the sink.
    pub fn record<S: Sink>(
        self,
        mut run: Run,
        sink: &mut S,
        session: &mut Session,
        recorder: impl FnOnce(&Run, &mut dyn Sink) -> Result<Recording, proftally_record::Error>,
        mut take: impl FnMut(&mut S, Recording, &mut Session) -> anyhow::Result<Data>,
    ) -> anyhow::Result<Recording> {
        run.has_periods = true;
        session.periods.lasting_warnings = session.warnings.len();
        let length = u64::try_from(self.length.as_nanos()).unwrap_or(u64::MAX);
        let mut end_period = |sink: &mut S, end: u64| {
            let mut recording = run.progress.recording();
            session.begin_report(&mut recording, length, end);
            let reported = take(sink, recording, session);
            let reported = reported.and_then(|data| (self.report)(&data, session));
            session.fail_after_report(reported);
            session.tell_failures();
            run.progress.end_period();
        };
        let mut cutter = Cutter::new(sink, length, run.duration, &mut end_period, self.is_futile);
        let mut recording = recorder(&run, &mut cutter)?;
        let end = recording.outcome.elapsed.unwrap_or(0);
        session.begin_report(&mut recording, length, end);
        Ok(recording)
    }
}

impl Session {
    /// Records with `--every`, and has `write` report each period to the output that it is given.
    pub fn report_periods<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
        output: &Output,
        form: Form,
        mut write: impl FnMut(&L::Data, &Output, &mut Session) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        options.check()?;
        let length = options.every.expect("the caller has checked for --every");
        let save = options.save.as_ref().map(|path| self.output(path, options)).transpose()?;
        let stderr = Rc::new(Feed::to_stderr());
        let stream = Stream::for_report(output, form, options, &self.periods, &stderr)?;
        let output = &stream.clone().map_or_else(|| output.clone(), Output::of_stream);
        if output.is_terminal() {
            let length = humantime::format_duration(length);
            self.say(format_args!("recording, with a report every {length}"));
        }
        self.periods.messages = Some(stderr);

        // Nobody needs an attached process watched for a reader that has gone. A command must run on.
        let has_files = self.outputs.iter().any(|path| has_placeholder(path));
        let may_leave = options.program().is_none() && !has_files;
        let is_futile = || may_leave && stream.as_ref().is_some_and(|it| it.has_no_reader());
        let mut report = |data: &L::Data, session: &mut Session| write(data, output, session);
        let every = Every { length, report: &mut report, is_futile: &is_futile };
        let mut run = options.run();
        run.output_to_stderr = self.takes_stdout();
        let recorded = loader.record(run, save.as_ref(), Some(every), self);

        if let Some(stream) = &stream {
            stream.expect_last();
        }
        let result = recorded.map(|data| {
            let reported = write(&data, output, self);
            self.fail_after_report(reported);
        });
        self.fail_after_report(stream.map_or(Ok(()), |stream| stream.close()));
        self.tell_failures();
        if let Some(messages) = self.periods.messages.take() {
            // If standard error fails, there is nobody to tell.
            let _ = messages.close();
        }
        if self.periods.failures > 0 {
            let periods = counted(self.periods.failures, "period");
            self.late_errors.push(anyhow!("{periods} could not be reported or saved in full"));
        }
        result
    }

    /// The period that is being reported.
    pub(crate) fn period(&self) -> Option<Period> {
        self.periods.current.get()
    }

    /// Makes the period that has just ended the current one, and narrows `recording` to it.
    fn begin_report(&mut self, recording: &mut Recording, length: u64, end: u64) {
        let period = Period::after(self.period(), &recording.outcome, length, end);
        period.narrow(recording);
        self.periods.current.set(Some(period));
        self.periods.pid = Some(recording.pid);
        self.resident = recording.resident;
        self.warnings.truncate(self.periods.lasting_warnings);
        self.pass_on(None, recording.outcome.clone());
    }

    /// Recording goes on after a failure, as a disk may get room again. Each cause is told once.
    fn tell_failures(&mut self) {
        let errors = mem::take(&mut self.late_errors);
        self.periods.failures += u64::from(!errors.is_empty());
        for error in errors {
            if self.said.insert(gist(&error.root_cause().to_string())) {
                self.say(format_args!("{error:#}"));
            }
        }
    }
}

//! Exact counts for every thread.
//!
//! There are two methods. [`traced`] follows the program with ptrace and gives each thread its own
//! counters before it runs. Where tracing is refused or would harm a program, [`inherited`] has the
//! kernel pass counters on to new threads. Both run in a [`helper`] process, so that the program
//! does not wait while the tool is stopped or its sink is slow.

mod counters;
#[allow(unsafe_code)]
mod helper;
mod inherited;
mod messages;
mod plan;
mod procfs;
mod server;
mod traced;

use proftally_capture::{Kind, Outcome, Series, SeriesId, Sink};

use super::FORMAT;
use super::access::{self, Access};
use crate::target::{Requests, Step, Target, now};
use crate::{Error, Recording, Run};
use helper::Helper;
use messages::{Findings, Request};
use plan::Plan;

pub(crate) fn count(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let mut counting = Counting::plan(run)?;
    let mut target = Target::start(run, &[])?;
    access::check(&mut target)?;
    for (id, series) in (0..).map(SeriesId).zip(counting.series()) {
        sink.series(id, series);
    }
    counting.start(run, &target, sink)?;
    target.release()?;

    let requests = target.requests();
    let mut is_counting = run.delay.is_none();
    if let Some(start) = target.window_start() {
        sink.start(start);
    }
    loop {
        requests.update(sink);
        match target.wait(&[], Requests::INTERVAL)? {
            Step::WindowOpens => {
                is_counting = true;
                counting.open_window(sink)?;
                sink.start(target.window_start().unwrap_or_else(now));
            }
            Step::WindowCloses => {
                is_counting = false;
                counting.close_window(sink)?;
            }
            Step::Running => match requests.due_checkpoint(sink, now()).filter(|_| is_counting) {
                Some(time) => {
                    counting.read_all(sink)?;
                    sink.checkpoint(time);
                }
                None => counting.collect(sink)?,
            },
            Step::Ended => break,
        }
    }
    let (outcome, still_running) = counting.finish(target.status(), sink)?;
    target.is_outlived_by(still_running.into_iter());
    Ok(target.finish(outcome))
}

/// The tool's side of the helper. Each request sends the sink what has happened since the last.
pub(crate) struct Counting {
    plan: Plan,
    helper: Option<Helper>,
    findings: Findings,
}

impl Counting {
    pub(crate) fn plan(run: &Run) -> Result<Self, Error> {
        let mut outcome = Outcome::default();
        (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Counters]);
        let plan = Plan::new(run, Access::probe()?, &mut outcome.warnings)?;
        run.progress.tell(&outcome);
        Ok(Self { plan, helper: None, findings: Findings { outcome, still_running: Vec::new() } })
    }

    /// By [`SeriesId`]. The caller sends them.
    pub(crate) fn series(&self) -> &[Series] {
        &self.plan.series
    }

    /// Call it before the target is released.
    pub(crate) fn start(
        &mut self,
        run: &Run,
        target: &Target,
        sink: &mut dyn Sink,
    ) -> Result<(), Error> {
        let helper = Helper::fork(|socket| server::serve(socket, &self.plan, run, target));
        self.helper = Some(helper.map_err(Error::during("start the process that counts"))?);
        self.collect(sink)
    }

    pub(crate) fn collect(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        self.ask(Request::Collect, sink)
    }

    /// Also sends the counts of the threads that still run.
    pub(crate) fn read_all(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        self.ask(Request::ReadAll, sink)
    }

    pub(crate) fn open_window(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        self.ask(Request::OpenWindow, sink)
    }

    pub(crate) fn close_window(&mut self, sink: &mut dyn Sink) -> Result<(), Error> {
        self.ask(Request::CloseWindow, sink)
    }

    /// Takes a command's exit status. Also returns the counted processes that still run.
    pub(crate) fn finish(
        mut self,
        status: Option<u8>,
        sink: &mut dyn Sink,
    ) -> Result<(Outcome, Vec<i32>), Error> {
        self.ask(Request::Finish { status }, sink)?;
        Ok((self.findings.outcome, self.findings.still_running))
    }

    fn ask(&mut self, request: Request, sink: &mut dyn Sink) -> Result<(), Error> {
        let helper = self.helper.as_mut().expect("counting has started");
        let reply =
            helper.ask(request).map_err(Error::during("hear from the process that counts"))?;
        messages::replay(&reply, sink, &mut self.findings)
    }
}

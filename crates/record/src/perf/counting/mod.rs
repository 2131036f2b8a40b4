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

use proftally_capture::{Kind, Outcome, SeriesId, Sink};

use super::FORMAT;
use super::access::{self, Access};
use crate::target::{Requests, Step, Target, now};
use crate::{Error, Recording, Run};
use helper::Helper;
use messages::{Findings, Request};
use plan::Plan;

pub(crate) fn count(run: &Run, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let mut outcome = Outcome::default();
    (outcome.format, outcome.holds) = (FORMAT, vec![Kind::Counters]);
    let plan = Plan::new(run, Access::probe()?, &mut outcome.warnings)?;
    run.progress.tell(&outcome);
    let mut findings = Findings { outcome, still_running: Vec::new() };

    let mut target = Target::start(run, &[])?;
    access::check(&mut target)?;
    let mut helper = Helper::fork(|socket| server::serve(socket, &plan, run, &target))
        .map_err(Error::during("start the process that counts"))?;
    for (id, series) in (0..).map(SeriesId).zip(&plan.series) {
        sink.series(id, series);
    }
    let mut ask = |request, sink: &mut dyn Sink| {
        let reply =
            helper.ask(request).map_err(Error::during("hear from the process that counts"))?;
        messages::replay(&reply, sink, &mut findings)
    };
    ask(Request::Collect, sink)?;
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
                ask(Request::OpenWindow, sink)?;
                sink.start(target.window_start().unwrap_or_else(now));
            }
            Step::WindowCloses => {
                is_counting = false;
                ask(Request::CloseWindow, sink)?;
            }
            Step::Running => match requests.due_checkpoint(sink, now()).filter(|_| is_counting) {
                Some(time) => {
                    ask(Request::ReadAll, sink)?;
                    sink.checkpoint(time);
                }
                None => ask(Request::Collect, sink)?,
            },
            Step::Ended => break,
        }
    }
    ask(Request::Finish { status: target.status() }, sink)?;
    target.is_outlived_by(findings.still_running.into_iter());
    Ok(target.finish(findings.outcome))
}

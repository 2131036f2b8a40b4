//! Refuses what a capture cannot answer.

use anyhow::bail;
use proftally_capture::{Kind, Metric, Series};
use proftally_profile::{Entry, Field, Profile, Thread, export};

use super::{Keys, Plan};
use crate::Task;

pub(super) fn task(thread: &Thread) -> Task<'_> {
    (thread.pid, thread.tid, thread.process.as_deref(), thread.name.as_deref())
}

pub(super) fn check(plan: &Plan<'_>, profile: &Profile) -> anyhow::Result<()> {
    let has_times = profile.series().iter().all(|series| series.has_times);
    let is_saved_in_steps = profile.has_saved_steps();
    if let Some(flag) = plan.divides_time().filter(|_| !has_times) {
        let advice = if plan.growth {
            "compare two of them with --baseline and --value live_bytes"
        } else {
            "a profile keeps them if it is saved with --interval"
        };
        bail!("{flag} needs times, which this capture does not keep; {advice}");
    }
    plan.options.filter.check(has_times, profile.entries().map(|entry| task(entry.thread())))?;
    if plan.timeline.is_some() && (!has_times || is_saved_in_steps) {
        bail!("--timeline needs the time of each event, which this capture does not keep");
    }
    if plan.requires_stacks() {
        check_stacks(plan, profile)?;
    }
    if plan.inline {
        for series in 0..profile.series().len() {
            export::check_inlining(&profile.select(series))?;
        }
    }
    for &field in plan.keys.fields() {
        check_field(profile, field)?;
    }
    Ok(())
}

impl Keys {
    /// Whether the series has a call graph, and the rows are whole functions, as its costs are.
    pub fn are_served_by_call_graph(&self, series: &Series) -> bool {
        series.metrics.contains(&Metric::InclusiveWeight)
            && self.has(Field::Function)
            && !self.has(Field::Line)
            && !self.has(Field::Site)
    }
}

fn check_stacks(plan: &Plan<'_>, profile: &Profile) -> anyhow::Result<()> {
    let mut used = profile.entries().map(|entry| &profile.series()[entry.series()]);
    let takes_graph = plan.takes_call_graph && !plan.stack_options.filters_stacks();
    let is_served = |series: &Series| {
        series.has_stacks || takes_graph && plan.keys.are_served_by_call_graph(series)
    };
    let Some(series) = used.find(|series| !is_served(series)) else { return Ok(()) };
    let advice = if series.metrics.contains(&Metric::InclusiveWeight) {
        "; its call graph serves --inclusive by function, \
         and `valgrind --tool=callgrind --separate-callers=100` takes stacks"
    } else if series.kind == Kind::Samples {
        "; `perf record -g` takes them"
    } else {
        ""
    };
    bail!("this report needs stacks, which the capture does not keep for {}{advice}", series.name)
}

fn check_field(profile: &Profile, field: Field) -> anyhow::Result<()> {
    let mut threads = profile.entries().map(Entry::thread);
    let (what, is_known) = match field {
        Field::Thread => ("threads", threads.any(|it| it.tid.is_some() || it.name.is_some())),
        Field::Process => ("processes", threads.any(|it| it.pid.is_some() || it.process.is_some())),
        Field::Size | Field::MinSize(_) => {
            ("sizes", profile.entries().any(|it| it.size().is_some()))
        }
        _ => return Ok(()),
    };
    if !is_known && profile.entries().next().is_some() {
        let hint = if what == "sizes" { ", such as --by site" } else { "" };
        bail!("this capture does not tell {what} apart; choose another key with --by{hint}");
    }
    Ok(())
}

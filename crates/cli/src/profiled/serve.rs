//! Refuses what a capture cannot answer.

use anyhow::bail;
use proftally_capture::Kind;
use proftally_profile::{Entry, Field, Profile, Thread};

use super::Keys;
use crate::{Filter, Task};

pub(super) fn task(thread: &Thread) -> Task<'_> {
    (thread.pid, thread.tid, thread.process.as_deref(), thread.name.as_deref())
}

pub(super) fn check(
    profile: &Profile,
    filter: &Filter,
    keys: &Keys,
    requires_stacks: bool,
    has_timeline: bool,
) -> anyhow::Result<()> {
    let has_times = profile.series().iter().all(|series| series.has_times);
    filter.check(has_times, profile.entries().map(|entry| task(entry.thread())))?;
    if has_timeline && !has_times {
        bail!("--timeline needs the time of each event, which this capture does not keep");
    }
    let is_bare = |entry: Entry<'_>| !profile.series()[entry.series()].has_stacks;
    if let Some(entry) = profile.entries().find(|&it| is_bare(it)).filter(|_| requires_stacks) {
        let series = &profile.series()[entry.series()];
        let advice =
            if series.kind == Kind::Samples { "; `perf record -g` takes them" } else { "" };
        bail!(
            "this report needs stacks, which the capture does not keep for {}{advice}",
            series.name
        );
    }
    let is_empty = profile.entries().next().is_none();
    for &field in keys.fields() {
        let (what, has): (&str, fn(Entry<'_>) -> bool) = match field {
            Field::Thread => {
                ("threads", |it| it.thread().tid.is_some() || it.thread().name.is_some())
            }
            Field::Process => {
                ("processes", |it| it.thread().pid.is_some() || it.thread().process.is_some())
            }
            Field::Size | Field::MinSize(_) => ("sizes", |it| it.size().is_some()),
            _ => continue,
        };
        if !is_empty && !profile.entries().any(has) {
            bail!("this capture does not tell {what} apart; choose another key with --by");
        }
    }
    Ok(())
}

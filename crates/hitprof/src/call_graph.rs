//! Inclusive costs from a capture that has a call graph and no stacks.

use anyhow::bail;
use proftally_capture::{Metric, Series};
use proftally_cli::Session;
use proftally_cli::profiled::Keys;
use proftally_profile::{Group, Profile};
use proftally_table::counted;

/// The classic layout has inclusive values by image too, which a graph does not give.
pub(crate) fn is_in(profile: &Profile) -> bool {
    profile.series().iter().any(|series| series.metrics.contains(&Metric::InclusiveWeight))
}

/// Whether the rows of these keys have inclusive values in this series.
pub(crate) fn has_inclusive(series: &Series, keys: &Keys) -> bool {
    series.has_stacks || keys.are_served_by_call_graph(series)
}

/// Gives the groups the graph's inclusive costs, where the series has a graph.
pub(crate) fn fill(groups: &mut [Group<'_>]) {
    for group in groups {
        if let Some(weight) = group.own.metric(Metric::InclusiveWeight) {
            let weight = if is_unknown(group) { group.own.weight() } else { weight };
            (group.inclusive_count, group.inclusive_weight) = (weight, weight);
        }
    }
}

pub(crate) fn is_unknown(group: &Group<'_>) -> bool {
    group.own.metric(Metric::UnknownInclusive).is_some_and(|marks| marks > 0)
}

/// Warns that a ranking by inclusive cost lacks some, and refuses to compare it.
pub(crate) fn check(
    groups: &[Vec<Group<'_>>],
    is_compared: bool,
    session: &mut Session,
) -> anyhow::Result<()> {
    let unknown = groups.iter().map(|all| all.iter().filter(|it| is_unknown(it)).count()).max();
    let Some(unknown @ 1..) = unknown else { return Ok(()) };
    let functions = counted(unknown as u64, "function");
    let lack = format!("the call graph does not tell the inclusive cost of {functions}");
    if is_compared {
        bail!("{lack}; compare without --inclusive, or use callgrind's --separate-callers=100");
    }
    session.warn(format!("{lack}, so those rank by their own cost"));
    Ok(())
}

//! The commands' own wall time and resident size, over several runs.

use proftally_capture::CommandCost;
use proftally_table::Content;

use super::runs::Runs;
use crate::Report;

/// Adds a line about them above the first section, as far as every run keeps them.
pub(crate) fn describe(report: &mut Report, sides: [&[Option<CommandCost>]; 2]) {
    let runs_of = |pick: fn(CommandCost) -> Option<u64>| {
        sides.map(|side| {
            let values = side.iter().map(|cost| cost.and_then(pick).map(i128::from));
            values.collect::<Option<Runs>>().filter(|_| !side.is_empty())
        })
    };
    let (walls, sizes) = (runs_of(|cost| cost.wall), runs_of(|cost| cost.peak_rss));
    report.summary.set("wall_median_ns", walls[1].as_ref().map(Runs::median));
    report.summary.set("wall_spread_ns", walls[1].as_ref().map(Runs::spread));

    let mut parts = Vec::new();
    for (name, unit, [before, after]) in
        [("wall time", Content::Nanoseconds, walls), ("peak resident size", Content::Bytes, sizes)]
    {
        let Some(after) = after else { continue };
        let (new, spread) = (unit.show(after.median()), unit.show(after.spread()));
        match before.map(|before| before.median()) {
            Some(old @ 1..) => {
                let percent = 100.0 * (after.median() - old) as f64 / old as f64;
                parts.push(format!("{name} from {} to {new} ({percent:+.1}%)", unit.show(old)));
            }
            _ if sides[1].len() > 1 => parts.push(format!("{name} {new}, spread {spread}")),
            _ => {}
        }
    }
    if let Some(first) = report.sections.first_mut().filter(|_| !parts.is_empty()) {
        first.headline = format!("{}\n{}", parts.join("; "), first.headline);
    }
}

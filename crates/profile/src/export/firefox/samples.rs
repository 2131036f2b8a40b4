//! Spreads a profile's rows over the times of their measures.

use foldhash::HashMap;
use proftally_track::shares;
use serde_json::{Value, json};

use super::tables::Tables;
use super::{MILLISECOND, Weighing};
use crate::export::is_measured;
use crate::{Entry, Selection};

pub(super) struct Sample<'a> {
    pub(super) entry: Entry<'a>,
    time: u64,
    count: u64,
    weight: u64,
}

/// A row's samples add up to it exactly. One whose measures have no times of their own is a single
/// sample, at the start of its step.
pub(super) fn all<'a>(selection: &Selection<'a>) -> Vec<Sample<'a>> {
    let mut moments: HashMap<u32, Vec<(u64, u64)>> = HashMap::default();
    for moment in selection.profile.moments.iter().filter(|moment| moment.weight > 0) {
        moments.entry(moment.row).or_default().push((moment.time, moment.weight));
    }
    let mut samples = Vec::new();
    for &row in &selection.rows {
        let entry = selection.entry(row);
        if !is_measured(entry) {
            continue;
        }
        let start = entry.time_step().map_or(0, |step| step.start);
        let moments = moments.remove(&row).unwrap_or_else(|| vec![(start, 1)]);
        let whole = 0..moments.iter().fold(0_u64, |sum, &(_, weight)| sum.saturating_add(weight));
        let is_one_each = moments.len() as u64 == entry.count();
        let mut before = 0_u64;
        for (time, weight) in moments {
            let part = before..before.saturating_add(weight);
            let share = shares(&part, &whole);
            let count = if is_one_each { 1 } else { share(entry.count()) };
            samples.push(Sample { entry, time, count, weight: share(entry.weight()) });
            before = part.end;
        }
    }
    samples.sort_by_key(|sample| sample.time);
    samples
}

/// The viewer ignores the last two columns, from which these tools read the exact values back.
pub(super) fn table<'a>(
    samples: Vec<Sample<'a>>,
    weighing: Weighing,
    tables: &mut Tables<'a, '_>,
) -> Value {
    let column = |cell: &dyn Fn(&Sample<'a>) -> Value| samples.iter().map(cell).collect::<Value>();
    let weight = |sample: &Sample<'a>| match weighing {
        Weighing::Count => sample.count.into(),
        Weighing::Time => (sample.weight as f64 / MILLISECOND).into(),
        Weighing::Events | Weighing::Bytes => sample.weight.into(),
    };
    let weight_type = match weighing {
        Weighing::Count | Weighing::Events => "samples",
        Weighing::Time => "tracing-ms",
        Weighing::Bytes => "bytes",
    };
    let mut table = json!({"length": samples.len(), "weightType": weight_type});
    table["stack"] = samples.iter().map(|sample| tables.stack(sample.entry.stack())).collect();
    table["time"] = column(&|sample| (sample.time as f64 / MILLISECOND).into());
    table["weight"] = column(&weight);
    table["proftallyCount"] = column(&|sample| sample.count.into());
    table["proftallyWeight"] = column(&|sample| sample.weight.into());
    table
}

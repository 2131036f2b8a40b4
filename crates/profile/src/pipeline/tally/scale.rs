//! Scales up the weights of events that had a hardware counter for only a part of the time.

use std::sync::Arc;

use crate::{Error, Profile};

/// The tally keeps what was seen, since the share of the time is known only later.
pub(super) fn scale_multiplexed(profile: &mut Profile) -> Result<(), Error> {
    if profile.series.iter().all(|series| series.multiplexing.is_none()) {
        return Ok(());
    }
    let mut rows = profile.rows.to_vec();
    let mut seen = vec![0_u64; profile.series.len()];
    for row in &mut rows {
        let series = row.key.series as usize;
        if let Some(multiplexing) = profile.series[series].multiplexing {
            // Scaling the running sum keeps the rows' rounding from adding up.
            let before = multiplexing.scale(seen[series]);
            seen[series] += row.values.weight;
            row.values.weight = multiplexing.scale(seen[series]) - before;
        }
    }
    for moment in Arc::make_mut(&mut profile.moments) {
        let series = &profile.series[rows[moment.row as usize].key.series as usize];
        if let Some(multiplexing) = series.multiplexing {
            moment.weight = multiplexing.scale(moment.weight);
        }
    }
    profile.set_rows(Arc::new(rows));
    for series in &mut profile.series {
        if series.multiplexing.take().is_some() {
            series.estimated = true;
            series.period = None;
        }
    }
    profile.check_overflow(&profile.totals())
}

//! Carries the values that are levels, rather than sums over time, from one period to the next.

use std::mem;

use proftally_capture::Metric;

use super::rows::Rows;
use super::{SeriesTally, Tally};
use crate::Settings;
use crate::row::{Key, Row};
use crate::values::{LEVELS, Values};

impl Tally {
    /// Empties the tally but for its series, and returns the levels that still hold.
    pub(in crate::pipeline) fn take_levels(&mut self, settings: &Settings<'_>) -> Vec<Row> {
        let mut ended = mem::replace(self, Self::new(settings));
        for series in ended.series {
            self.series.push(SeriesTally { total: Values::default(), ..series });
        }
        let steps = ended.steps.list();
        let mut joined = Rows::default();
        for Row { key, values } in ended.rows.share().iter() {
            if LEVELS.iter().all(|&metric| values.net(metric) == 0) {
                continue;
            }
            // News of an open wait comes with the time of its start, which is 0 from now on.
            let is_wait = values.net(Metric::OpenWaits) != 0 || values.net(Metric::OpenTime) != 0;
            let time = (is_wait && steps[key.step as usize].is_some()).then_some(0);
            joined.get(Key { step: self.steps.position(time), ..*key }).1.merge(values);
        }
        let mut levels = Vec::new();
        for row in joined.share().iter() {
            let mut values = Values::default();
            values.add(0, 0, &LEVELS.map(|metric| (metric, row.values.metric(metric))));
            if values != Values::default() {
                levels.push(Row { key: row.key, values });
            }
        }
        levels
    }

    /// Starts a period with what [`Self::take_levels`] gave.
    pub(in crate::pipeline) fn carry(&mut self, levels: Vec<Row>) {
        for Row { key, values } in levels {
            self.series[key.series as usize].total.merge(&values);
            self.rows.get(key).1.merge(&values);
        }
    }
}

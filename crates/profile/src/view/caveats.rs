//! What makes a profile's numbers less than exact.

use proftally_capture::{Kind, Metric};
use proftally_names::show_count;

use crate::Profile;

impl Profile {
    /// A line for each reason why numbers are less than exact. `shows_sizes` says that the sizes
    /// of allocations are among them.
    pub fn caveats(&self, shows_sizes: bool) -> Vec<String> {
        let mut caveats = Vec::new();
        let mut scaled_events = Vec::new();
        for (position, series) in self.series.iter().enumerate() {
            let name = &series.name;
            if series.lacks_counts && series.kind == Kind::Samples {
                caveats.push(format!("the hits of {name} are not known, so go by the weights"));
            } else if series.estimated && series.kind == Kind::Samples {
                scaled_events.push(name.as_str());
            } else if series.estimated {
                caveats.push(format!("the {name} were sampled, so their numbers are estimates"));
            }
            if series.mean_sizes && shows_sizes {
                caveats.push(
                    "each size is the mean for a stack, not a size that was asked for".into(),
                );
            }
            if series.live_only {
                caveats.push("the capture holds only the blocks that were still in use".into());
            }
            let lacks_open_waits =
                series.kind == Kind::Waits && !series.metrics.contains(&Metric::OpenWaits);
            if lacks_open_waits && !self.periods_of.is_empty() {
                let last = "only the last of them has the waits that never ended";
                caveats.push(format!("open waits do not add up over periods; {last}"));
            }
            let lost = self.lost(position, |_| true);
            if lost > 0 {
                let is_event = series.kind == Kind::Samples && name != "samples";
                let what = if is_event { " samples" } else { "" };
                caveats.push(format!(
                    "the recorder dropped {} of the {name}{what}, which are in no row",
                    show_count(lost.into())
                ));
            }
        }
        if !scaled_events.is_empty() {
            caveats.push(format!("the weights of {} are estimates", scaled_events.join(", ")));
        }
        caveats
    }
}

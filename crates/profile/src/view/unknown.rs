//! Says where much of a report has no names, and why.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Profile, Sites, Unnamed};

/// An image is mentioned when its unnamed addresses have this percentage of the measures.
const NOTABLE_PERCENT: f64 = 5.0;

/// The part of a profile that has no names in one image.
#[derive(Clone, Debug)]
pub struct UnknownShare {
    /// Of all measures.
    pub percent: f64,
    /// The image's path; `None` for addresses where nothing was mapped.
    pub image: Option<Arc<str>>,
    /// `None` if the capture came with these places already unnamed.
    pub why: Option<Unnamed>,
}

impl fmt::Display for UnknownShare {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.1}% is unknown", self.percent)?;
        let Some(image) = &self.image else {
            return write!(formatter, ": the capture maps no file at those addresses");
        };
        if !image.is_empty() {
            write!(formatter, " in {image}")?;
        }
        match &self.why {
            Some(why) => write!(formatter, ": {why}"),
            None => write!(formatter, ": it had no names there when the capture was written"),
        }
    }
}

impl Profile {
    /// Each image whose unnamed addresses are a notable share of the measures.
    /// A measure counts by its site if `by_site`, else by its innermost address.
    pub fn unknown_shares(&self, by_site: bool) -> Vec<UnknownShare> {
        let mut sites = Sites::new(self, None);
        let mut unknown: BTreeMap<Option<u32>, f64> = BTreeMap::new();
        let mut total = 0.0;
        for position in 0..self.series.len() {
            let selection = self.select(position);
            // Where the counts are not known, the weights share them out.
            let lacks_counts = selection.series().lacks_counts || selection.has_states();
            let has_weights_only = lacks_counts && selection.weight() > 0;
            let count_per_weight = selection.count() as f64 / selection.weight() as f64;
            for entry in selection.entries() {
                let count = if has_weights_only {
                    entry.weight() as f64 * count_per_weight
                } else {
                    entry.count() as f64
                };
                let charged = if by_site {
                    sites.find(entry.stack()).map(|(location, _)| location)
                } else {
                    entry.locations().next()
                };
                if let Some(location) =
                    charged.filter(|location| location.is_unnamed() && !location.is_placeholder())
                {
                    *unknown.entry(location.image).or_default() += count;
                }
                total += count;
            }
        }
        let mut shares: Vec<(Option<u32>, f64)> =
            unknown.into_iter().map(|(image, count)| (image, 100.0 * count / total)).collect();
        shares.retain(|&(_, share)| share >= NOTABLE_PERCENT);
        shares.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let share = |(image, percent): (Option<u32>, f64)| UnknownShare {
            percent,
            image: image.map(|image| self.images[image as usize].path.clone()),
            why: image.and_then(|image| self.why_unknown.get(&image).cloned()),
        };
        shares.into_iter().map(share).collect()
    }
}

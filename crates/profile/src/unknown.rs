//! Says where much of a report has no names, and what to do about it.

use std::collections::BTreeMap;

use crate::site::Sites;
use crate::{Entry, Profile};

/// An image is mentioned when its unnamed addresses have this percentage of the measures.
const NOTABLE_PERCENT: f64 = 5.0;

impl Profile {
    /// A line for each image whose unnamed addresses are a notable share of the measures.
    /// A measure counts by its site if `by_site`, else by its innermost address.
    pub fn unknown_advice(&self, by_site: bool) -> Vec<String> {
        let mut sites = Sites::new(self, None);
        let mut unknown: BTreeMap<Option<u32>, f64> = BTreeMap::new();
        for entry in self.entries() {
            let charged = match by_site {
                true => sites.find(self.stacks.locations(entry.row.key.stack)).map(|site| site.0),
                false => entry.locations().next(),
            };
            if let Some(location) = charged.filter(|location| location.frames.is_empty()) {
                *unknown.entry(location.image).or_default() += entry.count() as f64;
            }
        }
        let total: f64 = self.entries().map(Entry::count).map(|count| count as f64).sum();
        let mut shares: Vec<(Option<u32>, f64)> =
            unknown.into_iter().map(|(image, count)| (image, 100.0 * count / total)).collect();
        shares.retain(|&(_, share)| share >= NOTABLE_PERCENT);
        shares.sort_by(|a, b| b.1.total_cmp(&a.1));
        shares.into_iter().map(|(image, share)| self.advice(image, share)).collect()
    }

    fn advice(&self, image: Option<u32>, share: f64) -> String {
        let Some(image) = image else {
            return format!("{share:.1}% is unknown: the capture maps no file at those addresses");
        };
        let path = &self.images[image as usize].path;
        let why = self.why_unknown.get(&image);
        let why = why.map_or("it had no names there when the capture was written", String::as_str);
        format!("{share:.1}% is unknown in {path}: {why}")
    }
}

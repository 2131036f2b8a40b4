//! Memory and work that a better size would save: the allocator's rounding, and growth in steps.

use clap::Args;
use proftally_capture::Metric;
use proftally_cli::Session;
use proftally_profile::{Field, Group, Grouper, Grouping, Profile, Selection, Value};
use proftally_table::{Column, Content};

/// A site with fewer small steps is not worth a line.
const FEWEST_STEPS: u64 = 16;
/// Nor is one where they are fewer than one realloc in so many, as when sizes change at random.
const RAREST_STEPS: u64 = 4;
const MOST_SITES: usize = 5;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct WasteOptions {
    /// Add the bytes that the allocator loses to rounding [default: in text by site]
    #[arg(long, help_heading = "Report")]
    pub(crate) rounding: bool,
    /// Add the reallocs that grow a block by under a tenth [default: named in text by site]
    #[arg(long, help_heading = "Report")]
    pub(crate) realloc_steps: bool,
}

impl WasteOptions {
    pub(crate) fn is_wanted(&self) -> bool {
        self.rounding || self.realloc_steps
    }

    pub(crate) fn warn_of_empty_columns(&self, profile: &Profile, session: &mut Session) {
        let lacks = |metric| profile.series().iter().any(|it| !it.metrics.contains(&metric));
        if self.is_wanted() && lacks(Metric::ReallocSteps) {
            session.warn(
                "the allocator was not asked for its sizes; record with --rounding or --realloc-steps",
            );
        } else if self.rounding && lacks(Metric::RoundingBytes) {
            session.warn(
                "rounding_bytes left empty: some blocks came from an allocator that cannot be asked \
                 for their usable size",
            );
        }
    }
}

pub(crate) fn rounding_column() -> (Column, Metric) {
    (Column::value("rounding_bytes", Content::Bytes).headed("rounding"), Metric::RoundingBytes)
}

pub(crate) fn steps_column() -> (Column, Metric) {
    (Column::value("n_realloc_steps", Content::Count).headed("steps"), Metric::ReallocSteps)
}

/// A line for each of the sites that most often grow a block step by step.
pub(crate) fn stepwise_sites(
    profile: &Profile,
    selection: &Selection<'_>,
    skip: &dyn Fn(&str) -> bool,
) -> Vec<String> {
    let steps = |group: &Group<'_>| group.own.metric(Metric::ReallocSteps).unwrap_or(0);
    let reallocs = |group: &Group<'_>| group.own.metric(Metric::Reallocs).unwrap_or(0);
    let mut grouping = Grouping::by(&[Field::Site, Field::SiteFile, Field::SiteLine]);
    grouping.skip = Some(skip);
    let resized = selection.filter(|entry| entry.metric(Metric::Reallocs) > 0);
    let mut sites = Grouper::new(profile, grouping).group(&resized);
    sites.retain(|site| steps(site) >= FEWEST_STEPS.max(reallocs(site) / RAREST_STEPS));
    sites.sort_by_cached_key(|site| std::cmp::Reverse(steps(site)));
    let mut lines = Vec::new();
    for site in sites.iter().take(MOST_SITES) {
        let place = match &site.key[..] {
            [_, Value::Text(file), Value::Number(line)] => {
                format!(" ({}:{line})", Content::Path.show(file.clone()))
            }
            _ => String::new(),
        };
        let largest = site.own.entries().filter_map(|entry| entry.size()).max();
        lines.push(format!(
            "{}{place} grows a block step by step, up to {}: {} reallocs add under a tenth; \
             double the size instead",
            site.key[0].text().unwrap_or_default(),
            Content::Bytes.show(largest),
            Content::Count.show(steps(site)),
        ));
    }
    if sites.len() > MOST_SITES {
        let more = sites.len() - MOST_SITES;
        lines.push(format!("so do {more} more; --realloc-steps --sort steps lists them"));
    }
    lines
}

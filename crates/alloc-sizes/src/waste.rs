//! Memory and work that a better size would save: the allocator's rounding, and growth in steps.

use std::cmp::Reverse;

use clap::Args;
use proftally_capture::Metric;
use proftally_cli::Session;
use proftally_profile::{Field, Group, Grouper, Grouping, Profile, Selection, Value};
use proftally_table::{Column, Content, for_a_sentence};

/// A site with fewer small steps is not worth a line.
const FEWEST_STEPS: u64 = 16;
/// Nor is one where they are fewer than one realloc in so many, as when sizes change at random.
const RAREST_STEPS: u64 = 4;
/// Nor is rounding that adds less than one part in so many.
const LEAST_ROUNDING: u64 = 100;
const MOST_SITES: usize = 5;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct WasteOptions {
    /// Add the bytes that the allocator loses to rounding
    #[arg(long, help_heading = "Report")]
    pub(crate) rounding: bool,
    /// Add the reallocs that grow a block by under a tenth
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

/// Lines for text that point out the sites which waste most, if the allocator was asked.
pub(crate) fn remarks(
    profile: &Profile,
    all: &Selection<'_>,
    skip: &dyn Fn(&str) -> bool,
) -> Vec<String> {
    if !all.series().metrics.contains(&Metric::ReallocSteps) {
        return Vec::new();
    }
    let mut grouping = Grouping::by(&[Field::Site, Field::SiteFile, Field::SiteLine]);
    grouping.skip = Some(skip);
    let sites = Grouper::new(profile, grouping).group(all);
    rounding_remark(all, &sites).into_iter().chain(step_remarks(&sites)).collect()
}

fn rounding_remark(all: &Selection<'_>, sites: &[Group<'_>]) -> Option<String> {
    let lost =
        all.metric(Metric::RoundingBytes).filter(|&lost| lost > all.weight() / LEAST_ROUNDING)?;
    let most = sites.iter().max_by_key(|site| site.own.metric(Metric::RoundingBytes))?;
    let [lost, at_most] =
        [Some(lost), most.own.metric(Metric::RoundingBytes)].map(|it| Content::Bytes.show(it));
    Some(format!("rounding adds {lost}, most at {}: {at_most}; see --rounding", name(most)))
}

fn step_remarks(sites: &[Group<'_>]) -> Vec<String> {
    let steps = |site: &Group<'_>| site.own.metric(Metric::ReallocSteps).unwrap_or(0);
    let reallocs = |site: &Group<'_>| site.own.metric(Metric::Reallocs).unwrap_or(0);
    let is_stepwise =
        |site: &&Group<'_>| steps(site) >= FEWEST_STEPS.max(reallocs(site) / RAREST_STEPS);
    let mut sites: Vec<_> = sites.iter().filter(is_stepwise).collect();
    sites.sort_by_cached_key(|site| Reverse(steps(site)));
    let mut lines = Vec::new();
    for site in sites.iter().take(MOST_SITES) {
        let largest = site.own.entries().filter_map(|entry| entry.size()).max();
        lines.push(format!(
            "{} grows a block step by step, up to {}: {} reallocs add under a tenth each",
            name(site),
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

fn name(site: &Group<'_>) -> String {
    let function = for_a_sentence(site.key[0].text().unwrap_or_default());
    match &site.key[..] {
        [_, Value::Text(file), Value::Number(line)] => {
            format!("{function} ({}:{line})", Content::Path.show(file.clone()))
        }
        _ => function.to_string(),
    }
}

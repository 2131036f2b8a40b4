//! The page of a tool that tallies stacks.

use std::path::Path;

use proftally_capture::{Kind, Series, Unit};
use proftally_page::Page;
use proftally_profile::export::{Exploration, Quantity, check_inlining, main_series};
use proftally_profile::{Profile, Selection, is_wall_clock};
use proftally_table::counted;
use regex::Regex;

use super::{DrillOptions, Plan, Stacks, Totals, read_source};
use crate::{Session, TableOptions, event_matches, unrestricted};

/// What a tool's flags ask of its page.
#[derive(Clone, Copy, Default)]
pub struct PageRequest<'a> {
    /// The value that is shown first.
    pub quantity: Option<Quantity>,
    /// The functions whose source is included, beside those of `--with-source`.
    pub source: Option<&'a Regex>,
    /// The functions that are never a site.
    pub skip: Option<&'a Regex>,
    /// The flags ask for a table that only the tool's own report has.
    pub starts_with_report: bool,
}

impl<'a> PageRequest<'a> {
    /// What the flags that the tools share ask for.
    pub fn new(shape: &TableOptions, drill: &'a DrillOptions, quantity: Option<Quantity>) -> Self {
        let starts_with_report = !shape.by.is_empty() || shape.sort.is_some() || drill.wants_tree();
        Self { quantity, source: None, skip: drill.skip.as_ref(), starts_with_report }
    }
}

impl<'a> Plan<'a> {
    /// Adds all that a page shows to the plan.
    pub fn make_page(&mut self, request: PageRequest<'a>) {
        self.page = Some(request);
        self.stacks = self.stacks.max(Stacks::Welcome);
        self.frees |= self.kinds.contains(&Kind::Allocations);
        (self.lines, self.for_people) = (true, true);
        (self.shows_threads, self.welcomes_times) = (true, true);
    }

    pub(super) fn page_of(
        &self,
        run: &Profile,
        baseline: Option<&Profile>,
        session: &mut Session,
    ) -> anyhow::Result<Page> {
        let request = self.page.unwrap_or_default();
        let mut events = Vec::new();
        for Totals { selection, .. } in Totals::of(run) {
            let before = baseline.and_then(|it| counterpart(it, selection.series()));
            events.push([selection].into_iter().chain(before).collect::<Vec<_>>());
        }
        let main = main_series(run);
        events.sort_by_key(|sides| Some(sides[0].position()) != main);
        if self.stack_options.inline {
            events.iter().flatten().try_for_each(check_inlining)?;
        }
        let skip = |name: &str| request.skip.is_some_and(|pattern| pattern.is_match(name));
        let mut exploration = Exploration::default();
        exploration.inline = self.stack_options.inline;
        exploration.quantity = request.quantity;
        exploration.skip = Some(&skip);
        exploration.steps = session.time_rows().map(|rows| &rows.steps);
        exploration.has_several_runs = self.options.has_several_runs();
        let mut explorer = exploration.explorer(run, baseline, &events);
        for event in &mut explorer.events {
            if baseline.is_some() && event.sides.len() < 2 {
                event.remarks.push(format!("The baseline has no {} to compare with.", event.name));
            }
        }
        let first_tab = match events.first().map(|sides| sides[0].series().kind) {
            _ if request.starts_with_report => "report",
            Some(Kind::Allocations) => "site",
            Some(Kind::Waits) => "object",
            _ => "function",
        };
        let mut page = Page { explorer, first_tab: Some(first_tab), ..Page::default() };
        if self.stack_options.with_source || request.source.is_some() {
            self.include_source(&mut page, request.source, session);
        }
        Ok(page)
    }

    fn include_source(&self, page: &mut Page, pattern: Option<&Regex>, session: &mut Session) {
        let is_wanted = |name: &str, is_own: bool| {
            is_own && self.stack_options.with_source || pattern.is_some_and(|it| it.is_match(name))
        };
        let mut failures = Vec::new();
        page.explorer.stacks.include_source(is_wanted, |file| {
            session.protect(Path::new(file));
            let source = read_source(file, self.stack_options.sysroot());
            let source = source.inspect_err(|error| failures.push(format!("{file}: {error}")));
            Some(String::from_utf8_lossy(&source.ok()?).into_owned())
        });
        if let Some(first) = failures.first() {
            let files = counted(failures.len() as u64, "source file");
            session.warn(format!("the page lacks {files}; {first}"));
        }
    }
}

/// The baseline's series of the same event.
pub fn counterpart<'a>(baseline: &'a Profile, wanted: &Series) -> Option<Selection<'a>> {
    // Recorders call the CPU's clock by several names.
    let is_clock = (wanted.kind, wanted.unit) == (Kind::Samples, Unit::Nanoseconds);
    let comparable = baseline.series().iter().enumerate().filter(|(_, series)| {
        (series.kind, series.unit, series.live_only) == (wanted.kind, wanted.unit, wanted.live_only)
            && (is_clock
                && baseline.series().len() == 1
                && is_wall_clock(series) == is_wall_clock(wanted)
                || event_matches(unrestricted(&wanted.name), &series.name))
    });
    let (index, _) = comparable.min_by_key(|(_, series)| series.name != wanted.name)?;
    Some(baseline.select(index))
}

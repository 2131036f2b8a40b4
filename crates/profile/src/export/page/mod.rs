//! A profile as the rows that a reader of the page selects from.

mod dimensions;
mod measures;
mod stacks;

use proftally_capture::{Kind, Metric};
use proftally_page::{Breakdown, Dataset, Explorer, Rows};
use proftally_table::{Content, counted};
use proftally_track::Steps;

use super::Quantity;
use crate::{CUT_STACK, NameTest, Profile, Selection};
use dimensions::Dimensions;
use measures::Column;
pub(super) use measures::unit_of;
use stacks::StackNumbers;

/// What a page shows of a profile.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Exploration<'a> {
    /// Inlined functions are frames of their own.
    pub inline: bool,
    /// The value that is shown first.
    pub quantity: Option<Quantity>,
    /// Functions that are never a site.
    pub skip: Option<NameTest<'a>>,
    /// The steps of the timeline.
    pub steps: Option<&'a Steps>,
    /// The report is of several runs, whose threads are matched by name.
    pub has_several_runs: bool,
}

impl Exploration<'_> {
    /// Each event is a selection of `run`, followed by its counterpart in `baseline` if it has one.
    pub fn explorer(
        &self,
        run: &Profile,
        baseline: Option<&Profile>,
        events: &[Vec<Selection<'_>>],
    ) -> Explorer {
        let mut explorer = Explorer::default();
        let mut dimensions = Dimensions::new(events, self);
        let profiles = [run].into_iter().chain(baseline);
        let mut numbers: Vec<_> = profiles.map(|it| StackNumbers::new(it, self.inline)).collect();
        for sides in events {
            let columns = measures::columns(sides, self.quantity);
            let mut dataset = describe(&sides[0], &columns);
            for (selection, numbers) in sides.iter().zip(&mut numbers) {
                let steps = self.steps.filter(|_| selection.series().has_times);
                let keys = dimensions.keys_of_rows(selection);
                let mut rows = Rows::new(steps.is_some(), keys.len(), columns.len());
                let mut values = Vec::new();
                for &row in &selection.rows {
                    let entry = selection.entry(row);
                    values.clear();
                    values.extend(columns.iter().map(|column| column.of(entry)));
                    let stack = numbers.of(row, &mut explorer.stacks);
                    let step = steps.zip(entry.time_step()).map(|(all, own)| all.position(&own));
                    let keys = keys.iter().map(|it| it.get(row as usize).copied().unwrap_or(0));
                    rows.add(stack, step, keys, &values);
                }
                dataset.sides.push(rows);
            }
            explorer.events.push(dataset);
        }
        explorer.dimensions = dimensions.finish();
        explorer.bounds = self.steps.map(Steps::bounds).unwrap_or_default();
        explorer
    }
}

fn describe(selection: &Selection<'_>, columns: &[Column]) -> Dataset {
    let by = |key, heading| Breakdown { key, heading };
    let thread = by("thread", "Threads");
    let (lanes, breakdowns) = match selection.series().kind {
        Kind::Allocations => {
            (vec![thread], vec![by("site", "Allocated in"), by("size", "Sizes"), thread])
        }
        Kind::Waits => {
            let (waiter, holder) = (by("thread", "Who waited"), by("holder", "Who held the lock"));
            (vec![waiter, holder], vec![by("object", "Locks"), by("site", "Waiting in"), holder])
        }
        _ if selection.has_states() => {
            let resource = by("resource", "Waiting for");
            (vec![thread], vec![by("state", "States"), by("site", "In your code"), resource])
        }
        _ => (vec![thread], vec![by("site", "In your code"), thread]),
    };
    Dataset {
        name: selection.series().name.clone(),
        remarks: remarks(selection),
        measures: columns.iter().map(|column| column.measure.clone()).collect(),
        lanes,
        breakdowns,
        sides: Vec::new(),
    }
}

/// What the numbers of a picture leave out, or only estimate.
pub(super) fn remarks(selection: &Selection<'_>) -> Vec<String> {
    let (profile, series) = (selection.profile, selection.series());
    let mut remarks = Vec::new();
    if series.estimated {
        remarks.push("These numbers are estimates.".to_owned());
    }
    if let lost @ 1.. = profile.lost(selection.series, |_| true) {
        remarks.push(format!("The recorder dropped {}.", Content::Count.show(lost)));
    }
    if profile.left_out(selection.series) != (0, 0) {
        remarks.push("The command's filters left a part of the run out.".to_owned());
    }
    if let Some(cut @ 1..) = selection.metric(Metric::CutStacks) {
        let (stacks, verb) = (counted(cut, "stack"), if cut == 1 { "was" } else { "were" });
        remarks.push(format!("{stacks} {verb} cut short; see {CUT_STACK}."));
    }
    remarks
}

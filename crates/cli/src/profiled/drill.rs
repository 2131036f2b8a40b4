//! The trees of `--callers` and `--callees`, and the wrappers of `--skip`.

use proftally_profile::{Branch, Direction};
use proftally_table::{Cell, Column, Content, Table};
use regex::Regex;

use super::{DrillOptions, Totals};
use crate::{Section, Session};

/// Branches under this percentage of their root are pruned.
const LEAST_PERCENT: f64 = 1.0;
/// Counting the rows that `--top` leaves out stops after this many steps along stacks.
const MOST_STEPS_TO_COUNT: usize = 1_000_000;

/// What a tool calls the parts of a tree.
#[derive(Clone, Copy, Debug)]
pub struct TreeLayout {
    /// The first column, which names the series, in a tool that reports several.
    pub series: Option<&'static str>,
    /// The column of counts.
    pub count: &'static str,
    /// The column of weights.
    pub weight: &'static str,
    /// The end of the warning that no function matches.
    pub no_match_hint: &'static str,
}

impl DrillOptions {
    /// Whether a tree takes the place of the table.
    pub fn wants_tree(&self) -> bool {
        self.roots().is_some()
    }

    /// Whether `--skip` was given.
    pub fn has_skip(&self) -> bool {
        self.skip.is_some()
    }

    /// Whether a function is one of the program's own wrappers.
    pub fn skips(&self, function: &str) -> bool {
        self.skip.as_ref().is_some_and(|pattern| pattern.is_match(function))
    }

    /// The trees, if they were asked for. Only the rows that the report shows are built.
    pub fn tree(
        &self,
        totals: &Totals<'_>,
        layout: &TreeLayout,
        inline: bool,
        session: &mut Session,
    ) -> anyhow::Result<Option<Section>> {
        let Some((direction, pattern)) = self.roots() else { return Ok(None) };
        let name = &totals.series().name;
        let is_root = |function: &str| pattern.is_match(function);
        let mut branches = totals.selection.tree(direction, &is_root, inline, LEAST_PERCENT);
        let mut table = Table::new(layout.columns(totals));
        for branch in branches.by_ref().take(session.ranking.top(true)) {
            table.push(layout.cells(&branch, totals));
        }
        if table.is_empty() && (totals.count > 0 || totals.weight > 0) {
            let hint = layout.no_match_hint;
            session.warn(format!(
                "no stack of {name} passes through a function that matches {pattern}{hint}"
            ));
        }
        let mut steps = 0;
        let mut has_uncounted_rows = false;
        for branch in branches {
            if steps > MOST_STEPS_TO_COUNT && !session.ranking.counts_every_row() {
                has_uncounted_rows = true;
                break;
            }
            steps += branch.stacks;
            table.leave_out(1);
        }
        let what = if direction == Direction::Callers { "callers" } else { "callees" };
        Ok(Some(Section {
            headline: format!("{what} of {pattern}, down to {LEAST_PERCENT}% of each root"),
            is_whole: true,
            has_uncounted_rows,
            ..Section::new(name, table, layout.weight, totals.weight)
        }))
    }

    fn roots(&self) -> Option<(Direction, &Regex)> {
        match (&self.callers, &self.callees) {
            (Some(pattern), _) => Some((Direction::Callers, pattern)),
            (_, Some(pattern)) => Some((Direction::Callees, pattern)),
            (None, None) => None,
        }
    }
}

impl TreeLayout {
    fn columns(&self, totals: &Totals<'_>) -> Vec<Column> {
        let mut columns = Vec::from_iter(self.series.map(Column::table_name));
        columns.extend([
            Column::key("depth", Content::Depth),
            Column::key("image", Content::Path),
            Column::key("function", Content::Function),
            Column::value(self.count, Content::Count),
            totals.weight_column(self.weight),
            Column::value("percent", Content::Percent).with_bar(),
        ]);
        columns
    }

    fn cells(&self, branch: &Branch, totals: &Totals<'_>) -> Vec<Cell> {
        let mut cells = Vec::new();
        if self.series.is_some() {
            cells.push(totals.series().name.as_str().into());
        }
        cells.extend([
            (branch.depth as u64).into(),
            branch.image.clone().into(),
            branch.function.clone().into(),
            branch.count.into(),
            branch.weight.into(),
            Cell::percent(branch.weight, totals.weight),
        ]);
        cells
    }
}

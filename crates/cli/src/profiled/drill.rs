//! The trees of `--callers` and `--callees`, and the wrappers of `--skip`.

use anyhow::bail;
use proftally_profile::{Branch, Direction};
use proftally_table::{Cell, Column, Content, Table};
use regex::Regex;

use super::{DrillOptions, Totals};
use crate::{Section, Session};

/// Branches under this percentage of their root are pruned.
const LEAST_PERCENT: f64 = 1.0;
/// Each function of a deep stack can be a root, so the rows can grow as the square of the input.
const MOST_ROWS: usize = 10_000_000;
/// Beyond this many rows, the rest are counted before they are built, since that takes no memory.
const ROWS_BEFORE_COUNTING: usize = 100_000;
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

    /// The pattern of the trees' roots, if trees were asked for.
    pub fn root_pattern(&self) -> Option<&Regex> {
        self.roots().map(|(_, pattern)| pattern)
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
        let trees = || totals.selection.tree(direction, &is_root, inline, LEAST_PERCENT);
        let top = session.ranking.top(true);
        let mut table = Table::new(layout.columns(totals));
        let mut branches = trees();
        let room = session.ranking.room_for_tree();
        let first: Vec<Branch> = branches.by_ref().take(top.min(ROWS_BEFORE_COUNTING)).collect();
        let built = first.len();
        for branch in most_telling(first, room.unwrap_or(built)) {
            table.push(layout.cells(&branch, totals));
        }
        let top = room.map_or(top, |_| built);
        let (rest, has_uncounted_rows) = if top > built || session.ranking.counts_every_row() {
            (branches.take(MOST_ROWS).count(), false)
        } else {
            count_briefly(branches)
        };
        if built + rest > MOST_ROWS {
            bail!(
                "the trees of {pattern} pass the limit of {} rows; match fewer functions, \
                 or give --top with a form other than JSON",
                Content::Count.show(MOST_ROWS as u64)
            );
        }
        if top > built && rest > 0 {
            for branch in trees().take(top).skip(built) {
                table.push(layout.cells(&branch, totals));
            }
        }
        let shown = table.rows().len();
        table.leave_out(built + rest - shown);
        if table.is_empty() && (totals.count > 0 || totals.weight > 0) {
            let hint = layout.no_match_hint;
            session.warn(format!(
                "no stack of {name} passes through a function that matches {pattern}{hint}"
            ));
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

/// The `room` branches that weigh most for their depth, in their order. So a long chain of calls
/// does not crowd out the other branches near the root, and each branch keeps its parent.
fn most_telling(branches: Vec<Branch>, room: usize) -> Vec<Branch> {
    if branches.len() <= room {
        return branches;
    }
    let worth = |branch: &Branch| branch.weight as f64 / (branch.depth + 1) as f64;
    let mut ranked: Vec<_> = branches.into_iter().enumerate().collect();
    ranked.sort_by(|(_, a), (_, b)| worth(b).total_cmp(&worth(a)));
    ranked.truncate(room);
    ranked.sort_by_key(|&(position, _)| position);
    ranked.into_iter().map(|(_, branch)| branch).collect()
}

/// Counts branches while that is little work, and says whether there are more.
fn count_briefly(branches: impl Iterator<Item = Branch>) -> (usize, bool) {
    let (mut count, mut steps) = (0, 0);
    for branch in branches {
        if steps > MOST_STEPS_TO_COUNT {
            return (count, true);
        }
        count += 1;
        steps += branch.stacks;
    }
    (count, false)
}

impl TreeLayout {
    fn columns(&self, totals: &Totals<'_>) -> Vec<Column> {
        let mut columns = Vec::from_iter(self.series.map(Column::table_name));
        columns.extend([
            Column::key("depth", Content::Depth),
            Column::key("image", Content::Path),
            Column::key("function", Content::Function),
        ]);
        columns.extend(self.has_count().then(|| Column::value(self.count, Content::Count)));
        columns.extend([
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
        ]);
        cells.extend(self.has_count().then(|| branch.count.into()));
        cells.extend([branch.weight.into(), Cell::percent(branch.weight, totals.weight)]);
        cells
    }

    /// A tree that is weighed by its counts has them only once.
    fn has_count(&self) -> bool {
        self.count != self.weight
    }
}

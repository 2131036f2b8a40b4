//! The trees of `--callers` and `--callees`, and the wrappers of `--skip`.

use proftally_capture::Kind;
use proftally_profile::Direction;
use proftally_table::{Cell, Column, Content, Table};
use regex::Regex;

use super::{DrillOptions, Totals};
use crate::{Section, Session};

/// Branches under this percentage of their root are pruned.
const LEAST_PERCENT: f64 = 1.0;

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

    /// The tree, if one was asked for. `columns` names its count and its weight; with `event`, a
    /// column of that name comes first.
    pub fn tree(
        &self,
        totals: &Totals<'_>,
        [count, weight]: [&'static str; 2],
        event: bool,
        inline: bool,
        session: &mut Session,
    ) -> Option<Section> {
        let (direction, pattern) = self.roots()?;
        let name = &totals.series().name;
        let is_root = |function: &str| pattern.is_match(function);
        let branches = totals.selection.tree(direction, &is_root, inline, LEAST_PERCENT);
        if branches.is_empty() && totals.count > 0 {
            let hint = match totals.series().kind {
                Kind::Samples if inline => "",
                Kind::Samples => "; --inline shows inlined functions",
                _ => {
                    "; stacks may start at the caller of malloc or of the lock, and --inline \
                      shows inlined functions"
                }
            };
            session.warn(format!(
                "no stack of {name} passes through a function that matches {pattern}{hint}"
            ));
        }
        let columns = [
            Column::key("event", Content::Text).not_in_text(),
            Column::key("depth", Content::Depth),
            Column::key("image", Content::Path),
            Column::key("function", Content::Function),
            Column::value(count, Content::Count),
            totals.weight_column(weight),
            Column::value("percent", Content::Percent).with_bar(),
        ];
        let first = usize::from(!event);
        let mut table = Table::new(columns[first..].to_vec());
        for branch in branches {
            let row: [Cell; 7] = [
                name.as_str().into(),
                (branch.depth as u64).into(),
                branch.image.into(),
                branch.function.into(),
                branch.count.into(),
                branch.weight.into(),
                Cell::percent(branch.weight, totals.weight),
            ];
            table.push(row[first..].to_vec());
        }
        let what = if direction == Direction::Callers { "callers" } else { "callees" };
        let headline = format!("{what} of {pattern}, down to {LEAST_PERCENT}% of each root");
        Some(Section {
            headline,
            is_whole: true,
            ..Section::new(name, table, weight, totals.weight)
        })
    }

    fn roots(&self) -> Option<(Direction, &Regex)> {
        let callers = self.callers.as_ref().map(|pattern| (Direction::Callers, pattern));
        callers.or(self.callees.as_ref().map(|pattern| (Direction::Callees, pattern)))
    }
}

//! The report of `--asm`: a row for each instruction of some functions.

mod functions;
mod staleness;
mod text;

use std::cell::RefCell;
use std::cmp::Reverse;
use std::io::{self, Write};
use std::path::Path;

use proftally_cli::profiled::Totals;
use proftally_cli::{Report, Reporter, Session, View};
use proftally_profile::Profile;
use proftally_table::{Cell, Column, Content, Table};
use regex::Regex;

use self::functions::Code;
use crate::Arguments;

struct Assembly<'a> {
    arguments: &'a Arguments,
    pattern: &'a Regex,
    /// It gives the headlines and the summary.
    ordinary: &'a dyn Reporter<Profile>,
    /// The code of the latest report, and the hits of each of its sections.
    latest: RefCell<(Code, Vec<Tally>)>,
}

/// One event's samples in the matching functions.
struct Tally {
    /// By the position of the line.
    lines: Vec<Hits>,
    /// By the position of the function.
    functions: Vec<Hits>,
    /// The line of each row that was pushed to the table.
    rows: Vec<usize>,
    weight: u64,
    has_stacks: bool,
}

#[derive(Clone, Copy, Default)]
struct Hits {
    count: u64,
    weight: u64,
    /// The samples whose stack passes through it.
    inclusive: u64,
    /// The number of the last stack that did, since a recursion counts once.
    last_stack: usize,
}

pub(crate) fn reporter<'a>(
    arguments: &'a Arguments,
    pattern: &'a Regex,
    ordinary: &'a dyn Reporter<Profile>,
) -> anyhow::Result<Box<dyn Reporter<Profile> + 'a>> {
    Ok(Box::new(Assembly { arguments, pattern, ordinary, latest: RefCell::default() }))
}

impl Reporter<Profile> for Assembly<'_> {
    fn columns(&self) -> Vec<Column> {
        columns(Content::Count)
    }

    fn report(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Report> {
        let mut report = self.ordinary.report(profile, session)?;
        let code = Code::new(profile, self.pattern, self.arguments, session);
        if code.functions.is_empty() {
            let hint = if self.arguments.stacks.inline { "" } else { "; try --inline" };
            session.warn(format!("no sample is in a function that matches {}{hint}", self.pattern));
        }
        let mut files: Vec<_> = code.lines.iter().filter_map(|line| line.file.as_ref()).collect();
        files.sort_unstable();
        files.dedup();
        for file in files {
            session.protect(Path::new(&**file));
        }
        let mut tallies = Vec::new();
        for (section, totals) in report.sections.iter_mut().zip(Totals::of(profile)) {
            let mut tally = Tally::new(&code, &totals);
            if self.arguments.shape.top.is_some_and(|top| top > 0) {
                tally.rows.sort_by_key(|&line| Reverse(tally.lines[line].rank()));
            }
            section.table = session.table(columns(totals.unit()), true)?;
            section.is_whole = true;
            tally.fill(&mut section.table, &code, &totals.series().name);
            tallies.push(tally);
        }
        self.latest.replace((code, tallies));
        Ok(report)
    }

    fn fits_classic(&self, _: &Profile) -> bool {
        false
    }

    fn write_classic(&self, profile: &Profile, view: View, out: &mut dyn Write) -> io::Result<()> {
        self.ordinary.write_classic(profile, view, out)
    }

    fn write_text(
        &self,
        _: &Profile,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let (code, tallies) = &*self.latest.borrow();
        let mut writer = text::Writer::new(code, self.arguments.stacks.sysroot(), view.screen);
        for (index, (section, tally)) in report.sections.iter().zip(tallies).enumerate() {
            if index > 0 {
                writeln!(output)?;
            }
            section.write_headline(output)?;
            let shown = section.table.row_numbers().map(|row| tally.rows[row]);
            writer.write(tally, shown, output)?;
        }
        Ok(())
    }
}

fn columns(unit: Content) -> Vec<Column> {
    vec![
        Column::table_name("event"),
        Column::key("image", Content::Path),
        Column::key("function", Content::Function),
        Column::key("start", Content::Text),
        Column::key("offset", Content::Text),
        Column::key("address", Content::Text),
        Column::key("file", Content::Path),
        Column::key("line", Content::Id),
        Column::key("instruction", Content::Text),
        Column::value("hits", Content::Count),
        Column::value("weight", unit),
        Column::value("percent", Content::Percent),
        Column::value("inclusive_hits", Content::Count),
    ]
}

impl Tally {
    /// Its rows are those of the functions that have samples, the hottest function first.
    fn new(code: &Code, totals: &Totals<'_>) -> Self {
        let mut lines = vec![Hits::default(); code.lines.len()];
        let mut functions = vec![Hits::default(); code.functions.len()];
        for (stack, entry) in (1..).zip(totals.selection.entries()) {
            for (depth, location) in entry.locations().enumerate() {
                let Some(line) = code.line_of(location) else { continue };
                for hits in [&mut lines[line], &mut functions[code.lines[line].function]] {
                    if depth == 0 {
                        hits.count += entry.count();
                        hits.weight += entry.weight();
                    }
                    if hits.last_stack != stack {
                        hits.last_stack = stack;
                        hits.inclusive += entry.count();
                    }
                }
            }
        }
        let of_function = |line: usize| functions[code.lines[line].function];
        let mut rows: Vec<usize> = (0..lines.len()).collect();
        rows.retain(|&line| of_function(line).last_stack > 0);
        rows.sort_by_key(|&line| Reverse(of_function(line).rank()));
        let (weight, has_stacks) = (totals.weight, totals.series().has_stacks);
        Self { lines, functions, rows, weight, has_stacks }
    }

    fn fill(&self, table: &mut Table, code: &Code, event: &str) {
        let event = Cell::from(event);
        let hexadecimal = |number: Option<u64>| Cell::from(number.map(|it| format!("{it:#x}")));
        for &position in &self.rows {
            let (line, hits) = (&code.lines[position], self.lines[position]);
            let function = &code.functions[line.function];
            table.push(vec![
                event.clone(),
                function.image.as_ref().map(|image| image.path.clone()).into(),
                function.name.clone().into(),
                hexadecimal(function.start),
                hexadecimal(line.offset),
                hexadecimal(line.address),
                line.file.clone().into(),
                line.number.into(),
                line.instruction.as_deref().into(),
                hits.count.into(),
                hits.weight.into(),
                Cell::percent(hits.weight, self.weight),
                self.has_stacks.then_some(hits.inclusive).into(),
            ]);
        }
    }
}

impl Hits {
    fn rank(self) -> (u64, u64) {
        (self.weight, self.inclusive)
    }
}

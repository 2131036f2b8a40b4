//! The default text: the hottest functions, and then the places in the user's code that caused them.

use std::cmp::Reverse;
use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_cli::{Report, View};
use proftally_profile::{
    Field, Group, Grouper, NO_OWN_CODE, OwnCode, Profile, Value, WithoutLines,
};
use proftally_table::{Cell, Column, Content, Screen, Summary, Table, file_name, printable};

use crate::Arguments;

const SITE: [Field; 3] = [Field::Site, Field::SiteFile, Field::SiteLine];
/// Headlines, headings and hints, and the lines of the command and of the next prompt.
const OTHER_LINES: usize = 12;
/// The rows of both tables together, at least, in a file, and at most.
const FEWEST_ROWS: usize = 12;
const ROWS_IN_A_FILE: usize = 16;
const MOST_ROWS: usize = 35;
/// A rebuild is worth a hint if it would tell more about this percentage of the weight.
const PERCENT_FOR_A_HINT: u64 = 10;

pub(crate) fn write(
    profile: &Profile,
    report: &Report,
    arguments: &Arguments,
    view: View,
    output: &mut dyn Write,
) -> io::Result<()> {
    let events = Totals::of(profile);
    if events.is_empty() {
        return report.write_text(view, output);
    }
    let (function_rows, site_rows) = match arguments.shape.top {
        Some(_) => (view.top, view.top),
        None => rows_that_fit(view.screen),
    };
    let skip = |function: &str| arguments.drill.skips(function);
    let mut grouping = arguments.grouping(&SITE, false);
    grouping.skip = Some(&skip);
    let mut by_site = Grouper::new(profile, grouping);
    let mut by_function = arguments.grouper(profile, &[Field::Function], false);
    for (index, (section, totals)) in report.sections.iter().zip(&events).enumerate() {
        if index > 0 {
            writeln!(output)?;
        }
        let mut sites = by_site.group(&totals.selection);
        sites.retain(|site| site.own.count() > 0 || site.own.weight() > 0);
        if arguments.weighs_by_hits() {
            sites.sort_by_cached_key(|site| Reverse(site.own.count()));
        }
        let table = table_of(profile, &sites, site_rows, totals, &mut by_function);
        let mut section = section.clone();
        if table.is_some() {
            section.table.truncate(function_rows);
        }
        Report::new(vec![section], Summary::default()).write_text(view, output)?;
        if let Some(table) = table {
            writeln!(output, "\nyour code, with the libraries that it calls:")?;
            table.write_text(view.screen, output)?;
            if table.left_out() > 0 {
                let rows = Content::Count.show(table.left_out() as u64);
                writeln!(output, "  … and {rows} more (--by site shows them)")?;
            }
        }
    }
    write_hints(profile, &events[0], output)
}

/// How many functions and how many sites share the first screen.
fn rows_that_fit(screen: Screen) -> (usize, usize) {
    let rows = screen.height.map_or(ROWS_IN_A_FILE, |lines| {
        lines.saturating_sub(OTHER_LINES).clamp(FEWEST_ROWS, MOST_ROWS)
    });
    let sites = rows * 5 / 12;
    (rows - sites, sites)
}

/// The first `rows` sites, unless they say nothing that the functions have not said.
fn table_of<'a>(
    profile: &'a Profile,
    sites: &[Group<'a>],
    rows: usize,
    totals: &Totals<'_>,
    by_function: &mut Grouper<'a>,
) -> Option<Table> {
    let shown = &sites[..rows.min(sites.len())];
    let has_lines = shown.iter().any(|site| site.key[1] != Value::Unknown);
    let mut columns = vec![
        Column::value("hits", Content::Count),
        Column::value("share", Content::Percent),
        Column::key("site", Content::Function),
        Column::key("at", Content::Path),
        Column::key("mostly in", Content::Function),
    ];
    if !has_lines {
        columns[3] = columns[3].clone().not_in_text();
    }
    let mut table = Table::new(columns);
    let mut tells_more = has_lines;
    for site in shown {
        let name = site.key[0].text().unwrap_or_default();
        let functions = by_function.group(&site.own);
        let hottest = functions.first().filter(|it| it.own.weight() > site.own.weight() / 2);
        let mostly_in = match hottest.map(|function| &function.key[0]) {
            Some(Value::Text(function)) if &**profile.untagged(function) == name => "itself",
            Some(function) => function.text().unwrap_or_default(),
            None => "various",
        };
        tells_more |= name != NO_OWN_CODE && mostly_in != "itself";
        let place = match (&site.key[1], &site.key[2]) {
            (Value::Text(file), Value::Number(line)) => Cell::from(format!("{file}:{line}")),
            (file, _) => file.text().into(),
        };
        let share = Cell::percent(site.own.weight(), totals.weight);
        table.push(vec![site.own.count().into(), share, name.into(), place, mostly_in.into()]);
    }
    table.leave_out(sites.len() - shown.len());
    tells_more.then_some(table)
}

/// Says what would lead further, where the report stops short of the user's code.
fn write_hints(profile: &Profile, totals: &Totals<'_>, output: &mut dyn Write) -> io::Result<()> {
    let is_notable = |weight: u64| weight > totals.weight / (100 / PERCENT_FOR_A_HINT);
    let mut own = OwnCode::new(profile);
    let mut hints = Vec::new();
    let lacking = own.without_lines(&totals.selection);
    hints.extend(lacking.first().filter(|it| is_notable(it.weight)).map(hint_on_rebuild));
    if !totals.series().has_stacks {
        let entries = totals.selection.entries().filter(|entry| own.site(entry.stack()).is_none());
        if is_notable(entries.map(|entry| entry.weight()).sum()) {
            hints.push("to see who called the libraries, record with stacks".to_owned());
        }
    }
    if !hints.is_empty() {
        writeln!(output, "\n{}", hints.join("\n"))?;
    }
    Ok(())
}

fn hint_on_rebuild(lacking: &WithoutLines) -> String {
    let how = if lacking.is_rust { "-g, or CARGO_PROFILE_RELEASE_DEBUG=1" } else { "-g" };
    let image = printable(file_name(&lacking.image));
    let separator = if lacking.is_rust { '\n' } else { ' ' };
    format!(
        "for lines and inlined functions, rebuild {image} with debug information:{separator}{how}"
    )
}

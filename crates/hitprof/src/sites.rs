//! The default text: the hottest functions, and then the places in the user's code that caused them.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::ptr;

use proftally_cli::profiled::Totals;
use proftally_cli::{Report, View};
use proftally_profile::{
    CUT_STACK, Field, Frame, Group, Grouper, NO_OWN_CODE, OwnCode, Profile, Selection, UNKNOWN,
    Value, WithoutLines,
};
use proftally_table::{Cell, Column, Content, Screen, Summary, Table, cut, file_name, printable};

use crate::Arguments;

const ITSELF: &str = "itself";
const SITE: [Field; 3] = [Field::Site, Field::SiteFile, Field::SiteLine];
/// Headlines, headings and hints, and the lines of the command and of the next prompt.
const OTHER_LINES: usize = 13;
/// A blank line, the title, the headings, and how many sites were left out.
const LINES_OF_SITES: usize = 4;
/// The rows of both tables together, at least, in a file, and at most.
const FEWEST_ROWS: usize = 11;
const ROWS_IN_A_FILE: usize = 16;
const MOST_ROWS: usize = 35;
/// A site under this percentage of the weight is no reason to show the sites.
const PERCENT_OF_A_SITE: u64 = 2;
/// The columns for a source file's name.
const WIDEST_FILE: usize = 22;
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
    let mut own = OwnCode::skipping(profile, Some(&skip));
    for (index, (section, totals)) in report.sections.iter().zip(&events).enumerate() {
        if index > 0 {
            writeln!(output)?;
        }
        let mut sites = by_site.group(&totals.selection);
        sites.retain(|site| site.own.count() > 0 || site.own.weight() > 0);
        if arguments.weighs_by_hits() {
            sites.sort_by_cached_key(|site| Reverse(site.own.count()));
        }
        let table = table_of(&sites, site_rows, totals, &mut |site| {
            mostly_in(site, &mut own, arguments.stacks.inline)
        });
        let mut section = section.clone();
        let spare_rows = if table.is_some() { 0 } else { site_rows.saturating_add(LINES_OF_SITES) };
        section.table.truncate(function_rows.saturating_add(spare_rows));
        Report::new(vec![section], Summary::default()).write_text(view, output)?;
        if let Some(table) = table {
            let with = if totals.series().has_stacks { "with" } else { "without" };
            writeln!(output, "\nyour code, {with} the libraries that it calls:")?;
            table.write_text(view.screen, output)?;
            if table.left_out() > 0 {
                let rows = Content::Count.show(table.left_out() as u64);
                writeln!(output, "  … and {rows} more (--by site shows them)")?;
            }
        }
    }
    write_hints(&mut own, &events[0], output)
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
    sites: &[Group<'a>],
    rows: usize,
    totals: &Totals<'_>,
    mostly_in: &mut dyn FnMut(&Selection<'a>) -> &'a str,
) -> Option<Table> {
    let shown = &sites[..rows.min(sites.len())];
    let has_lines = shown.iter().any(|site| site.key[1] != Value::Unknown);
    let mut columns = vec![
        Column::value("hits", Content::Count),
        Column::value("share", Content::Percent),
        Column::key("site", Content::Function),
        Column::key("at", Content::Text),
        Column::key("mostly in", Content::Function),
    ];
    if !has_lines {
        columns[3] = columns[3].clone().not_in_text();
    }
    let mut table = Table::new(columns);
    let mut tells_more = false;
    for site in shown {
        let name = site.key[0].text().unwrap_or_default();
        let mostly_in = mostly_in(&site.own);
        let file = site.key[1].text().map(|file| cut(file_name(file), WIDEST_FILE));
        tells_more |= site.own.weight() >= totals.weight / (100 / PERCENT_OF_A_SITE)
            && ![CUT_STACK, NO_OWN_CODE, UNKNOWN].contains(&name)
            && (file.is_some() || mostly_in != ITSELF);
        let place = match (file, &site.key[2]) {
            (Some(file), Value::Number(line)) => Cell::from(format!("{file}:{line}")),
            (file, _) => file.into(),
        };
        let share = Cell::percent(site.own.weight(), totals.weight);
        table.push(vec![site.own.count().into(), share, name.into(), place, mostly_in.into()]);
    }
    table.leave_out(sites.len() - shown.len());
    tells_more.then_some(table)
}

/// The function that ran for over half of a site's weight. A function that the site was inlined
/// into holds its code, but is its caller.
fn mostly_in<'a>(entries: &Selection<'a>, own: &mut OwnCode<'a>, inline: bool) -> &'a str {
    let mut weights: HashMap<&str, u64> = HashMap::new();
    for entry in entries.entries() {
        let Some(leaf) = entry.locations().next() else { continue };
        let ran = match own.site(entry.stack()) {
            Some((location, site)) if ptr::eq(location, leaf) => {
                let is_within = |frame: &&Frame| site.is_some_and(|site| !ptr::eq(*frame, site));
                let callee = leaf.frames.iter().take_while(is_within).last();
                callee.map_or(ITSELF, |frame| &frame.function)
            }
            _ => {
                let frame = if inline { leaf.frames.first() } else { leaf.frames.last() };
                frame.map_or(UNKNOWN, |frame| &frame.function)
            }
        };
        *weights.entry(ran).or_default() += entry.weight();
    }
    let half = entries.weight() / 2;
    weights.into_iter().find(|&(_, weight)| weight > half).map_or("various", |(name, _)| name)
}

/// Says what would lead further, where the report stops short of the user's code.
fn write_hints<'a>(
    own: &mut OwnCode<'a>,
    totals: &Totals<'a>,
    output: &mut dyn Write,
) -> io::Result<()> {
    let is_notable = |weight: u64| weight > totals.weight / (100 / PERCENT_FOR_A_HINT);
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
    let how = if lacking.is_rust { "CARGO_PROFILE_RELEASE_DEBUG=1" } else { "-g" };
    let image = printable(file_name(&lacking.image));
    format!("{image} has no source lines;\nfor lines and inlined functions, rebuild it with {how}")
}

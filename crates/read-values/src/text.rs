//! The report for a person: a row for each thread and a column for each event.

use std::io::{self, Write};

use proftally_cli::time::TimeRows;
use proftally_cli::{Report, Section, View};
use proftally_table::{Cell, Column, Content, Summary, Table, printable};

use crate::count::Count;
use crate::keys::Keys;
use crate::ratio::Ratio;
use crate::values::{Event, Row, Values};

pub(crate) fn write(
    values: &Values,
    rows: &[&Row],
    keys: Keys,
    ratios: &[Ratio],
    view: View,
    output: &mut dyn Write,
) -> io::Result<()> {
    writeln!(output, "{}", headline(values))?;
    let events: Vec<_> =
        values.events.iter().enumerate().filter(|(_, event)| event.is_supported).collect();
    let mut columns = keys.columns();
    let key_count = columns.len();
    for (_, event) in &events {
        columns.push(Column::value(&printable(&event.name), event.content));
        if is_scaled(event) {
            columns.push(Column::value("counted", Content::Percent));
        }
    }
    columns.extend(ratios.iter().map(Ratio::column));

    let line = |mut cells: Vec<Cell>, count: &dyn Fn(usize) -> Option<Count>| {
        for &(index, event) in &events {
            cells.push(count(index).and_then(Count::scaled).into());
            let share =
                count(index).and_then(Count::times).map(|(all, part)| Cell::percent(part, all));
            if is_scaled(event) {
                cells.push(share.into());
            }
        }
        cells.extend(ratios.iter().map(|ratio| ratio.of(count)));
        cells
    };
    let mut table = Table::new(columns);
    for row in rows.iter().take(view.top) {
        table.push(line(keys.cells(&row.key), &|event| row.count(event)));
    }
    if rows.len() > 1 {
        let mut label = vec![Cell::from(""); key_count];
        label[key_count - 1] = "total".into();
        table.push(line(label, &|event| values.events[event].total));
    }
    if !rows.is_empty() {
        writeln!(output)?;
        table.write_text(view.screen, output)?;
    }
    if let left_out @ 1.. = rows.len().saturating_sub(view.top) {
        let left_out = Content::Count.show(left_out as u64);
        writeln!(output, "  … the total includes {left_out} more (--top 0 shows all)")?;
    }
    write_lacking(values, output)
}

/// The bars show the first event. If time is the only key, the other events stand beside them.
pub(crate) fn write_chart(
    values: &Values,
    keys: Keys,
    ratios: &[Ratio],
    steps: TimeRows,
    view: View,
    output: &mut dyn Write,
) -> io::Result<()> {
    const CHARTED: &str = "charted";
    let events = values.events.iter().enumerate();
    let events: Vec<_> = events.filter(|(_, event)| event.total.is_some()).collect();
    let mut columns = keys.columns();
    for (position, (_, event)) in events.iter().enumerate() {
        let name = printable(&event.name);
        let column = Column::value(if position == 0 { CHARTED } else { &name }, event.content);
        columns.push(column.headed(&name));
    }
    columns.extend(ratios.iter().map(Ratio::column));
    let mut table = Table::new(columns);
    for row in &values.rows {
        let mut cells = keys.cells(&row.key);
        cells.extend(
            events.iter().map(|&(event, _)| row.count(event).and_then(Count::scaled).into()),
        );
        cells.extend(ratios.iter().map(|ratio| ratio.of(|event| row.count(event))));
        table.push(cells);
    }
    let mut section = Section::new("", table, CHARTED, 0);
    (section.headline, section.chart) = (headline(values), Some(steps));
    Report::new(vec![section], Summary::default()).write_text(view, output)?;
    write_lacking(values, output)
}

fn write_lacking(values: &Values, output: &mut dyn Write) -> io::Result<()> {
    let mut lacking = values.events.iter().filter(|event| !event.is_supported);
    lacking.try_for_each(|event| writeln!(output, "{}: not supported", printable(&event.name)))
}

fn headline(values: &Values) -> String {
    let plural = if values.threads == 1 { "" } else { "s" };
    let mut text = format!("{} thread{plural}", Content::Count.show(values.threads));
    if values.threads_filtered_out > 0 {
        text +=
            &format!(" ({} more filtered out)", Content::Count.show(values.threads_filtered_out));
    }
    if values.is_sampled() {
        text += ", estimated from sample periods";
    }
    if values.events.iter().any(is_scaled) {
        text += "; events that shared a counter are scaled up from the time they were counted";
    }
    text
}

fn is_scaled(event: &Event) -> bool {
    event.total.and_then(Count::times).is_some_and(|(enabled, running)| running < enabled)
}

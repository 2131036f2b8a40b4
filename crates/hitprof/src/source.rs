//! The listing of `--source`: a function's lines with their hits.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use proftally_cli::Report;
use proftally_cli::profiled::read_source;
use proftally_profile::{Field, Group, UNKNOWN, Value};
use proftally_table::{Content, for_a_sentence, printable};

/// Lines shown around each one that was hit.
const CONTEXT: usize = 4;

/// A line of a function, and its samples.
pub(crate) struct HitLine {
    place: Place,
    /// Counted from 1; 0 if it is not known.
    number: usize,
    hits: u64,
    inclusive_hits: Option<u64>,
}

/// The part of a function that lies in one source file.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    image: Value,
    function: Value,
    file: Value,
}

/// The lines of one place that were hit, by their numbers.
struct Listing<'a> {
    place: &'a Place,
    lines: BTreeMap<usize, &'a HitLine>,
}

/// A group's value of one of the `fields` that it was grouped by.
pub(crate) fn value(group: &Group<'_>, fields: &[Field], wanted: Field) -> Value {
    let position = fields.iter().position(|&field| field == wanted);
    position.map_or(Value::Unknown, |position| group.key[position].clone())
}

impl HitLine {
    pub(crate) fn new(group: &Group<'_>, fields: &[Field], has_stacks: bool) -> Self {
        let [image, function, file, line] =
            [Field::Image, Field::Function, Field::File, Field::Line]
                .map(|field| value(group, fields, field));
        Self {
            place: Place { image, function, file },
            number: if let Value::Number(number) = line { number as usize } else { 0 },
            hits: group.own.count(),
            inclusive_hits: has_stacks.then_some(group.inclusive_count),
        }
    }

    pub(crate) fn file(&self) -> Option<&str> {
        self.place.file.text()
    }
}

/// Lists the functions that the report's rows lie in, hottest first. `lines` has, for each section,
/// one line for each row that was pushed to it.
pub(crate) fn write(
    report: &Report,
    lines: &[Vec<HitLine>],
    sysroot: Option<&Path>,
    output: &mut dyn Write,
) -> io::Result<()> {
    for (section, lines) in report.sections.iter().zip(lines) {
        section.write_headline(output)?;
        for listing in listings(section.table.row_numbers().map(|row| &lines[row])) {
            listing.write(sysroot, output)?;
        }
    }
    Ok(())
}

/// A listing for each place, in the order of their first lines.
fn listings<'a>(lines: impl Iterator<Item = &'a HitLine>) -> Vec<Listing<'a>> {
    let mut listings = Vec::new();
    let mut positions = BTreeMap::new();
    for line in lines {
        let position = *positions.entry(&line.place).or_insert(listings.len());
        if position == listings.len() {
            listings.push(Listing { place: &line.place, lines: BTreeMap::new() });
        }
        listings[position].lines.insert(line.number, line);
    }
    listings
}

impl Listing<'_> {
    fn write(&self, sysroot: Option<&Path>, output: &mut dyn Write) -> io::Result<()> {
        let (source, origin) = match self.place.file.text().unwrap_or_default() {
            "" => (Vec::new(), "no line information; build it with -g".to_owned()),
            file => match read_source(file, sysroot) {
                Ok(source) => (source, file.to_owned()),
                Err(error) => (Vec::new(), format!("{file}: {error}")),
            },
        };
        let function = for_a_sentence(self.place.function.text().unwrap_or(UNKNOWN));
        writeln!(output, "\n{} ({})", printable(&function), printable(&origin))?;
        writeln!(output, "{:>9} {:>10} {:>6}", "hits", "inclusive", "line")?;
        let source = String::from_utf8_lossy(&source);
        let text: Vec<&str> = source.lines().collect();
        let mut previous = None;
        for number in self.shown_lines(text.len()) {
            if !text.is_empty() && previous.is_some_and(|previous| previous + 1 < number) {
                writeln!(output, "{:>27}", "…")?;
            }
            previous = Some(number);
            let (hits, inclusive) = match self.lines.get(&number) {
                Some(line) => {
                    (Content::Count.show(line.hits), Content::Count.show(line.inclusive_hits))
                }
                None => Default::default(),
            };
            let (number, code) = match number {
                0 => ("-".to_owned(), ""),
                _ => (number.to_string(), text.get(number - 1).copied().unwrap_or_default()),
            };
            let row =
                format!("{hits:>9} {inclusive:>10} {number:>6}  {}", code.replace('\t', "    "));
            writeln!(output, "{}", printable(row.trim_end()))?;
        }
        Ok(())
    }

    /// The lines that were hit, and those around them in a file of `length` lines.
    fn shown_lines(&self, length: usize) -> BTreeSet<usize> {
        let mut shown = BTreeSet::new();
        for &number in self.lines.keys() {
            shown.insert(number);
            if number > 0 {
                shown.extend(number.saturating_sub(CONTEXT).max(1)..=length.min(number + CONTEXT));
            }
        }
        shown
    }
}

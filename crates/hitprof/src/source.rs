//! The listing of `--source`: a function's lines with their hits.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use proftally_cli::Report;
use proftally_table::{Cell, Content, Table, printable};

/// Lines shown around each one that was hit.
const CONTEXT: usize = 4;
/// The path comes from a capture, so it may name anything.
const LARGEST_SOURCE: u64 = 64 << 20;

/// One function's hits and inclusive hits by line. Line 0 has those of no known line.
struct Listing {
    function: String,
    file: String,
    lines: BTreeMap<usize, [Cell; 2]>,
}

/// Lists the functions in a report by line, hottest first.
pub(crate) fn write(
    report: &Report,
    sysroot: Option<&Path>,
    output: &mut dyn Write,
) -> io::Result<()> {
    for section in &report.sections {
        section.headline.lines().try_for_each(|line| writeln!(output, "{}", printable(line)))?;
        for listing in listings(&section.table) {
            listing.write(sysroot, output)?;
        }
    }
    Ok(())
}

fn listings(table: &Table) -> Vec<Listing> {
    let mut listings: Vec<Listing> = Vec::new();
    let mut positions: BTreeMap<[String; 3], usize> = BTreeMap::new();
    for row in table.rows() {
        let cell = |name: &str| table.position(name).map_or(Cell::Unknown, |it| row[it].clone());
        let key = ["image", "function", "file"].map(|name| cell(name).to_string());
        let position = *positions.entry(key).or_insert_with_key(|[_, function, file]| {
            listings.push(Listing {
                function: function.clone(),
                file: file.clone(),
                lines: BTreeMap::new(),
            });
            listings.len() - 1
        });
        let line = cell("line").number().unwrap_or(0.0) as usize;
        listings[position].lines.insert(line, [cell("hits"), cell("inclusive_hits")]);
    }
    listings
}

impl Listing {
    fn write(&self, sysroot: Option<&Path>, output: &mut dyn Write) -> io::Result<()> {
        let source = read(&self.file, sysroot);
        let place = match &source {
            _ if self.file.is_empty() => "no line information; build it with -g".to_owned(),
            Ok(_) => self.file.clone(),
            Err(error) => format!("{}: {error}", self.file),
        };
        writeln!(output, "\n{} ({})", printable(&self.function), printable(&place))?;
        writeln!(output, "{:>9} {:>10} {:>6}", "hits", "inclusive", "line")?;
        let source = String::from_utf8_lossy(source.as_deref().unwrap_or_default());
        let text: Vec<&str> = source.lines().collect();
        let around =
            |&line: &usize| line.saturating_sub(CONTEXT).max(1)..=text.len().min(line + CONTEXT);
        let context = self.lines.keys().filter(|&&line| line > 0).flat_map(around);
        let shown: BTreeSet<usize> = context.chain(self.lines.keys().copied()).collect();
        for (index, &line) in shown.iter().enumerate() {
            if index > 0 && !text.is_empty() && !shown.contains(&(line - 1)) {
                writeln!(output, "{:>27}", "…")?;
            }
            let counts =
                self.lines.get(&line).map(|cells| cells.clone().map(|it| Content::Count.show(it)));
            let [hits, inclusive] = counts.unwrap_or_default();
            let code = line.checked_sub(1).and_then(|index| text.get(index)).unwrap_or(&"");
            let number = Content::Id.show((line > 0).then_some(line as u64));
            let row =
                format!("{hits:>9} {inclusive:>10} {number:>6}  {}", code.replace('\t', "    "));
            writeln!(output, "{}", printable(row.trim_end()))?;
        }
        Ok(())
    }
}

/// A source file, from the recorded system if it is there, else from this one.
fn read(file: &str, sysroot: Option<&Path>) -> io::Result<Vec<u8>> {
    let inside = sysroot.map(|root| root.join(file.trim_start_matches('/')));
    let path = inside.filter(|path| path.exists()).unwrap_or_else(|| PathBuf::from(file));
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut source = Vec::new();
    File::open(path)?.take(LARGEST_SOURCE).read_to_end(&mut source)?;
    Ok(source)
}

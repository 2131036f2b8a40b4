//! The listing of `--asm`: instructions under their source lines, with hits beside them.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::Path;

use proftally_cli::profiled::read_source;
use proftally_table::{Cell, Content, Screen, clip, counted, file_name, printable};

use super::Tally;
use super::functions::{Code, Line};

pub(super) struct Writer<'a> {
    code: &'a Code,
    sysroot: Option<&'a Path>,
    screen: Screen,
    /// The lines of each source file. One that cannot be read has none.
    sources: HashMap<&'a str, Vec<String>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(code: &'a Code, sysroot: Option<&'a Path>, screen: Screen) -> Self {
        Self { code, sysroot, screen, sources: HashMap::new() }
    }

    /// Lists the `shown` lines by function, in the order in which the functions first come.
    pub(super) fn write(
        &mut self,
        tally: &Tally,
        shown: impl Iterator<Item = usize>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut order, mut by_function) = (Vec::new(), HashMap::<usize, BTreeSet<usize>>::new());
        for line in shown {
            let function = self.code.lines[line].function;
            if !by_function.contains_key(&function) {
                order.push(function);
            }
            by_function.entry(function).or_default().insert(line);
        }
        for function in order {
            self.write_title(tally, function, output)?;
            self.write_lines(tally, &by_function[&function], output)?;
        }
        Ok(())
    }

    fn write_title(&self, tally: &Tally, position: usize, out: &mut dyn Write) -> io::Result<()> {
        let (function, hits) = (&self.code.functions[position], tally.functions[position]);
        let mut title = function.name.to_string();
        if let Some(image) = &function.image {
            title += &format!(" in {}", file_name(&image.path));
        }
        let share = Content::Percent.show(Cell::percent(hits.weight, tally.weight));
        title += &format!(": {}, {share} of all", counted(hits.count, "hit"));
        if hits.inclusive > hits.count {
            title += &format!("; {} inclusive", Content::Count.show(hits.inclusive));
        }
        writeln!(out, "\n{}", printable(&title))?;
        self.write_row(["hits", "share", "inclusive", "address"], "instruction", tally, out)
    }

    fn write_lines(
        &mut self,
        tally: &Tally,
        positions: &BTreeSet<usize>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let code = self.code;
        let mut previous: Option<usize> = None;
        for &position in positions {
            let (line, hits) = (&code.lines[position], tally.lines[position]);
            let before = previous.map(|previous| &code.lines[previous]);
            if before.is_some_and(|before| !line.follows(before)) {
                self.write_row(["", "", "", "…"], "", tally, output)?;
            }
            if before.is_none_or(|it| (&it.file, it.number) != (&line.file, line.number))
                && let Some(source) = self.source_of(line)
            {
                self.write_row([""; 4], &source, tally, output)?;
            }
            previous = Some(position);

            let (mut count, mut share, mut inclusive) = Default::default();
            if hits.count > 0 || hits.weight > 0 {
                let whole = tally.functions[line.function].weight;
                count = Content::Count.show(hits.count);
                share = Content::Percent.show(Cell::percent(hits.weight, whole));
            }
            if hits.inclusive > 0 {
                inclusive = Content::Count.show(hits.inclusive);
            }
            let address = line.address.or(line.offset).map_or("-".into(), |it| format!("{it:x}"));
            let instruction = format!("  {}", line.instruction.as_deref().unwrap_or("?"));
            let numbers = [&count, &share, &inclusive, &address].map(String::as_str);
            self.write_row(numbers, &instruction, tally, output)?;
        }
        Ok(())
    }

    fn write_row(
        &self,
        [hits, share, inclusive, address]: [&str; 4],
        text: &str,
        tally: &Tally,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let inclusive = if tally.has_stacks { format!(" {inclusive:>10}") } else { String::new() };
        let row = format!("{hits:>8} {share:>7}{inclusive} {address:>8}  {}", printable(text));
        writeln!(output, "{}", clip(row.trim_end(), self.screen.width.unwrap_or(usize::MAX)))
    }

    /// `FILE:LINE`, and that line's text if the file is at hand.
    fn source_of(&mut self, line: &'a Line) -> Option<String> {
        let (file, number) = (line.file.as_deref()?, line.number?);
        let lines = self.sources.entry(file).or_insert_with(|| {
            let bytes = read_source(file, self.sysroot).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            text.lines().map(|line| line.trim().replace('\t', " ")).collect()
        });
        let text = (number as usize).checked_sub(1).and_then(|index| lines.get(index));
        Some(format!("{}:{number}  {}", file_name(file), text.map_or("", String::as_str)))
    }
}

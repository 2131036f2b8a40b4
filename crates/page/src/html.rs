//! The file: a head, the data as JSON, and the script that makes a page of it.

use std::io::{self, Write};

use proftally_table::{Table, printable};
use serde::Serialize;
use serde_derive::Serialize;

use crate::assets::{PAGE_STYLE, page_script};
use crate::json::{all_visible, visible};
use crate::report::PrintedReport;
use crate::stacks::FunctionColumns;
use crate::{Dataset, Dimension, Explorer, write_embedded};

/// The browser itself then refuses any request, whatever a name or a source line holds.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// One report.
#[derive(Debug, Default)]
pub struct Page {
    /// What was measured.
    pub title: String,
    /// What the reader can select from.
    pub explorer: Explorer,
    /// The key of the table that is shown first: a dimension's, `function` or `report`.
    pub first_tab: Option<&'static str>,
    /// What bears on all of it.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageData<'a> {
    tool: &'a str,
    #[serde(serialize_with = "visible")]
    title: &'a str,
    #[serde(serialize_with = "all_visible")]
    warnings: &'a [String],
    reports: Vec<PrintedReport>,
    first_tab: Option<&'a str>,
    functions: FunctionColumns<'a>,
    dimensions: &'a [Dimension],
    bounds: &'a [u64],
    events: &'a [Dataset],
}

impl Page {
    /// Writes it with the tables of the tool's own report, each under its headline.
    pub fn write(
        &self,
        tool: &str,
        tables: &[(&str, &Table)],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let heading = format!("{} · {tool}", printable(&self.title));
        writeln!(
            output,
            r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{}</title>
<style>
{}</style>
<body>
<noscript>This report is drawn by a script, which is not allowed to run here.</noscript>"#,
            heading.replace('&', "&amp;").replace('<', "&lt;"),
            PAGE_STYLE.concat(),
        )?;
        let Explorer { stacks, dimensions, bounds, events } = &self.explorer;
        let data = PageData {
            tool,
            title: &self.title,
            warnings: &self.warnings,
            reports: tables.iter().map(|(line, table)| PrintedReport::new(line, table)).collect(),
            first_tab: self.first_tab,
            functions: stacks.function_columns(),
            dimensions,
            bounds,
            events,
        };
        write_data("page", &data, output)?;
        stacks.write_trees(output)?;
        writeln!(output, "<script>\n{}</script>\n</html>", page_script())
    }
}

pub(crate) fn write_data(
    name: &str,
    data: &impl Serialize,
    output: &mut dyn Write,
) -> io::Result<()> {
    write!(output, r#"<script type="application/json" id="data-{name}">"#)?;
    write_embedded(output, data)?;
    writeln!(output, "</script>")
}

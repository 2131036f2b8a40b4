//! The `html` form: what every tool's page has around the data that its loader explores.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use proftally_page::Page;

use crate::budget::State;
use crate::{Loader, Options, Output, Runs, Section, Session, usage};

impl Options {
    /// What is measured, for a heading. A command's arguments may be secret, so it has none.
    pub fn title(&self) -> Option<String> {
        let file_name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
        let names = |paths: &[PathBuf], noun: &str| match paths {
            [] => None,
            [path] => file_name(path).filter(|name| name != "-"),
            _ => Some(format!("{} {noun}", paths.len())),
        };
        let program = self.program_name().map(|name| name.to_string_lossy().into_owned());
        let title = program.or_else(|| names(&self.captures, "captures"))?;
        Some(match names(&self.baselines, "baselines") {
            Some(baseline) => format!("{title}, against {baseline}"),
            None => title,
        })
    }
}

impl Output {
    /// Refuses a page that cannot be written here.
    pub fn check_takes_page(&self) -> anyhow::Result<()> {
        if !cfg!(feature = "page") {
            Err(usage("this build has no html form; it needs the Cargo feature `page`"))
        } else if self.is_terminal() {
            Err(usage("a page is not written to a terminal; name a file, as in -o report.html"))
        } else {
            Ok(())
        }
    }
}

impl Session {
    /// The page of a run, which has no tables of a report yet.
    pub fn page<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
        run: &L::Data,
        baseline: Option<&L::Data>,
    ) -> anyhow::Result<Page> {
        let mut page = loader.explore(run, baseline, self)?;
        page.title = options.title().unwrap_or_else(|| "Report".to_owned());
        Ok(page)
    }

    /// The same for the first of several runs. Medians have no stacks or times.
    pub(crate) fn page_of_runs<L: Loader>(
        &mut self,
        options: &Options,
        loader: &L,
        runs: &Runs<L::Data>,
    ) -> anyhow::Result<Page> {
        let mut page = self.page(options, loader, &runs.current[0], runs.baselines.first())?;
        if runs.current.len() > 1 || runs.baselines.len() > 1 {
            let note = "Report has the medians of all runs; the rest shows only the first run";
            let whose = if runs.baselines.is_empty() { "" } else { " of each side" };
            page.warnings.push(format!("{note}{whose}"));
        }
        Ok(page)
    }

    /// Writes a page with these sections as its report, and with all that the user was warned of.
    pub fn write_page(
        &self,
        mut page: Page,
        sections: &[Section],
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let troubling = self.verdicts.iter().filter(|it| !matches!(it.state, State::Kept));
        page.warnings.extend(troubling.flat_map(|verdict| verdict.lines()));
        page.warnings.extend(self.warnings.iter().cloned());
        let tables: Vec<_> = sections.iter().map(|it| (&*it.headline, &it.table)).collect();
        // Without the feature nothing refers to the script, so the linker leaves it out.
        if cfg!(feature = "page") { page.write(&self.name, &tables, output) } else { Ok(()) }
    }
}

//! The page and the SVG in a real browser, and the export for the Firefox Profiler.

mod browser;
mod firefox;
mod flame_graph;
mod numbers;
mod using;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use browser::Tab;
use proftally_tests::{Output, Run, fixture, scratch, tool};
use tempfile::TempDir;

type Sums = BTreeMap<String, i64>;

/// A tool, and a directory with its input in the file `in`.
struct Capture {
    tool: &'static str,
    directory: TempDir,
}

impl Capture {
    /// A recording of the fixture, with its times.
    fn recorded(tool: &'static str, options: &str) -> Self {
        let capture = Self { tool, directory: scratch() };
        let run = capture.run(options).args("--interval 5ms --save in.pb.gz -o live.html --");
        run.arg(fixture("page/shop")).ok();
        fs::rename(capture.file("in.pb.gz"), capture.file("in")).unwrap();
        capture
    }

    fn of_bytes(tool: &'static str, content: impl AsRef<[u8]>) -> Self {
        Self { tool, directory: scratch() }.with("in", content)
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.file(name), content).unwrap();
        self
    }

    fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn run(&self, arguments: &str) -> Run {
        tool(self.tool).dir(&self.directory).args(arguments)
    }

    fn csv(&self, options: &str) -> Output {
        self.run("in --format csv").args(options).ok()
    }

    /// Writes the file `name`, and opens it.
    fn open(&self, name: &str, options: &str) -> Option<Tab> {
        self.run("in -o").arg(name).args(options).ok();
        Tab::open(&self.file(name))
    }
}

/// The sums of a CSV column that are not 0, by a label that is made from each row.
fn sums_by(csv: &Output, label: impl Fn(&proftally_tests::Row) -> String, column: &str) -> Sums {
    let mut sums = Sums::new();
    for row in csv.rows() {
        *sums.entry(label(&row)).or_default() += row.signed(column);
    }
    sums.retain(|_, sum| *sum != 0);
    sums
}

/// The same by another column.
fn sums(csv: &Output, key: &str, column: &str) -> Sums {
    sums_by(csv, |row| row.text(key).to_owned(), column)
}

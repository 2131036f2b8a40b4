//! The workspace's own tasks: `cargo xtask --help` lists them.

mod bench;
mod demo;
mod fixtures;
mod test;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the tools, profile the Rust compiler, and read the example captures
    Demo,
    /// Build the tools and the fixtures, and run all tests
    Test {
        /// Arguments for `cargo test`, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build the tools and the fixtures that the tests drive
    Prepare,
    /// Measure the tools beside their peers
    Bench(bench::Options),
}

fn main() -> anyhow::Result<()> {
    let shell = workspace::shell()?;
    match Task::parse() {
        Task::Demo => demo::run(&shell),
        Task::Test { arguments } => test::run(&shell, &arguments),
        Task::Prepare => test::prepare(&shell),
        Task::Bench(options) => bench::run(&shell, &options),
    }
}

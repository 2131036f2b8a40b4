//! The workspace's own tasks: `cargo xtask --help` lists them.

mod bench;
mod cache;
mod compatibility;
mod demo;
mod dist;
mod fixtures;
mod guests;
mod portable;
mod test;
mod workspace;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the tools, and find the faults in the example programs
    Demo,
    /// Build the tools and the fixtures, and run all tests
    Test {
        /// Arguments for `cargo test`, such as a part of a test's name
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build the tools and the fixtures that the tests drive
    Prepare,
    /// Run the recorders' tests, or a command, on other kernels and architectures under QEMU
    Guests(guests::Options),
    /// Measure the tools beside their peers
    Bench(bench::Options),
    /// Build the tools, and install them with their manual pages, completions and libraries
    Install(dist::Install),
    /// Make a .deb for each tool, and a tarball, in target/dist
    Dist(dist::Options),
    /// Install the last commit in every way, and run the tools as an ordinary user
    CheckInstall(dist::CheckOptions),
    /// Compile the workspace with the oldest Rust that it supports
    CheckOldestRust,
    /// Compare the public crates' API with the last release's
    CheckApi(compatibility::ApiOptions),
}

fn main() -> anyhow::Result<()> {
    let shell = workspace::shell()?;
    match Task::parse() {
        Task::Demo => demo::run(&shell),
        Task::Test { arguments } => test::run(&shell, &arguments),
        Task::Prepare => test::prepare(&shell),
        Task::Guests(options) => guests::run(&shell, &options),
        Task::Bench(options) => bench::run(&shell, &options),
        Task::Install(options) => dist::install(&shell, &options),
        Task::Dist(options) => dist::run(&shell, &options),
        Task::CheckInstall(options) => dist::check(&shell, &options),
        Task::CheckOldestRust => compatibility::check_oldest_rust(&shell),
        Task::CheckApi(options) => compatibility::check_api(&shell, &options),
    }
}

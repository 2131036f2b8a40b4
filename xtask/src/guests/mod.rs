//! Runs the recorders' tests on other kernels, architectures and settings, under QEMU.

mod apt;
mod list;
mod programs;
mod qemu;
mod system;

use std::fmt::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::ensure;
use xshell::Shell;

use crate::dist;
use crate::workspace::{self, TOOLS};
use list::{FEATURES, GUESTS, Guest};
use programs::Programs;
use qemu::Job;
use system::System;

/// A test with this word in its name runs as root, and every other as an ordinary user.
const AS_ROOT: &str = "as_root";

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The guests to boot; all by default
    #[arg(value_name = "NAME", value_parser = GUESTS.map(|guest| guest.name))]
    names: Vec<String>,
    /// Only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run this test program, such as one of tests/tests
    #[arg(long, value_name = "NAME", default_value = "guests")]
    test: String,
    /// Run a shell command in place of the tests. The tools are in PATH and the fixtures in
    /// $FIXTURES; what it writes to /out stays in target/guests/NAME
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["filter", "test"])]
    run: Option<String>,
    /// Run the command as root
    #[arg(long, requires = "run")]
    root: bool,
    /// Build only these tools
    #[arg(long, value_delimiter = ',', value_parser = TOOLS, default_values = TOOLS)]
    tools: Vec<String>,
    /// Take the tools from the tarballs in target/dist, in place of debug builds
    #[arg(long, conflicts_with = "tools")]
    dist: bool,
    /// Let the guest read this directory too
    #[arg(long, value_name = "DIR")]
    share: Vec<PathBuf>,
    /// End a guest after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    time_limit: u32,
    /// Only download what the guests need
    #[arg(long)]
    fetch: bool,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> anyhow::Result<()> {
    let mut failed = Vec::new();
    for guest in &GUESTS {
        if !options.names.is_empty() && !options.names.iter().any(|name| name == guest.name) {
            continue;
        }
        let system = System::fetch(shell, guest)?;
        let programs = Programs::new(shell, guest)?;
        if options.fetch {
            continue;
        }
        let job = prepare(shell, guest, &programs, options)?;
        println!("== guest {}", guest.name);
        let start = Instant::now();
        match qemu::run(shell, guest, &system, &job) {
            Ok(()) => println!("ok: guest {}, in {} s", guest.name, start.elapsed().as_secs()),
            Err(error) => {
                println!("FAILED: guest {}: {error}", guest.name);
                failed.push(guest.name);
            }
        }
    }
    ensure!(failed.is_empty(), "these guests failed: {}", failed.join(", "));
    Ok(())
}

fn prepare(
    shell: &Shell,
    guest: &Guest,
    programs: &Programs<'_>,
    options: &Options,
) -> anyhow::Result<Job> {
    let tools = if options.dist {
        let prefix = workspace::target().join("guests/unpacked").join(guest.name);
        dist::unpack(shell, guest.architecture.name(), &prefix)?;
        prefix.join("bin")
    } else {
        programs.build_tools(&options.tools)?
    };
    let tools = tools.display().to_string();
    let fixtures = programs.build_fixtures()?.display().to_string();
    let mut environment = String::new();
    for (variable, value) in [
        ("PATH", format!("{tools}:/usr/bin:/usr/sbin:/busybox")),
        ("FIXTURES", fixtures.clone()),
        ("PROFTALLY_GUEST", guest.name.to_owned()),
        ("PROFTALLY_TEST_FIXTURES", fixtures),
        ("PROFTALLY_TEST_TOOLS", tools),
    ] {
        writeln!(environment, "export {variable}={}", quote(&value))?;
    }

    let mut scripts = match &options.run {
        Some(command) => vec![(if options.root { "root" } else { "user" }, command.clone())],
        None => test_scripts(guest, &programs.build_test(&options.test)?, options),
    };
    for (_, script) in &mut scripts {
        script.insert_str(0, &environment);
    }
    let root = workspace::root();
    let mut shares = vec![workspace::target(), root.join("docs"), root.join("tests")];
    for directory in &options.share {
        shares.push(directory.canonicalize()?);
    }
    Ok(Job { scripts, shares, time_limit_seconds: options.time_limit })
}

/// A script for each user, which runs the tests that are meant for this guest and that user.
fn test_scripts(guest: &Guest, program: &str, options: &Options) -> Vec<(&'static str, String)> {
    let program = quote(program);
    let mut names = format!("{program} --list | sed -n 's/: test$//p'");
    for feature in FEATURES.iter().filter(|feature| !guest.features.contains(feature)) {
        names += &format!(" | grep -v {feature}");
    }
    if !guest.runs_general_tests {
        names += &format!(" | grep -E '^base::|{}'", guest.features.join("|"));
    }
    if let Some(filter) = &options.filter {
        names += &format!(" | grep -F -- {}", quote(filter));
    }
    // A failure is shown at once, since the time limit may end the guest before the last test.
    let run = format!("[ -z \"$names\" ] || {program} --test-threads=1 --nocapture --exact $names");
    vec![
        ("user", format!("{names} > /tmp/tests || {{ echo 'no test was chosen'; exit 1; }}")),
        ("user", format!("names=$(grep -v {AS_ROOT} /tmp/tests)\n{run}")),
        ("root", format!("names=$(grep {AS_ROOT} /tmp/tests)\n{run}")),
    ]
}

/// `text` as one word of a shell script.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

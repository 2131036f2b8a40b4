//! From the command line to the exit status.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fmt};

use clap::{Arg, ArgAction, ArgMatches, Command, Parser, value_parser};
use clap_complete::Shell;

use crate::output::unless_closed;
use crate::{Session, Suite, limits};

const USAGE: u8 = 2;

/// Parses a tool's arguments, runs it, and turns how it ended into the exit status.
/// `examples` opens `--help` and is the answer to an empty command line.
pub fn main<Arguments: Parser>(
    examples: &'static str,
    suite: Suite,
    run: impl FnOnce(&Arguments, &mut Session) -> anyhow::Result<()>,
) -> ExitCode {
    let mut command = with_self_description(Arguments::command()).before_help(examples);
    let name = command.get_name().to_owned();
    if env::args_os().len() <= 1 {
        let _ = write!(io::stderr(), "{}", first_steps(&name, examples));
        return USAGE.into();
    }
    let matches = command.get_matches_mut();
    limits::report_as_errors(&name);
    proftally_capture::install_shrink_guard();
    let mut session = Session::new(name, suite);
    let result =
        match (self_description(&mut command, &matches), Arguments::from_arg_matches(&matches)) {
            (Some(text), _) => unless_closed(io::stdout().write_all(&text)).map_err(Into::into),
            (None, Ok(arguments)) => run(&arguments, &mut session),
            (None, Err(error)) => error.exit(),
        };
    for error in &session.late_errors {
        session.say(format_args!("{error:#}"));
    }
    let Err(error) = result else { return session.status().into() };
    session.say(format_args!("{error:#}"));
    match error.downcast_ref::<proftally_record::Error>() {
        Some(error) => error.exit_status().into(),
        None if error.is::<Usage>() => USAGE.into(),
        None => session.failure_status().into(),
    }
}

/// An error in how the tool was called. It exits with status 2.
pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for Usage {}

fn first_steps(name: &str, examples: &str) -> String {
    let mut text = format!("{examples}\n\n");
    if Path::new("perf.data").exists() {
        text += &format!("There is a ./perf.data here; `{name} perf.data` reads it.\n");
    }
    text + &format!("`{name} --help` lists the options.\n")
}

fn with_self_description(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let option = |name: &'static str| Arg::new(name).long(name).exclusive(true).help_heading(None);
    let completions = option("completions").value_name("SHELL").value_parser(value_parser!(Shell));
    command
        .override_usage(format!(
            "{name} [OPTIONS] CAPTURE...\n       {name} [OPTIONS] -- COMMAND [ARG...]"
        ))
        .arg(option("man").action(ArgAction::SetTrue).help("Print the manual page"))
        .arg(completions.help("Print a shell's completion script"))
}

/// The completion script or the manual page, if one was asked for.
fn self_description(command: &mut Command, matches: &ArgMatches) -> Option<Vec<u8>> {
    let mut text: Vec<u8> = Vec::new();
    if let Some(&shell) = matches.get_one::<Shell>("completions") {
        let name = command.get_name().to_owned();
        clap_complete::generate(shell, command, name, &mut text);
    } else if matches.get_flag("man") {
        let examples = command.get_before_help()?.clone();
        clap_mangen::Man::new(command.clone().after_help(examples)).render(&mut text).ok()?;
    } else {
        return None;
    }
    Some(text)
}

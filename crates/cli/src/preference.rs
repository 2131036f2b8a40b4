//! The form of a report where neither `--format` nor an extension names one.

use std::env;
use std::io::{self, IsTerminal};

use clap::ValueEnum;

use crate::output::Place;
use crate::{Format, Output, usage};

const VARIABLE: &str = "PROFTALLY_FORMAT";
/// The variable serves all tools, so one that lacks a form carries on as if it were not set.
const FORMS_OF_STACKS: [&str; 6] = ["pprof", "legacy", "folded", "svg", "callgrind", "firefox"];

pub(crate) const HINT_ON_TEXT: &str =
    "a pipe gets the classic form; try --format text or PROFTALLY_FORMAT=text";

/// The value of `PROFTALLY_FORMAT`, unless it is unset or empty.
pub fn format_from_environment() -> Option<String> {
    let name = env::var_os(VARIABLE).filter(|name| !name.is_empty())?;
    Some(name.to_string_lossy().to_lowercase())
}

/// The form of a table that `PROFTALLY_FORMAT` names, if any.
pub(crate) fn format() -> anyhow::Result<Option<Format>> {
    let Some(name) = format_from_environment() else { return Ok(None) };
    if let Ok(format) = Format::from_str(&name, false) {
        return Ok(Some(format));
    }
    if FORMS_OF_STACKS.contains(&&*name) {
        return Ok(None);
    }
    let forms = Format::value_variants().iter().filter_map(Format::to_possible_value);
    let forms: Vec<String> = forms.map(|form| form.get_name().to_owned()).collect();
    Err(usage(format!("{VARIABLE}={name}: the forms are {}", forms.join(", "))))
}

pub(crate) fn for_output(output: &Output) -> Format {
    let suited = if output.is_terminal() { Format::Text } else { Format::Classic };
    format().ok().flatten().unwrap_or(suited)
}

/// Whether the report leaves by standard output while a person sees the messages.
pub(crate) fn is_piped_and_watched(output: &Output) -> bool {
    matches!(output.place(), Place::Stdout) && !output.is_terminal() && io::stderr().is_terminal()
}

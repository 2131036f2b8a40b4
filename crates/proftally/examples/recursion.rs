//! A sixth tool: which functions run under a recursion, and how deep does it go?
//!
//! Run it as `recursion CAPTURE...` or `recursion -- COMMAND...`.

use std::collections::HashMap;
use std::error::Error;
use std::process::ExitCode;
use std::{env, io};

use proftally::{Column, Entry, Format, Key, Kind, Profiler, Table};

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("recursion: {error}");
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let mut profiler = Profiler::new(Kind::Samples);
    let profile = match arguments.split_first() {
        Some((first, command)) if first == "--" => profiler.record(command)?,
        _ => profiler.read(&arguments)?,
    };
    for warning in profile.warnings() {
        eprintln!("recursion: warning: {warning}");
    }
    let columns = [Column::text("event"), Column::number("hits"), Column::number("depth")];
    let names = [Column::function("function"), Column::function("under")];
    let mut table = Table::new(columns.into_iter().chain(names));
    for series in profile.series() {
        let recursive = series.filter(|entry| deepest_recursion(entry).is_some());
        for group in recursive.group_by(&[Key::Function]) {
            let hits = group.series();
            if let Some((depth, under)) = hits.entries().filter_map(deepest_recursion).max() {
                let (event, function) = (series.name().into(), group.key()[0].clone());
                table.push([event, hits.count().into(), depth.into(), function, under.into()]);
            }
        }
    }
    table.write(Format::Text, io::stdout())?;
    Ok(ExitCode::from(profile.exit_status().unwrap_or(0)))
}

/// How often the most repeated function occurs in a stack, and its name.
fn deepest_recursion(entry: Entry<'_>) -> Option<(u64, &str)> {
    let mut depths = HashMap::new();
    for function in entry.frames().filter_map(|frame| frame.function) {
        *depths.entry(function).or_insert(0) += 1;
    }
    let repeated = depths.into_iter().filter(|&(_, depth)| depth > 1);
    repeated.map(|(function, depth)| (depth, function)).max()
}

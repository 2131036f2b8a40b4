//! Shows what each thread counted.

mod classic;
mod count;
mod keys;
mod page;
mod ratio;
mod report;
mod source;
mod tally;
mod text;
mod timeline;
mod values;

use std::process::ExitCode;

use clap::Parser;
use proftally_cli::{Format, Options, Session, TableOptions, usage};

use classic::Layout;
use keys::Keys;
use report::Presentation;
use source::Source;
use values::Selection;

const EXAMPLES: &str = "\
Examples:
  read-values -- ./app                                   count events in each of its threads
  read-values -e page-faults --by thread-name -- make    choose the events, and group the rows
  read-values perf.data                                  read a capture of `perf record -s`";

/// Shows what each thread counted
#[derive(Parser)]
#[command(version, mut_arg("by", |by| by.value_parser(keys::NAMES)))]
#[command(mut_arg("format", |format| format.default_value_if("raw", "true", "classic")))]
#[command(mut_arg("sort", |sort| sort.help("Rank the rows by this column, event or ratio")))]
struct Arguments {
    #[command(flatten)]
    shape: TableOptions,
    /// Add a column of one event's count for each of another's, as in instructions/cycles
    #[arg(long = "ratio", value_name = "EVENT/EVENT", value_parser = parse_ratio)]
    #[arg(help_heading = "Report")]
    ratios: Vec<String>,
    /// A line for each thread and event, as `perf report -T --pretty raw` has
    #[arg(long, help_heading = "Classic form")]
    raw: bool,
    /// Add each thread's name
    #[arg(long, help_heading = "Classic form")]
    names: bool,
    /// Add a line of totals
    #[arg(long, help_heading = "Classic form")]
    totals: bool,
    #[command(flatten)]
    options: Options,
    /// Do not trace the program, so that it can be debugged; its threads inherit their counters
    #[arg(long, help_heading = "Recording", hide_short_help = true)]
    no_ptrace: bool,
}

fn main() -> ExitCode {
    proftally_cli::main(EXAMPLES, proftally_suite::TOOLS, run)
}

fn run(arguments: &Arguments, session: &mut Session) -> anyhow::Result<()> {
    let Arguments { options, ratios, .. } = arguments;
    let output = session.report_output(options)?;
    let has_several_runs = options.has_several_runs();
    let presentation = Presentation {
        keys: Keys::new(&arguments.shape.by, has_several_runs),
        ratios,
        sort: arguments.shape.sort.as_deref(),
        layout: Layout {
            is_raw: arguments.raw,
            has_names: arguments.names,
            has_totals: arguments.totals,
        },
        has_several_runs,
    };
    let is_page = arguments.shape.format(&output) == Format::Html;
    let is_classic = arguments.shape.format(&output) == Format::Classic;
    let is_perfs_table = is_classic && !has_several_runs && presentation.is_perfs_table();
    if arguments.raw && !is_perfs_table {
        return Err(usage("--raw is a form of perf's table; `--format csv` has its rows and more"));
    }
    let why = "it is for perf's table, the classic form";
    session.warn_of_idle_flags(&[
        (arguments.names && !is_perfs_table, "--names", why),
        (
            arguments.no_ptrace && !options.is_live(),
            "--no-ptrace",
            "it is for a command or --attach",
        ),
        (
            options.interval.is_some() && !presentation.keys.time && !is_page,
            "--interval",
            "it is not by time",
        ),
        (arguments.totals && !is_perfs_table, "--totals", why),
        (
            !ratios.is_empty() && !options.baselines.is_empty(),
            "--ratio",
            "--baseline compares counts alone",
        ),
    ]);

    let mut shape = arguments.shape.clone();
    // An event's name is no column of the shared tables, so the presentation ranks by it.
    shape.sort.take_if(|name| !has_several_runs && !presentation.has_column(name));
    let selection =
        Selection { filter: &options.filter, keys: presentation.keys, events: options.events() };
    let no_ptrace = arguments.no_ptrace;
    let source = Source { options, selection, presentation: &presentation, no_ptrace, is_page };
    session.publish(options, &shape, &output, &source, &presentation)
}

fn parse_ratio(text: &str) -> Result<String, &'static str> {
    let is_ratio =
        text.trim_end_matches('/').split_once('/').is_some_and(|(first, _)| !first.is_empty());
    is_ratio.then(|| text.to_owned()).ok_or("expected two events, as in instructions/cycles")
}

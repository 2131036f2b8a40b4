//! Shows where the time went, by thread, image and function.

#[cfg_attr(not(feature = "disassembly"), path = "asm/absent.rs")]
mod asm;
mod call_graph;
mod classic;
mod report;
mod runtime_frames;
mod sites;
mod source;
mod timeline;
mod wall;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use proftally_cli::profiled::{
    DrillOptions, Keys, PageRequest, Plan, SamplingOptions, StackOptions, Stacks, Standouts,
    Timeline,
};
use proftally_cli::{Format, Options, Session, TableOptions};
use proftally_profile::Field;
use proftally_profile::export::Quantity;
use regex::Regex;

use report::Hits;

const EXAMPLES: &str = "\
Examples:
  hitprof -- ./app input.txt            run a program and show where its time went
  hitprof --wall -- ./app               it is slow, but the CPU is idle: show what it waits for
  hitprof --callers 'memcpy' perf.data  read a capture, and show who calls a function";

const KEYS: &[&str] = &[
    "function",
    "site",
    "image",
    "line",
    "symbol",
    "address",
    "thread",
    "process",
    "program",
    "thread-name",
    "state",
    "syscall",
    "resource",
    "time",
];

/// Shows where the time went, by thread, image and function
#[derive(Parser)]
#[command(version, mut_arg("by", |by| by.value_parser(KEYS.to_vec())))]
struct Arguments {
    #[command(flatten)]
    shape: TableOptions,
    /// Count each function and image once for every stack that passes through it
    #[arg(long, help_heading = "Report")]
    inclusive: bool,
    /// Charge the first frame that has a name, not the innermost address
    #[arg(long, conflicts_with = "inclusive", help_heading = "Report")]
    first_named: bool,
    /// The column that ranks the rows, and that trees, comparisons and pictures weigh by
    /// [default: weight]
    #[arg(long, value_name = "COLUMN", help_heading = "Report", hide_short_help = true)]
    value: Option<Value>,
    /// Report each thread on its own
    #[arg(long, conflicts_with_all = ["callers", "callees"], help_heading = "Report")]
    per_thread: bool,
    /// Report each process on its own
    #[arg(long, conflicts_with_all = ["per_thread", "callers", "callees"], help_heading = "Report")]
    per_process: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    stacks: StackOptions,
    #[command(flatten)]
    sampling: SamplingOptions,
    #[command(flatten)]
    drill: DrillOptions,
    /// List the source of matching functions, with the hits beside each line
    #[arg(long, value_name = "REGEX", help_heading = "Look closer")]
    #[arg(conflicts_with_all = ["callers", "callees", "by", "per_thread", "per_process"])]
    #[arg(conflicts_with_all = ["baselines", "repeat", "budgets"])]
    source: Option<Regex>,
    /// List the instructions of matching functions, with their hits and source lines
    #[arg(long, value_name = "REGEX", help_heading = "Look closer")]
    #[arg(conflicts_with_all = ["callers", "callees", "by", "per_thread", "per_process"])]
    #[arg(conflicts_with_all = ["baselines", "repeat", "budgets", "source", "first_named"])]
    #[arg(conflicts_with_all = ["value", "hide", "only_own", "collapse_recursion"])]
    asm: Option<Regex>,
    /// Also write each sample there as a Chrome trace event, for Perfetto
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baselines", "repeat"])]
    #[arg(help_heading = "Look closer")]
    timeline: Option<PathBuf>,
}

/// The aliases are the spellings of `pprof-write`.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Value {
    /// The number of samples
    #[value(alias = "count")]
    Hits,
    /// The sum of their periods
    Weight,
}

impl Arguments {
    /// The key that `--per-thread` or `--per-process` stands for.
    fn per(&self) -> Option<&'static str> {
        if self.per_thread {
            Some("thread")
        } else if self.per_process {
            Some("process")
        } else {
            None
        }
    }

    fn keys(&self) -> anyhow::Result<Keys> {
        let mut names = Vec::from_iter(self.per());
        names.extend(self.shape.by.iter().map(String::as_str));
        if self.shape.by.is_empty() {
            names.push(if self.source.is_some() { "line" } else { "function" });
        }
        Keys::new(&names, &[])
    }

    fn fits_classic(&self) -> bool {
        self.shape.by.iter().all(|key| key == "function")
            && self.shape.sort.is_none()
            && self.value.is_none()
            && self.source.is_none()
            && self.asm.is_none()
            && !self.drill.wants_tree()
            && !self.options.has_several_runs()
    }

    /// Whether the report is one that chooses its own rows.
    fn leaves_rows_open(&self) -> bool {
        self.shape.by.is_empty()
            && self.shape.sort.is_none()
            && self.per().is_none()
            && !(self.inclusive || self.first_named || self.drill.wants_tree())
    }

    /// Whether its text goes on from the hottest functions to the user's code that caused them.
    fn shows_sites(&self) -> bool {
        self.shape.by.is_empty()
            && self.shape.sort.is_none()
            && self.per().is_none()
            && !self.drill.wants_tree()
            && self.source.is_none()
            && self.asm.is_none()
            && self.options.every.is_none()
            && !self.options.has_several_runs()
    }

    fn weighs_by_hits(&self) -> bool {
        self.value == Some(Value::Hits)
    }

    /// Whether rows are ranked by what passes through them.
    fn ranks_inclusive(&self) -> bool {
        self.inclusive || self.shape.sort.as_ref().is_some_and(|it| it.starts_with("inclusive"))
    }
}

fn main() -> ExitCode {
    proftally_cli::main(EXAMPLES, proftally_suite::TOOLS, run)
}

fn run(arguments: &Arguments, session: &mut Session) -> anyhow::Result<()> {
    let Arguments { options, shape, .. } = arguments;
    arguments.stacks.protect(session);
    let output = session.report_output(options)?;
    let format = shape.format(&output);
    let hits =
        Hits::new(arguments, arguments.keys()?, format == Format::Text && arguments.asm.is_none());
    let has_sites = hits.keys.has(Field::Site)
        || format == Format::Html
        || format == Format::Text && arguments.shows_sites();
    let why = "it is not by site; --hide takes frames out, and --ignore drops stacks";
    session.warn_of_idle_flags(&[(arguments.drill.has_skip() && !has_sites, "--skip", why)]);
    let mut plan = Plan::sampling(options, &arguments.stacks, &arguments.sampling);
    plan.analyse = &|profile| proftally_locks::name_locks(profile, None);
    plan.keys = hits.keys.clone();
    if let Some(path) = &arguments.timeline {
        let output = session.output(path, options)?;
        plan.timeline = Some(Timeline { output, describe: timeline::describe });
    }
    let is_wall_text =
        arguments.sampling.wall && !shape.names_format() && format == Format::Classic;
    if format == Format::Text || is_wall_text {
        plan.standouts = Some(Standouts { screen: output.screen(), screening: &wall::drop_idle });
        // The lines of waits, and the functions that were inlined around them.
        plan.lines |= arguments.sampling.wall;
    }
    let is_plain_classic = format == Format::Classic && arguments.fits_classic();
    plan.for_people = shape.is_for_people(&output)
        || !shape.names_format()
            && format == Format::Classic
            && (is_wall_text || !is_plain_classic);
    plan.names_stripped = hits.keys.has(Field::Site) && !options.has_several_runs();
    plan.roots = arguments.drill.root_pattern();
    plan.is_by_function = arguments.source.is_some()
        || shape.by.iter().any(|key| ["function", "line"].contains(&key.as_str()));
    // The user's code is told by its files, and may be inlined into a library's.
    plan.own_lines = has_sites || hits.leaves_out_runtime();
    plan.hints_at_lines = has_sites && shape.by.is_empty() && !arguments.sampling.wall;
    plan.stacks = if arguments.ranks_inclusive() || arguments.drill.wants_tree() {
        Stacks::Required
    } else if is_plain_classic
        && !arguments.sampling.wall
        && !arguments.first_named
        && plan.timeline.is_none()
    {
        Stacks::Unused
    } else {
        Stacks::Welcome
    };
    if let Some(pattern) = &arguments.asm {
        if format == Format::Html {
            return Err(proftally_cli::usage("a page shows no instructions, so it takes no --asm"));
        }
        (plan.lines, plan.for_people, plan.standouts) = (true, false, None);
        let listing = asm::reporter(arguments, pattern, &hits)?;
        return session.publish(options, shape, &output, &plan, &*listing);
    }
    plan.takes_call_graph = !arguments.drill.wants_tree();
    if format == Format::Html {
        let quantity = arguments.weighs_by_hits().then_some(Quantity::Count);
        let mut request = PageRequest::new(shape, &arguments.drill, quantity);
        request.source = arguments.source.as_ref();
        request.starts_with_report |= !arguments.leaves_rows_open();
        plan.make_page(request);
    }
    session.publish(options, shape, &output, &plan, &hits)
}

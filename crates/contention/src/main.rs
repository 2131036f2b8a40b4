//! Shows who waited on which lock, and for how long.

mod aliases;
mod classic;
mod elsewhere;
mod keys;
mod open_waits;
mod report;
mod stuck;
mod timeline;
mod value;
mod verdict;
mod waits;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use clap::Parser;
use proftally_capture::{Kind, Metric};
use proftally_cli::profiled::{
    DrillOptions, EarlyEnd, Keys, PageRequest, Plan, StackOptions, Stacks, Standouts, Timeline,
};
use proftally_cli::{Format, Options, Session, TableOptions, usage};
use proftally_profile::Profile;
use proftally_record::{waits, waits_from_outside};

use aliases::Aliases;
use report::Waits;
use value::Value;

const EXAMPLES: &str = "\
Examples:
  contention -- ./server                  run a program and show which locks it waited on
  contention --by object,holder -- ./app  show which function held each lock meanwhile
  contention --attach 4711                show what a running or stuck process waits for";

const KEYS: [&str; 9] = [
    "object",
    "thread",
    "process",
    "site",
    "holder",
    "object-site",
    "program",
    "thread-name",
    "time",
];

/// Shows who waited on which lock, and for how long
#[derive(Parser)]
#[command(version, mut_arg("by", |by| by.value_parser(KEYS)))]
struct Arguments {
    #[command(flatten)]
    shape: TableOptions,
    /// Also report each pair of a thread and an object
    #[arg(long, conflicts_with_all = ["by", "callers", "callees"], help_heading = "Report")]
    pairs: bool,
    /// Name objects and threads from this file, with ADDRESS NAME on each line
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    aliases: Option<PathBuf>,
    /// Also measure how often and how long locks were held
    #[arg(long, conflicts_with = "time", help_heading = "Report")]
    hold_times: bool,
    /// The column that ranks the rows, and that trees, comparisons and pictures weigh by
    #[arg(long, value_name = "COLUMN", help_heading = "Report", hide_short_help = true)]
    value: Option<Value>,
    #[command(flatten)]
    options: Options,
    /// Load nothing into the command, and estimate: also sees OpenMP, malloc and stdio
    #[arg(long, conflicts_with_all = ["hold_times", "timeline"], help_heading = "Recording")]
    outside: bool,
    #[command(flatten)]
    stacks: StackOptions,
    #[command(flatten)]
    drill: DrillOptions,
    /// Also write each wait there as a Chrome trace event, for Perfetto
    #[arg(long, value_name = "FILE", conflicts_with_all = ["baselines", "repeat"])]
    #[arg(help_heading = "Look closer")]
    timeline: Option<PathBuf>,
}

impl Arguments {
    /// The keys that were asked for. Without any, the capture decides.
    fn keys(&self) -> anyhow::Result<Keys> {
        if self.pairs { keys::named(&["thread", "object"]) } else { keys::named(&self.shape.by) }
    }

    /// Whether holds are measured and have columns.
    fn has_holds(&self) -> bool {
        self.hold_times || self.value.is_some_and(Value::needs_holds)
    }

    /// Refuses what the capture cannot tell, and warns of what the table does not show.
    fn check(&self, profile: &Profile, is_text: bool, session: &mut Session) -> anyhow::Result<()> {
        if profile.series().len() > 1 {
            bail!("these captures hold different sorts of waits; choose one with --event");
        }
        if let Some(value) = self.value {
            value.check(profile)?;
        }
        let has_waits = profile.entries().next().is_some();
        for (key, label) in
            [("object", "object"), ("object-site", "object_site"), ("holder", "holder")]
        {
            if has_waits
                && self.shape.by.iter().any(|it| it == key)
                && !waits::has_label(profile, label)
            {
                session.warn(format!("no wait in this capture has a known {key}"));
            }
        }
        if self.hold_times && !profile.series().iter().all(|it| it.metrics.contains(&Metric::Holds))
        {
            session.warn(if profile.has_waits_from_outside() {
                "hold times cannot be seen from outside a program"
            } else {
                "a capture has no hold times; `contention --hold-times -- COMMAND` records them"
            });
        }
        // The text form has a list of its own.
        if !is_text && let Some(still_open) = open_waits::summary(profile) {
            session.warn(still_open);
        }
        if !is_text && let Some(elsewhere) = elsewhere::measured(profile) {
            session.say_once(&elsewhere);
        }
        for deadlock in open_waits::deadlocks(profile) {
            session.warn(deadlock);
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    proftally_cli::main(EXAMPLES, proftally_suite::TOOLS, run)
}

fn run(arguments: &Arguments, session: &mut Session) -> anyhow::Result<()> {
    let Arguments { options, shape, stacks, .. } = arguments;
    if let Some(file) = &arguments.aliases {
        session.protect(file);
    }
    arguments.stacks.protect(session);
    let output = session.report_output(options)?;
    let is_idle =
        arguments.hold_times && !options.baselines.is_empty() && arguments.value.is_none();
    if arguments.has_holds() && options.filter.has_window() {
        return Err(usage("hold times describe the whole run, so they take no --time"));
    }
    session.warn_of_idle_flags(&[
        (is_idle, "--hold-times", "--baseline compares waits, or what --value names"),
        (arguments.outside && !options.is_live(), "--outside", "nothing is recorded"),
    ]);
    let is_text = shape.format(&output) == Format::Text && !options.has_several_runs();
    let aliases = arguments.aliases.as_deref().map(Aliases::read).transpose()?;
    let prepare = |profile: &mut Profile, session: &mut Session| {
        if let Some(aliases) = &aliases
            && let Some(unused) = aliases.apply(profile)
        {
            session.warn(unused);
        }
    };
    let check =
        |profile: &Profile, session: &mut Session| arguments.check(profile, is_text, session);
    let skip = |function: &str| arguments.drill.skips(function);
    let recorder = if arguments.outside { waits_from_outside } else { waits };
    let mut plan = Plan::new(options, stacks, Kind::Waits, &recorder);
    plan.keys = arguments.keys()?;
    // Stacks name the objects and tell what a futex is for.
    plan.stacks = if arguments.drill.wants_tree() { Stacks::Required } else { Stacks::Welcome };
    plan.lines = true;
    plan.standouts =
        is_text.then(|| Standouts { screen: output.screen(), screening: &waits::drop_idle });
    plan.shows_threads = shape.format(&output) == Format::Classic || aliases.is_some();
    // Without keys it has a row for each lock, but a person needs none for each process.
    plan.shows_processes = plan.keys.fields().is_empty() && !is_text;
    plan.holds = arguments.has_holds();
    plan.for_people = shape.is_for_people(&output)
        || !shape.names_format()
            && shape.format(&output) == Format::Classic
            && arguments.drill.wants_tree();
    plan.roots = arguments.drill.root_pattern();
    plan.prepare = &prepare;
    plan.check = &check;
    plan.early_end = Some(EarlyEnd { within: stuck::PATIENCE, reason: stuck::reason });
    let name_locks = |profile: Profile| proftally_locks::name_locks(profile, Some(&skip));
    plan.analyse = &name_locks;
    if let Some(path) = &arguments.timeline {
        let output = session.output(path, options)?;
        plan.timeline = Some(Timeline { output, describe: timeline::describe });
    }
    if shape.format(&output) == Format::Html {
        // A page starts with the blocked time anyway.
        let quantity = arguments.value.filter(|&it| it != Value::BlockedNs).map(Value::quantity);
        let mut request = PageRequest::new(shape, &arguments.drill, quantity);
        request.starts_with_report |= arguments.pairs;
        plan.make_page(request);
    }
    session.publish(options, shape, &output, &plan, &Waits::new(arguments, plan.keys.clone())?)
}

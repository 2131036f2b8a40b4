//! Shows which sizes are allocated, how often, and from where.

mod classic;
mod errors;
mod growth;
mod question;
mod recording;
mod report;
mod resident;
mod value;
mod waste;

use std::process::ExitCode;

use anyhow::bail;
use clap::{Parser, value_parser};
use proftally_capture::{Kind, Metric, Needs, Sink};
use proftally_cli::profiled::{DrillOptions, Key, Keys, PageRequest, Plan, StackOptions, Stacks};
use proftally_cli::{Format, Options, Session, TableOptions, usage};
use proftally_profile::{Field, Profile};
use proftally_record::Run;
use proftally_table::{Column, Content};

use question::{LiveOptions, Question};
use recording::RecordingOptions;
use report::Allocations;
use value::Value;
use waste::WasteOptions;

const EXAMPLES: &str = "\
Examples:
  alloc-sizes --by size,site -- ./app input.txt    run a program, and show who allocates each size
  alloc-sizes --growth --duration 1m --attach PID  find what leaks in a running process
  alloc-sizes --frees --by site heaptrack.app.zst  read a capture, with peak and leaked bytes";

const KEYS: [&str; 9] =
    ["size", "bucket", "site", "allocator", "thread", "process", "program", "thread-name", "time"];

/// Shows which sizes are allocated, how often, and from where
#[derive(Parser)]
#[command(version, mut_arg("by", |by| by.value_parser(KEYS)))]
struct Arguments {
    #[command(flatten)]
    shape: TableOptions,
    /// Split each doubling of size into N buckets; without --by, report by bucket
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(help_heading = "Report")]
    buckets: Option<u32>,
    /// Follow frees too, for peak and leaked bytes and short-lived blocks
    #[arg(long, conflicts_with = "time", help_heading = "Report")]
    frees: bool,
    #[command(flatten)]
    live: LiveOptions,
    #[command(flatten)]
    waste: WasteOptions,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    recording: RecordingOptions,
    #[command(flatten)]
    stacks: StackOptions,
    #[command(flatten)]
    drill: DrillOptions,
}

impl Arguments {
    fn keys(&self) -> anyhow::Result<Keys> {
        let buckets = self.buckets.unwrap_or(1);
        let column = |name| Column::key(name, Content::Count);
        let bounds = [
            (Field::MinSize(buckets), column("min_size")),
            (Field::MaxSize(buckets), column("max_size")),
        ];
        let own = [
            Key::new("size", [(Field::Size, column("alloc_size"))]),
            Key::new("bucket", bounds),
            Key::new("allocator", [(Field::Allocator, Column::key("allocator", Content::Text))]),
        ];
        if self.drill.wants_tree() {
            Ok(Keys::default())
        } else if !self.shape.by.is_empty() {
            Keys::new(&self.shape.by, &own)
        } else if self.buckets.is_some() {
            Keys::new(&["bucket"], &own)
        } else if self.live.asks_growth()
            || !(self.shape.budgets.is_empty() || self.stacks.no_stacks)
        {
            Keys::new(&["site"], &own)
        } else {
            Keys::new(&["size"], &own)
        }
    }

    /// The values that budgets name. Each is followed and gets a column, as that of `--value` does.
    fn budgeted_values(&self) -> impl Iterator<Item = Value> {
        self.shape.budgets.iter().filter_map(|budget| Value::named(budget.name()))
    }

    fn check(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<()> {
        if profile.series().len() > 1 {
            bail!("a capture of all allocations cannot be merged with one of those still in use");
        }
        let columns = [
            ("peak_bytes", Metric::PeakBytes),
            ("leaked_bytes", Metric::LiveBytes),
            ("n_temporary", Metric::Temporary),
        ];
        let mut lacking = Vec::new();
        for (column, metric) in columns {
            if profile.series().iter().any(|series| !series.metrics.contains(&metric)) {
                lacking.push(column);
            }
        }
        if self.frees && !lacking.is_empty() {
            let why = "the capture does not keep it, or several peaks or periods were merged";
            session.warn(format!("{} left empty: {why}", lacking.join(", ")));
        }
        self.waste.warn_of_empty_columns(profile, session);
        Ok(())
    }
}

fn main() -> ExitCode {
    proftally_cli::main(EXAMPLES, proftally_suite::TOOLS, run)
}

fn run(arguments: &Arguments, session: &mut Session) -> anyhow::Result<()> {
    let Arguments { options, shape, stacks, .. } = arguments;
    arguments.stacks.protect(session);
    let output = session.report_output(options)?;
    let format = shape.format(&output);
    let mut question = arguments.live.question(options, arguments.drill.wants_tree())?;
    if !question.growth && !shape.has_fail_above() {
        question.value = question.value.or(arguments.budgeted_values().next());
    }
    let is_text = matches!(format, Format::Text | Format::Html)
        || format == Format::Classic && question.growth;
    let allocations = Allocations { arguments, keys: arguments.keys()?, is_text, question };
    let (keys, compares) = (&allocations.keys, !options.baselines.is_empty());
    // Each budget asks about its own value.
    let mut questions = vec![question];
    questions
        .extend(arguments.budgeted_values().map(|it| Question { value: Some(it), ..question }));
    for question in &questions {
        question.check_times(options.filter.has_window(), keys.has(Field::Start))?;
    }
    let budgets = |test: fn(Value) -> bool| arguments.budgeted_values().any(test);
    let counts_earlier = questions.iter().any(|question| question.follows_earlier());
    if options.starts_late() && counts_earlier && budgets(|it| it.needs_frees() && !it.is_live()) {
        return Err(usage(
            "live bytes count the blocks from before the recording, which would change the other \
             budgets' values; judge them in separate runs",
        ));
    }
    if arguments.frees && keys.has(Field::Start) {
        return Err(usage("--frees describes the whole run; --growth has the heap by time"));
    }
    let by_bucket = keys.fields().iter().any(|field| matches!(field, Field::MinSize(_)));
    session.warn_of_idle_flags(&[
        (arguments.buckets.is_some() && !by_bucket, "--buckets", "it is not by bucket"),
        (arguments.drill.has_skip() && !keys.has(Field::Site), "--skip", "it is not by site"),
        (
            arguments.frees && compares && question.value.is_none(),
            "--frees",
            "--baseline compares total_alloc, or what --value names",
        ),
    ]);
    let check = |profile: &Profile, session: &mut Session| {
        questions.iter().try_for_each(|question| question.check(profile))?;
        arguments.check(profile, session)
    };
    let mut heap = arguments.recording.heap(options)?;
    // Beside the cost of a stack, asking for a block's size is small.
    heap.asks_sizes = arguments.waste.is_wanted() || allocations.remarks_on_waste();
    heap.follows_earlier = counts_earlier;
    let has_summary = match format {
        Format::Text | Format::Json | Format::Html => true,
        Format::Classic => !allocations.asks_only_for_classic(),
        _ => false,
    };
    heap.splits_resident = has_summary && !options.has_several_runs();
    let record = |run: &Run, needs: &Needs, sink: &mut dyn Sink| {
        let mut run = run.clone();
        run.heap = heap;
        proftally_record::allocations(&run, needs, sink)
    };
    let mut plan = Plan::new(options, stacks, Kind::Allocations, &record);
    plan.keys = allocations.keys.clone();
    plan.frees = arguments.frees || questions.iter().any(|question| question.needs_frees());
    plan.growth = question.growth;
    plan.for_people = shape.is_for_people(&output)
        || !shape.names_format()
            && format == Format::Classic
            && !allocations.asks_only_for_classic();
    plan.roots = arguments.drill.root_pattern();
    plan.check = &check;
    if arguments.drill.wants_tree() {
        plan.stacks = Stacks::Required;
    }
    if format == Format::Html {
        let value = question.value.or(question.growth.then_some(Value::LiveBytes));
        let mut request = PageRequest::new(shape, &arguments.drill, value.map(Value::quantity));
        request.starts_with_report |= question.growth;
        plan.make_page(request);
    }
    session.publish(options, &ranked_shape(arguments, question), &output, &plan, &allocations)
}

/// `--value` ranks a plain table, as `--sort` would.
fn ranked_shape(arguments: &Arguments, question: Question) -> TableOptions {
    let mut shape = arguments.shape.clone();
    let is_plain = !arguments.drill.wants_tree()
        && !arguments.options.has_several_runs()
        && !shape.by.iter().any(|key| key == "time");
    match (shape.sort.as_deref(), question.value) {
        // Text once had this heading, and `--sort` takes headings.
        (Some("leaked"), _) => shape.sort = Some("leaked_bytes".into()),
        (None, Some(value)) if is_plain => shape.sort = Some(value.name().into()),
        _ => {}
    }
    shape
}

//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use proftally_capture::Metric;
use proftally_cli::profiled::{SamplingOptions, StackOptions};
use proftally_cli::{Options, usage};
use proftally_profile::export::{Quantity, Root, View};

use crate::format::Format;

pub(crate) const ONE_BASELINE: &str =
    "a flame graph compares with one --baseline; merge several first";

/// Writes the call stacks of any capture for pprof, flame graphs and other viewers
#[derive(Parser)]
#[command(name = "pprof-write", version)]
#[command(mut_arg("baselines", |it| it.help("Colour a flame graph by the change since this capture")))]
#[command(mut_arg("repeat", |it| it.hide(true)))]
pub(crate) struct Arguments {
    /// What to write [default: by the output's extension, else pprof]
    #[arg(long, help_heading = "Report")]
    format: Option<Format>,
    #[command(flatten)]
    pub(crate) options: Options,
    /// In text: only the N most frequent backtraces of each event; 0 is all
    #[arg(long, value_name = "N", help_heading = "Report")]
    pub(crate) top: Option<usize>,
    /// In folded, svg and html: what a stack's width is [default: weight, but count for folded samples and calls]
    #[arg(long, help_heading = "Report")]
    value: Option<Value>,
    /// In folded and svg: start each stack with these
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', help_heading = "Report")]
    by: Vec<Key>,
    /// In svg, html and firefox: the heading [default: the captures' names]
    #[arg(long, value_name = "TEXT", help_heading = "Report")]
    title: Option<String>,
    #[command(flatten)]
    pub(crate) stacks: StackOptions,
    #[command(flatten)]
    pub(crate) sampling: SamplingOptions,

    /// A capture to read
    #[arg(short, long, value_name = "CAPTURE", help_heading = "As perf_to_profile")]
    #[arg(conflicts_with_all = ["command", "attach"])]
    pub(crate) input: Option<PathBuf>,
    /// Write into the output if it is an empty file, which pprof may hold open
    #[arg(short, long, help_heading = "As perf_to_profile")]
    pub(crate) force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Value {
    /// Samples, allocations, waits or calls
    #[value(aliases = ["hits", "n_allocs", "waits"])]
    Count,
    /// Their periods, bytes or nanoseconds
    #[value(aliases = ["total_alloc", "wait_ns"])]
    Weight,
    /// Bytes in use at the end, or at the end of --time
    #[value(alias = "live_bytes")]
    LiveBytes,
    /// Their blocks
    #[value(alias = "live_blocks")]
    LiveBlocks,
    /// Bytes held when the heap was largest
    #[value(alias = "peak_bytes")]
    PeakBytes,
    /// Bytes not freed at the end
    #[value(alias = "leaked_bytes")]
    LeakedBytes,
    /// Blocks freed at once
    #[value(alias = "n_temporary")]
    Temporary,
    /// Nanoseconds that locks were held
    #[value(alias = "hold_ns")]
    HoldTime,
}

#[derive(Clone, Copy, ValueEnum)]
enum Key {
    Process,
    Thread,
    Program,
    ThreadName,
    State,
    Syscall,
    Resource,
    Time,
}

impl Arguments {
    /// The format, if the other flags suit it.
    pub(crate) fn format(&self) -> anyhow::Result<Format> {
        let format = match (self.format, &self.options.output) {
            (Some(format), _) => format,
            // perf_to_profile writes a profile whatever the output is called.
            (None, Some(path)) if self.input.is_some() => Format::of(path).unwrap_or(Format::Pprof),
            (None, Some(path)) if path.extension().is_some() => {
                Format::of(path).or_else(Format::preferred).ok_or_else(|| {
                    let advice = "end it in .pb.gz, .legacy, .txt, .folded, .svg, .html or \
                                  .callgrind, or give --format, such as --format firefox";
                    usage(format!("{}: unknown extension; {advice}", path.display()))
                })?
            }
            (None, _) => Format::preferred().unwrap_or(Format::Pprof),
        };
        let is_picture = matches!(format, Format::Svg | Format::Html);
        let is_flame = matches!(format, Format::Svg | Format::Folded);
        let baselines = self.options.baselines.len();
        let is_by_time = self.by.iter().any(|key| matches!(key, Key::Time));
        let has_metric = self.view().quantity.and_then(Quantity::metric).is_some();
        let is_of_whole_run = self.view().quantity.is_some_and(Quantity::is_of_whole_run);
        let misfits = [
            (self.top.is_some() && format != Format::Text, "--top is for --format text"),
            (
                self.value.is_some() && !is_flame && !is_picture,
                "--value is for --format folded, svg and html",
            ),
            (!self.by.is_empty() && !is_flame, "--by is for --format folded and svg"),
            (is_by_time && has_metric, "--by time divides counts and weights, not this --value"),
            (
                is_of_whole_run && self.options.filter.has_window(),
                "this --value describes the whole run; live-bytes takes --time",
            ),
            (
                self.title.is_some() && !is_picture && format != Format::Firefox,
                "--title is for --format svg, html and firefox",
            ),
            (baselines > 0 && !is_picture, "--baseline is for --format svg and html"),
            (baselines > 1, ONE_BASELINE),
            (self.options.runs() > 1, "--repeat is for reports of medians; this writes one run"),
        ];
        for (is_misfit, why) in misfits {
            if is_misfit {
                return Err(usage(why));
            }
        }
        Ok(format)
    }

    pub(crate) fn view(&self) -> View {
        let mut view = View::default();
        view.inline = self.stacks.inline;
        view.quantity = self.value.map(|value| match value {
            Value::Count => Quantity::Count,
            Value::Weight => Quantity::Weight,
            Value::LiveBytes => Quantity::LiveBytes,
            Value::LiveBlocks => Quantity::LiveBlocks,
            Value::PeakBytes => Quantity::Metric(Metric::PeakBytes),
            Value::LeakedBytes => Quantity::Metric(Metric::LiveBytes),
            Value::Temporary => Quantity::Metric(Metric::Temporary),
            Value::HoldTime => Quantity::Metric(Metric::HoldTime),
        });
        view.roots.extend(self.by.iter().map(|key| match key {
            Key::Process => Root::Process,
            Key::Thread => Root::Thread,
            Key::Program => Root::Program,
            Key::ThreadName => Root::ThreadName,
            Key::State => Root::State,
            Key::Syscall => Root::Label("syscall"),
            Key::Resource => Root::Label("resource"),
            Key::Time => Root::Time,
        }));
        view
    }

    /// The names given to `--by`.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.by.iter().filter_map(Key::to_possible_value).map(|it| it.get_name().into()).collect()
    }

    pub(crate) fn title(&self, options: &Options) -> String {
        self.title.clone().or_else(|| options.title()).unwrap_or_else(|| "Flame graph".into())
    }
}

//! Writes the call stacks of any capture in a form that a viewer opens.

mod arguments;
mod format;

use std::fs::{self, File};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use arguments::{Arguments, ONE_BASELINE};
use format::Format;
use proftally_capture::{Kind, Metric};
use proftally_cli::profiled::{Keys, PageRequest, Plan, Stacks, counterpart};
use proftally_cli::{Options, Output, Session, usage};
use proftally_profile::export::{self, Quantity, View};
use proftally_profile::{Profile, Selection};

const EXAMPLES: &str = "\
Examples:
  pprof-write perf.data -o cpu.pb.gz        a profile for pprof that needs no binaries
  pprof-write perf.data -o flame.svg        a flame graph for a browser
  pprof-write -o report.html -- ./program   record a command, and make a page to explore it";

fn main() -> ExitCode {
    proftally_cli::main(EXAMPLES, proftally_suite::TOOLS, run)
}

fn run(arguments: &Arguments, session: &mut Session) -> anyhow::Result<()> {
    let mut options = arguments.options.clone();
    options.captures.extend(arguments.input.clone());
    let format = arguments.format()?;
    arguments.stacks.protect(session);
    let output = session.report_output(&options)?;
    check_destination(format, &options, &output)?;

    let view = arguments.view();
    let mut plan = Plan::sampling(&options, &arguments.stacks, &arguments.sampling);
    if !arguments.sampling.wall {
        plan.kinds.extend([Kind::Allocations, Kind::Waits, Kind::Calls]);
    }
    plan.keys = Keys::new(&arguments.keys(), &[])?;
    plan.stacks = Stacks::Welcome;
    plan.analyse = &|profile| proftally_locks::name_locks(profile, None);
    plan.lines =
        matches!(format, Format::Pprof | Format::Text | Format::Callgrind | Format::Firefox);
    // A profile's peak and leaks say nothing about a part of the time.
    plan.frees = format == Format::Pprof && !options.filter.has_window()
        || view.quantity.and_then(Quantity::metric).is_some();
    plan.writes_profile = format == Format::Pprof;
    match format {
        Format::Text => plan.inline = true,
        Format::Pprof | Format::Legacy => plan.inline = false,
        Format::Svg => plan.for_people = true,
        Format::Html => {
            plan.make_page(PageRequest { quantity: view.quantity, ..Default::default() })
        }
        Format::Firefox => {
            (plan.inline, plan.shows_threads) = (true, true);
            (plan.welcomes_times, plan.welcomes_moments) = (true, true);
        }
        Format::Folded | Format::Callgrind => {}
    }
    let write =
        |run: &Profile, baseline: Option<&Profile>, output: &Output, session: &mut Session| {
            if format == Format::Html {
                return write_page(run, baseline, &plan, arguments, &options, output, session);
            }
            write(run, baseline, arguments, &options, output, session)
        };
    if options.every.is_some() {
        let write_period = |profile: &Profile, output: &Output, session: &mut Session| {
            write(profile, None, output, session)
        };
        return session.report_periods(&options, &plan, &output, format.form(), write_period);
    }
    // The process ends after this, and freeing a large profile piece by piece only delays that.
    let runs = ManuallyDrop::new(session.load(&options, &plan)?);
    if runs.baselines.len() > 1 {
        return Err(usage(ONE_BASELINE));
    }
    if runs.current.len() > 1 {
        return Err(usage("a flame graph shows one run; merge those of the folder first"));
    }
    write(&runs.current[0], runs.baselines.first(), &output, session)
}

fn write_page(
    run: &Profile,
    baseline: Option<&Profile>,
    plan: &Plan<'_>,
    arguments: &Arguments,
    options: &Options,
    output: &Output,
    session: &mut Session,
) -> anyhow::Result<()> {
    let (mut run, view) = (run.clone(), arguments.view());
    drop_idle_series(&mut run);
    let selection = select(&run, Format::Html, &view, session)?;
    baseline.map(|baseline| comparable(baseline, &selection, &view)).transpose()?;
    let mut page = session.page(options, plan, &run, baseline)?;
    page.title = arguments.title(options);
    output.write(session.pid(), |out| session.write_page(page, &[], out))
}

fn write(
    profile: &Profile,
    baseline: Option<&Profile>,
    arguments: &Arguments,
    options: &Options,
    output: &Output,
    session: &mut Session,
) -> anyhow::Result<()> {
    let (format, view) = (arguments.format()?, arguments.view());
    // One time step takes back the blocks that another brought.
    let has_metric = view.quantity.and_then(Quantity::metric).is_some();
    let joined = |it: &Profile| if has_metric { it.without_steps() } else { it.clone() };
    let (mut profile, baseline) = (joined(profile), baseline.map(joined));
    drop_idle_series(&mut profile);
    let profile = &profile;
    let selection = select(profile, format, &view, session)?;
    let baseline = baseline.as_ref().map(|it| comparable(it, &selection, &view)).transpose()?;
    if format == Format::Legacy {
        export::legacy(&selection, &mut io::sink())
            .map_err(|cause| anyhow::anyhow!("{cause}; use --format pprof"))?;
    }
    let title = arguments.title(options);
    let is_gzipped =
        options.output.as_ref().is_some_and(|it| it.extension() == Some("gz".as_ref()));
    let content = |out: &mut dyn Write| match format {
        Format::Pprof => export::pprof(profile, out),
        Format::Legacy => export::legacy(&selection, out),
        Format::Text => export::text(profile, arguments.top.filter(|&top| top > 0), out),
        Format::Folded => export::folded(&selection, &view, out),
        Format::Svg => export::svg(&selection, baseline.as_ref(), &view, &title, out),
        Format::Firefox => export::firefox(&selection, &title, is_gzipped, out),
        Format::Html => unreachable!("a page has a writer of its own"),
        Format::Callgrind => export::callgrind(&selection, &view, out),
    };
    match output.path().filter(|path| arguments.force && is_empty_file(path)) {
        Some(path) => fill(path, content),
        None if options.is_live() && format.is_binary() => {
            output.write_recording(session.pid(), profile, content)
        }
        None => output.write(session.pid(), content),
    }
}

fn check_destination(format: Format, options: &Options, output: &Output) -> anyhow::Result<()> {
    let advice = "name a file with -o, or choose --format text";
    if format == Format::Html {
        output.check_takes_page()
    } else if !format.is_binary() {
        Ok(())
    } else if options.is_live() && options.output.is_none() {
        Err(usage(format!("a binary profile cannot share the command's output; {advice}")))
    } else if output.is_terminal() {
        Err(usage(format!("a binary profile is not written to a terminal; {advice}")))
    } else {
        Ok(())
    }
}

/// perf adds events that never fire, which would cost the real one its conventional names.
fn drop_idle_series(profile: &mut Profile) {
    let mut is_used: Vec<bool> =
        (0..profile.series().len()).map(|series| profile.lost(series, |_| true) > 0).collect();
    for entry in profile.entries() {
        is_used[entry.series()] = true;
    }
    if is_used.contains(&true) && is_used.contains(&false) {
        *profile = profile.with_series(|series| is_used[series]);
    }
}

/// The series for a format that holds only one.
fn select<'a>(
    profile: &'a Profile,
    format: Format,
    view: &View,
    session: &mut Session,
) -> anyhow::Result<Selection<'a>> {
    let selection = profile.select(export::main_series(profile).context("there are no stacks")?);
    let series = selection.series();
    if profile.series().len() > 1 && !format.holds_all_events() {
        let names: Vec<&str> = profile.series().iter().map(|series| &*series.name).collect();
        session.warn(format!(
            "this format holds one event, so only {} is written; -e chooses among {}",
            series.name,
            names.join(", ")
        ));
    }
    if !series.has_stacks && series.kind == Kind::Samples {
        let is_graph = series.metrics.contains(&Metric::InclusiveWeight);
        let recorder =
            if is_graph { "callgrind's --separate-callers=100" } else { "`perf record -g`" };
        session.warn(format!("the samples have no callers; {recorder} takes them"));
    }
    if let Some(open @ 1..) =
        selection.metric(Metric::OpenWaits).filter(|_| format != Format::Pprof)
    {
        session.warn(format!(
            "waits still open at the end are left out: {open}; contention lists them"
        ));
    }
    if format == Format::Firefox && !series.has_times {
        session.warn("the capture has no times, so the viewer shows all of it at time 0");
    }
    let writes_counts = matches!(format, Format::Legacy | Format::Folded)
        && view.quantity.is_none()
        && view.quantity(&selection) == Quantity::Count;
    if writes_counts && series.kind == Kind::Samples && has_uneven_periods(&selection) {
        let remedy = if format == Format::Folded { "--value weight" } else { "--format pprof" };
        session.warn(format!(
            "the samples' periods differ, so their counts are out of proportion; {remedy} keeps the periods"
        ));
    }
    check_quantity(&selection, view)?;
    Ok(selection)
}

/// Whether over 2% of the weight lies on other stacks than the counts would say.
fn has_uneven_periods(selection: &Selection<'_>) -> bool {
    let (count, weight) = (selection.count() as f64, selection.weight() as f64);
    let gaps =
        selection.entries().map(|it| it.weight() as f64 / weight - it.count() as f64 / count);
    gaps.filter(|&gap| gap > 0.0).sum::<f64>() > 0.02
}

fn comparable<'a>(
    baseline: &'a Profile,
    current: &Selection<'_>,
    view: &View,
) -> anyhow::Result<Selection<'a>> {
    let Some(selection) = counterpart(baseline, current.series()) else {
        bail!("the baseline holds no {} to compare with", current.series().name);
    };
    check_quantity(&selection, view).context("the baseline")?;
    Ok(selection)
}

fn check_quantity(selection: &Selection<'_>, view: &View) -> anyhow::Result<()> {
    match view.quantity {
        Some(quantity) if !quantity.is_known(selection.series()) => {
            bail!("that --value is not known for these {}", selection.series().name)
        }
        _ => Ok(()),
    }
}

fn is_empty_file(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0)
}

/// Writes into an empty file instead of replacing it: pprof reads the one that it holds open.
fn fill(path: &Path, content: impl Fn(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    let written = content(&mut bytes).and_then(|()| {
        let mut file = File::options().write(true).open(path)?;
        file.write_all(&bytes).inspect_err(|_| _ = file.set_len(0))
    });
    written.with_context(|| format!("{}: cannot write", path.display()))
}

//! Holds the runs to each budget.

use proftally_capture::CommandCost;
use proftally_table::{Cell, Content};

use super::culprits::{self, Excess};
use super::interval::{Interval, Reading, median, median_of};
use super::{Budget, Limit, PEAK_RSS, State, Verdict, WALL, names, values};
use crate::compare::{counterpart, sections_named};
use crate::{Report, Sampling, Section, Session, event_matches};

/// Where the runs are too few to tell, one run's time is taken to be off by at most this share,
/// and by these nanoseconds. The share also serves for other values that chance moves.
const NOISE_SHARE: f64 = 0.2;
const NOISE_NS: f64 = 5e6;
/// The same for a resident size, which the kernel counts in batches.
const RESIDENT_SHARE: f64 = 0.01;
const RESIDENT_BYTES: f64 = 262_144.0;
const SAMPLING_DEVIATIONS: f64 = 3.0;

/// The runs of the baseline, or those to judge.
#[derive(Clone, Copy)]
pub(crate) struct Side<'a> {
    pub(crate) reports: &'a [Report],
    pub(crate) costs: &'a [Option<CommandCost>],
}

/// One value in all the runs.
struct Subject<'a> {
    unit: Content,
    before: Vec<Reading>,
    after: Vec<Reading>,
    /// How much each later run may lack.
    uncounted: Vec<f64>,
    /// Those of the baseline and the later ones, and the column that has the rows' parts.
    rows: Option<([Vec<&'a Section>; 2], &'a str)>,
}

/// A verdict for each event that the budget applies to.
pub(crate) fn judge(budget: &Budget, sides: [Side<'_>; 2], session: &Session) -> Vec<Verdict> {
    let [baseline_failed, failed] =
        sides.map(|side| side.costs.iter().flatten().any(|cost| cost.has_failed));
    if failed || session.command_failure().is_some() {
        return vec![decide(budget, None, Err("the command failed".into()), session)];
    }
    if baseline_failed && budget.is_relative() {
        return vec![decide(budget, None, Err("a baseline's command failed".into()), session)];
    }
    if let Some(unit) = budget.unit_of_command() {
        let subject = of_command(budget, unit, sides, session);
        let by_bound = kept_by_bound(budget, session).filter(|_| subject.is_err());
        return vec![by_bound.unwrap_or_else(|| decide(budget, None, subject, session))];
    }
    let sections = &sides[1].reports[0].sections;
    let mut verdicts = Vec::new();
    for section in sections {
        let named = values(section.table.columns()).find(|column| column.name() == budget.name);
        let column = match named {
            Some(column) => column.name(),
            None if event_matches(&budget.name, &section.name) => section.measure,
            None => continue,
        };
        let event = Some(&*section.name).filter(|_| sections.len() > 1);
        verdicts.push(decide(budget, event, of_column(budget, section, column, sides), session));
    }
    if verdicts.is_empty() {
        let events = Vec::from_iter(sections.iter().map(|section| &*section.name)).join(", ");
        let why = match sections.first().map(|first| names(first.table.columns())) {
            Some(names) => format!("the run has no such value, only {names}, {events}"),
            None => "the run holds nothing".to_owned(),
        };
        verdicts.push(decide(budget, None, Err(why), session));
    }
    verdicts
}

/// A command that is too small to measure still keeps a limit above this tool's own size.
fn kept_by_bound(budget: &Budget, session: &Session) -> Option<Verdict> {
    let bound = session.peak_rss_bound.filter(|_| budget.name == PEAK_RSS)?;
    let Ok(Limit::Absolute(limit)) = budget.limit_in(Content::Bytes) else { return None };
    let advice = Some(format!("it is at most {}", Content::Bytes.show(bound)));
    (!session.was_interrupted() && bound as f64 <= limit)
        .then(|| Verdict { advice, ..Verdict::new(budget, None) })
}

fn of_command<'a>(
    budget: &Budget,
    unit: Content,
    sides: [Side<'a>; 2],
    session: &Session,
) -> Result<Subject<'a>, String> {
    let is_wall = budget.name == WALL;
    let read = |cost: &Option<CommandCost>| {
        let value = if is_wall { (*cost)?.wall? } else { (*cost)?.peak_rss? } as f64;
        let slack = if is_wall {
            NOISE_SHARE * value + NOISE_NS
        } else {
            RESIDENT_SHARE * value + RESIDENT_BYTES
        };
        Some(Reading { value, slack })
    };
    let [before, after] = sides.map(|side| side.costs.iter().map(read).collect::<Option<Vec<_>>>());
    let unknown = "only a file that --save wrote of one whole command keeps it";
    let before = match before {
        _ if !budget.is_relative() => Vec::new(),
        Some(before) => before,
        None if is_wall => return Err(format!("a baseline lacks it: {unknown}")),
        None => return Err(format!("a baseline lacks it: {unknown}, if that is not tiny")),
    };
    let after = match (after, session.recording.is_some()) {
        (Some(after), _) => after,
        (None, true) if is_wall => return Err("the command did not run to its own end".into()),
        (None, true) => return Err("the command is too small to tell from this tool".into()),
        (None, false) => return Err(unknown.into()),
    };
    let latest = sides[1].reports[0].sections.iter().find_map(|section| {
        let column = if is_wall { section.measure } else { "peak_bytes" };
        (section.unit_of(column) == Some(unit)).then_some((section, column))
    });
    let rows = latest
        .and_then(|(section, column)| Some((sections_like(budget, section, sides).ok()?, column)));
    Ok(Subject { unit, before, uncounted: vec![0.0; after.len()], after, rows })
}

fn of_column<'a>(
    budget: &Budget,
    section: &'a Section,
    column: &'a str,
    sides: [Side<'a>; 2],
) -> Result<Subject<'a>, String> {
    let sections = sections_like(budget, section, sides)?;
    let [before, after] = sections
        .each_ref()
        .map(|side| side.iter().map(|section| read(section, column)).collect::<Option<Vec<_>>>());
    let before = before.ok_or("a baseline does not keep it")?;
    let after = after.ok_or("the run does not keep it")?;
    let lacks = |(section, reading): (&&Section, &Reading)| match section.sampling {
        _ if section.uncounted == 0 => 0.0,
        _ if column == section.measure => section.uncounted as f64,
        Sampling::Samples(..) if section.total > 0 => {
            reading.value * section.uncounted as f64 / section.total as f64
        }
        _ => f64::INFINITY,
    };
    let mut uncounted: Vec<f64> = sections[1].iter().zip(&after).map(lacks).collect();
    // A relative budget has this error in its interval.
    if !budget.is_relative() {
        for (amount, section) in uncounted.iter_mut().zip(&sections[1]) {
            *amount += section.error_of(column).unwrap_or(0.0);
        }
    }
    let unit = section.unit_of(column).unwrap_or(Content::Count);
    Ok(Subject { unit, before, after, uncounted, rows: Some((sections, column)) })
}

/// The same event's section in each run that the budget looks at.
fn sections_like<'a>(
    budget: &Budget,
    section: &Section,
    [before, after]: [Side<'a>; 2],
) -> Result<[Vec<&'a Section>; 2], String> {
    let baselines = if budget.is_relative() { before.reports } else { &[] };
    let old = baselines.iter().map(|report| counterpart(report, section, &after.reports[0]));
    let old = old.collect::<Option<_>>().ok_or(format!("a baseline has no {}", section.name))?;
    Ok([old, sections_named(after.reports, &section.name)])
}

fn read(section: &Section, column: &str) -> Option<Reading> {
    let value = section.total_of(column).as_ref().and_then(Cell::number)?;
    let is_time = section.unit_of(column) == Some(Content::Nanoseconds);
    let mut slack = if is_time { NOISE_NS } else { 0.0 };
    if let Some(error) = section.error_of(column) {
        slack += error;
    } else if is_time || !section.repeats || section.sampling == Sampling::Estimated {
        slack += NOISE_SHARE * value.abs();
    }
    if let Sampling::Samples(_, samples @ 1..) = section.sampling {
        slack += SAMPLING_DEVIATIONS * value.abs() / (samples as f64).sqrt();
    }
    Some(Reading { value, slack })
}

fn decide(
    budget: &Budget,
    event: Option<&str>,
    subject: Result<Subject<'_>, String>,
    session: &Session,
) -> Verdict {
    let mut verdict = Verdict::new(budget, event);
    let (limit, subject) = match subject.and_then(|it| Ok((budget.limit_in(it.unit)?, it))) {
        Ok(both) => both,
        Err(why) => return Verdict { state: State::Unjudged(why), ..verdict },
    };
    let Subject { before, after, uncounted, .. } = &subject;
    let (old, new) = (median_of(before), median_of(after));
    (verdict.unit, verdict.after) = (subject.unit, Some(new));
    let with_uncounted = after.iter().zip(uncounted);
    let highest: Vec<Reading> =
        with_uncounted.map(|(it, more)| Reading { value: it.value + more, ..*it }).collect();
    let (state, may_be_over, allowed) = match limit {
        Limit::Absolute(limit) => {
            let state = if new > limit { State::Broken } else { State::Kept };
            (state, median(highest.iter().map(|it| it.value)) > limit, limit)
        }
        Limit::Growth(limit) => {
            let interval = Interval::between(before, after);
            (verdict.before, verdict.interval) = (Some(old), Some(interval));
            let state = if interval.low > limit {
                State::Broken
            } else if interval.high <= limit {
                State::Kept
            } else {
                State::Open(interval.runs_to_decide(limit, before.len().min(after.len())))
            };
            let may_be_over =
                state == State::Kept && Interval::between(before, &highest).high > limit;
            (state, may_be_over, old + old.abs() * limit / 100.0)
        }
    };
    // The command's own figures are whole even where the recorder or a filter missed something.
    let doubt = match budget.unit_of_command() {
        Some(_) => session.was_interrupted().then_some("the run was interrupted"),
        None => session.doubt(may_be_over).or(session.unwatched),
    };
    verdict.state = match (state, doubt) {
        (State::Broken, _) => State::Broken,
        _ if session.is_damaged => State::Unjudged("a capture is damaged".into()),
        (_, Some(doubt)) => State::Unjudged(doubt.into()),
        (state, None) => state,
    };
    if verdict.state == State::Broken {
        let excess = Excess { amount: new - allowed, allowed };
        if let Some((sections, column)) = &subject.rows {
            verdict.culprits = culprits::find(sections, column, excess);
        }
        if budget.unit_of_command().is_some() && !verdict.culprits.account_for(excess) {
            verdict.culprits = culprits::Culprits::default();
            let advice = if budget.name == WALL {
                "no row accounts for it; `hitprof --wall` shows what the command waits for"
            } else {
                "no row accounts for it; `alloc-sizes --frees --mappings` shows who has the memory"
            };
            verdict.advice = Some(advice.to_owned());
        }
    }
    verdict
}

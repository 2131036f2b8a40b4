//! Groups and exports the profile of any capture. Whatever the capture, nothing may be lost.

use std::io;

use libfuzzer_sys::Corpus;
use proftally_capture::{Kind, Needs, read_stream};
use proftally_profile::export::{self, Quantity, Root, View};
use proftally_profile::{
    Charge, Direction, Field, Grouper, Grouping, Merger, Pipeline, Profile, Selection, Settings,
};
use proftally_symbols::{Detail, Namer};

const KEYS: &[&[Field]] = &[
    &[Field::Image, Field::Function],
    &[Field::Function, Field::File, Field::Line],
    &[Field::Pid, Field::Process, Field::Tid, Field::Thread],
    &[Field::Size],
    &[Field::MinSize(4), Field::MaxSize(4)],
    &[Field::Site, Field::SiteFile, Field::SiteLine],
    &[Field::Label("kind"), Field::Label("object")],
    &[Field::Start, Field::End, Field::Cpu, Field::State],
];

/// Checks that rows, trees, filters and merges add up to the totals.
pub fn group(bytes: &[u8]) -> Corpus {
    let Some(profile) = profile(bytes) else { return Corpus::Reject };
    let is_chosen = |function: &str| function.len().is_multiple_of(2);
    let (focused, ignoring) = (profile.focused_on(&is_chosen), profile.ignoring(&is_chosen));
    for series in 0..profile.series().len() {
        let selection = profile.select(series);
        let whole = totals(&selection);
        for (number, fields) in KEYS.iter().enumerate() {
            let mut grouping = Grouping::by(fields);
            (grouping.inclusive, grouping.inline) = (number < 2, number == 1);
            grouping.charge = if number == 0 { Charge::FirstNamed } else { Charge::Innermost };
            let groups = Grouper::new(&profile, grouping).group(&selection);
            assert_eq!(sum(groups.iter().map(|group| totals(&group.own))), whole, "{fields:?}");
            assert!(groups.iter().all(|group| group.inclusive_weight <= whole.1), "{fields:?}");
        }
        for direction in [Direction::Callers, Direction::Callees] {
            let mut tree = selection.tree(direction, &is_chosen, true, 0.0).take(10_000);
            assert!(tree.all(|branch| branch.count <= whole.0 && branch.weight <= whole.1));
        }
        let kept = totals(&focused.select(series));
        assert_eq!(sum([kept, focused.left_out(series)]), whole);
        assert_eq!(sum([kept, totals(&ignoring.select(series))]), whole);
    }
    let mut merger = Merger::default();
    merger.add(profile.clone());
    merger.add(profile.clone());
    // Twice the values may not fit, which is an error.
    if let Ok(twice) = merger.finish() {
        for series in 0..profile.series().len() {
            let once = totals(&profile.select(series));
            assert_eq!(totals(&twice.select(series)), sum([once, once]));
        }
    }
    Corpus::Keep
}

/// Writes every format, and checks the totals of the two that hold them exactly.
pub fn export(bytes: &[u8]) -> Corpus {
    let Some(profile) = profile(bytes) else { return Corpus::Reject };
    // An export may refuse a profile that is beyond its format or its limits.
    export::text(&profile, None, &mut io::sink()).ok();
    let mut view = View::default();
    (view.inline, view.roots) = (true, vec![Root::Process, Root::ThreadName]);
    view.quantity = Some(Quantity::Weight);
    for series in 0..profile.series().len() {
        let selection = profile.select(series);
        export::callgrind(&selection, &view, &mut io::sink()).ok();
        export::legacy(&selection, &mut io::sink()).ok();
        export::svg(&selection, Some(&selection), &view, "title", &mut io::sink()).ok();
        let mut folded = Vec::new();
        if export::folded(&selection, &view, &mut folded).is_ok() {
            let folded = String::from_utf8(folded).unwrap();
            let weights = folded.lines().map(|line| line.rsplit_once(' ').unwrap().1);
            assert_eq!(
                weights.map(|it| it.parse::<u64>().unwrap()).sum::<u64>(),
                selection.weight()
            );
        }
    }
    let mut saved = Vec::new();
    if !profile.series().is_empty() && export::pprof(&profile, &mut saved).is_ok() {
        let read = self::profile(&saved).expect("what we save opens");
        assert_eq!(all_totals(&read), all_totals(&profile));
    }
    Corpus::Keep
}

fn profile(mut bytes: &[u8]) -> Option<Profile> {
    let mut needs = Needs::default();
    needs.kinds = vec![Kind::Samples, Kind::Allocations, Kind::Waits, Kind::Calls];
    (needs.stacks, needs.frees) = (true, true);
    let mut settings = Settings::default();
    settings.search = crate::search();
    let mut namer = Namer::new(Detail::Lines);
    let mut pipeline = Pipeline::new(settings, &mut namer).unwrap();
    let outcome = read_stream(&mut bytes, &needs, &mut pipeline).ok()?;
    let (profile, _) = pipeline.snapshot(&outcome).ok()?;
    Some(profile.with_series(|series| needs.kinds.contains(&profile.series()[series].kind)))
}

/// The count and the weight.
fn totals(selection: &Selection<'_>) -> (u64, u64) {
    (selection.count(), selection.weight())
}

fn all_totals(profile: &Profile) -> Vec<(u64, u64)> {
    let mut all: Vec<_> =
        (0..profile.series().len()).map(|series| totals(&profile.select(series))).collect();
    all.sort_unstable();
    all
}

fn sum(parts: impl IntoIterator<Item = (u64, u64)>) -> (u64, u64) {
    parts.into_iter().fold((0, 0), |(count, weight), part| (count + part.0, weight + part.1))
}

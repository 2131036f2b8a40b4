//! The values that a page offers for an event, under the names of their CSV columns.

use proftally_capture::{self as capture, Kind, Metric, Series};
use proftally_page::{Measure, Timing, Unit};

use crate::export::{Quantity, has_true_counts};
use crate::{Entry, Selection};

const OPEN_TIME: Quantity = Quantity::Metric(Metric::OpenTime);

/// A measure, and how an entry gives it.
pub(super) struct Column {
    pub(super) measure: Measure,
    quantity: Quantity,
    /// Only waits for a lock count, and none for work.
    is_blocked_time: bool,
}

impl Column {
    pub(super) fn of(&self, entry: Entry<'_>) -> i128 {
        if self.is_blocked_time && !entry.is_blocking() { 0 } else { self.quantity.net(entry) }
    }
}

/// Those that every side knows. The one that is `asked` for comes first.
pub(super) fn columns(sides: &[Selection<'_>], asked: Option<Quantity>) -> Vec<Column> {
    let (run, series) = (&sides[0], sides[0].series());
    let mut quantities = vec![Quantity::Weight, Quantity::Count, Quantity::LiveBytes];
    quantities.extend(
        [Metric::PeakBytes, Metric::Temporary, Metric::OpenTime, Metric::HoldTime]
            .map(Quantity::Metric),
    );
    // What is not freed differs from what is live only where processes have ended.
    let unfreed = Quantity::Metric(Metric::LiveBytes);
    if run.profile.window().is_none() && unfreed.sum(run) != Quantity::LiveBytes.sum(run) {
        quantities.push(unfreed);
    }
    quantities.retain(|&quantity| match quantity {
        Quantity::Count if series.kind == Kind::Samples => sides.iter().all(has_true_counts),
        Quantity::Count => series.kind != Kind::Calls && !series.lacks_counts,
        Quantity::Metric(Metric::OpenTime | Metric::HoldTime) => quantity.sum(run) > Some(0),
        _ => true,
    });
    // Where each sample weighs 1, its count says the same as its weight.
    let weighs_one = |side: &Selection<'_>| side.entries().all(|it| it.count() == it.weight());
    if series.unit == capture::Unit::Count && sides.iter().all(weighs_one) {
        quantities.retain(|&quantity| quantity != Quantity::Count);
    }
    quantities.retain(|&quantity| Some(quantity) != asked);
    quantities.splice(0..0, asked);
    quantities.retain(|quantity| sides.iter().all(|side| quantity.is_known(side.series())));

    let mut columns: Vec<Column> = quantities.into_iter().map(|it| column(it, run)).collect();
    let knows_kinds = |side: &Selection<'_>| side.entries().all(|it| it.text("kind").is_some());
    if series.kind == Kind::Waits && sides.iter().all(knows_kinds) {
        let mut blocked = Column { is_blocked_time: true, ..column(Quantity::Weight, run) };
        blocked.measure.key = "blocked_ns".to_owned();
        blocked.measure.heading = "Blocked on locks".to_owned();
        let comes_first = asked.is_none() && run.entries().any(|entry| blocked.of(entry) > 0);
        columns.insert(usize::from(!comes_first), blocked);
    }
    if asked.is_none()
        && let Some(open) = columns.iter().position(|it| it.quantity == OPEN_TIME)
        && is_stuck(run)
    {
        columns[..=open].rotate_right(1);
    }
    columns
}

/// Whether the waits that never ended say more than the others. Idle threads have such waits too.
fn is_stuck(run: &Selection<'_>) -> bool {
    let on_locks = run.filter(Entry::is_blocking);
    run.weight() == 0 || OPEN_TIME.sum(&on_locks) > Quantity::Weight.sum(&on_locks)
}

fn column(quantity: Quantity, selection: &Selection<'_>) -> Column {
    let series = selection.series();
    let is_time = series.unit == capture::Unit::Nanoseconds;
    let (key, heading) = match (quantity, series.kind) {
        (Quantity::Weight, Kind::Allocations) if series.live_only => ("total_alloc", "In use"),
        (Quantity::Weight, Kind::Allocations) => ("total_alloc", "Allocated"),
        (Quantity::Weight, Kind::Waits) => ("wait_ns", "All waiting"),
        (Quantity::Weight, _) if crate::is_wall_clock(series) => ("weight", "Wall-clock time"),
        (Quantity::Weight, _) if is_time && series.name.contains("-clock") => {
            ("weight", "CPU time")
        }
        (Quantity::Weight, _) => ("weight", &*series.name),
        (Quantity::Count, Kind::Allocations) => ("n_allocs", "Allocations"),
        (Quantity::Count, Kind::Waits) => ("waits", "Waits"),
        (Quantity::Count, _) => ("hits", "Samples"),
        (Quantity::LiveBytes, _) => ("live_bytes", "Live bytes"),
        (Quantity::LiveBlocks, _) => ("live_blocks", "Live blocks"),
        (Quantity::Metric(Metric::PeakBytes), _) => ("peak_bytes", "At the peak"),
        (Quantity::Metric(Metric::LiveBytes), _) => ("leaked_bytes", "Never freed"),
        (Quantity::Metric(Metric::Temporary), _) => ("n_temporary", "Temporary"),
        (Quantity::Metric(Metric::Reallocs), _) => ("n_reallocs", "Reallocs"),
        (Quantity::Metric(Metric::HoldTime), _) => ("hold_ns", "Held"),
        (Quantity::Metric(Metric::OpenTime), _) => ("open_ns", "Still waiting"),
        (Quantity::Metric(Metric::Holds), _) => ("holds", "Holds"),
        (Quantity::Metric(_), _) => ("value", "Value"),
    };
    let timing = match quantity {
        Quantity::LiveBytes | Quantity::LiveBlocks => Timing::Level,
        Quantity::Metric(Metric::HoldTime | Metric::Holds) => Timing::Whole,
        _ if quantity.is_of_whole_run() => Timing::Whole,
        _ => Timing::Flow,
    };
    let unit = unit_of(quantity, series);
    let measure = Measure { key: key.to_owned(), heading: heading.to_owned(), unit, timing };
    Column { measure, quantity, is_blocked_time: false }
}

pub(in crate::export) fn unit_of(quantity: Quantity, series: &Series) -> Unit {
    match (quantity.unit(series), series.kind) {
        (capture::Unit::Nanoseconds, _) => Unit::Nanoseconds,
        (capture::Unit::Bytes, _) => Unit::Bytes,
        _ if quantity == Quantity::Metric(Metric::Holds) => Unit::Count("hold"),
        (_, Kind::Allocations) => Unit::Count("allocation"),
        (_, Kind::Waits) => Unit::Count("wait"),
        (_, Kind::Calls) => Unit::Count("call"),
        _ if quantity == Quantity::Weight && series.name != "samples" => Unit::Count("event"),
        _ => Unit::Count("sample"),
    }
}

//! The table of waits.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::io::{self, Write};

use proftally_capture::Metric;
use proftally_cli::profiled::{Keys, Totals, TreeLayout};
use proftally_cli::{Report, Reporter, Sampling, Section, Session, View};
use proftally_profile::{Field, Grouping, Profile};
use proftally_table::{Cell, Column, Content, Summary, Table, counted};

use crate::value::Value;
use crate::waits::{blocked_if_known, has_label, has_threads, is_blocking, is_wait, ranked};
use crate::{Arguments, classic, elsewhere, open_waits, verdict};

const COUNT: &str = "waits";
const TIME: &str = "wait_ns";
const BLOCKED: &str = "blocked_ns";
const TREE: TreeLayout = TreeLayout {
    series: None,
    count: COUNT,
    weight: TIME,
    no_match_hint: "; stacks may start at the caller of malloc or of the lock, and --inline shows \
                    inlined functions",
};

pub(crate) struct Waits<'a> {
    arguments: &'a Arguments,
    /// Those asked for, or else the defaults in order of preference.
    keys: Vec<Keys>,
    /// The first run decides, so that the rows of all runs line up.
    chosen: OnceCell<Keys>,
}

impl<'a> Waits<'a> {
    pub(crate) fn new(arguments: &'a Arguments, asked: Keys) -> anyhow::Result<Self> {
        let keys = match asked.fields() {
            [] => ["object", "site", "thread"]
                .iter()
                .map(|key| crate::keys::named(&[key]))
                .collect::<Result<_, _>>()?,
            _ => vec![asked],
        };
        Ok(Self { arguments, keys, chosen: OnceCell::new() })
    }

    /// Go's profiles, for one, know no objects.
    fn keys_for(&self, profile: &Profile) -> &Keys {
        match &self.keys[..] {
            [_, site, thread]
                if profile.entries().next().is_some() && !has_label(profile, "object") =>
            {
                if profile.series().iter().all(|series| series.has_stacks) { site } else { thread }
            }
            keys => &keys[0],
        }
    }

    fn columns_for(&self, keys: &Keys) -> Vec<Column> {
        let time =
            |name: &str, heading: &str| Column::value(name, Content::Nanoseconds).headed(heading);
        let duration = |name: &str, heading: &str| {
            Column::statistic(name, Content::Nanoseconds).headed(heading)
        };
        let mut columns = keys.columns();
        columns.extend([
            Column::value(COUNT, Content::Count),
            time(TIME, "waited"),
            time(BLOCKED, "blocked"),
            Column::value("percent", Content::Percent).headed("share"),
            duration("p50_ns", "p50"),
            duration("p99_ns", "p99"),
            duration("max_ns", "max"),
            Column::value("open_waits", Content::Count).headed("open"),
        ]);
        if self.arguments.has_holds() {
            columns.extend([Column::value("holds", Content::Count), time("hold_ns", "held")]);
        }
        columns
    }

    fn tree(
        &self,
        profile: &Profile,
        totals: &Totals<'_>,
        session: &mut Session,
    ) -> anyhow::Result<Option<Section>> {
        let Arguments { drill, stacks, value, .. } = self.arguments;
        let Some(value) = value.filter(|_| drill.wants_tree()) else {
            return drill.tree(totals, &TREE, stacks.inline, session);
        };
        let weighed = profile.weighed_by(value.quantity());
        let Some(mut totals) = Totals::of(&weighed).pop() else { return Ok(None) };
        totals.selection = value.entries_of(&totals.selection);
        totals.weight = totals.selection.weight();
        let layout = TreeLayout { weight: value.name(), ..TREE };
        let mut tree = drill.tree(&totals, &layout, stacks.inline, session)?;
        if let Some(tree) = &mut tree {
            tree.headline += &format!(", by {}", value.name());
        }
        Ok(tree)
    }

    fn section(&self, profile: &Profile, totals: &Totals<'_>, blocked: Option<u64>) -> Section {
        let keys = self.chosen.get_or_init(|| self.keys_for(profile).clone());
        let by_object = keys.has(Field::Label("object"));
        let shown = totals.selection.filter(|entry| {
            (self.arguments.has_holds() || is_wait(entry))
                && (!by_object || entry.text("object").is_some())
        });
        let whole = shown.weight();
        let skip = |function: &str| self.arguments.drill.skips(function);
        let mut grouping = Grouping::by(keys.fields());
        grouping.skip = Some(&skip);
        let mut table = Table::new(self.columns_for(keys));
        let mut groups = ranked(profile, &shown, grouping);
        if let Some(value) = self.arguments.value {
            groups.sort_by_cached_key(|group| Reverse(value.sum(&group.own)));
        }
        for group in groups {
            let (waits, mut row) = (&group.own, keys.cells(&group));
            row.extend([
                waits.count().into(),
                waits.weight().into(),
                blocked_if_known(waits).into(),
                Cell::percent(waits.weight(), whole),
                waits.wait_percentile(50).into(),
                waits.wait_percentile(99).into(),
                waits.metric(Metric::LongestWait).filter(|_| waits.count() > 0).into(),
                waits.metric(Metric::OpenWaits).into(),
            ]);
            if self.arguments.has_holds() {
                row.extend([Metric::Holds, Metric::HoldTime].map(|it| waits.metric(it).into()));
            }
            table.push(row);
        }
        let usual = if blocked.is_some() { Value::BlockedNs } else { Value::WaitNs };
        let value = self.arguments.value.unwrap_or(usual);
        let mut section = Section::new(COUNT, table, value.name(), value.sum(&totals.selection));
        let waits = totals.selection.filter(is_wait);
        let or_zero = |time: Option<u64>| if waits.count() == 0 { Some(0) } else { time };
        section.set_total(COUNT, totals.known_count());
        section.set_total(TIME, totals.weight);
        section.set_total(BLOCKED, blocked);
        section.set_total("percent", totals.kept_percent());
        section.set_total("p50_ns", or_zero(waits.wait_percentile(50)));
        section.set_total("p99_ns", or_zero(waits.wait_percentile(99)));
        section.set_total("max_ns", or_zero(waits.metric(Metric::LongestWait)));
        section.set_total("open_waits", totals.selection.metric(Metric::OpenWaits));
        section.set_total("holds", totals.selection.metric(Metric::Holds));
        section.set_total("hold_ns", totals.selection.metric(Metric::HoldTime));
        let judged = totals.selection.filter(|entry| blocked.is_none() || is_blocking(entry));
        let open = judged.metric(Metric::OpenTime).unwrap_or(0);
        section.uncounted = totals.lost_weight().saturating_add(open);
        if let count @ 1.. = totals.count - shown.count() {
            let (count, time) =
                (Content::Count.show(count), totals.unit().show(totals.weight - whole));
            section.headline =
                format!("{count} of them ({time}) have no object; --by thread counts those too");
        }
        section
    }
}

impl Reporter<Profile> for Waits<'_> {
    fn columns(&self) -> Vec<Column> {
        self.columns_for(&self.keys[0])
    }

    fn report(&self, profile: &Profile, session: &mut Session) -> anyhow::Result<Report> {
        let Some(totals) = Totals::of(profile).pop() else {
            return Ok(Report::new(Vec::new(), Summary::default()));
        };
        let blocked = blocked_if_known(&totals.selection);
        let tree = self.tree(profile, &totals, session)?;
        let mut section = tree.unwrap_or_else(|| self.section(profile, &totals, blocked));

        let time = |nanoseconds: u64| Content::Nanoseconds.show(nanoseconds);
        let mut headline = format!("{}, {}", counted(totals.count, "wait"), time(totals.weight));
        headline.extend(blocked.map(|it| format!(", of which {} blocked on locks", time(it))));
        headline.extend(profile.elapsed().map(|it| format!("; {} elapsed", time(it))));
        let mut lines = vec![headline + &totals.remarks("wait")];
        lines.extend(open_waits::headline(&totals.selection));
        lines.extend(elsewhere::bare_futexes(&totals.selection));
        lines.extend([elsewhere::describe(profile), section.headline]);
        section.headline = lines.join("\n");
        section.sampling = Sampling::estimated_if(totals.series().estimated);
        let mut summary = totals.summary(COUNT, TIME);
        summary.set(BLOCKED, blocked);
        summary.set("open_waits", totals.selection.metric(Metric::OpenWaits));
        elsewhere::summarize(profile, &mut summary);
        summary.set("elapsed_ns", profile.elapsed());
        Ok(Report::new(vec![section], summary))
    }

    fn fits_classic(&self, profile: &Profile) -> bool {
        let Arguments { shape, hold_times, value, drill, .. } = self.arguments;
        (has_threads(profile) || profile.entries().next().is_none())
            && shape.by.iter().all(|key| key == "object")
            && shape.sort.is_none()
            && !hold_times
            && value.is_none()
            && !drill.wants_tree()
    }

    fn write_classic(
        &self,
        profile: &Profile,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        classic::write(profile, self.arguments.pairs, view.top, output)
    }

    fn write_text(
        &self,
        profile: &Profile,
        report: &Report,
        view: View,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        report.write_text(view, output)?;
        if self.arguments.drill.wants_tree() {
            return Ok(());
        }
        open_waits::write(profile, view.top, output)?;
        verdict::write(profile, &|function| self.arguments.drill.skips(function), output)
    }
}

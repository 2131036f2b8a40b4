//! Chooses a profile.proto's sample types: Go's names, where those are unambiguous.

use proftally_capture::pprof_schema::{Description, ROLES, Role};
use proftally_capture::{Kind, Metric, Series, Unit};

use crate::Profile;

pub(super) struct SampleTypes {
    pub(super) columns: Vec<Column>,
    /// Each series' position in the profile, in the order of writing.
    pub(super) series: Vec<(usize, Description)>,
}

pub(super) struct Column {
    pub(super) name: String,
    pub(super) unit: Unit,
    /// A position in [`SampleTypes::series`].
    pub(super) series: usize,
    pub(super) role: Role,
}

impl SampleTypes {
    pub(super) fn new(profile: &Profile) -> Self {
        let mut all: Vec<_> = profile.series.iter().enumerate().collect();
        all.retain(|(_, series)| series.kind != Kind::Counters);
        all.sort_by_key(|&(_, series)| (series.kind, &series.name, series.unit, series.live_only));
        let mut types = Self { columns: Vec::new(), series: Vec::new() };
        for &(index, series) in &all {
            let is_alone = all.iter().filter(|(_, other)| other.kind == series.kind).count() == 1;
            types.add(profile, index, is_alone);
        }
        types
    }

    /// Whether the series at this position in [`Self::series`] is saved with its times.
    pub(super) fn keeps_times(&self, position: usize) -> bool {
        let (_, description) = &self.series[position];
        description.series.time_resolution.is_some()
    }

    fn add(&mut self, profile: &Profile, index: usize, is_alone: bool) {
        let series = &profile.series[index];
        let selection = profile.select(index);
        let entries = || selection.entries();
        let is_known = |role| match role {
            Role::Count | Role::Weight => true,
            Role::Metric(
                metric @ (Metric::CutStacks | Metric::ExitedObjects | Metric::ExitedBytes),
            ) => entries().any(|it| it.metric(metric) > 0),
            Role::Metric(metric) => series.metrics.contains(&metric),
            Role::Lost => profile.lost(index, |_| true) > 0,
        };
        let first_column = self.columns.len();
        let mut types = Vec::new();
        for &(role, role_name, unit) in ROLES.iter().filter(|&&(role, ..)| is_known(role)) {
            let (name, unit) =
                (type_name(series, role, role_name, is_alone), unit.unwrap_or(series.unit));
            // Roles of one name share a column if they hold the same, as count and weight of calls do.
            let twin = self.columns[first_column..].iter().find(|column| {
                (&column.name, column.unit) == (&name, unit)
                    && entries()
                        .all(|it| value(&it.row.values, column.role) == value(&it.row.values, role))
            });
            let name = match twin.filter(|_| role != Role::Lost) {
                Some(_) => name,
                None => self.add_column(name, unit, role),
            };
            types.push((role, name));
        }
        let mut series = series.clone();
        series.time_resolution = profile.grid.row_width.filter(|_| series.has_times);
        self.series.push((index, Description { series, types }));
    }

    fn add_column(&mut self, wanted: String, unit: Unit, role: Role) -> String {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = [wanted.clone()].into_iter().chain(numbered);
        let is_free = |name: &String| self.columns.iter().all(|column| column.name != *name);
        let name = names.find(is_free).expect("the numbers do not run out");
        self.columns.push(Column { name: name.clone(), unit, series: self.series.len(), role });
        name
    }
}

/// What a row holds for a role. Losses are not in rows.
pub(super) fn value(values: &crate::values::Values, role: Role) -> i128 {
    match role {
        Role::Count => values.count.into(),
        Role::Weight => values.weight.into(),
        Role::Metric(metric) => values.net(metric),
        Role::Lost => 0,
    }
}

fn type_name(series: &Series, role: Role, role_name: &str, is_alone: bool) -> String {
    let event = series.name.split(':').next().unwrap_or_default();
    let is_cpu_time = is_alone && matches!(event, "cpu-clock" | "task-clock");
    let (count, weight) = match series.kind {
        Kind::Allocations if series.live_only => ("inuse_objects", "inuse_space"),
        Kind::Allocations => ("alloc_objects", "alloc_space"),
        Kind::Waits => ("contentions", "delay"),
        Kind::Calls => (&*series.name, &*series.name),
        _ => ("samples", if is_cpu_time { "cpu" } else { &*series.name }),
    };
    let name = match role {
        Role::Count => count,
        Role::Weight => weight,
        _ => role_name,
    };
    if is_alone || name == series.name { name.into() } else { format!("{}_{name}", series.name) }
}

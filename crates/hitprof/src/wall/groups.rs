//! Groups the threads that do the same job, and splits each group's time by state.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use proftally_capture::{Metric, ThreadState};
use proftally_cli::profiled::{Callers, thread_label};
use proftally_profile::{Entry, Profile, Selection, Thread, UNKNOWN};
use proftally_table::{Cell, Column, Content, Screen, Table, counted};

use super::idle::Idleness;

/// Further groups share one row.
const MOST_ROWS: usize = 6;

pub(super) struct Groups<'a> {
    groups: Vec<Group>,
    group_of_thread: HashMap<&'a Thread, usize>,
}

struct Group {
    label: String,
    threads: u64,
}

/// What the threads of a group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Job<'a> {
    program: Option<&'a str>,
    /// The name, with `*` for each number in it.
    pattern: String,
    /// Where a thread that has no name of its own began. `None` for a process's first thread.
    start: Option<Arc<str>>,
}

/// The time of some threads.
#[derive(Clone, Default)]
struct Split {
    label: String,
    threads: u64,
    by_state: BTreeMap<ThreadState, u64>,
    idle: u64,
}

impl<'a> Groups<'a> {
    pub(super) fn new(profile: &'a Profile, selection: &Selection<'a>) -> Self {
        let mut callers = Callers::new(profile);
        let mut jobs: BTreeMap<Job<'_>, Vec<&Thread>> = BTreeMap::new();
        for (thread, entry) in typical_entries(selection) {
            jobs.entry(Job::of(entry, &mut callers)).or_default().push(thread);
        }
        let programs: BTreeSet<_> = jobs.keys().map(|job| job.program).collect();
        let mut all = Self { groups: Vec::new(), group_of_thread: HashMap::new() };
        for (job, threads) in &jobs {
            let first = threads[0];
            let has_one_name = threads.iter().all(|thread| thread.name == first.name);
            let name = first.name.as_deref().filter(|_| has_one_name).unwrap_or(&job.pattern);
            let mut label = thread_label(first, name, programs.len() > 1);
            if let Some(start) = &job.start {
                label += &format!(" ({start})");
            }
            all.group_of_thread.extend(threads.iter().map(|&thread| (thread, all.groups.len())));
            all.groups.push(Group { label, threads: threads.iter().map(|it| it.count()).sum() });
        }
        all
    }

    pub(super) fn thread_count(&self) -> u64 {
        self.groups.iter().map(|group| group.threads).sum()
    }

    /// The position of a thread's group.
    pub(super) fn of(&self, thread: &Thread) -> usize {
        self.group_of_thread[thread]
    }

    pub(super) fn label(&self, group: usize) -> &str {
        &self.groups[group].label
    }

    /// A row for each group, the least idle first.
    pub(super) fn write(
        &self,
        selection: &Selection<'a>,
        idleness: &Idleness<'a>,
        screen: Screen,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let splits = self.splits(selection, idleness);
        if splits.is_empty() {
            return Ok(());
        }
        let has = |state| splits.iter().any(|split| split.by_state.contains_key(&state));
        // A capture that cannot tell the two kinds of waits apart has no zeros to show for them.
        let is_shown = |&state: &ThreadState| {
            has(state) || state != ThreadState::OffCpu && !has(ThreadState::OffCpu)
        };
        let states: Vec<_> = ThreadState::ALL.iter().copied().filter(is_shown).collect();
        let mut columns = vec![
            Column::value("threads", Content::Count),
            Column::value("time", Content::Nanoseconds),
        ];
        columns.extend(states.iter().map(|state| Column::value(state.name(), Content::Percent)));
        columns.push(Column::value("(idle)", Content::Percent));
        columns.push(Column::key("name", Content::Function));
        let mut table = Table::new(columns);
        for split in &splits {
            let share =
                |state| Cell::percent(*split.by_state.get(state).unwrap_or(&0), split.time());
            let mut row = vec![split.threads.into(), split.time().into()];
            row.extend(states.iter().map(share));
            row.extend([Cell::percent(split.idle, split.time()), split.label.as_str().into()]);
            table.push(row);
        }
        writeln!(output)?;
        table.write_text(screen, output)
    }

    fn splits(&self, selection: &Selection<'a>, idleness: &Idleness<'a>) -> Vec<Split> {
        let empty = |group: &Group| Split {
            label: group.label.clone(),
            threads: group.threads,
            ..Split::default()
        };
        let mut splits: Vec<Split> = self.groups.iter().map(empty).collect();
        for entry in selection.entries() {
            let split = &mut splits[self.of(entry.thread())];
            if let Some(state) = entry.state() {
                *split.by_state.entry(state).or_default() += entry.weight();
            }
            if idleness.is_idle(entry) {
                split.idle += entry.weight();
            }
        }
        splits.sort_by_key(|split| Reverse((split.time() - split.idle, split.time())));
        if splits.len() > MOST_ROWS {
            let others = splits.split_off(MOST_ROWS - 1);
            let label = counted(others.len() as u64, "other group");
            let mut rest = Split { label, ..Split::default() };
            for split in others {
                rest.threads += split.threads;
                rest.idle += split.idle;
                for (state, time) in split.by_state {
                    *rest.by_state.entry(state).or_default() += time;
                }
            }
            splits.push(rest);
        }
        splits
    }
}

impl Split {
    fn time(&self) -> u64 {
        self.by_state.values().sum()
    }
}

impl<'a> Job<'a> {
    fn of(entry: Entry<'a>, callers: &mut Callers<'a>) -> Self {
        let thread = entry.thread();
        let (program, name) = (thread.process.as_deref(), thread.name.as_deref());
        if name != program {
            return Self {
                program,
                pattern: without_numbers(name.unwrap_or(UNKNOWN)),
                start: None,
            };
        }
        let start = (thread.tid != thread.pid).then(|| {
            let start = callers.start(entry.stack()).filter(|_| is_whole(entry));
            start.unwrap_or_else(|| "threads".into())
        });
        Self { program, pattern: name.unwrap_or(UNKNOWN).to_owned(), start }
    }
}

/// For each thread, its heaviest entry among those with a whole stack, if it has any.
fn typical_entries<'a>(selection: &Selection<'a>) -> BTreeMap<&'a Thread, Entry<'a>> {
    let rank = |entry: Entry<'_>| (is_whole(entry), entry.weight());
    let mut typical = BTreeMap::new();
    for entry in selection.entries() {
        let best = typical.entry(entry.thread()).or_insert(entry);
        if rank(entry) > rank(*best) {
            *best = entry;
        }
    }
    typical
}

fn is_whole(entry: Entry<'_>) -> bool {
    entry.metric(Metric::CutStacks) == 0 && entry.locations().nth(1).is_some()
}

/// `pool-1-worker-12` becomes `pool-*-worker-*`.
fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    for c in name.chars() {
        if !c.is_ascii_digit() {
            pattern.push(c);
        } else if !pattern.ends_with('*') {
            pattern.push('*');
        }
    }
    pattern
}

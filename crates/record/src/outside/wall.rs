//! The wall-clock series: each thread's whole life as measures.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use foldhash::HashMap;
use proftally_capture::{
    Definition, Kind, Label, LabelsId, Measure, Needs, Owner, Series, SeriesId, Sink, Stack,
    TaskId, ThreadState, Unit,
};
use proftally_names::show_duration;

use super::look::Sight;
use super::{Observer, Place, Resource, Site, Spent, Wanted, Watched, procfs};
use crate::{Error, Progress, Recording, Run};

const SERIES: SeriesId = SeriesId(0);
/// The sets of labels are forgotten when there are more, since files and sockets come and go.
const MOST_LABEL_SETS: usize = 8192;
/// Less time without a place is not worth a warning.
const NOTABLE: Duration = Duration::from_millis(20);
/// So many of the programs that could not be read are named.
const MOST_NAMED: usize = 8;

pub(crate) fn record(run: &Run, needs: &Needs, sink: &mut dyn Sink) -> Result<Recording, Error> {
    let period = super::period(run);
    let mut series = Series::new("wall", Kind::Samples, Unit::Nanoseconds);
    (series.period, series.has_times, series.has_stacks) = (Some(period), true, needs.stacks);
    sink.series(SERIES, &series);

    let wanted = Wanted {
        stacks: needs.stacks,
        running_samples: true,
        resources: true,
        whole_sleeps: false,
    };
    let mut measures = Measures { period, ..Measures::default() };
    measures.gaps.progress = run.progress.clone();
    let Watched { mut recording, ban } = super::watch(run, wanted, sink, &mut measures)?;
    recording.outcome.holds = vec![Kind::Samples];
    measures.gaps.report(run, ban, &mut recording);
    Ok(recording)
}

#[derive(Default)]
struct Measures {
    period: u64,
    /// A measure has a hit for each period of its weight. This is what rounding has left over.
    remainders: [u64; 3],
    label_sets: HashMap<LabelKey, LabelsId>,
    defined_sets: u32,
    gaps: Gaps,
}

#[derive(PartialEq, Eq, Hash)]
struct LabelKey {
    /// Set for an address, which means something else in each process.
    pid: Option<i32>,
    syscall: String,
    resource: Resource,
}

/// The time whose place is not known, in nanoseconds.
#[derive(Default)]
struct Gaps {
    all: u64,
    running: u64,
    unsampled: u64,
    unseen: u64,
    hidden_programs: BTreeSet<String>,
    progress: Progress,
}

impl Observer for Measures {
    fn spent(&mut self, spent: &Spent<'_>, sink: &mut dyn Sink) {
        self.gaps.note(spent);
        let remainder = &mut self.remainders[match spent.state {
            ThreadState::Running => 0,
            ThreadState::Runnable => 1,
            _ => 2,
        }];
        let count = (*remainder + spent.weight) / self.period;
        *remainder = (*remainder + spent.weight) % self.period;

        let mut measure = Measure::new(SERIES, Owner::Task(spent.task), count, spent.weight);
        measure.state = Some(spent.state);
        measure.time = Some(spent.during.start);
        measure.duration = Some(spent.during.end.saturating_sub(spent.during.start));
        match spent.place {
            Place::Site(site) => {
                measure.stack = site.chain().map_or(Stack::None, Stack::Chain);
                if matches!(spent.state, ThreadState::Blocked | ThreadState::OffCpu) {
                    measure.labels = self.labels(spent.task.pid, site, sink);
                }
            }
            Place::Sample(chain) => measure.stack = Stack::Chain(chain),
            Place::Unknown => {}
        }
        sink.measure(&measure);
    }

    fn gone(&mut self, task: TaskId, sink: &mut dyn Sink) {
        if task.tid == task.pid {
            for (_, id) in self.label_sets.extract_if(|key, _| key.pid == Some(task.pid)) {
                sink.forget(Definition::Labels(id));
            }
        }
    }
}

impl Measures {
    fn labels(&mut self, pid: i32, site: &Site, sink: &mut dyn Sink) -> Option<LabelsId> {
        let syscall = site.name.as_deref()?;
        let mut resource = site.resource.clone();
        if let Resource::Futex(wait) = &mut resource {
            wait.owner = None;
        }
        let is_futex = matches!(resource, Resource::Futex(_));
        let key = LabelKey { pid: is_futex.then_some(pid), syscall: syscall.to_owned(), resource };
        if let Some(&id) = self.label_sets.get(&key) {
            return Some(id);
        }
        if self.label_sets.len() >= MOST_LABEL_SETS {
            for (_, id) in self.label_sets.drain() {
                sink.forget(Definition::Labels(id));
            }
        }
        let mut labels = vec![Label::Text(b"syscall", syscall.as_bytes())];
        match &site.resource {
            Resource::None => {}
            Resource::Named { name, .. } => labels.push(Label::Text(b"resource", name)),
            Resource::Futex(wait) => labels.extend(wait.labels(pid, None)),
        }
        let id = LabelsId(self.defined_sets);
        self.defined_sets += 1;
        sink.define_labels(id, &labels);
        self.label_sets.insert(key, id);
        Some(id)
    }
}

impl Gaps {
    fn note(&mut self, spent: &Spent<'_>) {
        self.all += spent.weight;
        if spent.state == ThreadState::Running {
            self.running += spent.weight;
        }
        match (spent.place, spent.state) {
            (Place::Unknown, ThreadState::Running) => self.unsampled += spent.weight,
            (Place::Unknown, ThreadState::Runnable) => {}
            (Place::Unknown, _) => self.unseen += spent.weight,
            (Place::Site(site), ThreadState::Blocked) if site.sight == Sight::Torn => {
                self.unseen += spent.weight;
            }
            (Place::Site(site), _) if site.sight == Sight::Hidden => {
                if let Resource::Named { name, .. } = &site.resource
                    && self.hidden_programs.len() < MOST_NAMED
                {
                    let name = String::from_utf8_lossy(name);
                    if self.hidden_programs.insert(name.to_string()) {
                        self.progress.warn(&warning_of_hidden(&name));
                    }
                }
            }
            _ => {}
        }
    }

    fn report(self, run: &Run, ban: Option<String>, recording: &mut Recording) {
        let notable = |time: u64| {
            Some(Duration::from_nanos(time)).filter(|&it| it >= NOTABLE && time >= self.all / 50)
        };
        if ban.is_some() {
            super::polled::warn_of_missed_threads(run, self.running, recording);
        }
        let warnings = &mut recording.outcome.warnings;
        if let Some(ban) = &ban {
            warnings.push(warning_of_ban(ban));
        } else if let Some(time) = notable(self.unsampled).map(show_duration) {
            warnings.push(format!(
                "{time} of running time has no stack: it is system time, which only \
                 kernel.perf_event_paranoid=1 or root may sample, or its threads ran too briefly"
            ));
        }
        if let Some(time) = notable(self.unseen).map(show_duration) {
            warnings.push(format!(
                "{time} of blocked time has no stack, since its sleeps were too short or too \
                 few to be caught; run longer or raise --frequency"
            ));
        }
        warnings.extend(self.hidden_programs.iter().map(|name| warning_of_hidden(name)));
        if !procfs::has_schedstat() {
            warnings.push(
                "this kernel keeps no /proc/PID/schedstat, so off-cpu time includes the wait for a \
                 CPU after each sleep"
                    .into(),
            );
        }
    }
}

pub(super) fn warning_of_ban(ban: &str) -> String {
    format!("{ban}; without them, only blocked time has stacks, and brief threads are missed")
}

fn warning_of_hidden(program: &str) -> String {
    format!("the waits of {program} have no stack, system call or resource: {}", why_hidden())
}

/// Why the kernel may refuse to show where a thread is blocked.
pub(crate) fn why_hidden() -> String {
    let always = "a program that is set-id, not dumpable or another user's";
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match scope.trim() {
        "" | "0" => format!("it takes CAP_SYS_PTRACE to look into {always}"),
        scope => format!(
            "kernel.yama.ptrace_scope={scope} hides {} (`sudo sysctl kernel.yama.ptrace_scope=0` \
             shows them), and {always} takes CAP_SYS_PTRACE",
            if scope == "1" {
                "processes that do not descend from this one"
            } else {
                "all processes"
            }
        ),
    }
}

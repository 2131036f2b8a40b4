//! Keeps track of the programs that ran and are missing from the recording, wholly or in part.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proftally_preload::layout::allocations::PrivateAllocator;
use proftally_preload::layout::{BlindSpot, Launch};

use super::launches::Launches;
use super::programs::Program;
use super::unseen::{self, NOT_LOADED};

pub(super) struct Survey {
    pub(super) launches: Launches,
    needs_malloc: bool,
    recorded: BTreeMap<PathBuf, Recorded>,
}

/// What the processes that ran one file have told.
#[derive(Default)]
struct Recorded {
    blind_spots: BTreeSet<&'static str>,
    reports_own_allocator: bool,
}

impl Survey {
    pub(super) fn new(needs_malloc: bool) -> Self {
        Self { launches: Launches::default(), needs_malloc, recorded: BTreeMap::new() }
    }

    /// Call it at each reading of a program. `is_new` is for the first.
    pub(super) fn note(&mut self, program: &Program<'_>, is_new: bool) {
        if is_new {
            self.launches.note_program(program);
        }
        let path = PathBuf::from(OsStr::from_bytes(program.record.bytes(0)));
        let recorded = self.recorded.entry(path).or_default();
        recorded.blind_spots.extend(program.entries::<BlindSpot>().filter_map(|it| describe(it)));
        recorded.reports_own_allocator |= program.entries::<PrivateAllocator>().next().is_some();
    }

    /// Whether no program was recorded at all.
    pub(super) fn is_empty(&self) -> bool {
        self.recorded.is_empty()
    }

    /// A line for each program that is missing.
    ///
    /// Before the end, a program that has not answered for no known cause may only be starting.
    pub(super) fn lines(&self, is_end: bool) -> Vec<String> {
        let mut runs = BTreeMap::<_, u64>::new();
        for (path, obstacle, count) in self.launches.unanswered() {
            *runs.entry((OsStr::from_bytes(path), cause_of(obstacle))).or_default() += count;
        }
        let mut lines = Vec::new();
        for ((path, cause), runs) in runs {
            let cause = unseen::obstacle(path, false).unwrap_or(cause.into());
            if !is_end && cause == NOT_LOADED {
                continue;
            }
            let runs = if runs > 1 && is_end { format!(" ({runs} runs)") } else { String::new() };
            lines.push(format!("{} was not recorded{runs}: {cause}", path.display()));
        }
        for (path, recorded) in &self.recorded {
            lines.extend(self.partial_lines(path, recorded));
        }
        lines
    }

    fn partial_lines(&self, path: &Path, recorded: &Recorded) -> Vec<String> {
        let needs_malloc = self.needs_malloc && !recorded.reports_own_allocator;
        let in_file = unseen::blind_spot_in_file(path, needs_malloc);
        let causes = recorded.blind_spots.iter().copied().chain(in_file.as_deref());
        causes.map(|it| format!("{} was recorded only in part: {it}", path.display())).collect()
    }
}

fn cause_of(obstacle: u64) -> &'static str {
    match obstacle {
        Launch::CLEARED_ENVIRONMENT => "its environment was cleared",
        Launch::OTHER_RECORDING => {
            "another recording of the same kind was started inside this one, and has its events"
        }
        Launch::OUT_OF_REACH => {
            "it cannot reach this process through /proc, as after a change of user or namespace"
        }
        Launch::AFTER_ATTACHING => "attaching follows a fork, but not an exec",
        _ => NOT_LOADED,
    }
}

fn describe(spot: &BlindSpot) -> Option<&'static str> {
    match spot.cause {
        BlindSpot::PYTHON_MIMALLOC => Some(
            "CPython takes its objects from its built-in mimalloc; start it with PYTHONMALLOC=malloc to \
             count them, which a free-threaded build does not allow",
        ),
        BlindSpot::ALLOCATOR_FUNCTIONS => {
            Some("mprotect was refused, so its allocator's own functions could not be wrapped")
        }
        _ => None,
    }
}

//! Notes which processes run, since one that is killed or left behind cannot say so itself.

use foldhash::{HashMap, HashSet};

use crate::target::{now, processes};

pub(super) struct Census {
    /// The processes that were there before the command.
    earlier: HashSet<i32>,
    last_seen: HashMap<i32, u64>,
}

impl Census {
    pub(super) fn before_the_command() -> Self {
        Self { earlier: processes::all().collect(), last_seen: HashMap::default() }
    }

    /// Returns the processes that have begun since, and still run. Not all are the command's.
    pub(super) fn take(&mut self) -> Vec<i32> {
        let time = now();
        let (earlier, mut later): (Vec<_>, Vec<_>) =
            processes::all().partition(|pid| self.earlier.contains(pid));
        self.earlier = earlier.into_iter().collect();
        later.retain(|&pid| processes::is_running(pid));
        self.last_seen.extend(later.iter().map(|&pid| (pid, time)));
        later
    }

    /// Forgets when the processes were last seen that are not `wanted`.
    pub(super) fn retain(&mut self, wanted: &HashSet<i32>) {
        self.last_seen.retain(|pid, _| wanted.contains(pid));
    }

    pub(super) fn last_seen(&self, pid: i32) -> Option<u64> {
        self.last_seen.get(&pid).copied()
    }
}

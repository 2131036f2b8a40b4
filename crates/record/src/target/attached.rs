//! A process that was running before us, watched through `/proc`.

use std::fs;

use super::Usage;
use super::processes::Stat;
use crate::Error;

pub(super) struct Attached {
    pid: i32,
    first: Stat,
    last: Stat,
}

impl Attached {
    pub(super) fn find(pid: u32) -> Result<Self, Error> {
        let missing = || Error::Unavailable(format!("there is no running process {pid}"));
        let status = fs::read(format!("/proc/{pid}/status")).map_err(|_| missing())?;
        // `top -H` shows thread ids, and users mean the process that has the thread.
        let pid = String::from_utf8_lossy(&status)
            .lines()
            .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
            .ok_or_else(missing)?;
        let first = Stat::read(pid).filter(|stat| !stat.has_ended).ok_or_else(missing)?;
        Ok(Self { pid, first, last: first })
    }

    pub(super) fn pid(&self) -> i32 {
        self.pid
    }

    /// What the process used since we attached, if it has ended or we are `leaving` it.
    pub(super) fn end(&mut self, leaving: bool) -> Option<Usage> {
        let stat = Stat::read(self.pid).filter(|stat| stat.born == self.first.born);
        self.last = stat.unwrap_or(self.last);
        (leaving || stat.is_none_or(|stat| stat.has_ended)).then(|| Usage {
            status: None,
            user: self.last.user.saturating_sub(self.first.user),
            system: self.last.system.saturating_sub(self.first.system),
        })
    }
}

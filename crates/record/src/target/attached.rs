//! A process that was running before us, watched through `/proc`.

use std::fs;
use std::time::Duration;

use super::Usage;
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

#[derive(Clone, Copy)]
struct Stat {
    has_ended: bool,
    /// Tells the process from a later one with the same pid.
    born: u64,
    user: Duration,
    system: Duration,
}

impl Stat {
    fn read(pid: i32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let after_name: Vec<&str> = text.rsplit_once(')')?.1.split_whitespace().collect();
        // Numbered as in proc_pid_stat(5), where the state is the third.
        let field = |number: usize| after_name.get(number - 3)?.parse::<u64>().ok();
        let time = |ticks: u64| {
            Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
        };
        Some(Self {
            // A first thread that exits before the others is a zombie too.
            has_ended: matches!(*after_name.first()?, "Z" | "X") && field(20)? <= 1,
            born: field(22)?,
            user: time(field(14)? + field(16)?),
            system: time(field(15)? + field(17)?),
        })
    }
}

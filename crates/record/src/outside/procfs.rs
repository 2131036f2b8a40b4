//! What `/proc` says of one thread.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use proftally_capture::TaskId;

/// At most this many files stay open, however many threads there are.
const OPEN_FILES: usize = 128;

/// What a thread is doing, by its `syscall` file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// It is on a CPU or waits for one.
    Running,
    Blocked(Call),
    /// We may not look: the program is set-id, not dumpable, another user's, or Yama protects it.
    Hidden,
    /// It has ended, though it may still be a zombie.
    Gone,
}

/// Where a thread is blocked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Call {
    /// The system call's number in the thread's own architecture. `None` outside one.
    pub(crate) number: Option<u32>,
    pub(crate) arguments: [u64; 6],
    pub(crate) stack_pointer: u64,
    pub(crate) instruction_pointer: u64,
}

/// The scheduler's totals since a thread's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Schedstat {
    /// Nanoseconds on a CPU. While the thread runs, this lags by up to a timer tick.
    pub(crate) running: u64,
    /// Nanoseconds of waiting for a CPU. A wait is added only when it ends.
    pub(crate) runnable: u64,
    /// How often it was given a CPU.
    pub(crate) timeslices: u64,
}

/// A few lines of a thread's `status` file, which anyone may read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    /// With the kernel's escapes, so it serves only to notice a change.
    pub(crate) name: String,
    /// The size of the process's executable maps, in KiB.
    pub(crate) code_size: u64,
    /// How often the thread has blocked, and how often it was preempted.
    pub(crate) sleeps: u64,
    pub(crate) preemptions: u64,
}

/// Reads the files that are read often, and keeps the latest of them open.
#[derive(Default)]
pub(crate) struct ThreadFiles {
    open: HashMap<(TaskId, &'static str), File>,
}

impl ThreadFiles {
    pub(crate) fn activity(&mut self, task: TaskId) -> Activity {
        match self.read(task, "syscall", &mut [0; 256]) {
            Ok(text) => Activity::parse(&text).unwrap_or(Activity::Hidden),
            // The files of a thread that exits belong to root.
            Err(_) if has_ended(task) => Activity::Gone,
            Err(_) => Activity::Hidden,
        }
    }

    /// `None` once the thread has been reaped. Anyone may read it. See [`has_schedstat`].
    pub(crate) fn schedstat(&mut self, task: TaskId) -> Option<Schedstat> {
        Schedstat::parse(&self.read(task, "schedstat", &mut [0; 80]).ok()?)
    }

    pub(crate) fn status(&mut self, task: TaskId) -> Option<Status> {
        let mut status = Status::default();
        let mut buffer = [0; 8192];
        for line in self.read(task, "status", &mut buffer).ok()?.lines() {
            let Some((key, value)) = line.split_once(':') else { continue };
            let number = || value.trim_end_matches("kB").trim().parse().unwrap_or(0);
            match key {
                "Name" => status.name = value.to_owned(),
                "VmExe" | "VmLib" => status.code_size += number(),
                "voluntary_ctxt_switches" => status.sleeps = number(),
                "nonvoluntary_ctxt_switches" => status.preemptions = number(),
                _ => {}
            }
        }
        Some(status)
    }

    /// Closes the files of a thread that has ended, since its id may be used again.
    pub(crate) fn forget(&mut self, task: TaskId) {
        for name in ["syscall", "schedstat", "status"] {
            self.open.remove(&(task, name));
        }
    }

    fn read<'a>(
        &mut self,
        task: TaskId,
        name: &'static str,
        buffer: &'a mut [u8],
    ) -> io::Result<Cow<'a, str>> {
        let length = match self.open.get(&(task, name)) {
            Some(file) => file.read_at(buffer, 0),
            None => {
                if self.open.len() >= OPEN_FILES {
                    self.open.clear();
                }
                let file = File::open(path(task, name))?;
                self.open.entry((task, name)).or_insert(file).read_at(buffer, 0)
            }
        };
        let length = length.inspect_err(|_| self.forget(task))?;
        Ok(String::from_utf8_lossy(&buffer[..length]))
    }
}

impl Activity {
    /// `running`, `-1 SP IP`, or the call's number, six arguments, `SP` and `IP`.
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        let first = words.next()?;
        if first == "running" {
            return Some(Self::Running);
        }
        let mut next = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let number = u32::try_from(first.parse::<i64>().ok()?).ok();
        let mut call = Call { number, ..Call::default() };
        if number.is_some() {
            for argument in &mut call.arguments {
                *argument = next()?;
            }
        }
        (call.stack_pointer, call.instruction_pointer) = (next()?, next()?);
        Some(if call == Call::default() { Self::Gone } else { Self::Blocked(call) })
    }
}

impl Schedstat {
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        let (running, runnable, timeslices) =
            (numbers.next()??, numbers.next()??, numbers.next()??);
        Some(Self { running, runnable, timeslices })
    }
}

/// Some kernels lack the file, and others fill it with zeros.
pub(crate) fn has_schedstat() -> bool {
    let text = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Schedstat::parse(&text).is_some_and(|own| own.timeslices > 0)
}

pub(crate) fn path(TaskId { pid, tid }: TaskId, name: &str) -> String {
    format!("/proc/{pid}/task/{tid}/{name}")
}

/// The processes that this thread started and that have not been reaped.
pub(crate) fn children(task: TaskId) -> Vec<i32> {
    let text = fs::read_to_string(path(task, "children")).unwrap_or_default();
    text.split_ascii_whitespace().filter_map(|word| word.parse().ok()).collect()
}

pub(crate) fn name(task: TaskId) -> Option<Vec<u8>> {
    let mut name = fs::read(path(task, "comm")).ok()?;
    name.pop();
    Some(name)
}

/// The letter that `ps` shows, such as `R` or `S`, and `X` from the start of the thread's exit on.
/// Anyone may read it.
pub(crate) fn state(task: TaskId) -> Option<u8> {
    const PF_EXITING: u32 = 4;
    let stat = stat_after_name(task)?;
    let flags: u32 = stat.split_ascii_whitespace().nth(6)?.parse().ok()?;
    if flags & PF_EXITING == 0 { stat.trim_start().bytes().next() } else { Some(b'X') }
}

/// A first thread that has exited stays listed as long as the others run.
pub(crate) fn has_ended(task: TaskId) -> bool {
    matches!(state(task), None | Some(b'X'))
}

pub(crate) fn parent(pid: i32) -> Option<i32> {
    stat_after_name(TaskId { pid, tid: pid })?.split_ascii_whitespace().nth(1)?.parse().ok()
}

fn stat_after_name(task: TaskId) -> Option<String> {
    let stat = fs::read(path(task, "stat")).ok()?;
    String::from_utf8(stat[memchr::memrchr(b')', &stat)? + 1..].to_vec()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file() {
        let in_call = Call {
            number: Some(7),
            arguments: [0x10, 1, u64::MAX, 4, 5, 6],
            stack_pointer: 0x7ffc0,
            instruction_pointer: 0x401,
        };
        let in_fault = Call { number: None, arguments: [0; 6], ..in_call };
        let text = "7 0x10 0x1 0xffffffffffffffff 0x4 0x5 0x6 0x7ffc0 0x401\n";
        assert_eq!(Activity::parse(text), Some(Activity::Blocked(in_call)));
        assert_eq!(Activity::parse("-1 0x7ffc0 0x401\n"), Some(Activity::Blocked(in_fault)));
        assert_eq!(Activity::parse("running\n"), Some(Activity::Running));
        assert_eq!(Activity::parse("-1 0x0 0x0\n"), Some(Activity::Gone));
        assert_eq!(Activity::parse("7 0x10\n"), None);
    }
}

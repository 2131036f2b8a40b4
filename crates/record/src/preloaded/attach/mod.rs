//! Puts the allocation recorder into a running process, and takes it out again.
//!
//! One thread is borrowed at a point where it may call the allocator and the dynamic linker. It
//! loads the library, which then redirects the program's calls. The other threads never stop.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod borrowed;
mod candidates;
mod deputy;
mod descriptor;
mod library;
mod process;
mod refusal;
mod safe_point;
mod stopped;

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::process::parent_id;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{io, thread};

use borrowed::Borrowed;
use process::Process;
use safe_point::Search;

use super::memory::Memory;
use crate::target::Target;
use crate::{Error, Run};

/// How long to look for a safe point. Leaving can fail without harm, so it gives up sooner.
const TIME_TO_ENTER: Duration = Duration::from_secs(5);
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);
/// On an overloaded machine few attempts fit into that time, so it goes on for so many.
const FEWEST_ATTEMPTS: usize = 200;
const PAUSE: Duration = Duration::from_millis(1);

/// Why a visit to a process did not come about.
#[derive(Debug)]
enum Failure {
    /// Nothing has changed, and it may work a moment later.
    NotNow,
    /// The text completes "cannot attach to process N:".
    Refused(String),
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        match cause.raw_os_error() {
            // The thread has ended.
            Some(libc::ESRCH | libc::ENOENT) => Self::NotNow,
            _ => Self::Refused(cause.to_string()),
        }
    }
}

/// The processes that have the recorder. Dropping it gives them their own functions back, so the
/// shared memory must go first.
#[derive(Default)]
pub(super) struct Entered {
    pids: BTreeSet<i32>,
    /// A line for each process of a tree that could not be entered.
    pub(super) gaps: Vec<String>,
}

impl Entered {
    /// Has each of the target's processes record into `memory`. Of a tree, one is enough.
    pub(super) fn enter(
        &mut self,
        target: &mut Target,
        memory: &Memory,
        run: &Run,
    ) -> Result<(), Error> {
        let denied = target.check_access(|pid| Process::open_memory(pid).map(drop));
        denied.map_err(|pid| cannot_attach(pid, &refusal::why_denied(pid)))?;
        let mut first_failure = None;
        // The second round finds the children that were forked before their parent was entered.
        for _ in 0..2 {
            for pid in target.processes() {
                if !self.pids.insert(pid) || memory.is_mapped_by(pid) {
                    continue;
                }
                let joined = memory.header().processes.load(Relaxed);
                let Err(cause) = enter(pid, memory.file()) else { continue };
                // It has been recorded, and ended before it could say so.
                if !refusal::runs(pid) && memory.header().processes.load(Relaxed) > joined {
                    continue;
                }
                if !run.tree && run.attach.contains(&(pid as u32)) {
                    return Err(cannot_attach(pid, &cause));
                }
                if refusal::runs(pid) {
                    self.gaps.push(format!("process {pid} was not recorded: {cause}"));
                }
                first_failure.get_or_insert_with(|| cannot_attach(pid, &cause));
            }
        }
        if memory.header().processes.load(Relaxed) == 0 {
            return Err(
                first_failure.unwrap_or_else(|| cannot_attach(target.pid(), "it has ended"))
            );
        }
        Ok(())
    }

    /// Forked children have inherited the recorder.
    pub(super) fn add_children(&mut self, target: &Target) {
        if !self.pids.is_empty() {
            self.pids = target.processes().into_iter().collect();
        }
    }
}

impl Drop for Entered {
    /// Where that fails, our functions stay in front of the program's, idle.
    fn drop(&mut self) {
        for &pid in &self.pids {
            let has_recorder = Process::read(pid).is_ok_and(|it| library::is_loaded(&it));
            if has_recorder && refusal::check(pid).is_ok() {
                let _ = visit(pid, TIME_TO_LEAVE, library::disconnect);
            }
        }
    }
}

/// The error completes "cannot attach to process N:".
fn enter(pid: i32, shared_memory: &File) -> Result<(), String> {
    let entered = refusal::check(pid)
        .and_then(|()| visit(pid, TIME_TO_ENTER, |thread| library::connect(thread, shared_memory)));
    entered.map_err(|failure| match failure {
        Failure::Refused(cause) => cause,
        Failure::NotNow => refusal::why_no_safe_point(pid, TIME_TO_ENTER),
    })
}

fn cannot_attach(pid: i32, cause: &str) -> Error {
    Error::Unavailable(format!("cannot attach to process {pid}: {cause}"))
}

/// Does `work` with a thread of the process, and tries again while that says [`Failure::NotNow`].
fn visit(
    pid: i32,
    patience: Duration,
    work: impl Fn(&mut Borrowed<'_>) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let tool = std::process::id();
    deputy::run(|| {
        let (start, mut search) = (Instant::now(), Search::new(pid));
        for attempts in 1.. {
            let is_patient = attempts < FEWEST_ATTEMPTS || start.elapsed() < patience;
            if !is_patient || !refusal::runs(pid) || parent_id() != tool {
                break;
            }
            let attempt = Process::read(pid).and_then(|process| {
                let thread = search.stop_a_thread(&process)?;
                work(&mut Borrowed::new(&process, thread)?)
            });
            match attempt {
                Err(Failure::NotNow) => thread::sleep(PAUSE),
                attempt => return attempt,
            }
        }
        Err(Failure::NotNow)
    })
}

//! Starts a set-id program again, untraced.
//!
//! The kernel withholds a program's privileges if it is traced during `exec`, and a tracer learns
//! of an `exec` only afterwards. So the program's first system call is turned into another `execve`
//! with the same arguments and environment, and it is detached before the kernel carries that out.

use std::collections::VecDeque;
use std::ffi::{OsStr, c_long};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::{fs, io};

use proftally_capture::TaskId;

use crate::perf::counting::procfs;
use crate::ptrace::{self, Registers};

const AT_EXECFN: u64 = 31;
const OWN_PROGRAM: &[u8; 16] = b"/proc/self/exe\0\0";
const ROBUST_LIST_HEAD_BYTES: u64 = 24;

pub(super) struct Restart {
    tid: i32,
    /// The system calls that the process has yet to make. The last one is `execve`.
    calls: VecDeque<(c_long, [u64; 3])>,
    place: Place,
}

/// Where the process is until its next system call stop.
#[derive(Clone, Copy)]
enum Place {
    FirstExec,
    UserSpace,
    OurCall,
}

impl Restart {
    /// Call it at the `exec` stop, where the stack pointer is at `argc`.
    pub(super) fn plan(task: TaskId) -> io::Result<Self> {
        let stack = Registers::read(task.tid)?.stack_pointer();
        let arguments = stack + 8;
        let environment = arguments + 8 * (procfs::strings(task, "cmdline").len() as u64 + 1);
        let mut calls = VecDeque::new();
        let path = original_path(task.tid).unwrap_or_else(|| {
            // A tracer may not write the memory of a program that it may not read. The process
            // stores the path itself, since `get_robust_list` writes back the word that was set.
            let (path, length) = (stack - 16, stack - 24);
            for (address, &word) in [path, path + 8].into_iter().zip(OWN_PROGRAM.as_chunks().0) {
                let word = u64::from_ne_bytes(word);
                calls.push_back((libc::SYS_set_robust_list, [word, ROBUST_LIST_HEAD_BYTES, 0]));
                calls.push_back((libc::SYS_get_robust_list, [0, address, length]));
            }
            path
        });
        calls.push_back((libc::SYS_execve, [path, arguments, environment]));
        Ok(Self { tid: task.tid, calls, place: Place::FirstExec })
    }

    /// Call it at each system call stop. Returns true when the process is ready to be detached.
    pub(super) fn advance(&mut self) -> io::Result<bool> {
        let registers = Registers::read(self.tid)?;
        match self.place {
            Place::FirstExec => self.place = Place::UserSpace,
            Place::UserSpace => {
                if let Some((number, arguments)) = self.calls.pop_front() {
                    registers.replace_system_call(number, arguments)?;
                }
                self.place = Place::OurCall;
            }
            Place::OurCall => {
                registers.step_back()?;
                self.place = Place::UserSpace;
            }
        }
        Ok(self.calls.is_empty())
    }
}

/// The address of the path that the program was started by. For a script that is not the program.
fn original_path(pid: i32) -> Option<u64> {
    let vector = fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let words: Vec<u64> = vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
    let &[_, address] = words.as_chunks().0.iter().find(|[key, _]| *key == AT_EXECFN)?;
    let mut path = Vec::new();
    while !path.contains(&0) {
        path.extend(ptrace::read_memory(pid, address + path.len() as u64).ok()?.to_ne_bytes());
    }
    let path = path.split(|&byte| byte == 0).next()?;
    let base = if path.starts_with(b"/") { "root" } else { "cwd" };
    let seen_from_here = [format!("/proc/{pid}/{base}/").as_bytes(), path].concat();
    let named = fs::metadata(OsStr::from_bytes(&seen_from_here)).ok()?;
    let running = fs::metadata(format!("/proc/{pid}/exe")).ok()?;
    ((named.dev(), named.ino()) == (running.dev(), running.ino())).then_some(address)
}

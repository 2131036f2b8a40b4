//! Tells a signal that was sent to us alone from one that our whole process group got.
//!
//! Ctrl-C, `timeout` and most supervisors signal the group, so the command has the signal already,
//! and a second one often means "quit at once". The kernel does not say how a signal was addressed,
//! so an idle process in our group keeps the signals blocked, and we look at what it has pending.

use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::Signal;

use super::signals::Blocked;

/// Lets a sender that works through a list of processes reach the witness.
const SETTLING_TIME: Duration = Duration::from_millis(20);

pub(super) struct Witness(Child);

impl Witness {
    /// `cat` ends when we do, and unlike a fork of ours it is not hit by a kill by name.
    pub(super) fn start() -> Option<Self> {
        let _inherited = Blocked::all();
        let mut cat = Command::new("cat");
        cat.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        cat.spawn().ok().map(Self)
    }

    /// Whether the witness got `signal`. It stays pending, so a witness answers only once.
    pub(super) fn saw(self, signal: Signal) -> Option<bool> {
        thread::sleep(SETTLING_TIME);
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).ok()?;
        let pending = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
        let pending = u128::from_str_radix(pending.trim(), 16).ok()?;
        Some(pending >> (signal.as_raw() - 1) & 1 == 1)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

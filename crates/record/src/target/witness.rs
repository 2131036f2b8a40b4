//! Tells a signal that was sent to us alone from one that our whole process group got.
//!
//! Ctrl-C, `timeout` and most supervisors signal the group, so the command has the signal already,
//! and a second one often means "quit at once". The kernel does not say how a signal was addressed,
//! so an idle process in our group keeps the signals blocked, and we look at what it has pending.

use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use super::signals::Blocked;
use crate::proc_fields::Fields;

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
        Some(Fields::status(self.0.id() as i32)?.has_signal("ShdPnd", signal.as_raw()))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

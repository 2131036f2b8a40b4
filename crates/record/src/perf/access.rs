//! What this user may record on this machine.

use std::{fs, io};

use super::descriptor::{Descriptor, attributes, dummy};
use crate::Error;
use crate::event::{Event, Source};
use crate::target::Target;

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) kernel: bool,
}

impl Access {
    /// Tries it on ourselves, since capabilities and security modules have a say too.
    pub(super) fn probe() -> Result<Self, Error> {
        let open =
            |in_kernel| Descriptor::open(attributes(&Event { in_kernel, ..dummy() }), 0, None);
        if open(true).is_ok() {
            return Ok(Self { kernel: true });
        }
        let Err(cause) = open(false) else { return Ok(Self { kernel: false }) };
        let reason = match (cause.raw_os_error(), setting("perf_event_paranoid")) {
            (Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM), _) => {
                return Err(Error::during("open a perf event")(cause));
            }
            (_, None) => "this kernel has no perf events (CONFIG_PERF_EVENTS)".into(),
            (Some(libc::EACCES), Some(level @ 3..)) => format!(
                "perf events are forbidden by kernel.perf_event_paranoid={level} \
                 (`sudo sysctl kernel.perf_event_paranoid=2` allows them)"
            ),
            _ => "perf events are forbidden by a seccomp filter or a security module \
                  (in a container, `--cap-add PERFMON` allows them)"
                .into(),
        };
        Err(Error::Forbidden(reason))
    }

    /// Narrows `event` to what may be recorded, and labels it as perf does.
    pub(super) fn restrict(self, mut event: Event) -> Result<Event, Error> {
        if self.kernel || !event.in_kernel && !happens_in_kernel(&event) {
            return Ok(event);
        }
        if !event.in_user || happens_in_kernel(&event) {
            let name = event.name;
            return Err(Error::Unavailable(format!("{name} happens in the kernel; {LIFT_KERNEL}")));
        }
        event.in_kernel = false;
        event.name = match event.name.rfind([':', '/']) {
            Some(end) => {
                event.name[..=end].to_owned() + &event.name[end + 1..].replace(['u', 'k', 'h'], "")
            }
            None => event.name + ":",
        } + "u";
        Ok(event)
    }
}

/// Ends a sentence about something that only the kernel's side of a program shows.
pub(super) const LIFT_KERNEL: &str =
    "`sudo sysctl kernel.perf_event_paranoid=1` allows recording there";

/// Whether the event would always read 0 if it were limited to user space.
pub(super) fn happens_in_kernel(event: &Event) -> bool {
    event.source == Source::Tracepoint || event.is("context-switches") || event.is("cpu-migrations")
}

/// Whether `perf_event_open` failed because the machine has no such event.
pub(super) fn is_unsupported(cause: &io::Error) -> bool {
    use libc::{EINVAL, ENODEV, ENOENT, ENXIO, EOPNOTSUPP};
    matches!(cause.raw_os_error(), Some(ENOENT | ENODEV | ENXIO | EOPNOTSUPP | EINVAL))
}

/// A number from `/proc/sys/kernel`.
pub(super) fn setting(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// Refuses, or leaves out of a tree, the attached processes that we may not open events on.
pub(super) fn check(target: &mut Target) -> Result<(), Error> {
    let probe = |pid| Descriptor::open(attributes(&dummy()), pid, None).map(drop);
    target.check_access(probe).map_err(refusal)
}

pub(super) fn refusal(pid: i32) -> Error {
    Error::Unavailable(format!(
        "cannot attach to process {pid}: it is another user's or is protected, \
         which takes root or CAP_PERFMON"
    ))
}

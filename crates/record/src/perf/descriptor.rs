//! One open perf event.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};

use crate::event::{Event, Source};

pub(super) struct Descriptor(File);

/// An event's totals, with those of the copies that threads inherited.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    pub(super) value: u64,
    pub(super) enabled: u64,
    pub(super) running: u64,
}

/// A disabled event whose records have the layout that [`super::record`] reads.
pub(super) fn attributes(event: &Event) -> perf_event_attr {
    let times = sys::PERF_FORMAT_TOTAL_TIME_ENABLED | sys::PERF_FORMAT_TOTAL_TIME_RUNNING;
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: event.source as u32,
        config: event.config,
        sample_type: (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into(),
        read_format: (times | sys::PERF_FORMAT_LOST).into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_disabled(1);
    attr.set_exclude_user((!event.in_user).into());
    attr.set_exclude_kernel((!event.in_kernel).into());
    attr.set_exclude_hv((!event.in_user || !event.in_kernel).into());
    attr.set_precise_ip(event.precision);
    attr
}

/// An event that counts nothing, and that anyone who may use perf events may open.
pub(super) fn dummy() -> Event {
    Event {
        name: "dummy".into(),
        source: Source::Software,
        config: sys::PERF_COUNT_SW_DUMMY.into(),
        in_user: true,
        in_kernel: false,
        precision: 0,
        period: None,
    }
}

impl Descriptor {
    /// Opens an event on a thread (0 is the caller), for one CPU or wherever it runs.
    pub(super) fn open(mut attr: perf_event_attr, tid: i32, cpu: Option<i32>) -> io::Result<Self> {
        let lost = u64::from(sys::PERF_FORMAT_LOST);
        loop {
            let flags = sys::PERF_FLAG_FD_CLOEXEC.into();
            // SAFETY: `attr` is initialised, and its size is at most that of the structure.
            let fd = unsafe { perf_event_open(&raw mut attr, tid, cpu.unwrap_or(-1), -1, flags) };
            if fd >= 0 {
                // SAFETY: the descriptor is new, so nothing else owns it.
                return Ok(Self(unsafe { File::from_raw_fd(fd) }));
            }
            // Do without what older kernels lack: counts of lost records (6.0), build ids (5.12).
            let cause = io::Error::last_os_error();
            match cause.raw_os_error() {
                Some(libc::EINVAL) if attr.read_format & lost != 0 => attr.read_format &= !lost,
                Some(libc::EINVAL) if attr.build_id() != 0 => attr.set_build_id(0),
                _ => return Err(cause),
            }
        }
    }

    /// Starts or stops the event and all its inherited copies.
    pub(super) fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        let ioctl = if enabled { ioctls::ENABLE } else { ioctls::DISABLE };
        // SAFETY: these requests take no pointer.
        check(unsafe { ioctl(self.0.as_raw_fd(), 0) })
    }

    /// Sends the event's records to the ring of `owner`, which must be mapped.
    pub(super) fn redirect(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request takes a descriptor, not a pointer.
        check(unsafe { ioctls::SET_OUTPUT(self.0.as_raw_fd(), owner.0.as_raw_fd()) })
    }

    /// The number that the event's samples carry.
    pub(super) fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the request writes one `u64`.
        check(unsafe { ioctls::ID(self.0.as_raw_fd(), &raw mut id) })?;
        Ok(id)
    }

    /// The totals, and how many of the event's records found no room, where the kernel says.
    pub(super) fn read(&self) -> io::Result<(Reading, Option<u64>)> {
        let mut words = [[0; 8]; 4];
        let length = (&self.0).read(words.as_flattened_mut())?;
        let [value, enabled, running, lost] = words.map(u64::from_ne_bytes);
        Ok((Reading { value, enabled, running }, (length == size_of_val(&words)).then_some(lost)))
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Reading {
    pub(super) fn without(self, part: Self) -> Self {
        Self {
            value: self.value.saturating_sub(part.value),
            enabled: self.enabled.saturating_sub(part.enabled),
            running: self.running.saturating_sub(part.running),
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.value += more.value;
        self.enabled += more.enabled;
        self.running += more.running;
    }

    /// Adds what the same threads counted on another CPU, where they were enabled as long.
    pub(super) fn add_cpu(&mut self, more: Self) {
        self.value += more.value;
        self.running += more.running;
        self.enabled = self.enabled.max(more.enabled).max(self.running);
    }
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

//! One open perf event.

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd};

use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use perf_event_open_sys::{ioctls, perf_event_open};
use proftally_capture::perf_decoder::Layout;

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
    let task_and_time = sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME;
    let mut attr = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: event.source.number(),
        config: event.configs[0],
        config3: event.configs[3],
        sample_type: (task_and_time | sys::PERF_SAMPLE_IDENTIFIER).into(),
        read_format: (times | sys::PERF_FORMAT_LOST).into(),
        clockid: libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    (attr.config1, attr.config2) = (event.configs[1], event.configs[2]);
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_disabled(1);
    attr.set_exclude_user((!event.in_user).into());
    attr.set_exclude_kernel((!event.in_kernel).into());
    let modifiers = event.modifiers;
    let in_hypervisor = modifiers.in_hypervisor || event.in_user && event.in_kernel;
    attr.set_exclude_hv((!in_hypervisor).into());
    attr.set_exclude_idle(modifiers.exclude_idle.into());
    attr.set_exclude_host(modifiers.exclude_host.into());
    attr.set_exclude_guest(modifiers.exclude_guest.into());
    attr.set_pinned(modifiers.pinned.into());
    attr.set_exclusive(modifiers.exclusive.into());
    attr.set_precise_ip(modifiers.precision);
    attr
}

/// What a decoder must know of an event.
pub(super) fn layout(attr: &perf_event_attr) -> Layout {
    Layout {
        sample_type: attr.sample_type,
        // The count of lost records comes last, and not every kernel has it.
        read_format: attr.read_format & !u64::from(sys::PERF_FORMAT_LOST),
        sample_regs_user: attr.sample_regs_user,
    }
}

/// An event that counts nothing, and that anyone who may use perf events may open.
pub(super) fn dummy() -> Event {
    let event = Event::new("dummy", Source::Software, sys::PERF_COUNT_SW_DUMMY.into());
    Event { in_kernel: false, ..event }
}

impl Descriptor {
    /// Opens an event on a thread (0 is the caller), for one CPU or wherever it runs.
    pub(super) fn open(mut attr: perf_event_attr, tid: i32, cpu: Option<i32>) -> io::Result<Self> {
        let lost = u64::from(sys::PERF_FORMAT_LOST);
        let is_generic = [sys::PERF_TYPE_HARDWARE, sys::PERF_TYPE_HW_CACHE].contains(&attr.type_);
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
                // Nor could a generic event name its PMU on Arm (6.6), but the CPU implies that.
                Some(libc::ENOENT) if is_generic && cpu.is_some() && attr.config >> 32 != 0 => {
                    attr.config &= u64::from(u32::MAX);
                }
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
}

pub(super) fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

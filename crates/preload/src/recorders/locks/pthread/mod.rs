//! Wraps the POSIX functions that wait.

pub(crate) mod condition;
pub(crate) mod idle;
pub(crate) mod mutex;
mod rwlock;
mod spinlock;

use core::ffi::c_int;

use super::recorded::Recorded;
use super::wait::Ending;
use super::{CLOCK_MONOTONIC, CLOCK_REALTIME, EBUSY, EINTR, EOWNERDEAD, ETIMEDOUT, Timespec};
use crate::layout::locks::{Holder, Kind};

pub(crate) type Deadline<'a> = Option<&'a Timespec>;

/// Takes a lock by `attempt`, which fails with `EBUSY` rather than wait, or else by `block`.
#[inline(always)]
fn acquire(
    (kind, address, caller): (Kind, u64, u64),
    attempt: impl FnOnce() -> c_int,
    block: impl FnOnce() -> c_int,
    is_new_hold: impl FnOnce() -> bool,
) -> c_int {
    let Some(recorded) = Recorded::get() else { return block() };
    let holder = recorded.holder(caller);
    let result = match attempt() {
        EBUSY => recorded.wait(kind, address, holder.stack, block, ending),
        result => result,
    };
    note(recorded, (kind, address), holder, result, is_new_hold)
}

/// Takes a lock if it is free. That is never a wait, but it can be a hold that others wait for.
#[inline(always)]
fn try_acquire(
    (kind, address, caller): (Kind, u64, u64),
    attempt: impl FnOnce() -> c_int,
    is_new_hold: impl FnOnce() -> bool,
) -> c_int {
    let Some(recorded) = Recorded::get() else { return attempt() };
    let holder = recorded.holder(caller);
    note(recorded, (kind, address), holder, attempt(), is_new_hold)
}

#[inline(always)]
fn note(
    recorded: Recorded,
    (kind, address): (Kind, u64),
    holder: Holder,
    result: c_int,
    is_new_hold: impl FnOnce() -> bool,
) -> c_int {
    if result == EOWNERDEAD {
        recorded.forget_holders(address);
    }
    if matches!(result, 0 | EOWNERDEAD) && is_new_hold() {
        recorded.took(kind, address, holder);
    }
    result
}

/// Any other error is the refusal to wait.
fn ending(error: c_int) -> Ending {
    match error {
        0 | EOWNERDEAD => Ending::Served,
        ETIMEDOUT | EINTR => Ending::GaveUp,
        _ => Ending::NeverWaited,
    }
}

/// libc refuses other deadlines even when it need not wait, so they must not be tried first.
fn is_valid(clock: c_int, deadline: Deadline) -> bool {
    matches!(clock, CLOCK_REALTIME | CLOCK_MONOTONIC)
        && deadline.is_none_or(|time| (0..1_000_000_000).contains(&time.nanoseconds))
}

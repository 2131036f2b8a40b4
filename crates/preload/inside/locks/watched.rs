//! The calling thread, and what it shows of itself to the other threads and to the tool.

use core::cell::Cell;
use core::iter;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::locks::{Activity, Held, MEASURES_HOLDS};
use crate::layout::{Entry, Header, Id};
use crate::session;
use crate::slot::{self, Slot};

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

pub struct Local {
    pub activity: Cell<Option<&'static Entry<Activity>>>,
    /// Stacks that were taken for locks that were free, less those that waiting has paid for.
    pub spent_stacks: Cell<u64>,
    /// Locks that it holds beyond those in its activity.
    pub unlisted: Cell<u64>,
}

/// The calling thread, while it is recorded.
#[derive(Clone, Copy)]
pub struct Watched {
    pub header: &'static Header,
    pub slot: &'static Slot,
    pub activity: &'static Activity,
}

impl Watched {
    /// Threads are watched before the window opens too, since waits and holds can reach into it.
    /// Once it has closed, their activities stay as they were.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        let slot = slot::current()?;
        let header = session::header().filter(|header| header.has_closed.load(Relaxed) == 0)?;
        let activity = slot.local().activity.get().or_else(|| begin(slot))?;
        Some(Self { header, slot, activity })
    }

    #[inline(always)]
    pub fn local(self) -> &'static Local {
        self.slot.local()
    }

    #[inline(always)]
    pub fn measures_holds(self) -> bool {
        self.header.options[MEASURES_HOLDS] != 0
    }

    /// The caller's stack; none if stacks are off or there is no room.
    #[inline(never)]
    pub fn stack(self) -> Id {
        self.slot.enter(|thread| thread.stack_here()).unwrap_or(Id::NONE)
    }

    /// Every thread's hold on the lock at `address`.
    pub fn holds_on(self, address: u64) -> impl Iterator<Item = &'static Held> {
        activities(self.slot).filter_map(move |activity| activity.hold_on(address))
    }
}

/// Takes over the activity of the slot's last thread, unless that died with a lock.
#[cold]
fn begin(slot: &'static Slot) -> Option<&'static Entry<Activity>> {
    let (record, address) = (slot.record()?, &raw const *slot as u64);
    let activity = activities(slot)
        .find(|activity| activity.slot.load(Relaxed) == address)
        .filter(|activity| activity.held.iter().all(|held| held.address.load(Relaxed) == 0))
        .or_else(|| add(slot))?;
    activity.wait.start.store(0, Relaxed);
    activity.slot.store(address, Relaxed);
    activity.thread.store(record.id().0, Relaxed);
    activity.handle.store(pthread_self() as u64, Relaxed);
    slot.local().activity.set(Some(activity));
    Some(activity)
}

fn add(slot: &'static Slot) -> Option<&'static Entry<Activity>> {
    let Some(activity) = slot.enter(|thread| thread.append(Activity::default(), &[])) else {
        session::lose((!slot.is_wiped()).into());
        return None;
    };
    slot.process().newest_activity.update(Release, Acquire, |newest| {
        activity.previous.store(newest, Relaxed);
        &raw const *activity as u64
    });
    Some(activity)
}

/// The newest first.
fn activities(slot: &Slot) -> impl Iterator<Item = &'static Entry<Activity>> + use<> {
    // SAFETY: each link is null or an entry, which stays where it is.
    let follow = |link: u64| unsafe { (link as *const Entry<Activity>).as_ref() };
    let newest = follow(slot.process().newest_activity.load(Acquire));
    iter::successors(newest, move |activity| follow(activity.previous.load(Relaxed)))
}

//! Gives each lock an identity, which lasts until its address is used for something else.
//!
//! A lock costs only its shadow cell until somebody waits for it. Then it gets its record.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::recorded::Recorded;
use super::shadow;
use crate::layout::Id;
use crate::layout::locks::{Kind, MAX_OBJECTS, Object};

/// A cell holds an id, with the kind in its top byte and one of these in its lowest bits.
const IS_BIRTH: u64 = 1;
const IS_OBJECT: u64 = 2;
const KIND_SHIFT: u32 = 56;
const ID: u64 = (1 << KIND_SHIFT) - 8;

/// These outlive a fork, as the cells do.
static OBJECTS: AtomicU64 = AtomicU64::new(0);
static OUTSIDE_MODULES: AtomicU64 = AtomicU64::new(0);

impl Recorded {
    /// The caller has made a new object at `address`.
    pub(crate) fn created(self, kind: Kind, address: u64) {
        if let Some(cell) = shadow::cell(address) {
            cell.store((kind as u64) << KIND_SHIFT | self.stack().0 | IS_BIRTH, Relaxed);
        }
    }

    /// What a key calls the object at `address`. `first_use` stands in for an unknown birth.
    pub(crate) fn object(self, kind: Kind, address: u64, first_use: impl FnOnce() -> Id) -> Id {
        let Some(cell) = shadow::cell(address) else { return first_use() };
        let (seen, tag) = (cell.load(Relaxed), (kind as u64) << KIND_SHIFT);
        let born = match seen & !ID {
            state if state == tag | IS_OBJECT => return Id(seen & ID),
            state if state == tag | IS_BIRTH => Id(seen & ID),
            _ => first_use(),
        };
        let object = self.describe(address, born).unwrap_or(born);
        match cell.compare_exchange(seen, tag | object.0 | IS_OBJECT, Relaxed, Relaxed) {
            Err(other) if other & !ID == tag | IS_OBJECT => Id(other & ID),
            _ => object,
        }
    }

    /// The object at `address`, or its birth if nobody has waited for it. This makes no record.
    pub(crate) fn peek_object(self, kind: Kind, address: u64) -> Option<Id> {
        let seen = shadow::cell(address)?.load(Relaxed);
        (seen != 0 && seen >> KIND_SHIFT == kind as u64).then_some(Id(seen & ID))
    }

    #[cold]
    fn describe(self, address: u64, born: Id) -> Option<Id> {
        self.thread.enter(|tables| {
            // SAFETY: a module is not unloaded while a lock in it is in use.
            let module = unsafe { tables.module(address) }?;
            if module == Id::NONE && OUTSIDE_MODULES.fetch_add(1, Relaxed) >= MAX_OBJECTS {
                return None;
            }
            let object = Object { address, number: OBJECTS.fetch_add(1, Relaxed), born, module };
            Some(tables.append(object, &[])?.id())
        })
    }
}

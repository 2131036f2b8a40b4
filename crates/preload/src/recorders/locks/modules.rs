//! An address means something only while its module is loaded. This notes the module of the code
//! that takes a lock, and forgets what lay in a module once that is unloaded.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use super::recorded::{Recorded, activities};
use super::shadow;
use crate::layout::Id;
use crate::layout::locks::Activity;
use crate::runtime::pages::{self, Pages};
use crate::runtime::process;
use crate::walk::Module;

/// The module that holds `caller`, if the thread has taken a lock from there before.
#[inline(always)]
pub(crate) fn cached(activity: &Activity, caller: u64) -> Option<Id> {
    let module = activity.modules.iter().find(|module| module.holds(caller))?;
    Some(Id(module.id.load(Relaxed)))
}

impl Recorded {
    /// The module that holds `caller`, which is a return address on the thread's stack.
    #[inline(always)]
    pub(crate) fn module_of(self, caller: u64) -> Id {
        cached(self.activity, caller).unwrap_or_else(|| self.look_up_module(caller))
    }

    #[cold]
    #[inline(never)]
    fn look_up_module(self, caller: u64) -> Id {
        let (mut range, mut id) = (0..u64::MAX, Id::NONE);
        // Without stacks no holder is named.
        if self.header.depth != 0 {
            let page = pages::size() as u64;
            range = caller / page * page..caller / page * page + page;
            // SAFETY: a module cannot be unloaded while it has a frame on the stack.
            if let Some(module) = unsafe { Module::containing(caller) } {
                range = module.segment_around(caller).unwrap_or(range);
                // SAFETY: as above.
                id = self.thread.enter(|tables| unsafe { tables.module(caller) }).unwrap_or(id);
            }
        }
        let (modules, next) = (&self.activity.modules, &self.local().next_cached_module);
        let free = modules.iter().find(|module| module.length.load(Relaxed) == 0);
        let entry = free.unwrap_or(&modules[next.replace(next.get() + 1) % modules.len()]);
        // A signal handler must not find it half written.
        entry.length.store(0, Relaxed);
        compiler_fence(SeqCst);
        entry.start.store(range.start, Relaxed);
        entry.id.store(id.0, Relaxed);
        compiler_fence(SeqCst);
        entry.length.store(range.end - range.start, Relaxed);
        id
    }
}

pub(crate) fn around_unload(unload: &dyn Fn() -> c_int) -> c_int {
    let before = if shadow::is_in_use() { loaded_modules() } else { None };
    // Another library can take the addresses before `dlclose` has returned.
    clear_caches();
    let result = unload();
    clear_caches();
    if let Some(before) = before
        && let Some(after) = loaded_modules()
    {
        // The linker's list keeps its order, so each search goes on where the last one ended.
        let mut rest = &after[..];
        for module in before.iter().filter(|module| module.end != 0) {
            match rest.iter().position(|other| other == module) {
                Some(position) => rest = &rest[position + 1..],
                None => shadow::clear(module.start..module.end),
            }
        }
    }
    result
}

fn clear_caches() {
    let Some(process) = process::current() else { return };
    for activity in activities(process.state()) {
        for module in &activity.modules {
            module.length.store(0, SeqCst);
        }
    }
}

/// The addresses of a loaded module; zeros for none.
#[derive(Clone, Copy, PartialEq)]
struct Extent {
    start: u64,
    end: u64,
}

/// This takes the linker's lock, as the `dlclose` around it does.
fn loaded_modules() -> Option<Pages<Extent>> {
    let mut room = 256;
    loop {
        // SAFETY: all zeros is an extent.
        let mut extents: Pages<Extent> = unsafe { Pages::zeroed(room) }?;
        let mut count = 0;
        Module::for_each(&mut |module| {
            if let Some(extent) = extents.get_mut(count) {
                *extent = Extent { start: module.range().start, end: module.range().end };
            }
            count += 1;
        });
        if count <= room {
            return Some(extents);
        }
        room = count * 2;
    }
}

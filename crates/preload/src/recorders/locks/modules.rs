//! An address means something only while its module is loaded. This notes the module of the code
//! that takes a lock, and forgets what lay in a module once that is unloaded.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::compiler_fence;

use super::recorded::{Recorded, activities};
use super::shadow;
use crate::layout::locks::Activity;
use crate::layout::{Id, Segment};
use crate::runtime::pages::{self, Pages};
use crate::runtime::process;
use crate::walk::Module;

/// The module that holds `caller`, if the thread has taken a lock from there before.
#[inline(always)]
pub(crate) fn cached(activity: &Activity, caller: u64) -> Option<Id> {
    for module in &activity.modules {
        if caller.wrapping_sub(module.start.load(Relaxed)) < module.length.load(Relaxed) {
            return Some(Id(module.id.load(Relaxed)));
        }
    }
    None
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
                range = module.range();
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

/// The start of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedModule {
    bias: u64,
    name: usize,
    segments: *const Segment,
    segment_count: u16,
}

/// This takes the linker's lock, as the `dlclose` around it does.
fn loaded_modules() -> Option<Pages<Extent>> {
    struct List {
        extents: Pages<Extent>,
        count: usize,
    }
    type Visit = unsafe extern "C" fn(&LoadedModule, usize, *mut c_void) -> c_int;
    #[allow(clashing_extern_declarations, reason = "the walker reads more of the structure")]
    unsafe extern "C" {
        fn dl_iterate_phdr(visit: Visit, list: *mut c_void) -> c_int;
    }
    unsafe extern "C" fn visit(module: &LoadedModule, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: it is the list that is passed below.
        let list = unsafe { &mut *list.cast::<List>() };
        if let Some(extent) = list.extents.get_mut(list.count) {
            let count = module.segment_count.into();
            // SAFETY: the linker keeps the module loaded during the call.
            let segments = unsafe { core::slice::from_raw_parts(module.segments, count) };
            let range = Module { bias: module.bias, name: c"", segments }.range();
            *extent = Extent { start: range.start, end: range.end };
        }
        list.count += 1;
        0
    }
    let mut room = 256;
    loop {
        // SAFETY: all zeros is an extent.
        let mut list = List { extents: unsafe { Pages::zeroed(room) }?, count: 0 };
        // SAFETY: `visit` has the callback's type, and gets the list that it expects.
        unsafe { dl_iterate_phdr(visit, (&raw mut list).cast()) };
        if list.count <= room {
            return Some(list.extents);
        }
        room = list.count * 2;
    }
}

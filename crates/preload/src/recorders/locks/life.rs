//! Notes when a process begins and exits, so that its open waits do not seem to outlast it.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Shared;
use super::now;
use crate::layout::locks::Life;
use crate::runtime::{process, thread};
use crate::sys;

next! {
    static EXIT: fn(c_int) = c"_exit";
}

pub(crate) fn begin() -> Option<()> {
    let thread = thread::current()?;
    let life = thread.enter(|tables| tables.append(Life { began: now(), ended: 0.into() }, &[]))?;
    thread.process::<Shared>().life.store((&raw const *life).cast_mut(), Release);
    Some(())
}

#[cfg_attr(preloaded, used, unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = end;

extern "C" fn end() {
    // A `vfork` child sees its parent's state.
    if let Some(process) = process::current().filter(|it| it.pid.load(Relaxed) == sys::pid())
        // SAFETY: it is null or an entry, which stays where it is.
        && let Some(life) = unsafe { process.state::<Shared>().life.load(Acquire).as_ref() }
    {
        life.ended.store(now(), Relaxed);
    }
}

export!("_exit" => exit_at_once);
export!("_Exit" => exit_at_once);

unsafe extern "C" fn exit_at_once(status: c_int) {
    end();
    // SAFETY: the argument is the caller's.
    unsafe { EXIT.get()(status) }
}

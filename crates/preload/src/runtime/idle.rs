//! Goes idle once the tool has left or was killed, and gives the recorder's memory back.
//!
//! Other threads can be anywhere in a wrapper meanwhile, and nobody waits for them. So what they
//! share is not unmapped but turned to zeros, which they must bear after a fork too. A thread
//! frees its own tables, at its next call.

use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::Header;
use crate::runtime::{pages, process, shared_memory, tables, thread, writer};
use crate::{RECORDER, sys};

/// Whether the tool is still there. If it is not, this process and this thread go idle.
#[inline(always)]
pub(crate) fn has_tool(header: &'static Header) -> bool {
    let is_present = header.tool.is_present();
    if !is_present && (!shared_memory::is_idle(header) || thread::has_tables()) {
        go_idle(header);
    }
    is_present
}

#[cold]
#[inline(never)]
fn go_idle(header: &'static Header) {
    sys::with_signals_blocked(|| {
        if !shared_memory::is_idle(header) {
            leave(header);
        }
        thread::free_own_tables();
    });
}

fn leave(header: &'static Header) {
    let Some(process) = process::current() else { return };
    if process.is_changing_tools.swap(true, Acquire) {
        return;
    }
    if shared_memory::header().is_some_and(|current| ptr::eq(current, header)) {
        shared_memory::set_idle();
        // A process that sleeps keeps the file alive, with all that the others wrote there.
        if header.tool.claim_remains() {
            writer::discard_all_blocks(header);
        }
        (RECORDER.goes_idle)();
        process.wipe_state();
        writer::forget_blocks();
        pages::give_back();
        thread::free_tables_of_the_gone();
        // SAFETY: a header of zeros has no tool and no room.
        unsafe { pages::replace_with_zeros(ptr::from_ref(header).addr(), size_of::<Header>()) };
    }
    process.is_changing_tools.store(false, Release);
}

/// Makes a process that has been recorded before record for the tool that has `header`, from
/// nothing. It fails while the last tool is there, or while another thread is going idle.
pub(crate) fn resume(header: &'static Header) -> bool {
    let Some(process) = process::current() else { return false };
    if shared_memory::header().is_some_and(has_tool)
        || process.is_changing_tools.swap(true, Acquire)
    {
        return false;
    }
    let is_idle = shared_memory::header().is_none_or(shared_memory::is_idle);
    if is_idle {
        // A new number keeps a call that has been paused since the last recording out of this one.
        header.processes.fetch_max(process.number.swap(0, Relaxed), Relaxed);
        process.is_described.store(false, Relaxed);
        tables::LAST_DESCRIBED.store(0, Relaxed);
        (RECORDER.goes_idle)();
        process.wipe_state();
        thread::restart_all();
        shared_memory::set_header(Some(header));
    }
    process.is_changing_tools.store(false, Release);
    is_idle
}

//! Makes a kernel before 6.0 say how many records a ring dropped at the very end.
//!
//! Such a kernel tells of a loss only in front of the next record that fits, and once the program
//! has ended there is none. So a thread of ours causes one.

use std::{io, mem, thread};

use super::descriptor::{Descriptor, attributes, check, dummy};

/// Has the kernel write a record to the ring that `owner` has on `cpu`.
pub(super) fn provoke_record(owner: &Descriptor, cpu: i32) -> io::Result<()> {
    let rename_on_cpu = || {
        run_only_on(cpu)?;
        let mut attr = attributes(&dummy());
        attr.set_comm(1);
        let event = Descriptor::open(attr, 0, Some(cpu))?;
        event.redirect(owner)?;
        event.set_enabled(true)?;
        // SAFETY: the request reads a string that ends in a NUL.
        check(unsafe { libc::prctl(libc::PR_SET_NAME, c"perf-losses".as_ptr()) })
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, rename_on_cpu)?;
        thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
    })
}

fn run_only_on(cpu: i32) -> io::Result<()> {
    let (word, bit) = (cpu as u32 / libc::c_ulong::BITS, cpu as u32 % libc::c_ulong::BITS);
    let mut mask: Vec<libc::c_ulong> = vec![0; word as usize + 1];
    mask[word as usize] = 1 << bit;
    // SAFETY: the kernel reads as many bytes as the mask has.
    check(unsafe { libc::sched_setaffinity(0, mem::size_of_val(&mask[..]), mask.as_ptr().cast()) })
}

//! Takes the requests of a tool that has had a running process load this library.

use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{AcqRel, Release};

use super::start;
use crate::RECORDER;
use crate::layout::attach::Request;
use crate::runtime::takeover::Takeover;
use crate::runtime::{idle, interpose, late, late_lookup, process, shared_memory, thread, tls};

static REQUEST: AtomicPtr<Request> = AtomicPtr::new(ptr::null_mut());

// `dlsym` runs an indirect function's resolver under the dynamic linker's lock. Nothing else lets
// us work while no other thread is loading or unloading a library.
export!("proftally_serve" => serve);
core::arch::global_asm!(".type proftally_serve, %gnu_indirect_function");

#[unsafe(no_mangle)]
extern "C" fn proftally_request(request: *mut Request) {
    REQUEST.store(request, Release);
    late_lookup::run_own_resolver(c"proftally_serve");
}

/// Its result is taken for an address, and is never called.
extern "C" fn serve() -> usize {
    static mut TAKEOVER: Takeover = Takeover::EMPTY;
    let takeover = &raw mut TAKEOVER;
    // SAFETY: the tool keeps its request until the call returns, and the lock keeps others out.
    let (request, takeover) =
        unsafe { (REQUEST.swap(ptr::null_mut(), AcqRel).as_mut(), &mut *takeover) };
    if let Some(request) = request {
        // Asking is what makes the library go idle, if its tool has gone.
        request.answer = if shared_memory::header().is_some_and(idle::has_tool) {
            Request::BUSY
        } else if request.what == Request::ATTACH {
            attach(request, takeover)
        } else {
            tls::unrecorded(|| takeover.end());
            Request::DONE
        };
    }
    1
}

fn attach(request: &Request, takeover: &mut Takeover) -> u64 {
    let Some(header) = shared_memory::map_header_of(request.file as usize) else {
        return Request::NO_MEMORY;
    };
    late::set_attached(request.outer_pid);
    let is_first = process::current().is_none();
    if is_first {
        interpose::resolve_all();
        // SAFETY: the lock keeps others out, and there is no process yet.
        if tls::unrecorded(|| unsafe { process::join(|| Some(header)) }).is_none() {
            return Request::NO_MEMORY;
        }
        start::follow_forks();
    } else if !idle::resume(header) {
        return 0;
    }
    // This thread is described first, while no other can come in.
    if thread::current().is_none() {
        return Request::NO_MEMORY;
    }
    (RECORDER.loaded)();
    if tls::unrecorded(|| takeover.begin()) { Request::DONE } else { Request::NO_MPROTECT }
}

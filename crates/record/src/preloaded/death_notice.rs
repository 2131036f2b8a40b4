//! Has the kernel tell the recorded processes of this one's death, through a robust futex.
//!
//! A robust `pthread_mutex_t` would keep pointers of ours in memory that the program can write.

use std::ptr;

use proftally_preload::layout::Presence;

/// A `struct robust_list_head`, followed by the list's only entry.
#[derive(Default)]
#[repr(C)]
struct RobustList {
    first: usize,
    futex_offset: usize,
    pending: usize,
    entry: usize,
}

const HEAD_SIZE: usize = 3 * size_of::<usize>();

/// It stands in for the calling thread's own list of robust futexes until it is dropped.
pub(super) struct DeathNotice {
    _list: Box<RobustList>,
    /// Being a pointer, it also keeps the notice on its thread.
    previous: Option<*const ()>,
}

impl DeathNotice {
    /// Where a sandbox refuses the calls, the library learns only of an orderly leave.
    pub(super) fn arrange(presence: &Presence) -> Self {
        let mut list = Box::<RobustList>::default();
        list.first = (&raw const list.entry).expose_provenance();
        list.entry = (&raw const *list).expose_provenance();
        list.futex_offset = ptr::from_ref(presence).expose_provenance().wrapping_sub(list.first);
        let (mut previous, mut size) = (ptr::null(), 0usize);
        // SAFETY: the kernel fills in the two locals, and the list stays until `drop` replaces it.
        let is_set = unsafe {
            presence.arrive(libc::syscall(libc::SYS_gettid) as u32);
            libc::syscall(libc::SYS_get_robust_list, 0, &raw mut previous, &raw mut size) == 0
                && libc::syscall(libc::SYS_set_robust_list, &raw const *list, HEAD_SIZE) == 0
        };
        Self { _list: list, previous: is_set.then_some(previous) }
    }
}

impl Drop for DeathNotice {
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: it is the list that libc gave this thread.
            unsafe { libc::syscall(libc::SYS_set_robust_list, previous, HEAD_SIZE) };
        }
    }
}

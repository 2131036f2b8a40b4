//! Finds glibc's descriptor of a thread, which lies at the top of the thread's stack.

use proftally_capture::TaskId;

use crate::outside::kernel;

/// In the descriptor, the list of robust mutexes follows the thread's id. Its `futex_offset` lies
/// this far after the id, and always has this value.
pub(super) const DESCRIPTOR_MARK: (usize, u64) = (24, -32_i64 as u64);

/// An address within the descriptor. `None` for a thread that glibc did not start.
///
/// glibc tells the kernel where each thread's list of robust mutexes is, used or not.
pub(crate) fn address_in_descriptor(task: TaskId) -> Option<u64> {
    let (mut head, mut length) = (0_usize, 0_usize);
    // SAFETY: the kernel writes a word to each of the two locals.
    let result = unsafe {
        libc::syscall(libc::SYS_get_robust_list, task.tid, &raw mut head, &raw mut length)
    };
    let (head, (_, mark)) = (head as u64, DESCRIPTOR_MARK);
    let has_mark =
        kernel::read_memory(task, head.wrapping_add(8), &mut [0; 8]) == mark.to_ne_bytes();
    (result == 0 && has_mark).then_some(head)
}

//! What the runtime needs to know of the recorder that it is built with.

use core::cell::UnsafeCell;
use core::ffi::c_int;

/// What a recorder adds to the runtime, beside its wrappers.
pub(crate) struct Recorder {
    /// The environment variable that leads it to the shared memory.
    pub(crate) variable: &'static str,
    /// The size of its [`ProcessState`].
    pub(crate) process_size: usize,
    /// The size of its [`ThreadState`].
    pub(crate) thread_size: usize,
    /// The library's constructor runs, recording or not. Wrappers may have been called earlier.
    pub(crate) loaded: fn(),
    /// A recorded process begins, by exec or `fork`, on this thread.
    pub(crate) process_begins: fn(),
    /// This thread, which has used the runtime, begins to exit or goes idle.
    pub(crate) thread_ends: fn(),
    /// The tool has gone. It resets what is kept in statics, while other threads may be using that.
    pub(crate) goes_idle: fn(),
    /// Runs the real `dlclose`, and returns its result.
    pub(crate) around_unload: fn(&dyn Fn() -> c_int) -> c_int,
}

impl Recorder {
    /// One without state or hooks, to take the other fields from.
    pub(crate) const fn new(variable: &'static str) -> Self {
        Self {
            variable,
            process_size: 0,
            thread_size: 0,
            loaded: || {},
            process_begins: || {},
            thread_ends: || {},
            goes_idle: || {},
            around_unload: |unload| unload(),
        }
    }
}

/// A recorder's state for a process: zeros after each fork and exec, and when the tool has gone.
///
/// # Safety
/// All zeros must be a value, and a recorder must have only one such type.
pub(crate) unsafe trait ProcessState: Sync {}

/// A recorder's state for a thread: zeros when the thread starts, after a fork, and when the tool
/// has gone. A signal handler shares it with the code that it interrupts.
///
/// # Safety
/// As for [`ProcessState`].
pub(crate) unsafe trait ThreadState {}

/// Room for a recorder's state, whose type the runtime does not know.
#[repr(C, align(64))]
pub(super) struct Storage<const SIZE: usize>([u8; SIZE]);

impl<const SIZE: usize> Storage<SIZE> {
    #[inline(always)]
    pub(super) fn cast<T>(storage: &UnsafeCell<Self>) -> *const T {
        const { assert!(size_of::<T>() <= SIZE && align_of::<T>() <= align_of::<Self>()) };
        storage.get().cast()
    }
}

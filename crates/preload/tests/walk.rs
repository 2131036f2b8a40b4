//! The walker against glibc's `backtrace`, in an ordinary program.

#![cfg(all(target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc_zeroed};
use std::ffi::c_int;
use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use proftally_preload::walk::{self, Module, Registers, Walk, Walker};

unsafe extern "C" {
    fn backtrace(frames: *mut u64, room: c_int) -> c_int;
    fn signal(number: c_int, handler: extern "C" fn(c_int)) -> usize;
    safe fn raise(number: c_int) -> c_int;
}

/// Our walk and the callers that it found, then those that glibc finds.
#[inline(never)]
fn both(room: usize) -> (Walk, Vec<u64>, Vec<u64>) {
    let (mut ours, mut theirs) = (vec![0; room], vec![0; 512]);
    // SAFETY: zeros are a new walker, the frame is this one, and the buffers have that room.
    let (walk, depth) = unsafe {
        let mut walker = Box::from_raw(alloc_zeroed(Layout::new::<Walker>()).cast::<Walker>());
        let start = Registers::here();
        let uncached = walker.walk(&start, 0..0, &mut ours);
        assert_eq!(walker.walk(&start, 0..0, &mut ours), uncached);
        (uncached, backtrace(theirs.as_mut_ptr(), 512) as usize)
    };
    (walk, ours[1..walk.depth].to_vec(), theirs[1..depth].to_vec())
}

#[inline(never)]
fn below<R>(levels: usize, work: fn() -> R) -> R {
    let large_frame = black_box([0u8; 3000]);
    let result = if levels == 0 { work() } else { below(levels - 1, work) };
    black_box(large_frame);
    result
}

#[test]
fn a_deep_stack_is_the_one_that_glibc_finds() {
    walk::prepare();
    let (walk, ours, theirs) = below(100, || both(512));
    assert!(!walk.is_cut && walk.depth > 100);
    assert_eq!(ours, theirs);
}

#[test]
fn a_stack_without_room_is_cut_and_says_so() {
    let (walk, ours, theirs) = below(20, || both(10));
    assert_eq!(walk, Walk { depth: 10, is_cut: true });
    assert_eq!(ours, theirs[..9]);
}

#[test]
fn a_walk_passes_through_a_signal_handler() {
    static AGREES: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int) {
        let (walk, ours, theirs) = both(512);
        let differences = ours.iter().zip(&theirs).map(|(ours, theirs)| ours.abs_diff(*theirs));
        // The interrupted instruction alone is one higher, like a return address.
        AGREES.store(
            !walk.is_cut && ours.len() == theirs.len() && differences.sum::<u64>() == 1,
            SeqCst,
        );
    }
    const SIGUSR1: c_int = 10;
    // SAFETY: the handler runs only within `raise`, where it may allocate.
    unsafe { signal(SIGUSR1, handler) };
    below(3, || raise(SIGUSR1));
    assert!(AGREES.load(SeqCst));
}

#[test]
fn modules_are_found_by_address() {
    walk::prepare();
    let address = raise as *const () as u64;
    // SAFETY: libc stays loaded, and nothing is at address 8.
    let (libc, nothing) = unsafe { (Module::containing(address).unwrap(), Module::containing(8)) };
    assert!(libc.name.to_string_lossy().contains("libc.so") && libc.range().contains(&address));
    assert!(nothing.is_none());
}

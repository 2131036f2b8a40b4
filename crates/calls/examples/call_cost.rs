//! Prints, as CSV, the CPU time of a counted call and of glibc's `backtrace()` on the same stack.
//!
//! `cargo run --release -p proftally-calls --example call_cost`

#![allow(unsafe_code)]

use std::hint::black_box;
use std::{mem, ptr};

const ROUNDS: usize = 9;
const CALLS: u32 = 5_000;

fn main() {
    println!("frames,counted_ns,backtrace_ns,ratio");
    for depth in [0, 10, 30, 100] {
        let (mut frames, mut counted, mut traced) = (0, f64::MAX, f64::MAX);
        for _ in 0..ROUNDS {
            counted = counted.min(nested(depth, &mut || {
                proftally_calls::count!("T_GENERIC_PROTOCOL", "N3rpc9ProcessorE", "N3rpc7CompactE");
            }));
            traced = traced.min(nested(depth, &mut || frames = backtrace()));
        }
        println!("{frames},{counted:.1},{traced:.1},{:.1}", traced / counted);
    }
}

/// Nanoseconds for each run of `call`, below `depth` further frames.
#[inline(never)]
fn nested(depth: u32, call: &mut dyn FnMut()) -> f64 {
    if depth > 0 {
        return black_box(nested(depth - 1, call));
    }
    let start = cpu_time();
    for _ in 0..CALLS {
        black_box(&mut *call)();
    }
    (cpu_time() - start) / f64::from(CALLS)
}

fn backtrace() -> i32 {
    let mut frames = [ptr::null_mut(); 128];
    // SAFETY: there is room for that many frames.
    unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as i32) }
}

fn cpu_time() -> f64 {
    // SAFETY: zeros are a `timespec`, which the call fills in.
    let time = unsafe {
        let mut time: libc::timespec = mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

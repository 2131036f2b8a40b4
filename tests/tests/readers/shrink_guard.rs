//! The `SIGBUS` handler belongs to the whole process, so each test runs in a process of its own.

use std::fs::{self, File};
use std::{env, process, thread};

use proftally_capture::{Measure, Sink, install_shrink_guard, read_file};
use proftally_tests::Run;

use crate::collect::all_needs;
use crate::reported::Capture;
use crate::syscap_layouts::Syscap;

const IS_ALONE: &str = "PROFTALLY_TEST_IS_ALONE";

/// Runs the current test again in a new process, unless this is that process.
fn is_alone() -> bool {
    if env::var_os(IS_ALONE).is_some() {
        return true;
    }
    let test = thread::current().name().unwrap().to_owned();
    let run = Run::new(env::current_exe().unwrap()).env(IS_ALONE, "1").arg("--exact").arg(test);
    assert!(run.ok().stdout.contains("1 passed"));
    false
}

/// Rust's own handler takes a `SIGBUS` that is no stack overflow for a fault that will come again:
/// it sets the default action and returns.
fn send_foreign_signal() {
    Run::new("sh").arg("-c").arg(format!("kill -BUS {}", process::id())).ok();
    while signal_mask("ShdPnd:") != 0 {
        thread::yield_now();
    }
}

/// The bit of `SIGBUS` in a line of the process's status.
fn signal_mask(name: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    u64::from_str_radix(mask.trim(), 16).unwrap() & 1 << 6
}

/// Empties the file at the first measure, and notes whether it was mapped then.
struct Truncating<'a> {
    capture: &'a Capture,
    was_mapped: Option<bool>,
}

impl Sink for Truncating<'_> {
    fn measure(&mut self, _: &Measure<'_>) {
        if self.was_mapped.is_none() {
            let maps = fs::read_to_string("/proc/self/maps").unwrap();
            self.was_mapped = Some(maps.contains(self.capture.path.to_str().unwrap()));
            File::create(&self.capture.path).unwrap();
        }
    }
}

/// Checks that a file that shrinks is an error, and tells whether it was mapped in place.
fn read_a_file_that_shrinks() -> bool {
    let mut syscap = Syscap::new(false);
    for time in 1..5000 {
        syscap.sample(time, 7, 7, &[0x1234]);
    }
    let capture = Capture::of(syscap.file);
    let mut sink = Truncating { capture: &capture, was_mapped: None };
    let error = read_file(&capture.path, &all_needs(), &mut sink).unwrap_err();
    assert_eq!(error.to_string(), "the file shrank while it was being read");
    sink.was_mapped.unwrap()
}

#[test]
fn a_plain_read_installs_no_handler() {
    if is_alone() {
        assert!(!read_a_file_that_shrinks());
        send_foreign_signal();
        // A handler of ours would stay.
        let is_reset = (0..3000).any(|_| {
            thread::sleep(std::time::Duration::from_millis(10));
            signal_mask("SigCgt:") == 0
        });
        assert!(is_reset);
    }
}

#[test]
fn the_guard_outlasts_a_foreign_signal() {
    if is_alone() {
        install_shrink_guard();
        assert!(read_a_file_that_shrinks());
        send_foreign_signal();
        assert!(read_a_file_that_shrinks());
    }
}

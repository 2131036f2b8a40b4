//! `alloc-sizes --attach`, which depends on the kernel's signal frames and on glibc's linker.

#[path = "../../tests/attach/portable.rs"]
mod portable;

use std::os::unix::process::CommandExt;
use std::process::Command;

use portable::{Program, attached, has_the_known_allocations};
use proftally_tests::fixture;

#[test]
fn an_attached_process_has_exact_counts() {
    portable::the_counts_are_exact();
}

#[test]
fn attachments_do_no_harm() {
    portable::a_busy_program_is_not_harmed(8);
}

/// It has no `dlopen` of its own.
#[test]
fn attaching_works_on_old_glibc() {
    portable::the_counts_are_exact();
    portable::a_process_can_be_recorded_again();
    portable::a_busy_program_is_not_harmed(4);
}

#[test]
fn the_refusal_names_the_setting_under_yama() {
    let program = Program::of("growth/service", "0");
    let message = attached(&program, "").exits(125).stderr;
    assert!(message.contains("sysctl kernel.yama.ptrace_scope=0"), "{message}");
}

#[test]
fn another_users_process_is_recorded_as_root() {
    let mut command = Command::new(fixture("attach/scripted"));
    command.uid(65534).gid(65534);
    let program = Program::start(command, "attached allocate");
    let output = attached(&program, "--frees --by size,site --format csv").ok();
    has_the_known_allocations(&output, "leaked_bytes");
    program.finish();
}

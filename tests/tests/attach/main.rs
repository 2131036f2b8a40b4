//! `alloc-sizes --attach`, on programs whose allocations are known by construction.

mod portable;

use std::process::Command;

use portable::{Program, attached, has_the_known_allocations};
use proftally_tests::{fixture, optional_fixture, tool};

#[test]
fn the_counts_are_exact() {
    portable::the_counts_are_exact();
}

#[test]
fn they_also_are_in_cpp_and_with_other_allocators() {
    for kind in ["c++", "libjemalloc", "libtcmalloc_minimal", "libmimalloc"] {
        let Some(path) = optional_fixture(&format!("attach/scripted-{kind}")) else { continue };
        let program = Program::start(Command::new(path), "attached allocate forget");
        let output = attached(&program, "--growth --by size,site --format csv").ok();
        has_the_known_allocations(&output, "live_bytes");
        assert_eq!(portable::freed_from_before(&output).0, 400, "{kind}");
        program.finish();
    }
}

#[test]
fn a_process_whose_first_thread_has_exited_is_recorded() {
    let mut program = Program::of("attach/scripted", "leave say attached allocate");
    assert_eq!(program.line(), "said");
    let output = attached(&program, "--frees --by size,site --format csv").ok();
    has_the_known_allocations(&output, "leaked_bytes");
    program.finish();
}

#[test]
fn a_process_can_be_recorded_again() {
    portable::a_process_can_be_recorded_again();
}

#[test]
fn no_kind_of_thread_is_harmed() {
    for kind in portable::KINDS.split_whitespace() {
        portable::attachments_do_no_harm(kind, 2);
    }
}

#[test]
fn a_long_write_is_not_cut_short() {
    portable::attachments_do_no_harm("writing computing", 6);
}

/// `PROFTALLY_TEST_ATTACHMENTS` makes the trial longer.
#[test]
fn a_busy_program_is_not_harmed_even_if_the_tool_is_killed() {
    portable::a_busy_program_is_not_harmed(16);
}

#[test]
fn a_forked_child_is_followed_and_an_exec_is_named() {
    let script = "attached fork spawn";
    let program = Program::of("attach/scripted", script);
    let output = attached(&program, "--by site --format csv").ok();
    assert_eq!(output.sums("site", "n_allocs")["in_child"], 20);
    assert!(output.stderr.contains("true was not recorded: attaching"), "{}", output.stderr);
    program.finish();

    let program = Program::of("attach/scripted", "attached allocate fork");
    let output = attached(&program, "--no-inherit --by site --format csv").ok();
    let sites = output.sums("site", "n_allocs");
    assert_eq!((sites.get("with_malloc"), sites.get("in_child")), (Some(&1000), None));
    program.finish();
}

#[test]
fn a_leak_comes_first_exact_and_sampled() {
    let program = Program::of("growth/service", "0");
    for (options, warns) in [("", false), ("--sample 16KiB", true)] {
        let output = attached(&program, "--growth --duration 2s --format csv").args(options).ok();
        assert_eq!(output.rows()[0].text("site"), "remember_session", "{options}");
        assert_eq!(output.stderr.contains("can pass for growth"), warns, "{}", output.stderr);
    }
}

#[test]
fn a_cache_that_is_still_turning_over_gets_a_warning() {
    let program = Program::of("attach/scripted", "attached replace");
    let output = attached(&program, "--growth --format text").ok();
    assert!(output.stderr.contains("turning over can pass for growth"), "{}", output.stderr);
    assert!(output.stdout.contains("freed from before attaching"), "{}", output.stdout);
    program.finish();
}

#[test]
fn growth_that_passes_the_recorder_by_gets_a_warning() {
    let program = Program::of("attach/scripted", "attached hide");
    let output = attached(&program, "--growth --format text").ok();
    assert!(output.stderr.contains("a pointer from before attaching"), "{}", output.stderr);
    program.finish();
}

#[test]
fn a_command_that_was_left_running_can_be_attached_to() {
    let mut command = Command::new(proftally_tests::tool_path("alloc-sizes"));
    command.args("--keep-running --duration 100ms -o /dev/null --".split(' '));
    command.arg(fixture("attach/scripted"));
    let mut program = Program::start(command, "pid attached allocate");
    let pid = program.line();
    program.wait();
    let run = tool("alloc-sizes").args("--frees --by size,site --format csv -o - --attach");
    has_the_known_allocations(&run.arg(pid).ok(), "leaked_bytes");
}

#[test]
fn a_refusal_says_why() {
    let refusal = |program: &Program| attached(program, "").exits(125).stderr;
    let program = Program::of("attach/busy-static", "sleeping");
    assert!(refusal(&program).contains("it is statically linked"));

    let program = Program::of("attach/busy", "called-back");
    assert!(refusal(&program).contains("where it is safe to load a library"));

    let mut program = Program::of("attach/scripted", "attached say detached");
    let first = program.spawn_tool("");
    assert_eq!(program.line(), "said");
    let message = refusal(&program);
    assert!(message.contains("another recording"), "{message}");
    portable::interrupt(first);
    program.finish();
}

//! The programs that counting must not trace, and the reasons that it gives for one that got away.

use proftally_tests::{Run, fixture, optional_fixture, peer, scratch, skip, tool};

use crate::every_thread::{
    assert_sanitizer_is_unharmed, assert_set_id_programs_keep_their_privileges,
};
use crate::has_perf_events;

#[test]
fn sanitizer_builds_end_as_they_do_alone() {
    for name in ["counting/address", "counting/address-static", "counting/leak"] {
        if let Some(program) = optional_fixture(name).filter(|_| has_perf_events()) {
            assert_sanitizer_is_unharmed(&program);
        }
    }
}

#[test]
fn set_id_programs_keep_their_privileges() {
    if Run::new("id").arg("-u").ok().stdout != "0\n" {
        return skip("only root can make a set-id program for another user");
    }
    if has_perf_events() {
        assert_set_id_programs_keep_their_privileges();
    }
}

#[test]
fn strace_works_under_the_tool() {
    if peer("strace").is_some() && has_perf_events() {
        let output = tool("read-values").args("-- strace -f -e trace=exit_group true").ok();
        assert!(output.stderr.contains("exit_group(0)"), "{}", output.stderr);
    }
}

/// With so little address space, `exec` fails after it has dropped the old program.
#[test]
fn an_exec_that_fails_for_memory_is_not_blamed_on_set_id() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    for (name, options) in [("hitprof", ""), ("read-values", "--no-ptrace"), ("read-values", "")] {
        let run = tool(name).dir(&directory).args(options).args("-- sh -c");
        let run = run.arg("ulimit -c 0; ulimit -v 8; exec \"$0\"").arg(fixture("counting/scenes"));
        let said = run.exits(139).stderr;
        assert!(!said.contains("set-id"), "{said}");
        assert!(said.contains("out of memory"), "{said}");
    }
}

//! The preload libraries under strain: paused threads, forks in signal handlers, small stacks,
//! damaged unwind tables and allocators' own functions.

mod portable;

use portable::{record, sum_of_size};
use proftally_tests::{Run, fixture, optional_fixture, scratch, skip, tool, tool_path};

#[test]
fn a_program_whose_unwind_tables_were_stripped_runs_with_cut_stacks() {
    let output = record("--by size,site", "no-eh-frame").ok();
    assert_eq!(sum_of_size(&output, 1001, "n_allocs"), 1);
    assert!(output.stderr.contains("cut short"), "{}", output.stderr);
    let sampled = portable::by_timers("no-eh-frame").ok();
    assert!(!sampled.rows().is_empty(), "{}", sampled.stderr);
}

#[test]
fn no_change_of_one_byte_in_the_unwind_tables_harms_the_program() {
    assert!(portable::survives_damaged_tables(1) > 400);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn allocating_and_locking_fit_in_a_stack_of_1280_bytes() {
    let allocating = record("--stacks --frees", "fiber").arg("allocate");
    let locking = portable::under(tool("contention"), "fiber").arg("lock");
    for run in [allocating, locking] {
        let used = portable::printed(&run.ok())[0];
        assert!(used <= 1280, "{used}");
    }
}

#[test]
fn a_signal_handler_may_leave_a_wrapper_by_longjmp() {
    let output = record("--stacks --frees", "interrupted").arg("jump_from_handler").ok();
    assert_eq!(sum_of_size(&output, 1001, "n_allocs"), 200);
    assert_eq!(sum_of_size(&output, 1001, "leaked_bytes"), 0);
}

#[test]
fn hundreds_of_forks_in_a_signal_handler_leave_the_parents_numbers_exact() {
    portable::forks_in_a_handler(300);
}

#[test]
fn the_own_functions_of_real_allocators_are_followed() {
    for program in ["sized-jemalloc", "sized-tcmalloc", "sized-mimalloc"] {
        if optional_fixture(&format!("preload/{program}")).is_some() {
            portable::leaks_only_in_leaky(program);
        }
    }
}

#[test]
fn processes_with_one_pid_in_two_namespaces_have_a_row_each() {
    if Run::new("unshare").args("-pf true").output().status != Some(0) {
        return skip("only root can make a pid namespace");
    }
    let script = "unshare -pf \"$0\" leak; unshare -pf \"$0\" leak";
    let run = tool("alloc-sizes").args("--format csv -o - --by size,process -- sh -c");
    portable::has_two_leaking_processes(&run.arg(script).arg(fixture("preload/tasks")).ok());
}

#[test]
fn a_child_that_is_forked_after_chroot_has_its_programs_names() {
    if Run::new("chroot").args("/ true").output().status != Some(0) {
        return skip("only root can change its root directory");
    }
    let directory = scratch();
    let output = record("--by site", "tasks").arg("confined").dir(&directory).ok();
    assert_eq!(output.sums("site", "n_allocs")["confined"], 10, "{}", output.stderr);
}

#[test]
fn cpythons_mimalloc_fails_a_budget_only_while_it_is_in_use() {
    let directory = scratch();
    let run = |setting: &str, options: &str| {
        record(options, "python-with-mimalloc").env("PYTHONMALLOC", setting).dir(&directory)
    };
    run("malloc", "--save base.pb.gz").ok();
    let budget = "--baseline base.pb.gz --fail-above 2";
    let unused = run("malloc", budget).ok().stderr;
    assert!(!unused.contains("mimalloc)") && !unused.contains("warning"), "{unused}");
    let used = run("mimalloc", budget).exits(125).stderr;
    assert!(used.contains("its built-in mimalloc"), "{used}");
}

#[test]
fn a_program_with_its_own_environ_passes_on_libcs_environment() {
    Run::new(fixture("preload/own-environ")).env("STATUS", "7").exits(7);
    for name in ["alloc-sizes", "contention"] {
        let said = portable::under(tool(name), "own-environ").env("STATUS", "7").exits(7).stderr;
        assert!(!said.contains("not recorded"), "{said}");
    }
}

#[test]
fn a_tool_under_itself_names_the_inner_recording() {
    for name in ["alloc-sizes", "contention"] {
        let run = tool(name).args("-o /dev/null --").arg(tool_path(name)).args("-o /dev/null --");
        let said = run.arg(fixture("preload/tasks")).arg("leak").ok().stderr;
        assert!(said.contains("tasks was not recorded: another recording"), "{said}");
        assert!(!said.contains("change of user"), "{said}");
    }
}

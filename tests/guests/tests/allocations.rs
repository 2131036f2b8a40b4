//! `alloc-sizes` and sampling by timers, which run inside the recorded program.

#[path = "../../tests/heap/portable.rs"]
mod heap;
#[path = "../../tests/preload/portable.rs"]
mod portable;

use proftally_tests::fixture;

use crate::csv;

/// It has no `_dl_find_object` and no `_Fork`.
#[test]
fn the_libraries_harm_no_program_on_old_glibc() {
    portable::a_thread_that_holds_the_dynamic_linkers_lock_holds_up_no_other();
    portable::a_thread_that_a_signal_paused_holds_up_no_other();
    portable::a_fork_in_a_signal_handler_harms_neither_process();
    portable::damaged_unwind_tables_only_cut_stacks();
    portable::a_coroutine_needs_no_more_stack_than_is_stated();
}

#[test]
fn the_numbers_are_right_on_old_glibc() {
    portable::threads_that_free_each_others_blocks_have_an_exact_peak();
    portable::a_vfork_child_does_not_lend_its_id_or_name_to_its_parent();
    portable::sized_frees_are_followed_where_the_allocator_has_them();
}

/// The kernel wipes whole pages in a child, and protects whole pages of a module.
#[test]
fn forks_and_sized_frees_work_with_large_pages() {
    portable::a_fork_in_a_signal_handler_harms_neither_process();
    portable::sized_frees_are_followed_where_the_allocator_has_them();
}

#[test]
fn processes_that_share_a_pid_have_a_row_each_as_root() {
    let in_namespaces = "unshare -pf \"$0\" leak; unshare -pf \"$0\" leak";
    // The kernel gives start times in ticks of 10 ms. Pids never come round by themselves so soon.
    let in_turn = "for run in 1 2; do \
                   sleep 0.02; echo 9000 >/proc/sys/kernel/ns_last_pid; \"$0\" leak; done";
    for script in [in_namespaces, in_turn] {
        let run = csv("alloc-sizes").args("--by size,process -- sh -c").arg(script);
        portable::has_two_leaking_processes(&run.arg(fixture("preload/tasks")).ok());
    }
}

#[test]
fn heap_samples_and_mappings_are_right() {
    heap::small_blocks_after_large_ones_are_estimated();
    heap::mappings_have_their_sites("", "maps");
}

#[test]
fn heap_and_resident_size_are_told_apart() {
    heap::the_resident_size_is_split("", "resident");
}

//! Watching threads from outside. Emulation makes everything slow, so the programs run longer, their
//! short sleeps are longer, and samples are fewer.

#[path = "../../tests/live/thread_life.rs"]
mod thread_life;

use proftally_tests::tool;

use thread_life::{
    BY_RESOURCE, Waiting, assert_resources, assert_resources_of_a_command, assert_shares,
    assert_times,
};

#[test]
fn shares_agree_with_the_programs_clock() {
    let hitprof = tool("hitprof").args("--frequency 50");
    assert_shares(hitprof, "outside/shares-with-pointers", "8000 0 100", true);
}

#[test]
fn waits_have_their_resources() {
    assert_resources_of_a_command(tool("hitprof"), 3000);
}

#[test]
fn the_three_times_agree_with_the_programs_clocks() {
    assert_times(tool("read-values"), "3000 1 100");
}

#[test]
fn shares_of_sleeps_agree_at_paranoid_3() {
    assert_shares(tool("hitprof"), "outside/shares", "8000 0 100", false);
}

#[test]
fn an_attached_process_has_its_resources_at_paranoid_3() {
    let waiting = Waiting::start(0);
    let hitprof = tool("hitprof").args(BY_RESOURCE).args("--duration 1s --attach");
    let output = hitprof.arg(waiting.pid()).ok();
    assert_resources(&output, &waiting.announcement, waiting.directory.path());
    waiting.assert_unharmed();
}

#[test]
fn an_attached_process_has_only_its_split_under_yama() {
    let waiting = Waiting::start(0);
    let hitprof = tool("hitprof").args("--wall --format csv --by state --duration 1s --attach");
    let output = hitprof.arg(waiting.pid()).ok();
    assert!(output.stderr.contains("kernel.yama.ptrace_scope=1 hides"), "{}", output.stderr);
    // It has nine threads.
    assert!(output.sums("state", "weight")["blocked"] > 8_900_000_000, "{}", output.stdout);
    waiting.assert_unharmed();
}

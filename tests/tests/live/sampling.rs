//! Samples of programs that split their time 60/30/10, by perf events and by CPU timers.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use proftally_tests::{Output, Run, fixture, peer, real_programs_run_unharmed, scratch, tool};

use crate::fault_samples::{EVERY_FAULT, faults, hits_and_lost};
use crate::{csv, has_perf_events, spawn, without_perf};

/// `hitprof` on each of its two paths, writing CSV.
fn both_paths() -> impl Iterator<Item = Run> {
    let timers = without_perf("hitprof").args("--format csv -o -");
    has_perf_events().then(|| csv("hitprof")).into_iter().chain([timers])
}

/// Asserts shares of the samples, give or take five standard errors.
#[track_caller]
fn assert_shares(output: &Output, column: &str, expected: &[(&str, f64)]) {
    let total = output.sums("function", "hits").values().sum::<u64>() as f64;
    let hits = output.sums("function", column);
    assert!(total >= 50.0, "{output:?}");
    for &(function, share) in expected {
        let measured = hits.get(function).map_or(0.0, |&hits| hits as f64 / total);
        let margin = 0.02 + 5.0 * (share * (1.0 - share) / total).sqrt();
        assert!((measured - share).abs() <= margin, "{function}: {measured}\n{}", output.stdout);
    }
}

const SPLIT: [(&str, f64); 3] = [("sixty", 0.6), ("thirty", 0.3), ("ten", 0.1)];

#[test]
fn stacks_need_no_frame_pointers() {
    for hitprof in both_paths() {
        let output = hitprof.args("--inclusive --").arg(fixture("cpu/split")).arg("800").ok();
        assert_shares(&output, "hits", &SPLIT);
        assert_shares(
            &output,
            "inclusive_hits",
            &[("main", 1.0), ("outer", 0.9), ("recurse", 0.1)],
        );
    }
}

#[test]
fn threads_and_children_are_sampled_for_as_long_as_they_ran() {
    for hitprof in both_paths() {
        let output = hitprof.args("-e cpu-clock --").arg(fixture("tasks/spinners")).arg("800").ok();
        assert_shares(&output, "hits", &SPLIT);
        let milliseconds = output.sums("function", "weight").values().sum::<u64>() / 1_000_000;
        assert!((680..1200).contains(&milliseconds), "{milliseconds}");
    }
}

#[test]
fn children_can_be_left_out() {
    for hitprof in both_paths() {
        let run = hitprof.args("--no-inherit --").arg(fixture("tasks/spinners")).arg("400");
        let hits = run.ok().sums("function", "hits");
        assert!(hits.contains_key("thirty") && !hits.contains_key("ten"), "{hits:?}");
    }
}

#[test]
fn depth_cuts_stacks() {
    for hitprof in both_paths() {
        let run = hitprof.args("--inclusive --depth 2 --").arg(fixture("cpu/split")).arg("150");
        let hits = run.ok().sums("function", "inclusive_hits");
        assert!(hits.contains_key("outer"), "{hits:?}");
        assert!(hits.get("main").is_none_or(|&main| main * 10 < hits["outer"]), "{hits:?}");
    }
}

#[test]
fn the_fallback_says_what_would_lift_the_ban_and_what_it_cannot_do() {
    let said = without_perf("hitprof").args("-- true").ok().stderr;
    assert!(said.contains("CPU timers") && said.contains("PERFMON"), "{said}");
    let refused = without_perf("hitprof").args("-e page-faults -- echo ran").exits(125);
    assert!(refused.stdout.is_empty() && refused.stderr.contains("only for cpu-clock"));
}

#[test]
fn a_fixed_period_weighs_each_sample() {
    if !has_perf_events() {
        return;
    }
    let run =
        csv("hitprof").args("--no-stacks -e page-faults/period=1/ -e minor-faults/period=10/ --");
    let output = run.arg(fixture("tasks/tasks")).ok();
    for (event, weight) in output.sums("event", "weight") {
        assert!((9_800..10_300).contains(&weight), "{event}: {weight}");
    }
    assert_eq!(output.sums("event", "hits").len(), 2);
}

/// The fixture stops the tool meanwhile, and a ring holds at most 128 stack dumps.
#[test]
fn what_is_lost_is_counted_and_saved() {
    if !has_perf_events() {
        return;
    }
    let directory = scratch();
    let hitprof = || tool("hitprof").dir(&directory).args("--format classic -o -");
    let run = hitprof().args("--save perf.data").args(EVERY_FAULT);
    let live = faults(run, "even stop 10000 continue").ok();
    let (hits, lost) = hits_and_lost(&live);
    assert!(lost >= 10_000 - 128 && (10_000..10_300).contains(&(hits + lost)), "{live:?}");
    let said = live.stderr.replace(',', "");
    assert!(said.contains(&format!("dropped {lost} of the page-faults")), "{live:?}");
    assert_eq!(hits_and_lost(&hitprof().arg("perf.data").ok()), (hits, lost));

    let Some(perf) = peer("perf") else { return };
    let report = perf.dir(&directory).args("report --stdio -g none -s pid").ok().stdout;
    assert!(report.contains(&format!("Total Lost Samples: {lost}\n")), "{report}");
}

#[test]
fn real_programs_behave_as_they_do_alone_under_hitprof() {
    real_programs_run_unharmed("hitprof", "--inclusive --save perf.data -o report.txt");
}

#[test]
fn real_programs_behave_as_they_do_alone_under_pprof_write() {
    real_programs_run_unharmed("pprof-write", "-o cpu.pb.gz");
}

#[test]
fn perf_shows_the_time_of_day_of_a_saved_sample() {
    let (true, Some(perf)) = (has_perf_events(), peer("perf")) else { return };
    let directory = scratch();
    let date = || Run::new("date").arg("--utc").arg("+%F %T.%6N").ok().stdout;
    let before = date();
    faults(tool("hitprof").dir(&directory).args("--save perf.data").args(EVERY_FAULT), "1").ok();
    let after = date();
    let times = perf.dir(&directory).env("TZ", "UTC").args("script -F tod").ok().stdout;
    let is_during_run = |time: &str| (before.trim()..=after.trim()).contains(&time.trim());
    assert!(!times.is_empty() && times.lines().all(is_during_run), "{before}{times}{after}");
}

#[test]
fn a_saved_perf_data_has_the_same_counts_for_us_and_for_perf() {
    for hitprof in both_paths() {
        let directory = scratch();
        let run = hitprof.dir(&directory).args("--inclusive --save perf.data --");
        let live = run.arg(fixture("cpu/split")).arg("200").ok();
        let saved = csv("hitprof").dir(&directory).args("--inclusive perf.data").ok();
        assert_eq!(saved.stdout, live.stdout);

        let hits = live.sums("function", "hits");
        let size = fs::metadata(directory.path().join("perf.data")).unwrap().len();
        assert!(
            size < 8000 + 400 * hits.values().sum::<u64>(),
            "{size} bytes may hold stack memory"
        );

        let Some(perf) = peer("perf") else { continue };
        let script = perf.dir(&directory).args("script -F ip,sym --no-inline").ok().stdout;
        let mut by_perf = BTreeMap::<&str, u64>::new();
        let stacks: Vec<Vec<&str>> = (script.split("\n\n").filter(|it| !it.trim().is_empty()))
            .map(|stack| stack.lines().filter_map(|it| it.split_whitespace().nth(1)).collect())
            .collect();
        stacks.iter().for_each(|stack| *by_perf.entry(stack[0]).or_default() += 1);
        assert_eq!(stacks.len() as u64, hits.values().sum::<u64>());
        for (function, _) in SPLIT {
            assert_eq!(by_perf.get(function), hits.get(function), "{function}");
        }
        let under_outer = stacks.iter().filter(|stack| stack.contains(&"outer")).count();
        assert_eq!(under_outer as u64, live.sums("function", "inclusive_hits")["outer"]);
    }
}

#[test]
fn a_saved_profile_keeps_its_names_when_the_program_is_rebuilt() {
    for hitprof in both_paths() {
        let directory = scratch();
        let install = |name| Run::new("cp").arg(fixture(name)).arg("app").dir(&directory).ok();
        install("cpu/split");
        let live = hitprof.dir(&directory).args("--save cpu.pb.gz -- ./app 150").ok();
        install("tasks/tasks");
        let saved = csv("hitprof").dir(&directory).arg("cpu.pb.gz").ok();
        assert!(live.sums("function", "hits").contains_key("sixty"));
        assert_eq!(saved.sums("function", "hits"), live.sums("function", "hits"));
    }
}

#[test]
fn an_attached_process_is_sampled_with_names_and_runs_on() {
    if !has_perf_events() {
        return;
    }
    let mut process = spawn(Command::new(fixture("cpu/split")).arg("100000"));
    let attach = format!("--inclusive --delay 200ms --duration 2s --attach {}", process.id());
    let output = csv("hitprof").args(&attach).output();
    let still_ran = process.try_wait().unwrap().is_none();
    process.kill().and_then(|()| process.wait()).unwrap();
    assert!(still_ran && output.status == Some(0), "{output:?}");
    assert_shares(&output, "hits", &SPLIT);
    assert_shares(&output, "inclusive_hits", &[("main", 1.0)]);
}

#[test]
fn a_sleeping_program_is_pointed_out() {
    let said = tool("hitprof").args("-- sleep 0.4").ok().stderr;
    assert!(said.contains("mostly slept") && said.contains("too few"), "{said}");
    assert!(said.contains("`hitprof --wall`") && !said.contains("run longer"), "{said}");
}

#[test]
fn a_program_that_is_overwritten_during_the_run_costs_only_its_names() {
    for hitprof in both_paths() {
        let directory = scratch();
        fs::copy(fixture("cpu/split"), directory.path().join("app")).unwrap();
        let run = hitprof.dir(&directory).args("-- sh -c").arg("./app 600; : > app");
        let hits = run.ok().sums("function", "hits");
        assert!(hits["[unknown]"] >= 50 && !hits.contains_key("sixty"), "{hits:?}");
    }
}

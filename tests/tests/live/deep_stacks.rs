//! Stacks of 200 KiB, which no dump holds.

use proftally_tests::{Output, fixture, optional_fixture, skip, tool};

use crate::{has_perf_events, without_perf};

/// The folded stacks of the fixture's two spinning functions, and what the tool said.
fn spinning(options: &str, program: &str, arguments: &str) -> (Vec<Vec<String>>, String) {
    let writer = tool("pprof-write").args("--format folded -o -").args(options).arg("--");
    let Output { stdout, stderr, .. } =
        writer.arg(fixture("code").join(program)).args(arguments).ok();
    let mut stacks = Vec::new();
    for line in stdout.lines() {
        let frames: Vec<_> = line.rsplit_once(' ').unwrap().0.split(';').collect();
        // An interrupt's frames may follow.
        if let Some(leaf) = frames.iter().position(|frame| frame.starts_with("spin_")) {
            stacks.push(frames[..=leaf].iter().map(|&frame| frame.to_owned()).collect());
        }
    }
    assert!(stacks.len() >= 2, "{stdout}");
    (stacks, stderr)
}

/// Asserts that each stack has all its frames from `work` on, and the side that its leaf belongs to.
#[track_caller]
fn assert_whole(stacks: &[Vec<String>], descend: &str, frames: usize) {
    for stack in stacks {
        let leaf = stack.last().unwrap().as_str();
        let expected = [vec!["work", &leaf["spin_".len()..]], vec![descend; frames], vec![leaf]];
        let from_work = stack.iter().skip_while(|frame| *frame != "work");
        assert!(from_work.eq(&expected.concat()), "{stack:?}");
    }
}

#[test]
fn frame_pointers_make_a_deep_stack_whole_by_default() {
    if !has_perf_events() {
        return;
    }
    for program in ["deep", "deep-static"] {
        for thread in ["", "thread"] {
            let (stacks, said) = spinning("", program, &format!("50 60 {thread}"));
            assert_whole(&stacks, "descend_by_pages", 50);
            assert!(!said.contains("cut"), "{program} {thread}: {said}");
            // A shallow run is unwound from its dumps alone.
            let (shallow, _) = spinning("", program, &format!("2 30 {thread}"));
            let roots = |stack: &[String]| {
                let roots = stack.iter().take_while(|frame| *frame != "work").cloned();
                roots.collect::<Vec<_>>()
            };
            let expected = roots(&shallow[0]);
            for roots in stacks.iter().map(|stack| roots(stack)) {
                // Only a whole dump tells which system call started a thread.
                let lacks_clone = !thread.is_empty() && roots == expected[1..];
                assert!(roots == expected || lacks_clone, "{roots:?} is not {expected:?}");
            }
        }
    }
}

#[test]
fn the_warning_names_the_flag_that_makes_any_stack_whole() {
    if !has_perf_events() {
        return;
    }
    for (program, descend, frames) in
        [("deep-no-pointers", "descend_by_pages", 50), ("deep", "descend_finely", 1000)]
    {
        let arguments = format!("{frames} 150");
        let (cut, said) = spinning("", program, &arguments);
        assert!(said.contains("cut") && said.contains("--whole-stacks"), "{said}");
        for stack in cut {
            let mut callers = stack.iter().rev().skip(1).filter(|frame| !frame.starts_with('['));
            assert!(callers.all(|frame| frame == descend), "{stack:?}");
        }
        let (whole, said) = spinning("--whole-stacks", program, &arguments);
        assert_whole(&whole, descend, frames);
        assert!(!said.contains("cut") && !said.contains("timers"), "{said}");
    }
}

#[test]
fn no_flag_is_advised_that_was_given_or_that_would_be_refused() {
    if !has_perf_events() {
        return;
    }
    let said = |options| spinning(options, "deep-no-pointers", "50 40").1;
    let by_wall_clock = said("--wall");
    assert!(by_wall_clock.contains("--depth 4096") && !by_wall_clock.contains("--whole-stacks"));
    let largest = said("--wall --depth 4096");
    assert!(largest.contains("frame pointers") && !largest.contains("--depth"), "{largest}");
    let (_, said) = spinning("--whole-stacks", "deep", "5000 150");
    assert!(said.contains("cut") && !said.contains("--whole-stacks"), "{said}");
}

#[test]
fn whole_stacks_are_refused_where_timers_cannot_serve() {
    let hitprof = || tool("hitprof").arg("--whole-stacks");
    let refused = hitprof().args("-e page-faults -- echo ran").exits(125);
    assert!(refused.stdout.is_empty() && refused.stderr.contains("only for cpu-clock"));
    hitprof().args("--wall -- true").exits(2);
    hitprof().arg(fixture("code/deep")).exits(2);
}

#[test]
fn the_fallback_to_timers_keeps_deep_stacks_whole() {
    let hitprof = without_perf("hitprof").args("--format json --inclusive -o - --");
    let report = hitprof.arg(fixture("code/deep")).args("1000 60").ok().json();
    let event = &report["summary"]["events"][0];
    assert!(event["hits"].as_u64() > Some(0) && event["cut_stacks"] == 0, "{event}");
}

#[test]
fn a_stub_without_tables_does_not_cut_a_stack() {
    if !cfg!(target_arch = "x86_64") {
        return skip("only x86-64's stubs are recognised");
    }
    let Some(program) = optional_fixture("code/stubs-lld") else { return };
    let hitprof = tool("hitprof").args("--whole-stacks --format json --inclusive -o - --");
    let report = hitprof.arg(program).ok().json();
    let event = &report["summary"]["events"][0];
    // One may fall into the dynamic linker's first look-up.
    assert!(event["hits"].as_u64() > Some(10) && event["cut_stacks"].as_u64() < Some(2), "{event}");
}

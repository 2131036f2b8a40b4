//! A report's memory and length follow its input and the rows that it shows.

use std::fmt::Write;

use proftally_tests::{Output, fixture, peer};

use super::profile::Profile;
use super::*;

/// Runs a tool, and asserts that its peak resident memory stays under a limit.
#[track_caller]
fn within(megabytes: u64, name: &str, directory: &TempDir, arguments: &str) -> Option<Output> {
    let script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); \
                  print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)";
    let python = peer("python3")?.dir(directory).arg("-c").arg(script);
    let output = python.arg(tool_path(name)).args(arguments).ok();
    let kibibytes: u64 = output.stderr.lines().last().unwrap().parse().unwrap();
    assert!(kibibytes * 1024 < megabytes * 1_000_000, "{name} {arguments}: {kibibytes} KiB");
    Some(output)
}

#[test]
fn a_very_deep_tree_gives_depths_as_numbers() {
    let directory = with_input(deep_stack(50_000));
    let Some(output) = within(150, "hitprof", &directory, "in --callees ^main$") else { return };
    assert!(output.stdout.len() < 50_000 * 400 && output.stdout.ends_with(" [50000] f50000\n"));
}

#[test]
fn only_the_trees_that_are_shown_are_built() {
    // The 3,001 trees have 3,001 × 3,002 / 2 rows.
    let directory = with_input(deep_stack(3000));
    let Some(output) = within(60, "hitprof", &directory, "in --top 1 --callers .") else { return };
    assert!(output.stdout.contains(" f1\n  … and over 1,000,001 more"), "{}", output.stdout);

    let directory = with_input(deep_stack(1500));
    let Some(output) = within(60, "hitprof", &directory, "in --top 1 --callers . --format json")
    else {
        return;
    };
    assert_eq!(output.json()["summary"]["rows_left_out"], 1501 * 1502 / 2 - 1);
}

#[test]
fn large_trees_are_whole_up_to_the_last_row_asked_for() {
    let directory = with_input(deep_stack(500));
    for (top, expected) in [(0, 501 * 502 / 2), (100_007, 100_007)] {
        let csv =
            run("hitprof", &directory, &format!("in --callers . --format csv --top {top}")).ok();
        let depths: Vec<u64> = csv.rows().iter().map(|row| row.number("depth")).collect();
        assert_eq!(depths.len(), expected);
        assert!(depths.windows(2).all(|pair| pair[1] == pair[0] + 1 || pair[1] == 0));
    }
}

#[test]
fn trees_that_grow_as_the_square_of_their_stack_are_refused_at_a_stated_limit() {
    let directory = with_input(deep_stack(50_000));
    let said = shell("hitprof", &directory, "ulimit -v 500000; $0 in --callers .").exits(1).stderr;
    assert!(said.contains("pass the limit of 10,000,000 rows"), "{said}");
}

#[test]
fn one_long_name_does_not_widen_every_row() {
    let mut log = "time_us,thread,event,kind,object\n".to_owned();
    let threads = (0..1000).map(|number| format!("t{number}")).chain(["n".repeat(50_000)]);
    for thread in threads {
        writeln!(log, "0,{thread},wait,mutex,m\n5,{thread},wake,,").unwrap();
    }
    let directory = with_input(log);
    let report = run("contention", &directory, "in --pairs --format text --top 0").ok().stdout;
    assert!(report.lines().count() > 1000 && report.len() < 1000 * 2000, "{}", report.len());
}

#[test]
fn a_million_sizes_give_their_heaviest_rows_in_little_memory() {
    let mut heaptrack = "v 10400 3\nX /bin/app\ns 4 main\ni 1 0 1\nt 1 0\n".to_owned();
    for index in 0..1_000_000 {
        writeln!(heaptrack, "a {:x} 1\n+ {index:x}", index + 1).unwrap();
    }
    let directory = with_input(heaptrack);
    let Some(output) = within(150, "alloc-sizes", &directory, "in --format text") else { return };
    let last_lines: Vec<&str> = output.stdout.lines().rev().take(2).map(str::trim).collect();
    assert_eq!(last_lines, ["… and 999,975 more (--top 0 shows all)", "1,000,000  977 KiB      1"]);
}

#[test]
fn so_do_those_of_a_recorded_program() {
    let directory = scratch();
    fs::copy(fixture("reports/million-sizes"), directory.path().join("app")).unwrap();
    let arguments = "--format csv --top 25 -o - -- ./app";
    let Some(output) = within(150, "alloc-sizes", &directory, arguments) else { return };
    let sizes: Vec<u64> = output.rows().iter().map(|row| row.number("alloc_size")).collect();
    assert_eq!(sizes, Vec::from_iter((999_976..=1_000_000).rev()));
}

#[test]
fn sorting_chooses_among_all_rows_though_few_are_kept() {
    let stacks: String = (1..=5000).map(|hits| format!("main;f{hits:04} {hits}\n")).collect();
    let directory = with_input(stacks);
    let report = run("hitprof", &directory, "in --sort function --top 2 --format json").ok().json();
    assert_eq!(
        [&report["rows"][0]["function"], &report["rows"][1]["function"]],
        ["f0001", "f0002"]
    );
    assert_eq!(report["summary"]["rows_left_out"], 4998);
}

#[test]
fn stacks_that_inlining_multiplies_are_refused_at_a_stated_limit() {
    let inlined = |frames: usize, depth: usize| {
        let mut profile = Profile::new(&[("samples", "count")]);
        let location = profile.location("/app", "f", frames);
        profile.sample(&vec![location; depth], &[1]);
        with_input(profile.finish())
    };
    let directory = inlined(9000, 9000);
    for (name, arguments) in [
        ("pprof-write", "--format folded --inline"),
        ("pprof-write", "--format svg --inline"),
        ("pprof-write", "--format callgrind --inline"),
        ("pprof-write", "--format text"),
        ("hitprof", "--inline --inclusive"),
        ("hitprof", "--inline --callees f"),
    ] {
        let said = run(name, &directory, arguments).arg("in").exits(1).stderr;
        assert!(said.contains(": in: ") && said.contains("limit"), "{name} {arguments}: {said}");
    }
    let folded = run("pprof-write", &inlined(9000, 2), "in --format folded --inline").ok().stdout;
    assert_eq!(folded.split(';').count(), 18_000);
}

//! Hidden frames, collapsed recursion, the user's own code and cut stacks, in every kind of report.

use std::collections::BTreeMap;

use proftally_tests::{fixture, root, scratch, tool};
use tempfile::TempDir;

use crate::profile::Profile;
use crate::{run, with_input};

const STACKS: &str = "\
main;parse;wrap;memcpy 40
main;walk;visit;walk;visit;walk;visit;std::sort 30
main;walk;walk;walk 20
start_thread;wrap 6
start_thread;malloc 4
";

fn hits(directory: &TempDir, arguments: &str, key: &str, column: &str) -> BTreeMap<String, u64> {
    run("hitprof", directory, arguments).args("--format csv in").ok().sums(key, column)
}

fn map<const N: usize>(pairs: [(&str, u64); N]) -> BTreeMap<String, u64> {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn folded(directory: &TempDir, arguments: &str) -> String {
    run("pprof-write", directory, arguments).args("--format folded in").ok().stdout
}

#[test]
fn the_cost_of_hidden_frames_goes_to_their_callers() {
    let directory = with_input(STACKS);
    let hide = "--hide ^wrap$ --hide memcpy|start_thread";
    let expected = [("parse", 40), ("std::sort", 30), ("walk", 20), ("[hidden]", 6), ("malloc", 4)];
    assert_eq!(hits(&directory, hide, "function", "hits"), map(expected));
    let callees = hits(&directory, &format!("{hide} --callees parse"), "function", "hits");
    assert_eq!(callees, map([("parse", 40)]));
    assert!(folded(&directory, hide).contains("main;parse 40\n"));
    let classic = run("hitprof", &directory, hide).arg("in").ok().stdout;
    assert!(classic.contains("parse") && !classic.contains("memcpy"), "{classic}");

    // A filter sees the stacks as they were.
    let focused = hits(&directory, &format!("{hide} --focus memcpy"), "function", "hits");
    assert_eq!(focused, map([("parse", 40)]));
    run("pprof-write", &directory, hide).args("-o out.pb.gz in").ok();
    let saved = run("hitprof", &directory, "--format csv out.pb.gz").ok();
    assert_eq!(saved.sums("function", "hits"), map(expected));
    assert!(run("hitprof", &directory, "--hide typo in").ok().stderr.contains("matches no"));
}

#[test]
fn sites_and_only_own_agree_on_whose_code_it_is() {
    let directory = with_input(STACKS);
    let own = map([("wrap", 46), ("visit", 30), ("walk", 20), ("[no own code]", 4)]);
    assert_eq!(hits(&directory, "--by site", "site", "hits"), own);
    assert_eq!(hits(&directory, "--only-own", "function", "hits"), own);
    let chosen = map([("parse", 40), ("walk", 50), ("[no own code]", 10)]);
    assert_eq!(hits(&directory, "--by site --own parse --own walk", "site", "hits"), chosen);
    assert_eq!(hits(&directory, "--only-own --own parse|walk", "function", "hits"), chosen);
    assert_eq!(hits(&directory, "--by site --skip wrap|visit", "site", "hits"), chosen);
    let inclusive = hits(&directory, "--by site --inclusive", "site", "inclusive_hits");
    assert_eq!([inclusive["main"], inclusive["walk"], inclusive["wrap"]], [90, 50, 46]);
    let both = run("hitprof", &directory, "--by site,function --format csv in").ok();
    assert_eq!(both.sums("site", "hits"), own);
}

#[test]
fn a_script_comes_before_the_runtime_that_runs_it() {
    let mut profile = Profile::new(&[("samples", "count")]);
    let [main, engine, script, helper, extension, libz] = [
        ("/opt/game", "main"),
        ("/opt/game", "run_script"),
        ("[JIT]", "fib"),
        ("/opt/game", "collect_garbage"),
        ("/home/me/fast.so", "multiply"),
        ("/usr/lib/libz.so.1", "deflate"),
    ]
    .map(|(image, function)| profile.location(image, function, 1));
    profile.sample(&[helper, script, engine, main], &[8]);
    profile.sample(&[libz, extension, script, engine, main], &[4]);
    profile.sample(&[libz, main], &[2]);
    let directory = with_input(profile.finish());
    let sites = hits(&directory, "--by site", "site", "hits");
    assert_eq!(sites, map([("fib", 8), ("multiply", 4), ("main", 2)]));
    let by_image = hits(&directory, "--by site --own libz", "site", "hits");
    assert_eq!(by_image, map([("[no own code]", 8), ("deflate", 6)]));
}

#[test]
fn a_cycle_appears_once_and_no_function_gains_or_loses_by_it() {
    let directory = with_input(STACKS);
    let collapsed = folded(&directory, "--collapse-recursion");
    assert!(collapsed.contains("main;walk 20\nmain;walk;visit;std::sort 30\n"), "{collapsed}");
    for column in ["hits", "inclusive_hits"] {
        let [whole, collapsed] = ["--inclusive", "--inclusive --collapse-recursion"]
            .map(|arguments| hits(&directory, arguments, "function", column));
        assert_eq!(whole, collapsed);
    }
    let tree = hits(&directory, "--callees ^walk$ --collapse-recursion", "depth", "hits");
    assert_eq!(tree, map([("0", 50), ("1", 30), ("2", 30)]));
}

#[test]
fn the_other_tools_move_a_site_only_when_asked() {
    let capture = root().join("docs/examples/captures/orders.pb.gz");
    let sites = |arguments: &str| {
        let report = tool("alloc-sizes").args("--by site --format csv").args(arguments);
        report.arg(&capture).ok().sums("site", "total_alloc")
    };
    let (usual, chosen, hidden) = (sites(""), sites("--own ^orders::main$"), sites("--hide parse"));
    assert!(usual.contains_key("orders::parse"));
    assert!(chosen["orders::main"] > usual["orders::parse"], "{chosen:?}");
    assert!(!hidden.keys().any(|site| site.contains("parse")), "{hidden:?}");
    for moved in [chosen, hidden] {
        assert_eq!(moved.values().sum::<u64>(), usual.values().sum::<u64>());
    }
}

#[test]
fn cut_stacks_gather_under_one_root_and_are_counted_in_the_summary() {
    let directory = scratch();
    let program = fixture("first-report/namesakes");
    run("hitprof", &directory, "--depth 1 --save run.pb.gz --").arg(program).ok();
    let report = |arguments: &str| run("hitprof", &directory, arguments).arg("run.pb.gz").ok();
    let cut = report("--format json").json()["summary"]["events"][0]["cut_stacks"].as_u64();
    let text = report("--format text --callees cut.stack").stdout.replace(',', "");
    assert!(text.contains(&format!("; {} stacks cut short", cut.unwrap())), "{text}");
    let root = text.lines().find(|line| line.ends_with("[cut stack]")).expect(&text);
    assert_eq!(root.split_whitespace().next().unwrap().parse().ok(), cut);
    assert!(report("--format text --inclusive").stdout.contains("[cut stack]"));
    assert!(!report("--format csv --inclusive").stdout.contains("cut stack"));
}

#[test]
fn a_few_cut_stacks_are_a_figure_and_many_are_a_warning() {
    const SERIES: &str = r#"{"name": "cpu-clock", "kind": "samples", "unit": "nanoseconds",
        "period": 1, "frequency": null, "stacks": true, "estimated": false, "mean_sizes": false,
        "live_only": false, "types": {"count": "samples", "weight": "cpu", "cut_stacks": "cut_stacks"}}"#;
    for (cut, is_warned) in [(20, false), (200, true)] {
        let types = [("samples", "count"), ("cpu", "nanoseconds"), ("cut_stacks", "count")];
        let mut profile = Profile::new(&types).ours(SERIES);
        let [main, deep] = ["main", "std::deep"].map(|name| profile.location("/app", name, 1));
        profile.sample(&[main], &[1000 - cut, 1000 - cut, 0]);
        profile.sample(&[deep], &[cut, cut, cut]);
        let directory = with_input(profile.finish());
        // Nobody knows whether the frames that are missing were the user's.
        let expected = map([("main", 1000 - cut), ("[cut stack]", cut)]);
        assert_eq!(hits(&directory, "--by site", "site", "hits"), expected);
        assert_eq!(hits(&directory, "--only-own", "function", "hits"), expected);
        let report = run("hitprof", &directory, "--format text in").ok();
        assert!(report.stdout.contains(&format!("; {cut} stacks cut short")), "{}", report.stdout);
        assert_eq!(report.stderr.contains("cut short"), is_warned, "{}", report.stderr);
    }
}

#[test]
fn value_chooses_what_ranks_weighs_and_is_compared() {
    let mut profile = Profile::new(&[("samples", "count"), ("cpu", "nanoseconds")]);
    let [often, long] = ["often", "long"].map(|name| profile.location("/app", name, 1));
    profile.sample(&[often], &[9, 1000]);
    profile.sample(&[long], &[1, 9000]);
    let directory = with_input(profile.finish());
    let first = |name: &str, arguments: &str, column: &str| {
        let report = run(name, &directory, arguments).args("--format csv").ok();
        report.rows()[0].text(column).to_owned()
    };
    assert_eq!(first("hitprof", "in", "function"), "long");
    assert_eq!(first("hitprof", "--value hits in", "function"), "often");
    assert_eq!(first("hitprof", "--value count --callers often in", "percent"), "90");
    assert_eq!(first("hitprof", "--value hits --focus often --baseline in in", "after"), "9");

    let mut waits = Profile::new(&[("contentions", "count"), ("delay", "nanoseconds")]);
    let [often, long] = ["often", "long"].map(|name| waits.location("/app", name, 1));
    waits.sample(&[often], &[9, 1000]);
    waits.sample(&[long], &[1, 9000]);
    std::fs::write(directory.path().join("waits"), waits.finish()).unwrap();
    assert_eq!(first("contention", "--by site waits", "site"), "long");
    assert_eq!(first("contention", "--by site --value waits waits", "site"), "often");
    assert_eq!(first("contention", "--value waits --callers often waits", "percent"), "90");
    let compared = "--value waits --focus often --baseline waits waits";
    assert_eq!(first("contention", compared, "after"), "9");
    let refused = run("contention", &directory, "--value hold-time waits").exits(1);
    assert!(refused.stderr.contains("hold_ns is not known"));
}

//! hitprof's report, on a capture whose every tick is placed by hand.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use proftally_tests::{Run, fixture, scratch, tool};

const IN_A_MISSING_LIBRARY: u64 = 0x7000_0100;
const NOWHERE: u64 = 0x6000_0000;

/// A gperftools profile of 20 ticks of 1000 us, at addresses that `nm` gives.
fn capture(directory: &Path) -> PathBuf {
    let program = fixture("cpu/split-fixed");
    let symbols = Run::new("nm").arg(&program).ok().stdout;
    let at = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" T {name}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap() + 8
    };
    let stacks = [
        (10, vec![at("sixty"), at("outer"), at("main")]),
        (4, vec![at("ten"), at("recurse"), at("recurse"), at("main")]),
        (3, vec![IN_A_MISSING_LIBRARY, at("thirty"), at("outer"), at("main")]),
        (2, vec![NOWHERE, at("main")]),
        (1, vec![NOWHERE]),
    ];
    let mut words = vec![0, 3, 0, 1000, 0];
    for (ticks, stack) in stacks {
        words.extend([ticks, stack.len() as u64].into_iter().chain(stack));
    }
    words.extend([0, 1, 0]);
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let maps = format!(
        "00400000-00500000 r-xp 00000000 00:00 0 {}\n70000000-70001000 r-xp 00000000 00:00 0 /gone/libz.so\n",
        program.display()
    );
    bytes.extend(maps.bytes());
    let path = directory.join("ticks.prof");
    fs::write(&path, bytes).unwrap();
    path
}

fn hitprof(arguments: &str) -> proftally_tests::Output {
    let directory = scratch();
    let mut output = tool("hitprof").args(arguments).arg(capture(directory.path())).ok();
    output.stdout = output.stdout.replace(fixture("cpu/split-fixed").to_str().unwrap(), "/bin/app");
    output
}

fn counts(pairs: &[(&str, u64)]) -> BTreeMap<String, u64> {
    pairs.iter().map(|&(name, count)| (name.to_owned(), count)).collect()
}

#[test]
fn classic_is_haikus_layout() {
    let expected = r#"
profiling results for summary "all" (1):
  tick interval:  1000 us
  total ticks:    20 (20000 us)
  unknown ticks:  3 (3000 us,  15.00%)
  dropped ticks:  0 (0 us,   0.00%)

        hits     unknown    image
  ------------------------------------------------------------------------------
          14           0        1 /bin/app
           3           3        2 /gone/libz.so

        hits       in us    in %   image  function
  ------------------------------------------------------------------------------
          10       10000   50.00       1  sixty
           4        4000   20.00       1  ten
"#;
    assert_eq!(hitprof("").stdout, expected);
}

#[test]
fn inclusive_counts_each_function_and_image_once_a_tick() {
    let expected = r#"
profiling results for summary "all" (1):
  tick interval:  1000 us
  total ticks:    20 (20000 us)
  unknown ticks:  1 (1000 us,   5.00%)
  dropped ticks:  0 (0 us,   0.00%)
  samples/tick:   3.1

        hits     unknown    image
  ------------------------------------------------------------------------------
          19           0        1 /bin/app
           3           3        2 /gone/libz.so

        hits       in us    in %   image  function
  ------------------------------------------------------------------------------
          19       19000   95.00       1  main
          13       13000   65.00       1  outer
          10       10000   50.00       1  sixty
           4        4000   20.00       1  ten
           4        4000   20.00       1  recurse
           3        3000   15.00       1  thirty
"#;
    assert_eq!(hitprof("--inclusive").stdout, expected);
}

#[test]
fn first_named_charges_the_nearest_caller_with_a_name() {
    let hits = hitprof("--first-named --format csv").sums("function", "hits");
    assert_eq!(
        hits,
        counts(&[("sixty", 10), ("ten", 4), ("thirty", 3), ("main", 2), ("[unknown]", 1)])
    );
}

#[test]
fn csv_accounts_for_every_tick() {
    let expected = "\
event,image,function,hits,weight,percent,inclusive_hits,inclusive_percent
cpu,/bin/app,sixty,10,10000000,50,10,50
cpu,/bin/app,ten,4,4000000,20,4,20
cpu,/gone/libz.so,[unknown],3,3000000,15,3,15
cpu,[unknown],[unknown],3,3000000,15,3,15
";
    assert_eq!(hitprof("--format csv").stdout, expected);
}

#[test]
fn a_named_tick_is_not_unknown_for_want_of_an_image() {
    let directory = scratch();
    fs::write(directory.path().join("stacks"), "main;f 10\nmain;g 5\n").unwrap();
    for arguments in ["stacks", "stacks --inclusive"] {
        let report = tool("hitprof").dir(directory.path()).args(arguments).ok().stdout;
        assert!(report.contains("unknown ticks:  0 ("), "{report}");
    }
}

#[test]
fn much_that_is_unknown_is_explained() {
    let warnings = hitprof("").stderr;
    assert!(warnings.contains("15.0% is unknown in /gone/libz.so"), "{warnings}");
}

#[test]
fn top_and_sort_choose_the_rows_and_text_says_what_is_left() {
    let top =
        hitprof("--format csv --sort inclusive_hits --top 2").sums("function", "inclusive_hits");
    assert_eq!(top, counts(&[("main", 19), ("outer", 13)]));
    assert!(hitprof("--format text --top 1").stdout.contains("and 3 more"));
}

#[test]
fn a_filter_accounts_for_what_it_leaves_out() {
    let report = hitprof("--focus ^outer$ --ignore thirty --format json").json();
    let event = &report["summary"]["events"][0];
    assert_eq!((event["hits"].as_u64(), event["filtered_hits"].as_u64()), (Some(10), Some(10)));
    assert_eq!(report["rows"][0]["percent"], 100.0);
    assert!(hitprof("--focus outer --format text").stdout.contains("filters left out 7 samples"));
}

#[test]
fn trees_follow_the_stacks_and_count_recursion_once() {
    let tree = |arguments: &str| -> Vec<String> {
        let rows = hitprof(&format!("--format csv {arguments}")).rows();
        rows.iter()
            .map(|it| format!("{} {} {}", it.text("depth"), it.text("function"), it.text("hits")))
            .collect()
    };
    assert_eq!(tree("--callers recurse"), ["0 recurse 4", "1 recurse 4", "2 main 4"]);
    assert_eq!(
        tree("--callees outer"),
        ["0 outer 13", "1 sixty 10", "1 thirty 3", "2 [unknown] 3"]
    );
}

#[test]
fn source_shows_hits_beside_their_line() {
    let listing = hitprof("--source ^ten$").stdout;
    let line = listing.lines().find(|line| line.contains("void ten(void)")).unwrap();
    assert_eq!(line.split_whitespace().take(2).collect::<Vec<_>>(), ["4", "4"], "{listing}");
}

#[test]
fn what_the_capture_does_not_keep_is_refused() {
    let directory = scratch();
    let capture = capture(directory.path());
    for arguments in [
        "--time 0..1",
        "--pid 1",
        "--thread x",
        "--per-thread",
        "--by program",
        "--timeline /dev/null",
    ] {
        let error = tool("hitprof").args(arguments).arg(&capture).exits(1).stderr;
        assert!(error.contains("ticks.prof") && error.contains("does not"), "{arguments}: {error}");
    }
}

//! `--baseline` and `--repeat`, on captures whose differences are planted.

use std::fs;
use std::path::Path;

use proftally_tests::{Output, Run, fixture, scratch, tool};

fn write(directory: &Path, files: &[(&str, &str)]) {
    files.iter().for_each(|(name, text)| fs::write(directory.join(name), text).unwrap());
}

fn hitprof(directory: &Path, arguments: &str) -> Run {
    tool("hitprof").dir(directory).args("--format csv").args(arguments)
}

fn changes(output: &Output, key: &str) -> Vec<String> {
    let columns = [key, "before", "after", "change", "change_percent", "within_noise"];
    output.rows().iter().map(|row| columns.map(|column| row.text(column)).join(" ")).collect()
}

#[test]
fn the_largest_change_comes_first_with_new_and_vanished_rows() {
    let directory = scratch();
    let old = "main;parse 5000\nmain;print 3000\nmain;gone 100\n";
    let new = "main;parse 6000\nmain;print 3050\nmain;fresh 200\n";
    write(directory.path(), &[("old", old), ("new", new)]);
    let output = hitprof(directory.path(), "new --baseline old").ok();
    let expected = [
        "parse 5000 6000 1000 20 false",
        "fresh 0 200 200  false",
        "gone 100 0 -100 -100 false",
        // Three standard deviations are 3 × √6050, about 233.
        "print 3000 3050 50 1.6667 true",
    ];
    assert_eq!(changes(&output, "function"), expected);
    let inclusive = hitprof(directory.path(), "new --baseline old --inclusive").ok();
    assert_eq!(changes(&inclusive, "function")[0], "main 8100 9250 1150 14.1975 false");
}

#[test]
fn several_files_after_one_baseline_flag_are_named_on_their_sides() {
    let directory = scratch();
    let stacks = "main;parse 100\n";
    write(directory.path(), &[("base-1", stacks), ("base-2", stacks), ("new", stacks)]);
    let said = hitprof(directory.path(), "--baseline base-1 base-2 new").ok().stderr;
    assert!(said.contains("warning: before is base-1; after is the sum of base-2, new;"), "{said}");
    let meant = hitprof(directory.path(), "--baseline base-1 --baseline base-2 new").ok();
    assert_eq!(meant.stderr, "");
}

#[test]
fn a_lock_keeps_its_row_when_the_line_that_made_it_moves() {
    let directory = scratch();
    let log = |object: &str, end: u32| {
        format!("time_ns,thread,event,kind,object\n0,a,wait,mutex,{object}\n{end},a,wake,,\n")
    };
    write(
        directory.path(),
        &[("old", &log("open (db.c:7)", 40)), ("new", &log("open (db.c:19)", 50))],
    );
    let output = tool("contention").dir(&directory).args("new --baseline old --format csv").ok();
    assert_eq!(changes(&output, "object"), ["open (db.c:19) 40 50 10 25 false"]);
}

#[test]
fn deep_stacks_add_no_noise_to_the_total() {
    let directory = scratch();
    let stack: String = (0..30).map(|depth| format!(";f{depth}")).collect();
    write(
        directory.path(),
        &[("old", &format!("main{stack} 1000\n")), ("new", &format!("main{stack} 1500\n"))],
    );
    let run =
        tool("hitprof").dir(directory.path()).args("new --baseline old --inclusive --format json");
    assert_eq!(run.ok().json()["summary"]["totals"][0]["within_noise"], false);
}

#[test]
fn the_noise_in_an_estimate_is_unknown() {
    let directory = scratch();
    let heap = |blocks: u32| {
        let counts = format!("1: 64 [{blocks}: {}]", blocks * 64);
        format!("heap profile: {counts} @ heap_v2/524288\n{counts} @ 0x1000 0x2000\n")
    };
    write(directory.path(), &[("old", &heap(3)), ("new", &heap(2))]);
    let run = tool("alloc-sizes").dir(directory.path()).args("new --baseline old --format csv");
    assert_eq!(run.ok().rows()[0].text("within_noise"), "");
}

#[test]
fn a_comparison_that_means_nothing_is_refused() {
    let directory = scratch();
    let heap =
        |all: &str| format!("heap profile: 1: 64 [{all}] @ heapprofile\n1: 64 [{all}] @ 0x1000\n");
    write(directory.path(), &[("in-use", &heap("0: 0")), ("all", &heap("9: 576"))]);
    let alloc_sizes = |arguments: &str| tool("alloc-sizes").dir(directory.path()).args(arguments);
    assert!(alloc_sizes("all --baseline in-use").exits(1).stderr.contains("only one side has"));
    alloc_sizes("all --baseline all --pid 1").exits(2);
}

#[test]
fn a_run_that_fails_is_in_no_median() {
    let directory = scratch();
    let script = "[ -e ran ] && exit 7; touch ran; exec \"$0\" 1 640";
    let arguments = "--repeat 3 --by site --focus ^allocate$ --format csv -o - -- sh -c";
    let run = tool("alloc-sizes").dir(directory.path()).args(arguments).arg(script);
    assert_eq!(run.arg(fixture("recording/loop")).exits(7).rows()[0].number("n_allocs"), 640);
}

#[test]
fn several_baselines_give_a_median_and_their_spread_is_noise() {
    let directory = scratch();
    let log = |first: u32, second: u32| {
        format!(
            "time_us,thread,event,kind,object\n0,a,wait,mutex,x\n{first},a,wake,mutex,x\n0,b,wait,mutex,y\n{second},b,wake,mutex,y\n"
        )
    };
    let logs = [log(100, 50), log(110, 51), log(900, 52), log(400, 60)];
    write(
        directory.path(),
        &[("1", &logs[0]), ("2", &logs[1]), ("3", &logs[2]), ("new", &logs[3])],
    );
    let arguments = "new --baseline 1 --baseline 2 --baseline 3 --format csv";
    let output = tool("contention").dir(directory.path()).args(arguments).ok();
    assert_eq!(
        changes(&output, "object"),
        ["x 110000 400000 290000 263.6364 true", "y 51000 60000 9000 17.6471 false"]
    );
}

#[test]
fn rows_line_up_across_runs_names_and_load_addresses() {
    let directory = scratch();
    let renamed = directory.path().join("loop-v2");
    fs::copy(fixture("recording/loop"), &renamed).unwrap();
    let alloc_sizes = |arguments: &str| tool("alloc-sizes").dir(directory.path()).args(arguments);
    alloc_sizes("--save old.pb.gz --").arg(fixture("recording/loop")).args("2 6400").ok();
    let compare = "--baseline old.pb.gz --by site --format csv -o - --fail-above 10 --";
    let same = alloc_sizes(compare).arg(&renamed).args("2 6400").ok();
    assert_eq!(changes(&same, "site")[0], "allocate 1715200 1715200 0 0 true");
    assert!(same.rows().iter().all(|row| row.text("change") == "0"), "{}", same.stdout);
    // 64 calls ask for 17,152 bytes.
    let grown = alloc_sizes(compare).arg(&renamed).args("2 7680").exits(4);
    assert_eq!(changes(&grown, "site")[0], "allocate 1715200 2058240 343040 20 false");
}

#[test]
fn a_renamed_program_keeps_its_functions() {
    let directory = scratch();
    let renamed = directory.path().join("split-v2");
    fs::copy(fixture("cpu/split"), &renamed).unwrap();
    hitprof(directory.path(), "--save old.pb.gz --").arg(fixture("cpu/split")).arg("200").ok();
    let output =
        hitprof(directory.path(), "--baseline old.pb.gz -o - --").arg(renamed).arg("200").ok();
    let rows: Vec<_> =
        output.rows().into_iter().filter(|row| row.text("function") == "sixty").collect();
    assert!(
        matches!(&rows[..], [row] if row.number("before") > 0 && row.number("after") > 0),
        "{rows:?}"
    );
}

#[test]
fn repeat_reports_medians_and_their_spread() {
    let directory = scratch();
    // Each run allocates 64 more blocks than twice the one before: 64, 192 and 448.
    let script = "n=$(($(cat n 2>/dev/null || echo 0) * 2 + 64)); echo $n > n; exec \"$0\" 1 $n";
    let arguments = "--repeat 3 --by site --focus ^allocate$ --format csv -o - -- sh -c";
    let run = tool("alloc-sizes").dir(directory.path()).args(arguments).arg(script);
    let rows = run.arg(fixture("recording/loop")).ok().rows();
    assert_eq!((rows[0].number("n_allocs"), rows[0].number("spread")), (192, 6 * 17_152));
}

#[test]
fn wait_logs_are_compared_by_one_key_and_one_measure() {
    let directory = scratch();
    let log = |what: &str| {
        format!("time_us,thread,event,kind,object\n0,a,wait,{what}\n9,a,wake,{what}\n")
    };
    write(
        directory.path(),
        &[("lock", &log("mutex,m")), ("join", &log("join,")), ("bare", &log(",m"))],
    );
    let contention =
        |arguments| tool("contention").dir(&directory).args("--format csv").args(arguments);
    assert_eq!(
        changes(&contention("join --baseline lock").ok(), "object"),
        ["m 9000 0 -9000 -100 false"]
    );
    assert!(contention("bare --baseline lock").exits(1).stderr.contains("measured by"));
    let merged = contention("bare lock --by thread-name").ok().rows();
    assert_eq!((merged[0].number("wait_ns"), merged[0].text("blocked_ns")), (18_000, ""));
}

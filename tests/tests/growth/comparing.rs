//! Two pictures of one heap, compared by what is live.

use std::fs;
use std::path::Path;

use proftally_tests::{Row, Run, fixture, optional_fixture, scratch, tool};

use crate::site;

fn compare(directory: &Path, before: &str, after: &str) -> Vec<Row> {
    let run = tool("alloc-sizes").args("--growth --format csv --baseline").arg(before).arg(after);
    run.dir(directory).ok().rows()
}

#[test]
fn two_periods_show_the_leak_between_them() {
    let directory = scratch();
    let run = tool("alloc-sizes").args("--growth --every 500ms --duration 1500ms --save %n.pb.gz");
    run.arg("--").arg(fixture("growth/service")).args("0 10").dir(&directory).ok();
    // A period that is reported late takes in the next.
    let later = 2..=fs::read_dir(&directory).unwrap().count();
    let later = Vec::from_iter(later.map(|number| format!("{number}.pb.gz")));
    let rows = compare(directory.path(), "1.pb.gz", later.last().unwrap());
    assert_eq!(rows[0].text("site"), "remember_session");
    // Nothing of it is freed, so it has gained what it allocated since.
    let run = tool("alloc-sizes").args(&later.join(" ")).args("--by site --format csv");
    let allocated =
        site(&run.dir(&directory).ok().rows(), "remember_session").signed("total_alloc");
    // Each of the two threads may be read between counting a block and following it.
    assert!((rows[0].signed("change") - allocated).abs() <= 2 * 200, "{allocated}: {rows:?}");
}

#[test]
fn two_of_jemallocs_dumps() {
    let Some(program) = optional_fixture("growth/dumps-jemalloc") else { return };
    let directory = scratch();
    Run::new(program).env("MALLOC_CONF", "prof:true,lg_prof_sample:0").dir(&directory).ok();
    let rows = compare(directory.path(), "before.heap", "after.heap");
    assert_eq!((rows[0].text("site"), rows[0].signed("change")), ("leak", 100 * 1024));
    assert_eq!(site(&rows, "refill").signed("change"), 0);
}

#[test]
fn two_go_heap_profiles() {
    let Some(program) = optional_fixture("growth/dumps-go") else { return };
    let directory = scratch();
    Run::new(program).dir(&directory).ok();
    let rows = compare(directory.path(), "before.pb.gz", "after.pb.gz");
    assert_eq!((rows[0].text("site"), rows[0].signed("change")), ("main.leak", 100 * 65536));
    assert_eq!(site(&rows, "main.refill").signed("change"), 0);
    let run = tool("pprof-write").args("--value live_bytes --baseline before.pb.gz after.pb.gz");
    run.args("-o change.svg").dir(&directory).ok();
    assert!(fs::read_to_string(directory.path().join("change.svg")).unwrap().contains("main.leak"));
}

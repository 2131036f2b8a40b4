//! Programs whose leaks are known by construction.

use std::fs;

use proftally_tests::{Output, Row, Run, fixture, optional_fixture, peer, scratch, tool};

use crate::site;

/// The program's own output goes to standard error.
fn record(options: &str, program: &str, arguments: &str) -> Output {
    let run = tool("alloc-sizes").args("--growth -o -").args(options).arg("--");
    run.arg(fixture(program)).args(arguments).ok()
}

fn printed_leak(output: &str) -> i64 {
    output.lines().find_map(|line| line.strip_prefix("leaked ")).unwrap().parse().unwrap()
}

#[test]
fn a_leak_of_one_percent_comes_first() {
    let output = record("--format csv", "growth/service", "1000");
    let rows = output.rows();
    assert_eq!(rows[0].text("site"), "remember_session");
    assert_eq!(rows[0].signed("live_bytes"), printed_leak(&output.stderr));
    assert_eq!(site(&rows, "cache_put").signed("live_blocks"), 2048);
}

#[test]
fn it_also_does_when_sampled() {
    let output = record("--format csv --sample 8KiB", "growth/service", "1500");
    let rows = output.rows();
    assert_eq!(rows[0].text("site"), "remember_session");
    assert!(rows[0].signed("growth_per_second") > rows[0].signed("growth_per_second_error"));
}

#[test]
fn a_full_cache_is_not_called_a_leak() {
    let text = record("--format text", "growth/shapes", "steady").stdout;
    assert!(text.contains("no row rises") && text.contains("but level: replace"), "{text}");
    let run = tool("alloc-sizes").args("--frees --by site --format text -o - --");
    let text = run.arg(fixture("growth/shapes")).arg("steady").ok().stdout;
    assert!(!text.contains("leak") && text.contains("--growth"), "{text}");
}

#[test]
fn a_block_from_before_the_delay_counts_for_its_site() {
    let rows = record("--format csv --delay 300ms", "growth/shapes", "steady").rows();
    let cache = site(&rows, "replace");
    assert_eq!(cache.signed("live_bytes"), 50_000_000);
    // The window can open between a free and its malloc.
    assert!((0..=50_000).contains(&cache.signed("growth_bytes")), "{cache:?}");
}

#[test]
fn a_process_takes_its_heap_with_it() {
    let rows = record("--format csv --frees", "growth/shapes", "forks").rows();
    let children = site(&rows, "in_child");
    assert_eq!(children.signed("leaked_bytes"), 100 * 100_000);
    // Only those that exit after the last step are still counted.
    assert!(children.signed("live_blocks") < 20, "{children:?}");
}

#[test]
fn what_ended_processes_held_is_pointed_out() {
    let text = record("--format text", "growth/shapes", "forks").stdout;
    assert!(text.contains("held as they ended; most is of in_child"), "{text}");
}

#[test]
fn growth_outside_the_heap_gets_no_all_clear() {
    let text = record("--format text", "growth/shapes", "mapped").stdout;
    assert!(
        text.contains("but the resident size rose by") && text.contains("--mappings"),
        "{text}"
    );
    let rows = record("--format csv --mappings", "growth/shapes", "mapped").rows();
    assert_eq!((rows[0].text("site"), rows[0].signed("live_bytes")), ("mapped", 300 * 65536));
}

#[test]
fn freeing_it_all_at_the_end_hides_no_growth() {
    let text = record("--format text", "growth/shapes", "tidy").stdout;
    assert!(text.contains(": hoard at shapes.c"), "{text}");
    assert!(text.contains("rates leave out the last") && !text.contains("no row"), "{text}");
}

#[test]
fn a_saved_recording_gives_the_same_report() {
    let directory = scratch();
    let file = directory.path().join("heap.pb.gz");
    let live = record(&format!("--format csv --save {}", file.display()), "growth/service", "300");
    let saved = tool("alloc-sizes").arg(&file).args("--growth --format csv").ok();
    assert_eq!(saved.stdout, live.stdout);
}

/// heaptrack_print gives the largest heap between two ticks, and here that only rises.
#[test]
fn live_bytes_over_time_agree_with_heaptrack_print() {
    let Some((heaptrack, print)) = peer("heaptrack").zip(peer("heaptrack_print")) else { return };
    let directory = scratch();
    heaptrack.args("-o heap").arg(fixture("growth/shapes")).arg("tidy").dir(&directory).ok();
    let file = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    print.arg(&file).args("--print-massif massif").dir(&directory).ok();
    let massif = fs::read_to_string(directory.path().join("massif")).unwrap();
    let values = |key| massif.lines().filter_map(move |line| line.strip_prefix(key));
    let run =
        tool("alloc-sizes").arg(&file).args("--growth --by time --interval 10ms --format csv");
    let rows = run.ok().rows();
    let snapshots: Vec<_> = values("time=").zip(values("mem_heap_B=")).collect();
    // The first has what the libraries free as they start.
    let rising =
        snapshots.iter().take_while(|(_, bytes)| bytes.parse::<u64>().unwrap() < 2_000_000);
    let rising: Vec<_> = rising.skip(1).collect();
    assert!(rising.len() > 3);
    for pair in rising.windows(2) {
        // What follows a tick is in the step that holds the tick.
        let [(tick, _), (seconds, bytes)] = pair else { unreachable!() };
        let start = (tick.parse::<f64>().unwrap() * 1e3).round() as u64 / 10 * 10_000_000;
        let row: &Row = rows.iter().find(|row| row.number("start_ns") == start).unwrap();
        assert_eq!(row.text("live_bytes"), *bytes, "at {seconds} s");
    }
}

const STEPS: &str = "--by time,size --interval 50ms --format csv";

/// The fixture's levels are those that last for several steps.
#[track_caller]
fn assert_stairs(rows: &[Row]) {
    let rows = rows.iter().filter(|row| row.number("alloc_size") == 10_000);
    let levels = Vec::from_iter(rows.map(|row| row.signed("live_bytes")));
    let lasting = levels.chunk_by(|a, b| a == b).filter(|run| run.len() >= 3).map(|run| run[0]);
    assert_eq!(Vec::from_iter(lasting), [100, 400, 200, 300].map(|blocks| blocks * 10_000));
}

#[test]
fn a_recording_passes_through_the_programs_levels() {
    assert_stairs(&record(STEPS, "growth/shapes", "stairs").rows());
}

#[test]
fn so_does_heaptracks() {
    let Some(heaptrack) = peer("heaptrack") else { return };
    let directory = scratch();
    heaptrack.args("-o heap").arg(fixture("growth/shapes")).arg("stairs").dir(&directory).ok();
    let file = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    assert_stairs(&tool("alloc-sizes").arg(file).arg("--growth").args(STEPS).ok().rows());
}

#[test]
fn so_does_sysprofs() {
    let Some(sysprof) = optional_fixture("syscap/record") else { return };
    let directory = scratch();
    let run = Run::new(sysprof).arg("heap.syscap").arg(fixture("growth/shapes")).arg("stairs");
    run.env("HOME", directory.path()).dir(&directory).ok();
    let run = tool("alloc-sizes").args("heap.syscap --growth").args(STEPS);
    assert_stairs(&run.dir(&directory).ok().rows());
}

//! A heaptrack file whose heap is known at every moment.

use std::fs;

use proftally_tests::{Output, Row, Run, scratch, tool};

use crate::site;

const SITES: [(&str, u64); 5] =
    [("cache", 5000), ("leak", 100), ("vector", 1 << 20), ("warm_up", 100), ("drain", 100)];

/// 10 s in ticks of 10 ms. `cache` has 100 blocks and replaces one each tick, `leak` gains one each
/// tick, `vector` one at 7 s, and `warm_up` ever fewer. `drain` starts with 1,000 and loses one.
fn heaptrack_file() -> String {
    let mut text = "v 10400 3\nX app\ns 3 app\n".to_owned();
    for (number, (name, size)) in (1..).zip(SITES) {
        let function = number + 1;
        text += &format!("s {:x} {name}\ni {number}000 1 {function}\n", name.len());
        text += &format!("t {number} 0\na {size:x} {number}\n");
    }
    text += &("+ 0\n".repeat(100) + &"+ 4\n".repeat(1000));
    for tick in 0..1000 {
        text += "- 0\n+ 0\n+ 1\n- 4\n";
        text += &"+ 2\n".repeat(usize::from(tick == 700));
        text += &"+ 3\n".repeat(if tick < 750 { 2 } else { 0 });
        text += &format!("c {:x}\n", 10 * (tick + 1));
    }
    text
}

fn on_file(name: &str, arguments: &str, finish: impl Fn(Run) -> Output) -> Output {
    let directory = scratch();
    fs::write(directory.path().join("heap"), heaptrack_file()).unwrap();
    finish(tool(name).arg("heap").args(arguments).dir(&directory))
}

fn rows(arguments: &str) -> Vec<Row> {
    on_file("alloc-sizes", &format!("--format csv {arguments}"), Run::ok).rows()
}

fn growth(row: &Row) -> [i64; 4] {
    ["live_bytes", "live_blocks", "growth_bytes", "growth_per_second"].map(|it| row.signed(it))
}

#[test]
fn sites_are_ranked_by_their_slope_in_the_later_half() {
    let rows = rows("--growth");
    let order: Vec<&str> = rows.iter().map(|row| row.text("site")).collect();
    assert_eq!(order, ["vector", "warm_up", "leak", "cache", "drain"]);
    assert_eq!(growth(site(&rows, "leak")), [100_000, 1000, 100_000, 10_000]);
    assert_eq!(growth(site(&rows, "cache")), [500_000, 100, 500_000, 0]);
    assert_eq!(growth(site(&rows, "drain")), [0, 0, 0, -10_000]);
}

#[test]
fn text_tells_a_leak_from_a_cache_that_is_full_or_nearly_so() {
    let text = on_file("alloc-sizes", "--growth --format text", Run::ok).stdout;
    for line in [
        "rose only once: vector, by 1.00 MiB",
        "still rising: leak, by 9.77 KiB/s",
        "rising ever more slowly: warm_up",
        "large but level: cache, with 488 KiB",
    ] {
        assert!(text.contains(line), "{line} is not in {text}");
    }
}

#[test]
fn by_time_a_row_has_what_was_live_at_its_end() {
    let rows = rows("--growth --by time,site --interval 2s");
    let of =
        |name| rows.iter().filter(|row| row.text("site") == name).map(growth).collect::<Vec<_>>();
    assert_eq!(of("leak"), [1, 2, 3, 4, 5].map(|step| [step * 20_000, step * 200, 20_000, 10_000]));
    // It has a row even in a step in which it does nothing.
    assert_eq!(of("vector"), [[1 << 20, 1, 1 << 20, 1 << 20], [1 << 20, 1, 0, 0]]);
    assert!(rows.is_sorted_by_key(|row| row.number("start_ns")));
}

#[test]
fn a_window_keeps_what_was_live_before_it() {
    let rows = rows("--growth --time 2s..4s");
    assert_eq!(growth(site(&rows, "leak")), [40_000, 400, 20_000, 10_000]);
    assert_eq!(growth(site(&rows, "drain")), [60_000, 600, -20_000, -10_000]);
    let folded =
        on_file("pprof-write", "--format folded --value live_bytes --time 2s..4s", Run::ok);
    assert_eq!(folded.stdout, "cache 500000\ndrain 60000\nleak 40000\nwarm_up 80000\n");
}

#[test]
fn a_profile_that_keeps_its_times_has_the_same_growth_and_leaks() {
    let directory = scratch();
    fs::write(directory.path().join("heap"), heaptrack_file()).unwrap();
    tool("pprof-write").args("heap --interval 100ms -o heap.pb.gz").dir(&directory).ok();
    for arguments in ["--growth", "--growth --by time,size --interval 1s", "--frees --by site"] {
        let [saved, whole] = ["heap.pb.gz", "heap"].map(|file| {
            let run = tool("alloc-sizes").arg(file).args(arguments).args("--format csv");
            run.dir(&directory).ok().rows()
        });
        let columns = ["live_bytes", "growth_bytes", "leaked_bytes", "peak_bytes"];
        let columns = if arguments.contains("growth") { &columns[..2] } else { &columns[2..] };
        let values = |rows: &[Row]| -> Vec<i64> {
            rows.iter().flat_map(|row| columns.iter().map(|it| row.signed(it))).collect()
        };
        assert_eq!(values(&saved), values(&whole), "{arguments}");
    }
}

#[test]
fn a_value_weighs_trees_and_ranks_tables() {
    for (value, bytes) in [("live_bytes", 0), ("peak-bytes", 25_000), ("total_alloc", 100_000)] {
        let tree = rows(&format!("--callers drain --value {value}"));
        assert_eq!(tree[0].number(&value.replace('-', "_")), bytes, "{value}");
    }
    assert_eq!(rows("--by site --value live_blocks")[0].text("site"), "warm_up");
    assert_eq!(rows("--callers cache --value n_allocs")[0].number("n_allocs"), 1100);
}

#[test]
fn what_has_no_answer_is_refused() {
    for arguments in
        ["--frees --by time", "--value peak_bytes --time 1s..", "--value live_bytes --by time"]
    {
        on_file("alloc-sizes", arguments, |run| run.exits(2));
    }
    let untimed = proftally_tests::root().join("docs/examples/captures/orders.pb.gz");
    assert!(
        tool("alloc-sizes").arg(untimed).arg("--growth").exits(1).stderr.contains("--baseline")
    );
}

#[test]
fn a_slow_cleanup_is_left_out_of_the_slope() {
    // It gains 100 bytes each tick for 8.5 s, and then frees them in 0.85 s.
    let mut text = "v 10400 3\nX app\ns 3 app\ns 4 leak\ni 1000 1 2\nt 1 0\na 64 1\n".to_owned();
    for tick in 0..935 {
        text += &if tick < 850 { "+ 0\n".to_owned() } else { "- 0\n".repeat(10) };
        text += &format!("c {:x}\n", 10 * (tick + 1));
    }
    let directory = scratch();
    fs::write(directory.path().join("heap"), text).unwrap();
    let run = |format| tool("alloc-sizes").args("heap --growth --format").arg(format);
    assert_eq!(growth(&run("csv").dir(&directory).ok().rows()[0]), [0, 0, 0, 10_000]);
    let text = run("text").dir(&directory).ok().stdout;
    assert!(text.contains("still rising: leak") && text.contains("freed 83.0 KiB"), "{text}");
}

#[test]
fn a_block_that_doubles_is_still_rising() {
    let mut text = "v 10400 3\nX app\ns 3 app\ns 6 vector\ni 1000 1 2\nt 1 0\n".to_owned();
    // It doubles at 0.32 s, 0.64 s and so on, which is once in the later half of 7 s.
    for power in 0..5 {
        text += &format!("a {:x} 1\nc {:x}\n+ {power}\n", 4096 << power, 320 << power);
        if power > 0 {
            text += &format!("- {}\n", power - 1);
        }
    }
    let directory = scratch();
    fs::write(directory.path().join("heap"), text + &format!("c {:x}\n", 7000)).unwrap();
    let text = tool("alloc-sizes").args("heap --growth --format text").dir(&directory).ok().stdout;
    assert!(text.contains("still rising: vector"), "{text}");
}

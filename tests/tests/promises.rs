//! What scripts and saved files rely on. Later releases add to these lists and never take away.
//!
//! The exit statuses are held by `command_line.rs`, `budget.rs` and the readers' tests.

use proftally_tests::{Run, root, tool};

const EVERY_TOOL: &str = "--man --completions --help --version --format --by --top -o --output \
    -e --event --baseline --pid --tid --process --thread --time --save --delay --duration \
    --attach --no-inherit";
const TABLES: &str = "--sort --fail-above --repeat";
const STACKS: &str =
    "--focus --ignore --stacks --no-stacks --depth --sysroot --debug-dir --kallsyms --inline";
const TREES: &str = "--skip --callers --callees";

fn on_recordings(name: &str, arguments: &str) -> Run {
    tool(name).dir(root().join("docs/examples/captures")).args(arguments)
}

#[test]
fn flags_stay() {
    let hitprof =
        "--inclusive --first-named --per-thread --per-process --frequency --source --timeline";
    let tools: [(&str, &[&str]); 5] = [
        ("hitprof", &[TABLES, STACKS, TREES, hitprof]),
        ("alloc-sizes", &[TABLES, STACKS, TREES, "--buckets --frees"]),
        ("contention", &[TABLES, STACKS, TREES, "--pairs --aliases --hold-times --timeline"]),
        ("read-values", &[TABLES, "--ratio --raw --names --totals"]),
        ("pprof-write", &[STACKS, "--frequency --value --title -i --input -f --force"]),
    ];
    for (name, own) in tools {
        let help = tool(name).arg("-h").ok().stdout;
        let lines = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let known: Vec<&str> = lines.flat_map(|line| line.split([' ', ',']).take(3)).collect();
        for flag in own.iter().chain([&EVERY_TOOL]).flat_map(|flags| flags.split_whitespace()) {
            assert!(known.contains(&flag), "{name} has lost {flag}");
        }
    }
}

#[test]
fn the_values_of_flags_stay() {
    for (name, flag, values) in [
        ("hitprof", "words.pb.gz --format", "text classic csv json"),
        ("hitprof", "--completions", "bash zsh fish"),
        ("pprof-write", "words.pb.gz --format", "pprof legacy text folded svg callgrind"),
        ("pprof-write", "cache.pb.gz --format folded --value", "count weight hold-time"),
        (
            "pprof-write",
            "orders.pb.gz --format folded --value",
            "peak-bytes leaked-bytes temporary",
        ),
    ] {
        for value in values.split(' ') {
            assert!(!on_recordings(name, flag).arg(value).ok().stdout.is_empty(), "{flag} {value}");
        }
    }
}

#[test]
fn columns_stay() {
    let hits = "hits,weight,percent,inclusive_hits,inclusive_percent";
    let waits = "waits,wait_ns,blocked_ns,percent,p50_ns,p99_ns,max_ns,open_waits";
    let counts = "event,value,time_enabled,time_running,scaled,estimated";
    let changes = "before,after,change,change_percent,within_noise";
    for (name, arguments, columns) in [
        ("hitprof", "words.pb.gz", ["event,image,function", hits]),
        ("hitprof", "words.pb.gz --by image", ["event,image", hits]),
        ("hitprof", "words.pb.gz --by line", ["event,image,function,file,line", hits]),
        ("hitprof", "words.pb.gz --by thread", ["event,pid,tid,thread", hits]),
        ("hitprof", "words.pb.gz --by process", ["event,pid,process", hits]),
        ("hitprof", "words.pb.gz --by program,thread-name", ["event,process,thread", hits]),
        (
            "hitprof",
            "words.pb.gz --callers find",
            ["event,depth,image,function", "hits,weight,percent"],
        ),
        ("hitprof", "words.pb.gz --baseline words.data", ["event,image,function", changes]),
        (
            "hitprof",
            "--inclusive --repeat 2 -o - -- true",
            ["event,image,function", &format!("{hits},inclusive_weight,spread")],
        ),
        ("alloc-sizes", "orders.pb.gz", ["alloc_size", "total_alloc,n_allocs"]),
        ("alloc-sizes", "orders.pb.gz --by bucket", ["min_size,max_size", "total_alloc,n_allocs"]),
        (
            "alloc-sizes",
            "orders.pb.gz --by site --frees",
            [
                "site,file,line",
                "total_alloc,n_allocs,n_reallocs,peak_bytes,leaked_bytes,n_temporary",
            ],
        ),
        ("contention", "cache.pb.gz", ["kind,object", waits]),
        ("contention", "cache.pb.gz --by object-site,holder", ["kind,object_site,holder", waits]),
        (
            "contention",
            "cache.pb.gz --pairs --hold-times",
            ["pid,tid,thread,kind,object", &format!("{waits},holds,hold_ns")],
        ),
        ("read-values", "cache-counts.data", ["pid,tid,thread", counts]),
        ("read-values", "cache-counts.data --by process", ["pid,process", counts]),
    ] {
        let csv = on_recordings(name, "--format csv").args(arguments).ok().stdout;
        assert!(csv.starts_with(&columns.join(",")), "{name} {arguments}: {csv}");
    }
}

/// The totals are those of `go tool pprof -raw` and `perf report`. perf prints no counters for a
/// file without samples, so theirs is the sum of `perf report -D`'s READ records.
#[test]
fn saved_recordings_open_whole() {
    type Totals<'a> = &'a [(&'a str, u64)];
    let recordings: [(&str, &str, Totals); 5] = [
        ("hitprof", "words.pb.gz", &[("hits", 426), ("weight", 426_000_000)]),
        ("hitprof", "words.data", &[("hits", 155), ("weight", 620_000_000)]),
        (
            "alloc-sizes",
            "orders.pb.gz --by site --frees",
            &[
                ("n_allocs", 500_072),
                ("total_alloc", 21_086_046),
                ("n_reallocs", 20),
                ("peak_bytes", 4_214_908),
                ("leaked_bytes", 544),
                ("n_temporary", 20),
            ],
        ),
        (
            "contention",
            "cache.pb.gz --hold-times",
            &[("waits", 177), ("wait_ns", 2_057_066_933), ("holds", 200), ("hold_ns", 572_126_490)],
        ),
        ("read-values", "cache-counts.data -e context-switches", &[("value", 595)]),
    ];
    for (name, arguments, totals) in recordings {
        let rows = on_recordings(name, arguments).args("--format csv").ok().rows();
        for &(column, total) in totals {
            let sum: u64 = rows.iter().map(|row| row.number(column)).sum();
            assert_eq!(sum, total, "{name} {arguments}: {column}");
        }
    }
}

/// `crates/calls/examples/cache_misses.rs` saved it.
#[test]
fn saved_calls_open_whole() {
    let text = on_recordings("pprof-write", "--format text misses.pb.gz").ok().stdout;
    let titles: Vec<&str> = text.lines().filter(|line| line.starts_with("cache-miss")).collect();
    assert_eq!(titles, ["cache-miss: 400 calls on orders:", "cache-miss: 40 calls on users:"]);
}

#[test]
fn saved_profiles_keep_their_names() {
    for (name, arguments, key, expected) in [
        ("hitprof", "words.pb.gz --inclusive", "function", "next_word"),
        ("alloc-sizes", "orders.pb.gz --by site", "site", "orders::parse"),
        ("contention", "cache.pb.gz", "object", "cache_lock"),
        ("contention", "cache.pb.gz --by holder", "holder", "fill"),
        ("contention", "cache.pb.gz --by thread", "thread", "worker"),
    ] {
        let rows = on_recordings(name, arguments).args("--format csv").ok().rows();
        assert!(rows.iter().any(|row| row.text(key) == expected), "{name} {arguments}");
    }
}

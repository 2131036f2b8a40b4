//! The JSON of node, py-spy and samply, against jq's sums over the same files.

use std::fs;

use proftally_tests::{optional_fixture, root, scratch};

use super::*;

fn jq(file: &Path, filter: &str) -> Option<u64> {
    Some(peer("jq")?.arg(filter).arg(file).ok().stdout.trim().parse().unwrap())
}

/// Runs a script from a folder whose name a URL has to escape.
fn node(directory: &Path, profiler: &str) -> Option<PathBuf> {
    let script = directory.join("my work.js");
    fs::copy(root().join("tests/fixtures/foreign/work.js"), &script).unwrap();
    let options =
        format!("--{profiler}-prof --{profiler}-prof-name=profile --heap-prof-interval=8192");
    peer("node")?.args(&options).args("--heap-prof --no-opt").arg(script).dir(directory).ok();
    Some(directory.join("profile"))
}

#[test]
fn a_cpuprofile_gives_its_samples_time_and_lines() {
    let directory = scratch();
    let Some(file) = node(directory.path(), "cpu") else { return };
    let Some(samples) = jq(&file, ".samples | length") else { return };
    assert_eq!(total("hitprof", &file, "hits"), samples);
    let times = "[foreach .timeDeltas[] as $delta (.startTime; . + $delta)] + [.endTime]";
    let microseconds = jq(&file, &format!("{times} | max - min")).unwrap();
    assert_eq!(total("hitprof", &file, "weight"), microseconds * 1000);

    let nodes = r#"[.nodes[] | select(.callFrame.functionName == "spin")]"#;
    let in_spin = jq(
        &file,
        &format!("({nodes} | map(.id)) as $ids | [.samples[] | select(IN($ids[]))] | length"),
    );
    assert_eq!(Some(sums("hitprof", &file, "", "function", "hits")["spin"]), in_spin);
    let inclusive = sums("hitprof", &file, "--inclusive", "function", "inclusive_hits");
    assert!(inclusive["(anonymous) (my work.js:18)"] >= in_spin.unwrap());
    assert!(!inclusive.contains_key("(root)"));

    let rows = tool("hitprof").arg(&file).args("--by line --format csv").ok().rows();
    let hottest = rows.iter().filter(|row| row.text("function") == "spin");
    let hottest = hottest.max_by_key(|row| row.number("hits")).unwrap();
    assert_eq!(hottest.text("line"), "4");
    assert!(Path::new(hottest.text("file")).is_file(), "{hottest:?}");
}

#[test]
fn a_heapprofile_gives_its_bytes_under_deep_stacks() {
    let directory = scratch();
    let Some(file) = node(directory.path(), "heap") else { return };
    let Some(bytes) = bytes_by_node(&file, None) else { return };
    let by_site = sums("alloc-sizes", &file, "--by site", "site", "total_alloc");
    assert_eq!(by_site.values().sum::<u64>(), bytes);
    // 4,000 arrays of 200 words.
    assert!((5_000_000..8_500_000).contains(&by_site["hoard"]), "{by_site:?}");
    assert!(by_site["hoard"] >= bytes_by_node(&file, Some("hoard")).unwrap());
}

/// The bytes of all nodes, or of one function's. jq refuses JSON that is nested so deeply.
fn bytes_by_node(file: &Path, function: Option<&str>) -> Option<u64> {
    let script = "const [file, name] = process.argv.slice(1);
        const own = node => !name || node.callFrame.functionName == name ? node.selfSize : 0;
        const sum = node => node.children.reduce((all, child) => all + sum(child), own(node));
        sum(JSON.parse(fs.readFileSync(file)).head)";
    let run = peer("node")?.arg("-p").arg(script).arg(file).args(function.unwrap_or_default());
    Some(run.ok().stdout.trim().parse().unwrap())
}

#[test]
fn py_spys_speedscope_gives_its_threads_and_stacks() {
    let file = root().join("tests/fixtures/foreign/py-spy.speedscope.json");
    let by_thread = sums("hitprof", &file, "--by thread", "tid", "hits");
    assert_eq!(by_thread.len(), 2);
    for (tid, hits) in by_thread {
        let filter =
            format!(r#".profiles[] | select(.name | contains("{tid}")) | .samples | length"#);
        let Some(samples) = jq(&file, &filter) else { return };
        assert_eq!(hits, samples);
    }
    // It was recorded at 50 samples a second.
    assert_eq!(total("hitprof", &file, "weight"), total("hitprof", &file, "hits") * 20_000_000);
    let filter = r#".shared.frames as $frames | [.profiles[].samples[] | select(any($frames[.[]]; .name == "outer"))] | length"#;
    let inclusive = sums("hitprof", &file, "--inclusive", "function", "inclusive_hits");
    assert_eq!(Some(inclusive["outer"]), jq(&file, filter));
}

#[test]
fn samplys_addresses_get_the_names_that_its_perf_data_gets() {
    let directory = scratch();
    let Some(program) = optional_fixture("foreign/split-lld") else { return };
    let Some(capture) = perf_record(directory.path(), "data", "-e cpu-clock:u -g", &program) else {
        return;
    };
    let file = directory.path().join("profile.json.gz");
    let Some(samply) = peer("samply") else { return };
    samply
        .args("import --save-only -o")
        .arg(&file)
        .arg(&capture)
        .env("HOME", directory.path())
        .ok();
    for (options, key, column) in [
        ("--by thread", "tid", "hits"),
        ("--by line --focus ^outer$", "line", "hits"),
        ("--inclusive --focus ^recurse$", "function", "inclusive_hits"),
    ] {
        let of = |file| sums("hitprof", file, options, key, column);
        assert!(!of(&capture).is_empty());
        assert_eq!(of(&file), of(&capture), "{options}");
    }
}

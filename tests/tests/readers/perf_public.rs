//! Files that other people recorded, against what `perf report` counted in them.

use std::collections::BTreeMap;
use std::fs;

use proftally_tests::{Output, shared, tool};

/// Hits and weight by event, thread and image.
fn table(output: &Output, image_name: fn(&str) -> String) -> BTreeMap<[String; 3], [u64; 2]> {
    let mut table = BTreeMap::new();
    for row in output.rows().iter().filter(|row| row.number("hits") > 0) {
        let tid = Some(row.text("tid")).filter(|tid| !tid.is_empty()).unwrap_or("-1");
        let key = [row.text("event").to_owned(), tid.to_owned(), image_name(row.text("image"))];
        let [hits, weight] = table.entry(key).or_insert([0; 2]);
        *hits += row.number("hits");
        *weight += row.number("weight");
    }
    table
}

fn as_perf_names_it(image: &str) -> String {
    let name = image.rsplit('/').next().unwrap();
    name.strip_suffix(".ko")
        .map_or(name.to_owned(), |module| format!("[{}]", module.replace('-', "_")))
}

#[test]
fn every_file_gives_its_expected_table() {
    let Some(directory) = shared("perf") else { return };
    let mut checked = 0;
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let Some(capture) = path.to_str().unwrap().strip_suffix(".expected.csv") else { continue };
        let stdout = fs::read_to_string(&path).unwrap();
        let expected = Output { status: None, stdout, stderr: String::new() };
        // perf has an image `[JIT] tid N` for each process.
        let expected = table(&expected, |image| image.split(" tid ").next().unwrap().to_owned());
        let ours = tool("hitprof").args("--format csv --by thread,image").arg(capture).ok();
        let ours = table(&ours, as_perf_names_it);
        let differs = |key: &&[String; 3]| ours.get(*key) != expected.get(*key);
        let wrong = ours.keys().chain(expected.keys()).filter(differs);
        let wrong: Vec<_> = wrong.map(|key| (key, ours.get(key), expected.get(key))).collect();
        assert_eq!(wrong, [], "{capture}");
        checked += 1;
    }
    assert!(checked >= 20, "only {checked} files");
}

#[test]
fn both_files_with_the_second_compressed_record_hold_seven_samples() {
    for (name, status) in
        [("perf/sleep.compressed2.data", 0), ("perf/sleep.compressed2.pipe.data", 3)]
    {
        let Some(capture) = shared(name) else { return };
        let report = tool("hitprof").args("--format csv").arg(capture).exits(status);
        assert_eq!(report.sums("event", "hits").into_values().collect::<Vec<_>>(), [7]);
        assert_eq!(report.stderr.contains("console messages"), status == 3);
    }
}

#[test]
fn lost_samples_are_dropped_ticks() {
    let Some(capture) = shared("perf/perf.data.lost_samples-4.4") else { return };
    let read = crate::collect::collect(&fs::read(capture).unwrap());
    assert_eq!(read.lost, [(0, 1), (2, 1)].into());
}

//! What the Firefox Profiler reads of an export: its standard columns, not those that we add.

use serde_json::Value;

use super::*;

/// The weight type, and each function's own weight times `scale`, within some milliseconds.
fn self_weights(capture: &Capture, scale: f64, time: std::ops::Range<f64>) -> (String, Sums) {
    let profile = tool("pprof-write").arg(capture.file("in")).args("--format firefox").ok().json();
    let index = |value: &Value| value.as_u64().unwrap() as usize;
    let (mut weight_type, mut sums) = (String::new(), Sums::new());
    for thread in profile["threads"].as_array().unwrap() {
        for table in ["samples", "stackTable", "frameTable", "funcTable", "resourceTable"] {
            let mut columns =
                thread[table].as_object().unwrap().values().filter_map(Value::as_array);
            assert!(columns.all(|it| it.len() == index(&thread[table]["length"])));
        }
        let (samples, frames) = (&thread["samples"], &thread["frameTable"]);
        let times = samples["time"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap());
        assert!(times.clone().is_sorted());
        for (sample, _) in times.enumerate().filter(|(_, it)| time.contains(it)) {
            let mut stack = index(&samples["stack"][sample]);
            let frame_of = |stack: usize| index(&thread["stackTable"]["frame"][stack]);
            while frames["inlineDepth"][frame_of(stack)] != 0 {
                stack = index(&thread["stackTable"]["prefix"][stack]);
            }
            let name = &thread["funcTable"]["name"][index(&frames["func"][frame_of(stack)])];
            let name = thread["stringArray"][index(name)].as_str().unwrap();
            let name = if name.starts_with("0x") { "[unknown]" } else { name };
            let weight = samples["weight"][sample].as_f64().unwrap() * scale;
            *sums.entry(name.to_owned()).or_default() += weight.round() as i64;
        }
        samples["weightType"].as_str().unwrap().clone_into(&mut weight_type);
    }
    (weight_type, sums)
}

#[test]
fn samples_keep_their_own_times() {
    let words = fs::read(proftally_tests::root().join("docs/examples/captures/words.data"));
    let capture = Capture::of_bytes("hitprof", words.unwrap());
    let expected = sums(&capture.csv("--time 777ms..1913ms"), "function", "hits");
    assert_eq!(self_weights(&capture, 1.0, 777.0..1913.0), ("samples".into(), expected));
}

#[test]
fn bytes_and_time_keep_their_units() {
    for (name, file, weight_type, scale) in [
        ("alloc-sizes", "orders.pb.gz", "bytes", 1.0),
        ("contention", "cache.pb.gz", "tracing-ms", 1e6),
    ] {
        let path = proftally_tests::root().join("docs/examples/captures").join(file);
        let capture = Capture::of_bytes(name, fs::read(path).unwrap());
        let column = if name == "contention" { "wait_ns" } else { "total_alloc" };
        let total: i64 = sums(&capture.csv("--by site"), "site", column).values().sum();
        let (found_type, weights) = self_weights(&capture, scale, 0.0..f64::MAX);
        assert_eq!((&*found_type, weights.values().sum()), (weight_type, total));
    }
}

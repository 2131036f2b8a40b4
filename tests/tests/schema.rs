//! Each tool's JSON obeys its schema in `docs/schema`, which names every property.

use std::fs;

use proftally_tests::{root, tool};
use serde_json::Value;

fn check(name: &str, variants: &[&str]) {
    let directory = root().join("docs/schema");
    let file = directory.join(format!("{name}.json"));
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new().compile(file.to_str().unwrap(), &mut schemas).unwrap();
    let text = fs::read_to_string(file).unwrap()
        + &fs::read_to_string(directory.join("common.json")).unwrap();
    for arguments in variants {
        let run = tool(name).dir(root().join("docs/examples/captures"));
        let mut report = run.args("--format json -o -").args(arguments).ok().json();
        schemas.validate(&report, schema).unwrap_or_else(|error| panic!("{arguments}: {error:#}"));
        for property in properties(&report) {
            assert!(
                text.contains(&format!("\"{property}\":")),
                "{arguments}: {property} is in no schema"
            );
        }
        report["rows"][0] = serde_json::json!({});
        assert!(schemas.validate(&report, schema).is_err(), "the schema accepts an empty row");
    }
}

fn properties(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(properties).collect(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, it)| [vec![&**key], properties(it)].concat()).collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn hitprof() {
    check(
        "hitprof",
        &[
            "words.pb.gz --by thread,process,line",
            "words.pb.gz --callers find",
            "words.data --by time",
            "--wall --by state,syscall,resource -- sleep 0.05",
            "words.pb.gz --baseline words.data --fail-above 1000",
            "words.pb.gz --baseline words.data --budget weight=+1000% --budget hits=1M",
        ],
    );
}

#[test]
fn alloc_sizes() {
    check(
        "alloc-sizes",
        &[
            "orders.pb.gz --by size,bucket,site --frees",
            "orders.pb.gz --callees main",
            "orders.pb.gz --callees main --value peak_bytes",
            "--sample 64 --mappings --frees --rounding --realloc-steps --by allocator -- ls",
            "--growth --sample 64 -- sleep 0.2",
            "--repeat 2 -- ls",
        ],
    );
}

#[test]
fn contention() {
    check(
        "contention",
        &[
            "cache.pb.gz --by object,object-site,site,holder --hold-times",
            "cache.pb.gz --baseline cache.pb.gz",
        ],
    );
}

#[test]
fn read_values() {
    check(
        "read-values",
        &["cache-counts.data", "cache-counts.data --by program --baseline cache-counts.data"],
    );
}

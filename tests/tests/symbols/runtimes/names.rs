//! Names that hold a tier, a file or a line.

use std::fs;

use proftally_tests::{scratch, tool};

const STACKS: &str = "\
<module> (app.py:9);parse (app.py:3) 40
<module> (app.py:9);parse (app.py:4) 20
<module> (app.py:10);__init__ (a/cache.py:7) 5
<module> (app.py:10);__init__ (a/index.py:7) 3
JS:~ /my app/w.js:1:1;JS:*fib /my app/w.js:2:13 11
JS:~ /my app/w.js:1:1;JS:^fib /my app/w.js:2:13 6
JS:~ /my app/w.js:1:1;JS:~get size file:///app/m.mjs:8:3 2
JS:~ /my app/w.js:1:1 1
";

fn report(arguments: &str) -> String {
    let home = scratch();
    fs::write(home.path().join("stacks.folded"), STACKS).unwrap();
    tool("hitprof").dir(&home).args(arguments).arg("stacks.folded").ok().stdout
}

#[track_caller]
fn assert_has_row(report: &str, hits: &str, parts: &[&str]) {
    let is_row = |line: &str| {
        line.split_whitespace().any(|word| word == hits) && parts.iter().all(|it| line.contains(it))
    };
    assert!(report.lines().any(is_row), "{hits} {parts:?}\n{report}");
}

#[test]
fn text_has_one_row_for_a_functions_tiers_and_lines_and_keeps_namesakes_apart() {
    let functions = report("--format text --by function");
    assert_has_row(&functions, "60", &["parse"]);
    assert_has_row(&functions, "17", &["fib"]);
    assert_has_row(&functions, "5", &["__init__ (cache.py)"]);
    assert_has_row(&functions, "2", &["get size"]);
    assert_has_row(&functions, "1", &["(anonymous) (w.js:1)"]);
    let lines = report("--format text --by line");
    assert_has_row(&lines, "20", &["parse", "app.py", "4"]);
    assert_has_row(&lines, "17", &["fib", "w.js"]);
    assert!(!lines.contains("(app.py:4)") && !lines.contains("JS:"), "{lines}");
}

#[test]
fn a_filter_matches_a_name_as_it_came_or_as_it_is_shown() {
    for filter in ["--focus ^parse$", "--focus app.py:9", "--ignore a/.*py|JS:"] {
        let text = report(&format!("--format text --by function {filter}"));
        assert_has_row(&text, "60", &["parse"]);
        assert!(!text.contains("__init__") && !text.contains("fib"), "{text}");
    }
}

#[test]
fn the_forms_for_scripts_keep_the_names_as_they_came() {
    for form in ["csv", "json", "classic"] {
        let report = report(&format!("--format {form}"));
        for name in ["parse (app.py:3)", "parse (app.py:4)", "JS:^fib /my app/w.js:2:13"] {
            assert!(report.contains(name), "{report}");
        }
    }
}

//! The form for a pull request, as GitHub's own parser reads it.

use std::fs;

use proftally_tests::{peer, scratch};

use crate::run;

const NAMES: [&str; 6] = [
    "operator|(a, b)",
    "`ticks` and ``more``",
    "<img src=x onerror=alert(1)>",
    "[link](http://example.com) @someone #12",
    r"back\|slash\",
    "__init__ *bold* ~~gone~~",
];

#[test]
fn it_has_the_verdict_the_rows_that_moved_and_the_command() {
    let directory = scratch();
    fs::write(directory.path().join("old"), "main;steady 9000\nmain;parse 1000\n").unwrap();
    fs::write(directory.path().join("new one"), "main;steady 9000\nmain;parse 11000\n").unwrap();
    let hitprof = |options| run("hitprof", &directory, options).arg("new one");
    hitprof("--baseline old --budget hits=+5% -o report.md").exits(4);
    let report = fs::read_to_string(directory.path().join("report.md")).unwrap();
    assert!(report.starts_with("### hitprof: over budget\n"), "{report}");
    assert!(report.contains("| `hits=+5%` | broken | 10,000 | 20,000 | +100.0%"), "{report}");
    assert!(report.contains("`parse` | 1,000 | 11,000 | 10,000 |"), "{report}");
    let command = "hitprof --baseline old --budget hits=+5% -o report.md 'new one'\n";
    assert!(report.contains(command), "{report}");
    let text = hitprof("--baseline old --format text").ok().stdout;
    for shown in [report, text] {
        assert!(!shown.contains("steady") && shown.contains("1 row unchanged"), "{shown}");
    }
    assert!(hitprof("--baseline old --format csv").ok().stdout.contains("steady"));
}

#[test]
fn names_stay_text() {
    let Some(parser) = peer("cmark-gfm") else { return };
    let directory = scratch();
    fs::write(directory.path().join("stacks"), NAMES.map(|it| format!("main;{it} 5\n")).concat())
        .unwrap();
    run("hitprof", &directory, "stacks --budget hits=0 -o report.md").exits(4);
    let parser = parser.args("--unsafe -e table -e autolink -e strikethrough report.md");
    let html = parser.dir(&directory).ok().stdout;
    for name in NAMES {
        let escaped = name.replace('<', "&lt;").replace('>', "&gt;");
        assert!(html.contains(&format!("<td><code>{escaped}</code></td>")), "{name} in\n{html}");
    }
    for tag in ["<img", "<a ", "<em>", "<strong>", "<del>"] {
        assert!(!html.contains(tag), "{html}");
    }
}

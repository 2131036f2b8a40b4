//! The default report of a program names the hot spot that was planted in it.

use std::fs;
use std::path::Path;

use proftally_tests::{fixture, optional_fixture, peer, root, scratch};
use tempfile::TempDir;

use crate::run;
use crate::terminal::{assert_fits, shown};

/// Records a program as `run.pb.gz`, and returns the report from its headline on.
fn first_screen(directory: &TempDir, program: &Path) -> Option<String> {
    let seen = shown(directory, &format!("$TOOL --save run.pb.gz -- {}", program.display()))?;
    for warning in seen.lines().filter(|line| line.contains("warning:")) {
        // These depend on the machine's load, speed and packages.
        let causes = ["waited for a CPU", "too few", "unsampled", "is unknown", "samples cover"];
        assert!(causes.iter().any(|cause| warning.contains(cause)), "{seen}");
    }
    let report: Vec<_> = seen.lines().filter(|line| !line.starts_with("hitprof: ")).collect();
    let report = report.join("\n");
    assert_fits(&report);
    Some(report)
}

fn rows_after<'a>(report: &'a str, heading: &str) -> Vec<&'a str> {
    let rows = report.lines().skip_while(|line| !line.ends_with(heading)).skip(1);
    let rows: Vec<_> = rows.take_while(|line| !line.is_empty()).collect();
    assert!(!rows.is_empty(), "no rows under `{heading}`:\n{report}");
    rows
}

/// Such as `main.c:12`, for the line that has `code`.
fn place_of(file: &str, code: &str) -> String {
    let source = fs::read_to_string(root().join("tests/fixtures/first-report").join(file)).unwrap();
    format!("{file}:{}", 1 + source.lines().position(|line| line.contains(code)).unwrap())
}

/// The share of the hits in the rows whose `column` has `part`.
fn share(directory: &TempDir, arguments: &str, column: &str, part: &str) -> f64 {
    let report = run("hitprof", directory, arguments).args("--format csv run.pb.gz").ok();
    let sums = report.sums(column, "hits");
    let matching = sums.iter().filter(|(name, _)| name.contains(part)).map(|(_, hits)| hits);
    matching.sum::<u64>() as f64 / sums.values().sum::<u64>() as f64
}

#[test]
fn of_a_function_that_is_inlined_into_rayon() {
    let directory = scratch();
    let Some(report) = first_screen(&directory, &fixture("first-report/parallel")) else { return };
    let site = rows_after(&report, "mostly in")[0];
    assert!(site.contains("collatz_steps") && site.contains("parallel.rs:"), "{report}");
    assert!(site.ends_with("itself") && !report.contains("rebuild it"), "{report}");

    // Workers that find no work spin for a while.
    assert!(share(&directory, "--by site", "site", "collatz_steps") > 0.6);
    assert!(share(&directory, "--only-own --inline", "function", "collatz_steps") > 0.6);
    assert_eq!(share(&directory, "--by site", "site", "rayon"), 0.0);
    assert_eq!(share(&directory, "--only-own", "function", "rayon"), 0.0);
    assert!(share(&directory, "--by site --own /rayon-", "file", "/rayon-") > 0.6);

    let inclusive = shown(&directory, "$TOOL --inclusive --inline run.pb.gz").unwrap();
    let first_rows: Vec<_> = rows_after(&inclusive, "function").into_iter().take(3).collect();
    assert!(first_rows.iter().any(|row| row.contains("collatz_steps")), "{inclusive}");
    assert!(first_rows.iter().any(|row| row.contains("main::{")), "{inclusive}");
}

#[test]
fn of_a_closure_that_has_only_line_tables() {
    let Some(report) = first_screen(&scratch(), &fixture("first-report/closure")) else { return };
    assert!(rows_after(&report, "mostly in")[0].contains("{closure#0} [in main]"), "{report}");
}

#[test]
fn says_when_a_rebuild_would_tell_more() {
    let program = fixture("first-report/parallel-without-lines");
    let Some(report) = first_screen(&scratch(), &program) else { return };
    assert!(report.contains("parallel-without-lines has no source lines"), "{report}");
    assert!(report.contains("CARGO_PROFILE_RELEASE_DEBUG"), "{report}");
}

#[test]
fn of_a_line_that_keeps_templates_busy() {
    let directory = scratch();
    let Some(program) = optional_fixture("first-report/templates") else { return };
    let Some(report) = first_screen(&directory, &program) else { return };
    let sites = rows_after(&report, "mostly in");
    let planted = place_of("templates.cpp", "push_back(key)");
    assert!(!report.contains("rebuild it"), "{report}");
    assert!(
        sites[..2].iter().any(|it| it.contains("rebuild") && it.contains(&planted)),
        "{report}"
    );
    assert!(share(&directory, "--by site", "site", "::rebuild") > 0.6);
    assert!(share(&directory, "--by site", "file", "templates.cpp") > 0.9);
}

/// The starts of the two functions called `spin` by `nm`, that of the hotter one first.
fn starts_of_spin() -> Option<Vec<String>> {
    let symbols = peer("nm")?.arg("-n").arg(fixture("first-report/namesakes")).ok().stdout;
    let addresses = symbols.lines().filter_map(|line| line.strip_suffix(" t spin"));
    Some(addresses.map(|address| format!("0x{}", address.trim_start_matches('0'))).collect())
}

#[test]
fn of_a_stripped_function() {
    let (directory, Some(starts)) = (scratch(), starts_of_spin()) else { return };
    let Some(report) = first_screen(&directory, &fixture("first-report/stripped")) else { return };
    for (row, start) in rows_after(&report, "function").iter().zip(&starts) {
        assert!(row.ends_with(&format!(" stripped+{start}")), "{report}");
    }
    assert!(share(&directory, "", "function", "[unknown]") > 0.9);
    assert!((0.6..0.9).contains(&share(&directory, "--by symbol", "start", &starts[0])));
    assert!((0.6..0.9).contains(&share(&directory, "--by site", "site", &starts[0])));

    // The name can be given back as it is shown.
    let name = format!("stripped+{}", starts[1]);
    assert!(share(&directory, &format!("--by site --focus {name}"), "site", &name) > 0.99);
    assert!((0.1..0.4).contains(&share(
        &directory,
        &format!("--by site --own {name}"),
        "site",
        &name
    )));
    assert!(share(&directory, &format!("--callees {name}"), "function", &name) > 0.5);
}

#[test]
fn of_one_of_two_namesakes() {
    let (directory, Some(starts)) = (scratch(), starts_of_spin()) else { return };
    let Some(report) = first_screen(&directory, &fixture("first-report/namesakes")) else { return };
    let functions = rows_after(&report, "function");
    assert!(functions[0].ends_with("spin [namesakes.c]"), "{report}");
    assert!(functions[1].ends_with("spin [other.c]"), "{report}");
    assert!(rows_after(&report, "mostly in")[0].contains(&place_of("namesakes.c", "sink * 3")));

    let report = |arguments: &str| run("hitprof", &directory, arguments).arg("run.pb.gz").ok();
    let rows_of_spin = |arguments: &str| {
        report(arguments).stdout.split([' ', ',', '\n']).filter(|&word| word == "spin").count()
    };
    assert_eq!(rows_of_spin("--format classic --sort hits"), 1);
    assert_eq!(rows_of_spin("--format csv"), 1);
    assert_eq!(rows_of_spin("--format text --by function"), 1);
    assert_eq!(rows_of_spin("--format csv --by symbol"), 2);
    assert_eq!(report("--format text --callers ^spin$").stdout.matches("spin [").count(), 2);
    let focused = run("hitprof", &directory, "--by site --format csv run.pb.gz --focus");
    let files = focused.arg("spin [other.c]").ok().sums("file", "hits");
    assert!(!files.is_empty() && files.keys().all(|file| file.ends_with("other.c")), "{files:?}");
    let number = |text: &str| u64::from_str_radix(&text[2..], 16).unwrap();
    let hottest = number(report("--format csv --by address").rows()[0].text("offset"));
    assert!((number(&starts[0])..number(&starts[1]) + 64).contains(&hottest));
}

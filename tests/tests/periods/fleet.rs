//! The query of `docs/examples/deploys.sql` finds the function that a new build made slower.

use std::fs;

use proftally_tests::{Run, fixture, python_with, root, scratch, tool};

#[test]
fn the_function_that_grew_between_two_deploys_comes_first() {
    let Some(python) = python_with("chdb") else { return };
    let directory = scratch();
    for build in ["old", "new"] {
        fs::create_dir(directory.path().join(build)).unwrap();
        let run =
            tool("hitprof").args("-e cpu-clock:u --frequency 4000 --every 200ms -o /dev/null");
        let run = run.arg("--save").arg(format!("{build}/%n.pb.gz")).arg("--");
        run.arg(fixture(&format!("periods/{build}/shop"))).arg("600").dir(&directory).ok();
    }
    let fleet = Run::new("python3").arg(root().join("tests/fixtures/periods/fleet.py"));
    fleet.args("3 40").dir(&directory).ok();

    let examples = root().join("docs/examples");
    fs::copy(examples.join("profile.proto"), directory.path().join("profile.proto")).unwrap();
    let query = python.arg(examples.join("query-fleet.py")).arg(examples.join("deploys.sql"));
    let answer = query.arg("program=shop").dir(&directory).ok().stdout;
    let first: Vec<&str> = answer.lines().nth(1).expect("a row").split('\t').collect();
    let [function, before, after, hosts, since] = first[..] else { panic!("{answer}") };
    assert_eq!([function, hosts, since], ["checksum", "3", "2026-01-31 00:20:00"], "{answer}");
    // It is 4 of 260 units of work, and then 16 of 272.
    let [before, after] = [before, after].map(|percent| percent.parse::<f64>().unwrap());
    assert!((0.3..3.0).contains(&before) && (3.5..9.0).contains(&after), "{answer}");
}

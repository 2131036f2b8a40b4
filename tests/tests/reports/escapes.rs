//! No output passes a control character from a name to the terminal.

use proftally_tests::fixture;

use super::profile::Profile;
use super::*;

/// It is short enough for a thread's name.
const NAME: &str = "x\u{1b}\u{7f}\u{9b}\u{202e}zq";
const FORMS: [&str; 4] = ["text", "classic", "csv", "json"];

#[track_caller]
fn assert_escaped(run: Run) {
    let command = format!("{run:?}");
    let output = run.ok();
    assert!(output.stdout.contains("zq"), "{command} does not show the name: {output:?}");
    let is_raw = |c: char| c == '\u{202e}' || c.is_control() && c != '\n';
    assert!(!output.stdout.contains(is_raw) && !output.stderr.contains(is_raw), "{output:?}");
}

#[test]
fn names_of_events_images_functions_and_files() {
    let mut profile = Profile::new(&[("samples", "count"), (NAME, "count")]);
    let location = profile.location(&format!("/{NAME}"), NAME, 1);
    profile.sample(&[location], &[1, 5]);
    let directory = with_input(profile.finish());
    for view in ["", "--by line", "--callers .", "--source .", "--baseline in"] {
        for form in FORMS {
            assert_escaped(run("hitprof", &directory, "in --format").arg(form).args(view));
        }
    }
    for form in ["text", "folded", "svg", "callgrind", "html", "firefox"] {
        assert_escaped(run("pprof-write", &directory, "in --format").arg(form));
    }
}

#[test]
fn names_of_locks_and_their_threads() {
    let header = "time_us,thread,event,kind,object";
    let wait = format!("{NAME},wait,mutex,{NAME}");
    let directory =
        with_input(format!("{header}\n0,{wait}\n5,{NAME},wake,,\n6,{wait}\n9,b,wait,join,\n"));
    for form in FORMS {
        assert_escaped(run("contention", &directory, "in --pairs --format").arg(form));
    }
    assert_escaped(run("contention", &directory, "in -o /dev/null --timeline -"));
    assert_escaped(run("pprof-write", &directory, "in --format svg --by thread"));
}

#[test]
fn names_of_recorded_programs() {
    let directory = scratch();
    let program = directory.path().join(NAME);
    std::os::unix::fs::symlink(fixture("cpu/split"), &program).unwrap();
    let record = |name: &str, options: &str| {
        assert_escaped(run(name, &directory, options).arg("--").arg(&program).arg("20"));
    };
    for form in FORMS {
        record("read-values", &format!("-o - --names --format {form}"));
    }
    record("hitprof", "-o - --per-thread --format classic");
    record("hitprof", "-o /dev/null --timeline -");
}

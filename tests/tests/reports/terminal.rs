//! What a person at a terminal sees, and what a pipe gets instead.

use std::collections::HashSet;

use proftally_tests::{peer, tool_path};
use tempfile::TempDir;

use crate::{run, with_input};

/// What a terminal of 80 columns and 24 lines shows for a script in which `$TOOL` is `hitprof`.
pub(crate) fn shown(directory: &TempDir, script: &str) -> Option<String> {
    let script = format!("stty cols 80 rows 24; {script}");
    let terminal = peer("script")?.args("-qec").arg(script).arg("/dev/null").dir(directory);
    let terminal = terminal.env("TOOL", tool_path("hitprof")).env("SHELL", "/bin/sh");
    Some(terminal.env("NO_COLOR", "1").ok().stdout.replace('\r', ""))
}

#[track_caller]
pub(crate) fn assert_fits(text: &str) {
    assert!(text.lines().count() < 24, "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
}

/// A member of a template that is 900 columns long.
fn template(argument: &str) -> String {
    let arguments = "std::allocator<std::pair<int const, long> >, ".repeat(20);
    format!("std::_Hashtable<{arguments}{argument}, true> ::clear()").replace(" ::", "::")
}

#[test]
fn long_names_keep_their_function_and_never_look_alike() {
    let stacks = ["Order", "Customer"].map(|it| format!("main;{} 5\n", template(it)));
    let directory = with_input(stacks.concat() + "main;short 1\n");
    let piped = run("hitprof", &directory, "--format text in").ok().stdout;
    assert!(piped.lines().all(|line| line.chars().count() <= 160), "{piped}");
    let Some(seen) = shown(&directory, "$TOOL in") else { return };
    assert_fits(&seen);
    for text in [piped, seen] {
        let rows: HashSet<_> = text.lines().filter(|line| line.contains("clear")).collect();
        for argument in ["Order", "Customer"] {
            assert!(rows.iter().any(|row| row.contains(argument)), "{text}");
        }
    }
    let csv = run("hitprof", &directory, "--format csv in").ok();
    assert_eq!(csv.sums("function", "hits")[&template("Order")], 5);
}

#[test]
fn a_tree_fits_and_keeps_the_branches_near_its_root() {
    let chain: String =
        (0..300).map(|level| format!("{};", template(&format!("L{level}")))).collect();
    let directory = with_input(format!("main;{chain}leaf 70\nmain;lighter_caller;leaf 30\n"));
    let Some(seen) = shown(&directory, "$TOOL --callers '^leaf$' in") else { return };
    assert_fits(&seen);
    let shown_rows = seen.lines().filter(|line| line.contains("0%")).count();
    assert!(seen.contains("lighter_caller"), "{seen}");
    assert!(seen.contains(&format!("and {} more", 304 - shown_rows)), "{seen}");

    let whole = shown(&directory, "$TOOL --callers '^leaf$' --top 0 in").unwrap();
    assert_eq!(whole.lines().filter(|line| line.contains("clear")).count(), 300);
    assert!(whole.lines().all(|line| line.chars().count() <= 80), "{whole}");
}

#[test]
fn only_a_person_whose_pipe_got_the_classic_form_is_told_of_text() {
    let directory = with_input("main;work 3\n");
    assert_eq!(run("hitprof", &directory, "in").ok().stderr, "");
    for (script, hints) in [
        ("$TOOL in | cat", 1),
        ("$TOOL in", 0),
        ("$TOOL --format classic in | cat", 0),
        ("PROFTALLY_FORMAT=classic $TOOL in | cat", 0),
        ("$TOOL --callers work in | cat", 0),
        ("$TOOL -o report in", 0),
    ] {
        let Some(seen) = shown(&directory, script) else { return };
        assert_eq!(seen.matches("--format text").count(), hints, "{script}: {seen}");
    }
}

#[test]
fn the_environment_names_the_form_where_nothing_else_does() {
    let directory = with_input("main;work 3\n");
    let with = |form: &str, arguments: &str| {
        run("hitprof", &directory, arguments).env("PROFTALLY_FORMAT", form)
    };
    let plain = |arguments: &str| run("hitprof", &directory, arguments).ok().stdout;
    assert_eq!(with("csv", "in").ok().stdout, plain("--format csv in"));
    assert_eq!(with("csv", "--format text in").ok().stdout, plain("--format text in"));
    for of_no_table in ["", "svg"] {
        assert_eq!(with(of_no_table, "in").ok().stdout, plain("in"));
    }
    with("csv", "-o out.json in").ok();
    assert!(std::fs::read(directory.path().join("out.json")).unwrap().starts_with(b"{"));
    assert!(with("yaml", "in").exits(2).stderr.contains("PROFTALLY_FORMAT=yaml: the forms are"));
}

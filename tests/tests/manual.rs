//! Runs the commands in the manual's `console` blocks, in a copy of `docs/examples`.
//!
//! Numbers differ from run to run, so only the words of the output shown are checked.

use std::{env, fs};

use proftally_tests::{Run, peer, python_with, root, scratch, tool_path};

#[test]
fn readme() {
    run_page("README.md");
}

#[test]
fn guide() {
    run_page("docs/guide.md");
}

#[test]
fn reports() {
    run_page("docs/reports.md");
}

#[test]
fn hitprof() {
    run_page("docs/hitprof.md");
}

#[test]
fn alloc_sizes() {
    run_page("docs/alloc-sizes.md");
}

#[test]
fn contention() {
    run_page("docs/contention.md");
}

#[test]
fn read_values() {
    run_page("docs/read-values.md");
}

#[test]
fn scripting() {
    if peer("jq").and(peer("sqlite3")).and(python_with("pandas, chdb")).is_some() {
        run_page("docs/scripting.md");
    }
}

fn run_page(page: &str) {
    let directory = scratch();
    Run::new("cp").arg("-r").arg(root().join("docs/examples/.")).arg(directory.path()).ok();
    let tools = tool_path("hitprof").parent().unwrap().to_owned();
    let path = format!("{}:{}", tools.display(), env::var("PATH").unwrap());
    let commands = commands(&fs::read_to_string(root().join(page)).unwrap());
    assert!(!commands.is_empty(), "{page} has no commands");
    for (command, shown) in commands {
        let shell = Run::new("bash").args("-o pipefail -c").arg(&command);
        let output = shell.dir(directory.path()).env("PATH", &path).ok();
        let printed = output.stdout + &output.stderr;
        for word in lasting_words(&command, &shown) {
            assert!(printed.contains(word), "`{command}` does not print {word}:\n{printed}");
        }
    }
}

/// Each command, and the output below it.
fn commands(page: &str) -> Vec<(String, String)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut commands: Vec<(String, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command.to_owned(), String::new())),
            None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    commands
}

/// The words that every machine prints. The others name its events, its libc's functions, or what
/// chance decides.
fn lasting_words<'a>(command: &str, shown: &'a str) -> impl Iterator<Item = &'a str> {
    const PASSING: [&str; 5] = ["warning:", "libc", "__", "[kernel", "… and"];
    let lines = shown.lines().filter(|line| !PASSING.iter().any(|sign| line.contains(sign)));
    // Chance decides which functions and source lines a fresh sampling lists, but not its headings.
    let is_sampled_anew = shown.contains("cpu-clock") && !command.contains("captures/");
    let lines = lines.filter(move |line| !(is_sampled_anew && line.contains(char::is_numeric)));
    let words = lines.flat_map(|line| line.split([' ', '\t', ',', '(', ')', '|']));
    words
        .filter(|word| {
            word.len() > 3 && word.chars().all(|c| c.is_ascii_alphabetic() || "_:".contains(c))
        })
        .filter(|word| !["time", "unknown"].contains(word))
}

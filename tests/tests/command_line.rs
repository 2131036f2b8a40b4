//! What all five tools do alike: usage, errors, output files and streams.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use proftally_tests::{Run, fixture, scratch, tool, tool_path};
use tempfile::TempDir;

const TOOLS: [&str; 5] = ["hitprof", "alloc-sizes", "contention", "read-values", "pprof-write"];

/// A directory with the folded stacks `stacks`.
fn with_stacks(text: &str) -> TempDir {
    let directory = scratch();
    fs::write(directory.path().join("stacks"), text).unwrap();
    directory
}

fn hitprof(directory: &TempDir, arguments: &str) -> Run {
    tool("hitprof").dir(directory.path()).args(arguments)
}

fn shell(directory: &TempDir, script: &str) -> Run {
    Run::new("bash").dir(directory.path()).arg("-c").arg(script).arg(tool_path("hitprof"))
}

fn files(directory: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(directory.path()).unwrap();
    let mut names: Vec<String> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn no_arguments_give_three_examples() {
    let directory = scratch();
    fs::write(directory.path().join("perf.data"), "").unwrap();
    for name in TOOLS {
        let said = tool(name).dir(directory.path()).exits(2).stderr;
        assert_eq!(
            said.lines().filter(|line| line.starts_with(&format!("  {name} "))).count(),
            3,
            "{said}"
        );
        assert!(said.contains("./perf.data"), "{said}");
    }
}

#[test]
fn each_tool_describes_itself() {
    for name in TOOLS {
        assert!(tool(name).arg("--help").ok().stdout.starts_with("Examples:"));
        assert!(tool(name).arg("--man").ok().stdout.contains(&format!(".TH {name} 1")));
        for shell in ["bash", "zsh", "fish"] {
            assert!(tool(name).arg("--completions").arg(shell).ok().stdout.contains("baseline"));
        }
    }
}

#[test]
fn a_bad_file_gets_its_name_and_the_cause() {
    let directory = scratch();
    fs::write(directory.path().join("empty"), "").unwrap();
    fs::write(directory.path().join("letter"), "Dear reader,\nthis is no capture.\n").unwrap();
    for name in TOOLS {
        for (file, cause) in
            [("missing", "No such file"), ("empty", "is empty"), ("letter", "not a capture")]
        {
            let output = tool(name).dir(directory.path()).arg(file).exits(1);
            assert!(
                output.stderr.contains(&format!("{name}: {file}: "))
                    && output.stderr.contains(cause),
                "{output:?}"
            );
            assert_eq!(output.stdout, "");
        }
        let program = fixture("cpu/split");
        let said = tool(name).arg(&program).arg("5").exits(1).stderr;
        assert!(
            said.contains("this is a program")
                && said.contains(&format!("-- {} 5", program.display())),
            "{said}"
        );
    }
}

#[test]
fn another_tools_capture_says_which_tool_reads_it() {
    let directory = with_stacks("main;f 1\n");
    for name in ["alloc-sizes", "contention"] {
        let said = tool(name).dir(directory.path()).arg("stacks").exits(1).stderr;
        assert!(
            said.contains("`hitprof` reads") && said.contains(&format!("`{name} -- COMMAND`")),
            "{said}"
        );
    }
}

#[test]
fn wrong_usage_is_refused_before_anything_runs() {
    let directory = with_stacks("main;f 1\n");
    for arguments in [
        "stacks --save x",
        "stacks --frequency 9",
        "stacks --by size",
        "stacks --time 2..1",
        "stacks --focus (",
        "- -",
        "--sort nothing -- touch ran",
        "--no-stacks --inclusive -- touch ran",
        "--repeat 2 --save x -- touch ran",
    ] {
        hitprof(&directory, arguments).exits(2);
    }
    hitprof(&directory, "-o nowhere/report -- touch ran").exits(125);
    hitprof(&directory, "-o same --save same -- touch ran").exits(125);
    assert_eq!(files(&directory), ["stacks"]);
}

#[test]
fn the_extension_chooses_the_form() {
    let directory = with_stacks("main;f 1\n");
    for (file, start) in [
        ("r.csv", "event,"),
        ("r.JSON", "{\"schema\":1"),
        ("r.txt", "samples: 1"),
        ("r", "\nprofiling"),
    ] {
        hitprof(&directory, "stacks -o").arg(file).ok();
        let report = fs::read_to_string(directory.path().join(file)).unwrap();
        assert!(report.starts_with(start), "{file}: {report}");
    }
}

#[test]
fn an_input_is_never_replaced() {
    let directory = with_stacks("main;f 1\n");
    symlink("stacks", directory.path().join("link")).unwrap();
    for script in ["$0 stacks -o ./stacks", "$0 stacks -o link", "$0 - -o stacks < stacks"] {
        assert!(shell(&directory, script).exits(1).stderr.contains("not replaced"));
    }
    assert_eq!(fs::read_to_string(directory.path().join("stacks")).unwrap(), "main;f 1\n");
}

#[test]
fn a_program_and_a_commands_input_are_never_replaced() {
    let directory = with_stacks("main;f 1\n");
    fs::copy(fixture("cpu/split"), directory.path().join("app")).unwrap();
    assert!(hitprof(&directory, "stacks -o app").exits(1).stderr.contains("not replaced"));
    assert!(
        hitprof(&directory, "-o stacks -- cat stacks").exits(125).stderr.contains("not replaced")
    );
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let stacks: String = (0..2000).map(|index| format!("main;function_{index} 1\n")).collect();
    let directory = with_stacks(&stacks);
    fs::write(directory.path().join("report"), "old").unwrap();
    let said = shell(&directory, "ulimit -f 1; $0 stacks -o report").exits(1).stderr;
    assert!(said.contains("report: cannot write"), "{said}");
    assert_eq!(fs::read_to_string(directory.path().join("report")).unwrap(), "old");
    assert_eq!(files(&directory), ["report", "stacks"]);
    assert!(hitprof(&directory, "stacks -o /dev/full").exits(1).stderr.contains("No space"));
}

#[test]
fn a_replaced_file_keeps_its_link_and_its_mode() {
    let directory = with_stacks("main;f 1\n");
    let report = directory.path().join("report");
    fs::write(&report, "old").unwrap();
    fs::set_permissions(&report, fs::Permissions::from_mode(0o600)).unwrap();
    symlink("report", directory.path().join("link")).unwrap();
    hitprof(&directory, "stacks -o link").ok();
    assert!(fs::read_to_string(&report).unwrap().contains("total ticks"));
    assert_eq!(fs::metadata(&report).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_closed_pipe_ends_the_tool_quietly() {
    let stacks: String = (0..9000).map(|index| format!("main;function_{index} 1\n")).collect();
    let directory = with_stacks(&stacks);
    for format in ["classic", "text", "csv", "json"] {
        let script = format!("set -o pipefail; $0 stacks --top 0 --format {format} | head -c 1");
        assert_eq!(shell(&directory, &script).ok().stderr, "", "{format}");
    }
}

#[test]
fn names_stay_text_in_every_form() {
    let directory = with_stacks("main;=cmd()\u{1b}[2J\u{9b}0m 1\n");
    for format in ["classic", "text", "csv", "json"] {
        let report = hitprof(&directory, "stacks --format").arg(format).ok().stdout;
        assert!(report.contains("=cmd()") && !report.contains(['\u{1b}', '\u{9b}']), "{report}");
    }
    assert!(
        hitprof(&directory, "stacks --format csv").ok().rows()[0]
            .text("function")
            .starts_with("'=")
    );
}

#[test]
fn sums_do_not_wrap() {
    let directory = with_stacks("main;f 9000000000000000000\n");
    let said = hitprof(&directory, "stacks stacks stacks").exits(1).stderr;
    assert!(said.contains("more than 64 bits"), "{said}");
}

#[test]
fn several_captures_are_merged_and_said_to_be() {
    let directory = with_stacks("main;f 2\nmain;g 1\n");
    let output = shell(&directory, "cat stacks | $0 stacks - --format csv").ok();
    assert_eq!(output.sums("function", "hits"), [("f".into(), 4), ("g".into(), 2)].into());
    assert!(output.stderr.contains("merged 2 captures"));
}

#[test]
fn a_command_keeps_its_streams_and_its_status() {
    let directory = scratch();
    let run = |arguments: &str| {
        hitprof(&directory, arguments).args("-- sh -c").arg("echo $$; exit 5").exits(5)
    };
    let plain = run("");
    assert!(
        plain.stdout.trim().parse::<u32>().is_ok() && plain.stderr.contains("total ticks"),
        "{plain:?}"
    );
    assert_eq!(run("-o - --format json").json()["summary"]["command_status"], 5);
    let pid = run("-o %e-%p.csv").stdout;
    assert_eq!(files(&directory), [format!("sh-{}.csv", pid.trim())]);
    hitprof(&directory, "-- ./missing").exits(127);
}

#[test]
fn a_stack_is_not_taken_for_a_wait_logs_header() {
    let directory = scratch();
    fs::write(directory.path().join("stacks"), "main;thread;event;timeout 5\n").unwrap();
    let rows = tool("hitprof").dir(&directory).args("--format csv stacks").ok().rows();
    assert_eq!((rows[0].text("function"), rows[0].number("hits")), ("timeout", 5));
}

#[test]
fn no_tool_lets_a_sum_overflow() {
    let directory = scratch();
    fs::write(directory.path().join("huge"), "main;a 18446744073709551000\nmain;b 5000\n").unwrap();
    for name in ["hitprof", "read-values", "pprof-write"] {
        let said = tool(name).dir(&directory).arg("huge").exits(1).stderr;
        assert!(said.contains("more than 64 bits"), "{name}: {said}");
    }
}

//! pprof-write's own forms and flags.

use std::fs;

use proftally_tests::{fixture, scratch};

use super::*;

fn write(directory: &Path, name: &str, content: &str) -> PathBuf {
    fs::write(directory.join(name), content).unwrap();
    directory.join(name)
}

#[test]
fn folded_stacks_are_added_up_sorted_and_demangled() {
    let directory = scratch();
    let input =
        write(directory.path(), "in", "main;b 1\nmain;_Z1fv 2\nmain;b 3\nmain 5\nmain;\x1b[2J 1\n");
    let output = fs::read_to_string(convert(&[&input], "", "out.folded")).unwrap();
    assert_eq!(output, "main 5\nmain;\\u{1b}[2J 1\nmain;b 4\nmain;f() 2\n");
}

#[test]
fn a_flame_graph_can_show_any_value_that_is_known() {
    let directory = scratch();
    let heaptrack = "v 10400 3\nX /bin/app\ns 4 main\ns 7 [u8; 4]\ni 1 0 1\ni 2 0 2\nt 1 0\nt 2 1\n\
                     a 20 2\n+ 0\n+ 0\n+ 0\n- 0\n# ips: 2\n";
    let input = write(directory.path(), "in", heaptrack);
    let folded = |options| tool("pprof-write").arg(&input).args("--format folded").args(options);
    for (options, expected) in [
        ("", "main;[u8: 4] 96\n"),
        ("--value count --by program", "app;main;[u8: 4] 3\n"),
        ("--value leaked-bytes", "main;[u8: 4] 64\n"),
    ] {
        assert_eq!(folded(options).ok().stdout, expected);
    }
    assert!(folded("--value hold-time").exits(1).stderr.contains("not known"));
}

#[test]
fn text_lists_backtraces_by_frequency() {
    let directory = scratch();
    let input = write(directory.path(), "in", "main;rare 1\nmain;common 7\nmain 2\n");
    let output = tool("pprof-write").arg(input).args("--format text --top 2").ok().stdout;
    let expected = "samples: 7 samples:\n  #0  (common)\n  #1  (main)\n\n\
                    samples: 2 samples:\n  #0  (main)\n\nsamples: 1 more backtraces left out\n\n";
    assert_eq!(output, expected);
}

#[test]
fn what_cannot_be_written_is_refused_and_leaves_no_file() {
    let directory = scratch();
    write(directory.path(), "in", "main;a 1\n");
    for (arguments, status, cause) in [
        ("in -o out.xyz", 2, "unknown extension"),
        ("in -o out.svg.gz", 2, "unknown extension"),
        ("in -o out.pb.gz --baseline in", 2, "--baseline is for --format svg"),
        ("in -o out.legacy", 1, "without file offsets"),
        ("-i in -o in -f", 1, "not replaced"),
        ("-o out.xyz -- touch ran", 2, "unknown extension"),
        ("-- touch ran", 2, "name a file with -o"),
    ] {
        let output = tool("pprof-write").dir(&directory).args(arguments).exits(status);
        assert!(output.stderr.contains(cause), "{}", output.stderr);
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1, "{arguments}");
    }
}

#[test]
fn a_terminal_gets_no_binary_data() {
    let directory = scratch();
    write(directory.path(), "in", "main;a 1\n");
    let Some(script) = peer("script") else { return };
    let command = format!("'{}' in", proftally_tests::tool_path("pprof-write").display());
    let output = script.dir(&directory).arg("-qec").arg(command).arg("/dev/null").exits(2);
    assert!(output.stdout.contains("not written to a terminal"), "{}", output.stdout);
}

#[test]
fn a_command_is_recorded_with_its_stacks() {
    let run = tool("pprof-write").args("--format folded -o - --").arg(fixture("cpu/split"));
    let folded = run.arg("100").ok().stdout;
    assert!(folded.contains(";main;outer;sixty "), "{folded}");
}

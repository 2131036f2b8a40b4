//! Under `ulimit`, a tool gives its report or a clear error, and never dies of a signal.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use proftally_tests::{fixture, root};

use super::*;

#[test]
fn a_limit_on_file_size_is_an_error_on_any_output() {
    let directory = with_input(deep_stack(2000));
    for (name, arguments) in [
        ("hitprof", "--inclusive > out"),
        ("pprof-write", "-o out.svg"),
        ("pprof-write", "-f -o empty"),
    ] {
        let script = format!(": > empty; ulimit -f 1; $0 in {arguments}");
        let said = shell(name, &directory, &script).exits(1).stderr;
        assert!(said.contains("cannot write") && said.contains("File too large"), "{said}");
    }
    assert_eq!(files(&directory), ["empty", "in", "out"]);
}

#[test]
fn a_command_gets_the_signal_dispositions_that_the_tool_was_given() {
    let directory = scratch();
    let show = "grep -E '^Sig(Ign|Blk)' /proc/self/status";
    for traps in [":", "trap '' XFSZ ABRT"] {
        let alone = shell("hitprof", &directory, &format!("{traps}; {show}")).ok().stdout;
        for name in TOOLS {
            let recorded =
                shell(name, &directory, &format!("{traps}; $0 -o report -- {show}")).ok();
            assert_eq!(recorded.stdout, alone, "{name} after {traps}");
        }
    }
}

#[test]
fn one_thread_gives_the_same_report_where_no_more_can_start() {
    let directory = with_input("time_us,thread,event,kind,object\n0,a,wait,mutex,m\n5,a,wake,,\n");
    let path = |file: &str| directory.path().join(file);
    fs::copy(fixture("cpu/split"), path("app")).unwrap();
    fs::copy(root().join("docs/examples/captures/orders.pb.gz"), path("orders.pb.gz")).unwrap();
    run("hitprof", &directory, "-e cpu-clock:u --save app.data -- ./app 50").ok();
    for file in [".", "app.data"] {
        fs::set_permissions(path(file), Permissions::from_mode(0o755)).unwrap();
    }
    // The limit does not bind root, and another user may not reach the build directory.
    let is_root = fs::metadata(&directory).unwrap().uid() == 0;
    let user = if is_root { "setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "" };
    let limited = |limit: &str, arguments: &str| {
        let run = Run::new("env").dir(&directory).env("HOME", directory.path()).args(user);
        run.arg("prlimit").args(limit).arg("./tool").args(arguments)
    };
    for (name, arguments) in [
        ("contention", "in --format csv"),
        ("alloc-sizes", "orders.pb.gz --by site --format csv"),
        ("hitprof", "app.data --by line --format csv"),
    ] {
        Run::new("cp").arg(tool_path(name)).arg(path("tool")).ok();
        let (free, bound) = (limited("", arguments).ok(), limited("--nproc=1", arguments).ok());
        assert!(!free.rows().is_empty());
        assert_eq!((bound.stdout, bound.stderr), (free.stdout, free.stderr), "{name}");
    }
    let said = limited("--nproc=1", "-- ./app 1").exits(125).stderr;
    assert!(said.starts_with("hitprof: cannot start"), "{said}");
}

#[test]
fn little_address_space_gives_the_report_or_says_so() {
    let limited = |directory: &TempDir, arguments: &str| {
        shell("hitprof", directory, &format!("ulimit -v 61440; $0 {arguments}"))
    };
    let small = with_input("main;f 3\n");
    assert_eq!(limited(&small, "in --format csv").ok().rows()[0].number("hits"), 3);

    // All of these trees are 4.5 million rows.
    let large = with_input(deep_stack(3000));
    let said = limited(&large, "in --callers . -o out.csv").exits(1).stderr;
    assert!(said.ends_with("hitprof: out of memory; `ulimit -v` allows 60.0 MiB\n"), "{said}");
    assert_eq!(files(&large), ["in"]);
}

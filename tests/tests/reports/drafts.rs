//! A file is written whole or not at all, and failing to save does not cost the report.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread;
use std::time::Duration;

use proftally_tests::fixture;

use super::*;

#[test]
fn a_tool_that_is_killed_while_it_records_leaves_no_draft() {
    let directory = scratch();
    for name in ["hitprof", "read-values"] {
        let script = "$0 --save run.data -o report -- sh -c 'kill -KILL $PPID'; echo $?";
        assert_eq!(shell(name, &directory, script).ok().stdout, "137\n");
        assert_eq!(files(&directory), [""; 0]);
    }
}

#[test]
fn a_signal_during_writing_leaves_the_old_file_and_no_draft() {
    let directory = with_input(deep_stack(50_000));
    let report = directory.path().join("report");
    for signal in [2, 15, 9] {
        // On a busy machine the tool can finish before the signal is sent.
        let mut was_cut_short = false;
        for _attempt in 0..20 {
            fs::write(&report, "old").unwrap();
            was_cut_short =
                kill_while_writing(&directory, signal) && fs::read(&report).unwrap() == b"old";
            if was_cut_short {
                break;
            }
        }
        assert!(was_cut_short, "signal {signal} never stopped the writing");
        assert_eq!(files(&directory), ["in", "report"]);
    }
}

/// Whether the tool died of the signal.
fn kill_while_writing(directory: &TempDir, signal: i32) -> bool {
    let mut command = Command::new("env");
    command.arg("--default-signal").arg(tool_path("hitprof")).current_dir(directory);
    let mut child = command.args(["in", "--callees", "main", "-o", "report"]).spawn().unwrap();
    let (pid, inside) = (child.id(), directory.path().canonicalize().unwrap());
    let is_writing = || {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        descriptors.map(|descriptor| descriptor.path()).any(|descriptor| {
            let file = fs::read_link(&descriptor).unwrap_or_default();
            let is_draft =
                file.starts_with(&inside) && !file.ends_with("in") && !file.ends_with("report");
            is_draft && fs::metadata(descriptor).is_ok_and(|draft| draft.len() > 0)
        })
    };
    while !is_writing() {
        if child.try_wait().unwrap().is_some() {
            return false;
        }
        thread::sleep(Duration::from_millis(2));
    }
    Run::new("sh").arg("-c").arg(format!("kill -{signal} {pid}")).ok();
    child.wait().unwrap().signal() == Some(signal)
}

#[test]
fn a_file_that_cannot_be_saved_gives_the_report_and_then_the_error() {
    let directory = scratch();
    for (name, script, file) in [
        ("hitprof", "ulimit -f 0; $0 --save run.data", "run.data"),
        ("hitprof", "ulimit -f 0; $0 --save run.pb.gz", "run.pb.gz"),
        ("hitprof", "$0 --timeline /dev/full", "/dev/full"),
        ("read-values", "ulimit -f 0; $0 --save run.data", "run.data"),
        ("alloc-sizes", "$0 --save /dev/full", "/dev/full"),
        ("contention", "$0 --save /dev/full", "/dev/full"),
    ] {
        let script = format!("{script} --format json -- \"$1\" 20");
        let said = shell(name, &directory, &script).arg(fixture("cpu/split")).exits(125).stderr;
        let (report, error) = said.trim_end().rsplit_once('\n').unwrap();
        assert!(report.contains("\"rows\":["), "{script}: {said}");
        assert!(error.starts_with(&format!("{name}: {file}: cannot write: ")), "{script}: {said}");
        assert_eq!(files(&directory), [""; 0]);
    }
}

#[test]
fn only_its_owner_may_read_a_saved_perf_data() {
    let directory = scratch();
    let path = |file: &str| directory.path().join(file);
    let mode = |file: &str| fs::metadata(path(file)).unwrap().permissions().mode() & 0o777;
    for name in ["hitprof", "read-values"] {
        let save =
            || shell(name, &directory, "umask 022; $0 --save run.data -o report -- true").ok();
        save();
        assert_eq!((mode("run.data"), mode("report")), (0o600, 0o644), "{name}");
        fs::set_permissions(path("run.data"), Permissions::from_mode(0o644)).unwrap();
        save();
        assert_eq!(mode("run.data"), 0o600, "{name}, in place of an older file");
        fs::remove_file(path("run.data")).unwrap();
    }
}

#[test]
fn only_its_owner_may_read_a_recorded_profile_with_kernel_frames() {
    let directory = scratch();
    let mode = |name, options: &str| {
        let script = format!("umask 022; $0 {options} -- head -c 300M /dev/zero >/dev/null");
        shell(name, &directory, &script).ok();
        let path = directory.path().join("run.pb.gz");
        let images = tool("hitprof").args("--format csv --by image").arg(&path).ok().stdout;
        let mode = fs::metadata(&path).unwrap().permissions().mode() & 0o777;
        fs::remove_file(path).unwrap();
        (images.contains("[kernel"), mode)
    };
    let results = [mode("hitprof", "--save run.pb.gz"), mode("pprof-write", "-o run.pb.gz")];
    if !results[0].0 {
        return proftally_tests::skip("this user may not sample the kernel");
    }
    assert_eq!(results, [(true, 0o600); 2]);
    assert_eq!(mode("hitprof", "-e cpu-clock:u --save run.pb.gz"), (false, 0o644));
}

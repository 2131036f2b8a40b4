//! `--jit`, for node and the JVM.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use proftally_tests::{Run, fixture, optional_fixture, peer, scratch, skip, tool};

use super::{assert_three_to_one, hits_by_line, map_path, pid, record, samples};

const JAVA_FLAGS: &str = "-XX:-UsePerfData -XX:-Inline -Xbatch -cp";

fn files_in(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn node_has_its_shares_in_whole_stacks_and_leaves_no_file() {
    let Some(_) = peer("node") else { return };
    let home = scratch();
    fs::create_dir(home.path().join("inner")).unwrap();
    fs::write(home.path().join("jit-1.dump"), "another's").unwrap();
    let script = format!("cd inner && node {}; true", fixture("runtimes/shares.js").display());
    let command = |run: Run| run.args("sh -c").arg(script);
    let Some(output) = record(home.path(), "--jit", command) else { return };
    let [heavy, light] =
        [";work;heavy", ";work;light"].map(|stack| samples(&output, &["_start;", stack]));
    assert_three_to_one(heavy, light);
    assert_eq!(files_in(home.path()), ["inner", "jit-1.dump"]);
    assert_eq!(files_in(&home.path().join("inner")), [""; 0]);
    assert!(!Path::new(&map_path(&output)).exists());
}

#[test]
fn node_has_lines_and_one_row_for_all_tiers() {
    let Some(_) = peer("node") else { return };
    let run = tool("hitprof").args("--jit --format csv --by line -o - -- node");
    let home = scratch();
    let output = run.dir(&home).arg(fixture("runtimes/shares.js")).arg("300").ok();
    if output.stderr.contains("sampled by CPU timers") {
        return skip("perf events are not allowed here");
    }
    let lines = hits_by_line(&output);
    assert!(lines.contains_key("heavy shares.js:3"), "{lines:?}");
    assert!(lines.keys().all(|key| !key.starts_with("JS:")), "{lines:?}");
}

#[test]
fn a_node_that_is_ended_has_names_and_keeps_the_map_that_its_user_asked_for() {
    let Some(_) = peer("node") else { return };
    let home = scratch();
    let script = format!(
        "require({:?}); process.kill(process.pid, 'SIGKILL')",
        fixture("runtimes/shares.js")
    );
    let run = tool("hitprof").args("--jit --format csv -o - -- node --perf-basic-prof -e");
    let output = run.arg(script).args("script 300").dir(&home).exits(128 + 9);
    fs::remove_file(map_path(&output)).expect("the map is left");
    assert!(output.sums("function", "hits")["heavy"] > 10, "{output:?}");
    assert!(!files_in(home.path()).contains(&format!("jit-{}.dump", pid(&output))));
}

#[test]
fn a_saved_perf_data_keeps_the_files_that_name_it() {
    let Some(_) = peer("node") else { return };
    let home = scratch();
    let command = |run: Run| run.arg("node").arg(fixture("runtimes/shares.js")).arg("100");
    let Some(output) = record(home.path(), "--jit --save node.data", command) else { return };
    fs::remove_file(map_path(&output)).expect("the map is left");
    assert!(output.stderr.contains("--jit leaves"), "{}", output.stderr);
    assert_eq!(files_in(home.path()), [&format!("jit-{}.dump", pid(&output)), "node.data"]);
    let saved = tool("pprof-write").dir(&home).args("--format folded node.data").ok();
    assert!(samples(&saved, &["heavy "]) > 0, "{}", saved.stdout);
}

#[test]
fn java_has_its_shares_in_whole_stacks_and_leaves_no_file() {
    let Some(class) = optional_fixture("runtimes/Shares.class") else { return };
    let home = scratch();
    let command = |run: Run| {
        run.arg("java").args(JAVA_FLAGS).arg(class.parent().unwrap()).args("Shares 1500")
    };
    let Some(output) = record(home.path(), "--jit", command) else { return };
    let [heavy, light] =
        ["Shares.heavy", "Shares.light"].map(|method| samples(&output, &["JavaMain;", method]));
    assert_three_to_one(heavy, light);
    assert!(!Path::new(&map_path(&output)).exists());
}

#[test]
fn a_running_jvm_is_named_after_the_jcmd_line_that_the_tool_gives() {
    let Some(class) = optional_fixture("runtimes/Shares.class") else { return };
    let Some(jcmd) = peer("jcmd") else { return };
    let mut java = Command::new("timeout");
    java.args(["100", "java"]).args(JAVA_FLAGS.split(' ')).arg(class.parent().unwrap());
    let mut java = java.args(["Shares", "1000000"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(java.stderr.take().unwrap()).lines().map(Result::unwrap);
    let pid = lines.find_map(|line| Some(line.strip_prefix("pid ")?.to_owned())).unwrap();
    let attach =
        || tool("hitprof").args("--format csv --duration 300ms --attach").arg(&pid).output();
    let mut before = attach();
    while before.status == Some(0)
        && before.rows().iter().map(|it| it.number("hits")).sum::<u64>() < 20
    {
        before = attach();
    }
    let asked = jcmd.arg(&pid).arg("Compiler.perfmap").output();
    let after = attach();
    Run::new("kill").arg(&pid).ok();
    java.wait().unwrap();
    fs::remove_file(format!("/tmp/perf-{pid}.map")).unwrap_or_else(|_| panic!("{asked:?}"));
    if before.stderr.contains("CPU timers") {
        return skip("perf events are not allowed here");
    }
    assert!(before.stderr.contains(&format!("`jcmd {pid} Compiler.perfmap`")), "{before:?}");
    assert!(after.stdout.contains("Shares.heavy"), "{after:?}");
    assert!(after.stderr.contains("is older than the recording"), "{after:?}");
}

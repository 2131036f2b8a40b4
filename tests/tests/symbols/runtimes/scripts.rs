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
fn a_builtin_without_a_frame_keeps_its_caller() {
    let Some(_) = peer("node") else { return };
    let command = |run: Run| run.arg("node").arg(fixture("runtimes/builtin.js"));
    let Some(output) = record(scratch().path(), "--jit", command) else { return };
    let all = samples(&output, &["Builtins_StringEqual"]);
    if all == 0 {
        return skip("this node has no symbols for its builtins");
    }
    let called = samples(&output, &["_start;", ";compare;", "Builtins_StringEqual"]);
    assert!(all > 50 && called * 10 > all * 9, "{}", output.stdout);
}

#[test]
fn an_allocation_is_charged_to_the_script_that_made_it() {
    const SCRIPT: &str = "function fill() { return new ArrayBuffer(1234567) }
        function outer() { for (let i = 0; i < 7; i++) fill() }
        outer()";
    let Some(_) = peer("node") else { return };
    let home = scratch();
    let run = tool("alloc-sizes").dir(&home).args("--jit --format csv -o - --by size");
    let output = run.args("--focus ^outer$ -- node -e").arg(SCRIPT).ok();
    assert_eq!(output.sums("alloc_size", "n_allocs").get("1234567"), Some(&7), "{output:?}");
    assert_eq!(files_in(home.path()), [""; 0]);
}

#[test]
fn node_prints_no_log_where_it_cannot_write_one() {
    let Some(_) = peer("node") else { return };
    // Not even root may create a file there.
    let output = tool("hitprof").dir("/proc/sys").args("--jit -o /dev/null -- node -p 6*7").ok();
    assert_eq!(output.stdout, "42\n");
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
fn a_map_that_a_file_of_flags_asks_for_is_left() {
    let Some(class) = optional_fixture("runtimes/Shares.class") else { return };
    let home = scratch();
    fs::write(home.path().join("flags"), "-XX:+DumpPerfMapAtExit\n").unwrap();
    let run = tool("hitprof").dir(&home).args("--jit -- java @flags").args(JAVA_FLAGS);
    let output = run.arg(class.parent().unwrap()).args("Shares 1").ok();
    fs::remove_file(map_path(&output)).expect("the map is left");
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
    // The methods are compiled once the program has run for a little.
    let (mut before, mut hits) = (attach(), 0);
    while before.status == Some(0) && hits < 50 {
        hits += before.rows().iter().map(|row| row.number("hits")).sum::<u64>();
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

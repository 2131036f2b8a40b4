//! What `hitprof --wall` says of programs whose waits are known by construction.

use std::path::Path;
use std::{fs, thread};

use proftally_tests::{fixture, peer, scratch, tool};
use regex::Regex;

const MS: u64 = 1_000_000;

fn report(name: &str, options: &str, command: &[&str], directory: &Path) -> String {
    record(name, options, command, directory).0
}

/// The text of a recording, and the command's own output.
fn record(name: &str, options: &str, command: &[&str], directory: &Path) -> (String, String) {
    let mut run = tool(name).args(options).args("-o report.txt --").dir(directory);
    for word in command {
        run = run.arg(word);
    }
    let printed = run.ok().stdout;
    (fs::read_to_string(directory.join("report.txt")).unwrap(), printed)
}

/// The places of the list with this title, each as its description and its callers in one line.
fn places(text: &str, title: &str) -> Vec<String> {
    let list = text.split("\n\n").find(|list| list.starts_with(title));
    let lines: Vec<&str> = list.unwrap_or_else(|| panic!("no {title} in {text}")).lines().collect();
    lines[1..].chunks(2).map(|place| place.join(" ")).collect()
}

/// A busy machine adds waits for a CPU of any length.
fn longest_sleeps(text: &str) -> Vec<String> {
    places(text, "waited most").into_iter().filter(|place| place.contains(" blocked ")).collect()
}

#[test]
fn a_slow_server_is_named_and_an_idle_pool_is_set_aside() {
    let (directory, quotes) = (scratch(), fixture("waiting/quotes"));
    let options = "--wall --no-inherit --save run.pb.gz";
    let text = report("hitprof", options, &[quotes.to_str().unwrap()], directory.path());
    let cause = Regex::new(r"in read on tcp 127.0.0.1:\d+ +at ask_price \(quotes.c:\d+\) < main");
    assert!(cause.unwrap().is_match(&longest_sleeps(&text)[0]), "{text}");
    assert!(places(&text, "idle")[0].contains("worker: blocked in futex"), "{text}");
    assert!(Regex::new(r"(?m)^ +16 .* worker$").unwrap().is_match(&text), "{text}");

    let read = |options: &str| tool("hitprof").args(options).arg("run.pb.gz").dir(&directory).ok();
    assert_eq!(read("--wall").stdout, text);
    assert_eq!(read("--format text").stdout, text);
    // The server takes 30 ms for each of 20 answers, and the client may send late.
    let by_call = read("--format csv --by syscall --state blocked").sums("syscall", "weight");
    assert!(by_call["read"] > 450 * MS && by_call["futex"] > 15 * 450 * MS, "{by_call:?}");
    let by_state = read("--format csv --by state").sums("state", "weight");
    assert_eq!(by_state["blocked"], by_call.values().sum::<u64>());
    let by_resource = read("--format csv --by resource").sums("resource", "weight");
    assert_eq!(by_resource["jobs"], by_call["futex"], "{by_resource:?}");
    let tree = read("--format csv --state blocked --callees ^ask_price$").rows();
    assert_eq!(tree[0].number("weight"), by_call["read"]);

    let folded = tool("pprof-write").args("--wall --format folded --by state,syscall run.pb.gz");
    let folded = folded.dir(&directory).ok().stdout;
    let lines = folded.lines().filter(|line| line.starts_with("blocked;read;"));
    let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    assert_eq!(lines.map(weight).sum::<u64>(), by_call["read"]);

    if let Some(go) = peer("go") {
        let top = go.args("tool pprof -top -unit ns -tagfocus syscall=read run.pb.gz");
        let top = top.dir(&directory).ok().stdout;
        assert!(top.contains("Type: wall"), "{top}");
        assert!(top.contains(&format!("accounting for {}ns", by_call["read"])), "{top}");
    }
}

#[test]
fn an_event_loop_that_waits_for_a_server_or_for_the_clock_is_not_idle() {
    let in_vfork =
        Regex::new(r"on child client.*\s+at start_helper \(client.c:\d+\) < main").unwrap();
    for program in ["waiting/client", "waiting/client-static"] {
        let (directory, client) = (scratch(), fixture(program));
        let text = report("hitprof", "--wall", &[client.to_str().unwrap()], directory.path());
        let sleeps = longest_sleeps(&text);
        for (sleep, cause) in sleeps.iter().zip([
            r"in epoll_p?wait on tcp 127.0.0.1:\d+ +at await_reply \(client.c:\d+\) < main$",
            r"in p?poll +at back_off \(client.c:\d+\) < main$",
        ]) {
            assert!(Regex::new(cause).unwrap().is_match(sleep), "{text}");
        }
        assert!(sleeps.len() >= 2, "{text}");
        assert!(in_vfork.is_match(&text), "{text}");
    }
}

#[test]
fn threads_that_poll_for_work_do_not_bury_the_one_that_waits_for_input() {
    let (directory, pollers) = (scratch(), fixture("waiting/pollers"));
    for (threads, is_a_pool) in [("16", true), ("1", false)] {
        let command = [pollers.to_str().unwrap(), threads];
        let text = report("hitprof", "--wall --no-inherit", &command, directory.path());
        let sleeps = longest_sleeps(&text);
        assert!(sleeps.iter().any(|it| it.contains("in read on pipe")), "{text}");
        assert_eq!(sleeps.iter().any(|it| it.contains("at poll_for_work")), !is_a_pool, "{text}");
    }
}

#[test]
fn the_syncs_of_a_database_are_named_with_their_file() {
    if peer("sqlite3").is_none() {
        return;
    }
    // The usual place of scratch files may be in memory, where a sync does not wait.
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    // A look must fall within a sync, which is brief, and a busy machine allows few looks.
    let statements = "create table t(a);".to_owned() + &"insert into t values(1);".repeat(1000);
    let text = report("hitprof", "--wall", &["sqlite3", "t.db", &statements], directory.path());
    let cause = Regex::new(r"in f(data)?sync on /\S+/t\.db.* < sqlite3").unwrap();
    assert!(longest_sleeps(&text).iter().any(|sleep| cause.is_match(sleep)), "{text}");
}

#[test]
fn the_slow_step_of_a_build_is_named_and_not_those_who_wait_for_it() {
    if peer("make").is_none() {
        return;
    }
    let directory = scratch();
    let rules = "all: slow quick\nslow:\n\tsleep 0.5; true\nquick:\n\ttrue; true\n";
    fs::write(directory.path().join("Makefile"), rules).unwrap();
    let text = report("hitprof", "--wall", &["make", "-j2"], directory.path());
    assert!(longest_sleeps(&text)[0].contains("sleep: blocked in clock_nanosleep"), "{text}");
    assert!(places(&text, "idle").iter().any(|it| it.contains("on child sleep")), "{text}");
}

#[test]
fn states_are_refused_where_there_are_none() {
    let said = tool("hitprof").args("--by state -- true").exits(2).stderr;
    assert!(said.contains("--by state needs --wall"), "{said}");
    let capture = proftally_tests::root().join("docs/examples/captures/words.data");
    let said = tool("hitprof").arg("--wall").arg(capture).exits(1).stderr;
    assert!(said.contains("words.data") && said.contains("--switch-events"), "{said}");
}

/// Records a stall, finds `place` among what stood out, and follows the advice.
fn find_stall(name: &str, options: &str, mode: &str, place: &str) {
    let (directory, stall) = (scratch(), fixture("waiting/stall"));
    let command = [stall.to_str().unwrap(), mode, "3.5", "2"];
    let (text, printed) = record(name, options, &command, directory.path());
    if printed.contains("starved") && !options.contains("--wall") {
        // Samples alone cannot tell such a thread from one that sleeps between short tasks.
        return assert!(text.contains(place), "{text}");
    }
    let mut moments = text.split("\n\n").filter(|part| part.starts_with("stood out at "));
    let moment = moments.find(|moment| moment.contains(&format!(" {place} ")));
    let moment = moment.unwrap_or_else(|| panic!("{name} misses the {mode} stall:\n{text}"));
    let window = Regex::new(r"--time ([\d.]+)s\.\.([\d.]+)s").unwrap().captures(moment).unwrap();
    let [start, end] = [1, 2].map(|index| window[index].parse::<f64>().unwrap());
    assert!(end > 2.1 && end - start >= 0.1, "{moment}");

    let advice = moment.split_once("to see it: ").map(|(_, rest)| rest.lines().next().unwrap());
    assert_eq!(advice.is_some(), options.contains("--save"), "{moment}");
    if let Some(advice) = advice {
        let again = tool(name).args(advice.strip_prefix(name).unwrap()).args("--format text");
        let again = again.dir(&directory).ok().stdout;
        assert!(again.contains(place), "`{advice}` shows:\n{again}");
    }
}

#[test]
fn a_stall_is_found_from_the_text_whether_it_computes_locks_or_blocks() {
    let saved = "--wall --save run.pb.gz --interval 100ms";
    thread::scope(|scope| {
        scope.spawn(|| find_stall("hitprof", saved, "compute", "rebuild_index"));
        scope.spawn(|| find_stall("hitprof", saved, "lock", "look_up"));
        scope.spawn(|| find_stall("hitprof", saved, "sleep", "back_off"));
        scope.spawn(|| find_stall("hitprof", "--wall", "pipe", "ask_helper"));
    });
}

#[test]
fn the_other_reports_find_the_stalls_that_they_can_see() {
    thread::scope(|scope| {
        scope.spawn(|| find_stall("hitprof", "--save run.data", "compute", "rebuild_index"));
        scope.spawn(|| find_stall("contention", "", "lock", "look_up"));
    });
}

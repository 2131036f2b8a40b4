//! Each recorder, on scenes whose truth is known.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proftally_tests::{Output, Row, Run, fixture, root};

use crate::{Stage, debian, every_python, installed, line_of, prefix};

/// Naming an event makes perf events take the samples, in stops. Otherwise timers do.
const IN_STOPS: &str = "-e cpu-clock --frequency 1000";

/// For what depends little on the version, since naming a recording takes most of a test's time.
fn oldest_and(versions: &[&str]) -> Vec<PathBuf> {
    ["3.10"].iter().chain(versions).filter_map(|it| installed(it, "python3")).collect()
}

/// Checks a profile of `alternate`, which `save.pb.gz` holds.
#[track_caller]
fn assert_alternates(stage: &Stage, context: &Output) {
    let stacks = stage.stacks("save.pb.gz");
    let hits = |name: &str| -> f64 {
        let within = stacks.iter().filter(|(stack, _)| stack.iter().any(|it| it.starts_with(name)));
        within.map(|(_, hits)| *hits as f64).sum()
    };
    let (light, both) = (hits("light"), hits("light") + hits("heavy"));
    // A timer's signal can stand for several hits on a busy machine.
    let room = 5.0 * (both * 0.25 * 0.75).sqrt() + 3.0;
    assert!(both > 30.0 && (light - both / 4.0).abs() < room, "{light} of {both}: {context:?}");
    assert!(light > 0.0 && hits("adler32") > 0.0, "{stacks:?}");
    for (stack, _) in &stacks {
        let has = |name: &str| stack.iter().any(|it| it.starts_with(name));
        // Frames from another instant would put zlib below any of the three.
        if has("alternate") && has("adler32") {
            let innermost = stack.iter().skip_while(|it| *it != "alternate").nth(1);
            assert_eq!(innermost.map(String::as_str), Some("checksum"), "{stack:?}");
        }
        assert!(!(has("alternate") && has("_PyEval")), "{stack:?}");
    }
}

fn assert_shares(stage: &Stage, python: &Path, options: &str, seconds: &str) {
    let options = format!("{options} --save save.pb.gz --by thread-name,line");
    let output = stage.record("hitprof", &options, python, &format!("shares {seconds}")).ok();
    assert_alternates(stage, &output);
    let is_lights = |row: &Row| row.text("function") == "light";
    let light = output.rows().into_iter().find(is_lights).unwrap();
    assert_eq!(light.number("line"), line_of("light"), "{python:?}");
    assert!(light.text("file").ends_with("scenes.py"), "{light:?}");
    assert_eq!(light.text("thread"), "a thread with a long name", "{python:?}");
}

#[test]
fn timers_find_the_shares_of_brief_functions() {
    for python in every_python() {
        assert_shares(&Stage::new(), &python, "", "0.6");
    }
}

#[test]
fn stops_find_the_shares_of_brief_functions() {
    for python in every_python() {
        assert_shares(&Stage::new(), &python, IN_STOPS, "0.4");
    }
}

#[test]
fn a_shared_library_and_a_virtual_environment_are_read() {
    let Some(python) = installed("3.12", "python3") else { return };
    let (stage, prefix) = (Stage::new(), prefix("3.12").display().to_string());
    let flags = format!("-I{prefix}/include/python3.12 -L{prefix}/lib -Wl,-rpath,{prefix}/lib");
    let cc = Run::new("cc").arg(root().join("tests/fixtures/python/embedded.c")).args(&flags);
    cc.args("-lpython3.12 -o").arg(stage.path("embedded")).ok();
    assert_shares(&stage, &stage.path("embedded"), "--frequency 1000", "0.4");
    assert_sizes(&stage, &stage.path("embedded"));
    stage.run(python).args("-m venv --without-pip --copies venv").ok();
    assert_shares(&stage, &stage.path("venv/bin/python"), IN_STOPS, "0.4");
}

fn assert_sizes(stage: &Stage, python: &Path) {
    let options = "--save save.pb.gz --by size,site,thread-name";
    let rows = stage.record("alloc-sizes", options, python, "sizes").ok().rows();
    let of_size = |size: u64| -> Vec<(&str, u64, u64)> {
        let rows = rows.iter().filter(|row| row.number("alloc_size") == size);
        let rows = rows.inspect(|row| assert_eq!(row.text("thread"), "filler"));
        rows.map(|row| (row.text("site"), row.number("line"), row.number("n_allocs"))).collect()
    };
    // 3.10 does not keep a method's class with its code.
    let is_old = python.starts_with(prefix("3.10"));
    let init = if is_old { "__init__" } else { "Größe.__init__" };
    assert_eq!(of_size(100_003), [(init, line_of("init"), 300)], "{python:?}");
    assert_eq!(of_size(100_005), [("生成", line_of("generator"), 5)], "{python:?}");
    assert_eq!(of_size(100_007), [("compare", line_of("callback"), 1)], "{python:?}");
    assert_eq!(of_size(100_009), [("descend", line_of("deep"), 1)], "{python:?}");
    for number in 0..20 {
        let name = format!("made{number}");
        assert_eq!(of_size(200_001 + number), [(&*name, 1 + number % 2, 1)], "{python:?}");
    }
    for number in 0..6 {
        let row = rows.iter().find(|row| row.number("alloc_size") == 300_000 + number).unwrap();
        let file = format!("app{}/migrations/0001_initial.py", number % 2);
        assert_eq!((row.text("file"), row.number("line")), (&*file, 1 + number / 2), "{python:?}");
    }

    let stacks = stage.stacks("save.pb.gz");
    let stack_of = |bytes: u64| &stacks.iter().find(|(_, value)| *value == bytes).unwrap().0;
    let known = ["fill", "sort", "ffi_call", "qsort", "compare"];
    let mut order: Vec<_> = stack_of(100_007)
        .iter()
        .map(|it| if it.contains("qsort") { "qsort" } else { it })
        .collect();
    order.retain(|name| known.contains(name));
    order.dedup();
    assert_eq!(order[..known.len()], known, "{python:?}");
    assert_eq!(stack_of(100_009).iter().filter(|it| *it == "descend").count(), 101, "{python:?}");
    let callers = stacks.iter().filter_map(|(stack, _)| {
        stack
            .windows(2)
            .rfind(|pair| pair[1] == init && stack.contains(&"fill".into()))
            .map(|pair| &*pair[0])
    });
    assert_eq!(callers.collect::<BTreeSet<_>>(), ["fill"].into(), "{python:?}");
}

#[test]
fn allocations_have_their_lines_and_their_places_among_native_frames() {
    for python in every_python() {
        assert_sizes(&Stage::new(), &python);
    }
}

#[test]
fn the_gil_has_a_holder() {
    for python in oldest_and(&["3.14"]) {
        for means in ["", "--outside"] {
            let options = format!("{means} --thread poller --by object,site,holder");
            let output = Stage::new().record("contention", &options, &python, "gil").ok();
            let first = &output.rows()[0];
            let found = ["object", "site", "holder"].map(|column| first.text(column));
            assert_eq!(found, ["GIL", "poll", "hog"], "{python:?}: {output:?}");
            assert_eq!(first.number("line"), line_of("poll"));
            // After a sleep it waits for a switch interval of 5 ms, unless the hog is not running yet.
            assert!(first.number("blocked_ns") > 10 * 5_000_000, "{python:?}: {output:?}");
        }
    }
}

#[test]
fn wall_clock_time_has_sleeping_and_running_functions() {
    for python in oldest_and(&["3.13t"]) {
        let stage = Stage::new();
        let options = "--wall --frequency 1000 --by thread-name,state,site";
        let output = stage.record("hitprof", options, &python, "naps").ok();
        let rows = output.rows();
        let time = |state: &str, site: &str| -> u64 {
            let rows =
                rows.iter().filter(|it| it.text("state") == state && it.text("site") == site);
            rows.map(|row| row.number("weight")).sum()
        };
        assert!(time("blocked", "nap") > 350_000_000, "{python:?}: {output:?}");
        assert!(time("running", "heavy") > 20_000_000, "{python:?}: {output:?}");
        let nap = rows.iter().find(|row| row.text("site") == "nap").unwrap();
        assert_eq!((nap.text("thread"), nap.number("line")), ("napper", line_of("nap")));
    }
}

#[test]
fn the_first_report_of_a_sleep_starts_at_its_line() {
    let Some(python) = debian() else { return };
    let stage = Stage::new();
    let hitprof = stage.tool("hitprof").args("--wall --format text -o - --").arg(python);
    let text = hitprof.args("scenes.py naps").ok().stdout;
    assert!(text.contains(&format!("at nap (scenes.py:{})\n", line_of("nap"))), "{text}");
}

#[test]
fn a_running_process_is_read_and_left_as_it_was() {
    for python in installed("3.14t", "python3").into_iter().chain(debian()) {
        let stage = Stage::new();
        let mut service = stage.start_service(&python);
        let attach = |tool: &str, options: &str| {
            let run = stage.tool(tool).args("--interpreted --format csv --attach");
            run.arg(service.id().to_string()).args(options).ok()
        };
        // On a busy machine the service gets little of the time.
        let mut output = attach("hitprof", "--frequency 1000 --duration 0.4 --save save.pb.gz");
        if output.sums("function", "hits").get("heavy").is_none_or(|&hits| hits < 60) {
            output = attach("hitprof", "--frequency 1000 --duration 3 --save save.pb.gz");
        }
        assert_alternates(&stage, &output);

        let rows = attach("hitprof", "--wall --duration 0.2 --thread stuck --by site").rows();
        assert_eq!(
            (rows[0].text("site"), rows[0].number("line")),
            ("wait_forever", line_of("stuck"))
        );
        let rows = attach("alloc-sizes", "--duration 0.5 --by site").rows();
        let row = rows.iter().find(|row| row.text("site") == "keep").unwrap();
        assert_eq!(row.number("line"), line_of("attached"));

        let text = stage.tool("contention").args("--format text --duration 0.2 --attach");
        let text = text.arg(service.id().to_string()).ok().stdout;
        let frame = format!("      wait_forever (scenes.py:{})", line_of("stuck"));
        assert!(text.contains("  stuck (") && text.contains(&frame), "{text}");

        let status = std::fs::read_to_string(format!("/proc/{}/status", service.id())).unwrap();
        assert!(status.contains("TracerPid:\t0\n"), "{status}");
        assert!(service.wait().unwrap().success());
    }
}

#[test]
fn people_get_the_frames_and_scripts_ask_for_them() {
    let Some(python) = debian() else { return };
    let stage = Stage::new();
    let has_frames = |tool: &str, options: &str| {
        let run = stage.tool(tool).args(options).args("-o - --").arg(&python);
        run.args("scenes.py shares 0.15").ok().stdout.contains("heavy")
    };
    assert!(has_frames("hitprof", "--format text") && has_frames("pprof-write", "--format svg"));
    assert!(has_frames("hitprof", "--format classic --interpreted"));
    for options in ["--format text --native", "--format classic --by site", "--format csv"] {
        assert!(!has_frames("hitprof", options), "{options}");
    }
}

#[test]
fn an_unknown_version_gets_native_frames_and_a_note() {
    let stage = Stage::new();
    let future = stage.reachable(&fixture("python/python3.99"));
    for options in ["", IN_STOPS] {
        let output = stage.record("hitprof", options, &future, "").ok();
        assert_eq!(output.rows()[0].text("function"), "main");
        assert!(output.stderr.contains("this is another version"), "{}", output.stderr);
    }
}

//! A recorded program behaves as it does alone, and what cannot be recorded is named.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use proftally_tests::{
    Output, Run, fixture, optional_fixture, peer, real_programs_run_unharmed, scratch, skip, tool,
    tool_path,
};

const MODES: [&str; 3] = ["", "--stacks", "--stacks --frees"];

/// The report is on standard output, and the command's own output on standard error.
fn record(options: &str, program: impl AsRef<OsStr>) -> Run {
    tool("alloc-sizes").args("--format csv -o -").args(options).arg("--").arg(program)
}

fn marked_count(output: &Output) -> u64 {
    output.sums("alloc_size", "n_allocs")["1001"]
}

/// The fixture prints how often it allocated 1001 bytes. `PROFTALLY_TEST_ROUNDS` repeats it.
fn survives(program: &Path, arguments: &str) {
    let rounds = std::env::var("PROFTALLY_TEST_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for mode in MODES.repeat(rounds) {
        let output = record(mode, program).args(arguments).dir(fixture("recording")).ok();
        let printed = output.stderr.lines().next();
        assert_eq!(printed, Some(&*marked_count(&output).to_string()), "{mode}\n{}", output.stderr);
        if mode.contains("--frees") {
            assert_eq!(output.sums("alloc_size", "leaked_bytes")["1001"], 0, "{}", output.stderr);
        }
    }
}

macro_rules! awkward {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            survives(&fixture("recording/awkward"), stringify!($name));
        }
    )*};
}

awkward!(small_stacks, short_threads, coroutines, no_descriptors);
awkward!(forks_among_threads, signal_handlers, listing_modules, errors);

#[test]
fn constructors_and_destructors() {
    survives(&fixture("recording/early"), "");
}

#[test]
fn exceptions_while_libraries_come_and_go() {
    let Some(throws) = optional_fixture("recording/throws") else { return };
    survives(&throws, "./plugin-a.so ./plugin-b.so");
}

#[test]
fn real_programs_print_and_exit_as_they_do_alone() {
    real_programs_run_unharmed("alloc-sizes", "--stacks --frees -o sizes.csv");
}

#[test]
fn so_they_do_while_their_threads_are_counted() {
    real_programs_run_unharmed("read-values", "-o counts.csv");
}

#[test]
fn counts_are_whole_however_the_program_ends_and_no_file_is_left() {
    let directory = scratch();
    for (ending, status) in [("killed", 137), ("aborted", 134), ("exited", 7), ("interrupted", 130)]
    {
        for mode in MODES {
            let run = record(mode, "sh").arg("-c").arg("ulimit -c 0; exec \"$@\"").arg("sh");
            let run = run.arg(fixture("recording/endings")).arg(ending);
            let output = run.dir(&directory).env("TMPDIR", directory.path()).exits(status);
            assert_eq!(marked_count(&output), 1234, "{ending} {mode}");
        }
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[test]
fn tables_grow_or_the_overflow_is_counted() {
    for (limit, overflows) in [("unlimited", false), ("2048", true)] {
        let script =
            format!("ulimit -f {limit}; exec \"$0\" --format json -o - -- \"$1\" many_sizes");
        let run = Run::new("sh").arg("-c").arg(script).arg(tool_path("alloc-sizes"));
        let output = run.arg(fixture("recording/endings")).ok();
        let [counted, lost] =
            ["n_allocs", "lost"].map(|key| output.json()["summary"][key].as_u64().unwrap());
        assert_eq!(counted + lost, 1234 + 50_000);
        assert_eq!((lost > 0, output.stderr.contains("ran out of memory")), (overflows, overflows));
    }
}

#[test]
fn a_program_that_cannot_be_seen_is_refused_with_the_cause_and_unharmed_as_a_child() {
    let causes = [
        ("static", "statically linked"),
        ("32-bit", "32-bit"),
        ("musl", "musl"),
        ("asan", "AddressSanitizer"),
        ("tsan", "ThreadSanitizer"),
        ("own-malloc", "built-in allocator"),
        ("own-malloc-c++", "built-in allocator"),
    ];
    for (name, cause) in causes {
        let Some(program) = optional_fixture(&format!("recording/{name}")) else { continue };
        let names_cause =
            |output: &Output| output.stderr.replace(program.to_str().unwrap(), "").contains(cause);
        let refused = record("", &program).exits(125);
        assert!(refused.stdout.is_empty() && names_cause(&refused), "{}", refused.stderr);

        let alone = Run::new(&program).args("1 1").output();
        let child =
            record("--stacks", "sh").arg("-c").arg("\"$0\" 1 1; exit $?").arg(&program).output();
        assert!(child.status == alone.status && names_cause(&child), "{}", child.stderr);
    }
}

#[test]
fn a_setuid_program_is_refused_with_the_cause() {
    let directory = scratch();
    let program = directory.path().join("privileged");
    fs::copy(fixture("recording/functions"), &program).unwrap();
    let me = fs::metadata(&program).unwrap().uid();
    if chown(&program, Some(me + 1), None).is_err() {
        return skip("only root can make a program that is setuid to another user");
    }
    fs::set_permissions(&program, fs::Permissions::from_mode(0o4755)).unwrap();
    assert!(record("", &program).exits(125).stderr.contains("it is setuid"));
}

#[test]
fn a_child_with_a_cleared_environment_is_named() {
    let output = record("", "env").arg("-i").arg(fixture("recording/functions")).output();
    assert!(
        output.stderr.contains("functions was not recorded: its environment"),
        "{}",
        output.stderr
    );
}

#[test]
fn so_is_a_shell_command_after_clearenv() {
    let said = record("", fixture("recording/awkward")).arg("after_clearenv").ok().stderr;
    for command in ["exit 0", "exit 1"] {
        assert!(said.contains(&format!("{command} was not recorded: its environment")), "{said}");
    }
}

#[test]
fn a_command_that_fails_before_the_recorder_begins_has_its_own_status() {
    let said = record("", fixture("recording/lacks-library")).exits(127).stderr;
    assert!(said.contains("libabsent.so") && said.contains("failed before"), "{said}");
}

#[test]
fn a_replaced_program_without_a_build_id_does_not_get_the_new_names() {
    // A tool that is not stopped may open the old file in time, and then has its true names.
    let replace = "kill -STOP $PPID; ./app; cp app new; mv new app; kill -CONT $PPID";
    for (script, is_named) in [("./app; exit", true), (replace, false)] {
        let directory = scratch();
        fs::copy(fixture("recording/no-build-id"), directory.path().join("app")).unwrap();
        let output = record("--by site", "sh").arg("-c").arg(script).dir(&directory).ok();
        assert_eq!(output.stdout.contains("main"), is_named, "{output:?}");
    }
}

#[test]
fn a_child_that_cannot_read_the_library_is_named_and_starts_in_silence() {
    let directory = scratch();
    let run = record("", "sh").arg("-c").arg("rm \"$LD_PRELOAD\"; /bin/echo a; exit");
    let output = run.env("XDG_CACHE_HOME", directory.path()).ok();
    assert!(output.stderr.starts_with("a\n"), "{}", output.stderr);
    assert!(output.stderr.contains("/bin/echo was not recorded"), "{}", output.stderr);
}

#[test]
fn cpython_gets_advice_until_it_uses_malloc() {
    for (setting, is_advised) in [("pymalloc", true), ("malloc", false)] {
        let Some(_) = peer("python3") else { return };
        let output = record("", "python3").args("-c pass").env("PYTHONMALLOC", setting).ok();
        assert_eq!(output.stderr.contains("PYTHONMALLOC=malloc"), is_advised);
    }
}

#[test]
fn the_library_is_cached_or_held_in_memory_or_chosen() {
    let directory = scratch();
    let library = |variable, value: &Path| {
        let run =
            record("", "printenv").arg("LD_PRELOAD").env("XDG_CACHE_HOME", "").env(variable, value);
        run.ok().stderr.lines().next().unwrap().to_owned()
    };
    let cached = library("XDG_CACHE_HOME", directory.path());
    assert!(Path::new(&cached).starts_with(&directory), "{cached}");
    let bytes = fs::read(&cached).unwrap();
    fs::write(&cached, "damaged").unwrap();
    assert_eq!(fs::read(library("XDG_CACHE_HOME", directory.path())).unwrap(), bytes);

    assert!(library("HOME", "/dev/null".as_ref()).starts_with("/proc/"));
    assert!(library("HOME", &directory.path().join("a space")).starts_with("/proc/"));

    let chosen = directory.path().join("libproftally-allocations.so");
    let missing = record("", "true").env("PROFTALLY_LIBRARY_DIR", directory.path()).exits(125);
    assert!(missing.stderr.contains(chosen.to_str().unwrap()), "{}", missing.stderr);
    fs::write(&chosen, bytes).unwrap();
    assert_eq!(Path::new(&library("PROFTALLY_LIBRARY_DIR", directory.path())), chosen);
}

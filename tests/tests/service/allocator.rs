//! `proftally-alloc` around a Rust program's own allocator.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use proftally_tests::{Output, Run, fixture, tool};

fn record(program: &str) -> Output {
    let run = tool("alloc-sizes").args("--frees --by size,site --format csv -o - --");
    run.arg(fixture(&format!("service/{program}"))).ok()
}

#[test]
fn every_block_counts_once_for_its_site() {
    for program in ["wrapped", "wrapped-lto", "wrapped-system"] {
        let output = record(program);
        assert!(!output.stderr.contains("only in part"), "{}", output.stderr);
        let rows = output.rows();
        for (size, site, expected) in [
            (777, "passing", [20_000, 0]),
            (1111, "leaking", [300, 300 * 1111]),
            (1234, "growing", [50, 0]),
            (4321, "growing", [50, 0]),
        ] {
            let found = Vec::from_iter(rows.iter().filter(|row| row.number("alloc_size") == size));
            let [row] = found[..] else { panic!("{program}: {found:?}") };
            assert!(row.text("site").ends_with(site), "{program}: {row:?}");
            assert_eq!([row.number("n_allocs"), row.number("leaked_bytes")], expected, "{program}");
        }
    }
}

#[test]
fn a_program_runs_without_the_tool_and_under_another() {
    Run::new(fixture("service/wrapped")).ok();
    tool("contention").arg("--").arg(fixture("service/wrapped")).ok();
}

#[test]
fn the_warning_about_a_built_in_allocator_names_the_wrapper() {
    let output = record("unwrapped");
    assert!(!output.sums("alloc_size", "n_allocs").contains_key("777"));
    assert!(output.stderr.contains("proftally_alloc::Recorded"), "{}", output.stderr);
}

#[test]
fn attaching_finds_the_wrapper_and_learns_the_sizes_of_earlier_blocks() {
    let mut program = Command::new(fixture("service/wrapped"));
    let mut program = program.arg("turn").stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(program.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    let options =
        format!("--growth --by size --format csv --duration 2s --attach {}", program.id());
    let output = tool("alloc-sizes").args(&options).output();
    program.kill().and_then(|()| program.wait()).unwrap();
    let rows = output.rows();
    let growth = |size: &str| {
        let row = rows.iter().find(|row| row.text("alloc_size") == size);
        row.unwrap_or_else(|| panic!("no row of {size}: {output:?}")).signed("growth_bytes")
    };
    // The recording can begin or end between an allocation and its free.
    let (new, earlier) = (growth("666") / 666, growth("555") / 555);
    assert!(new > 0 && (new + earlier).abs() <= 1, "{output:?}");
}

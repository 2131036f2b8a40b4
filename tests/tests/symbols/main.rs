//! Names, lines and stacks, against programs that tell the truth about themselves.

mod assembly;
mod blocked;
mod builds;
mod damage;
mod debuginfod;
mod demangling;
mod finding;
mod honesty;
mod jit;
mod kernel;
mod live;
mod moved;
mod namer;
mod probes;
mod reports;
mod runtimes;
mod spaces;
mod stacks;
mod starts;
mod system;

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use proftally_symbols::{CodeAddress, Detail, Named, Search, Unnamed};
use proptest::test_runner::{Config, RngSeed};

use crate::system::{Space, System};

const PID: i32 = 7;
const PROCESS: Space = Space::Process(PID);
const UNKNOWN: &str = "[unknown]";

fn system() -> System {
    system_with(|_| {})
}

fn system_with(configure: impl FnOnce(&mut Search)) -> System {
    let mut search = Search::default();
    configure(&mut search);
    System::new(&search)
}

fn name(system: &mut System, space: Space, address: CodeAddress, detail: Detail) -> Named {
    let place = system.locate(space, address);
    system.name(&[place], detail).remove(0)
}

/// The function that holds an instruction.
fn function_at(system: &mut System, space: Space, address: u64) -> String {
    function(&name(system, space, CodeAddress::Instruction(address), Detail::Functions))
}

fn why_unknown(system: &mut System, space: Space, address: u64) -> Unnamed {
    assert_eq!(function_at(system, space, address), UNKNOWN);
    system.why_unnamed(system.locate(space, CodeAddress::Instruction(address)))
}

fn function(named: &Named) -> String {
    named.frames.last().map_or(UNKNOWN, |frame| &frame.function).to_owned()
}

/// `function:line` for each frame, the innermost first.
fn chain(named: &Named) -> String {
    let frames = named.frames.iter().map(|f| format!("{}:{}", f.function, f.line.unwrap_or(0)));
    frames.collect::<Vec<_>>().join(" ")
}

/// The names of every byte of a file.
fn name_every_byte(system: &mut System, path: &Path) -> Vec<Named> {
    let offsets = 0..path.metadata().unwrap().len();
    let place = |offset| system.machine.place_in(path.as_os_str().as_bytes(), &[], offset);
    let places: Vec<_> = offsets.map(place).collect();
    system.name(&places, Detail::Lines)
}

fn chains_in(path: &Path) -> BTreeSet<String> {
    let names = name_every_byte(&mut system(), path);
    names.iter().map(chain).filter(|chain| !chain.is_empty()).collect()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() }
}

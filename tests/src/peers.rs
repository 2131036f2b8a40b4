//! What a machine may lack, and the visible skip when it does.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::thread;

use crate::Run;

/// Another project's program, or a skip where it is not installed.
pub fn peer(program: &str) -> Option<Run> {
    let path = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
    found.map(Run::new).or_else(|| missing(program))
}

/// `python3`, or a skip where it lacks one of these modules, which commas separate.
pub fn python_with(modules: &str) -> Option<Run> {
    let import = peer("python3")?.arg("-c").arg(format!("import {modules}")).output();
    if import.status == Some(0) { peer("python3") } else { missing(modules) }
}

/// A fixture that needs an optional compiler or library, or a skip where it was not built.
pub fn optional_fixture(name: &str) -> Option<PathBuf> {
    let path = crate::fixtures().join(name);
    if path.exists() { Some(path) } else { missing(&format!("what the fixture {name} needs")) }
}

/// A public capture from `../shared/captures`, or a skip where that folder is absent.
pub fn shared(name: &str) -> Option<PathBuf> {
    let captures = crate::root().join("../shared/captures");
    if !captures.is_dir() {
        skip("the public captures are not in ../shared");
        return None;
    }
    Some(captures.join(name))
}

/// Says that the test ends early because of something that cannot be installed. A guest is set
/// up so that its tests can run, so there the test fails.
pub fn skip(reason: &str) {
    assert!(env::var_os("PROFTALLY_GUEST").is_none(), "a test may not skip in a guest: {reason}");
    let test = thread::current().name().unwrap_or("a test").to_owned();
    // Unlike `eprintln!`, this is not captured by the test runner.
    let _ = writeln!(io::stderr(), "SKIPPED {test}: {reason}");
}

fn missing<T>(what: &str) -> Option<T> {
    let reason = format!("{what} is not installed");
    assert!(env::var_os("PROFTALLY_REQUIRE_PEERS").is_none(), "{reason}");
    skip(&reason);
    None
}

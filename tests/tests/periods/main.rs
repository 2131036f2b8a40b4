//! `--every`, in all five tools.

mod files;
mod fleet;
mod sums;
mod view;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

/// The files `1ENDING`, `2ENDING` and so on. No number may be missing.
fn numbered(directory: &Path, ending: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name());
    let count = names.filter(|name| name.to_string_lossy().ends_with(ending)).count();
    let files: Vec<_> = (1..=count).map(|it| directory.join(format!("{it}{ending}"))).collect();
    assert!(files.iter().all(|file| file.exists()), "{files:?}");
    files
}

/// Asks until there is an answer.
#[track_caller]
fn wait_for<T>(mut answer: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match answer() {
            Ok(it) => return it,
            Err(state) => assert!(Instant::now() < deadline, "gave up at:\n{state}"),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

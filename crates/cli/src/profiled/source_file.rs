//! Reads a source file that a capture names.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// The path comes from a capture, so it may name anything.
const LARGEST_SOURCE: u64 = 64 << 20;

/// A source file, from the recorded system if it is there, else from this one.
pub fn read_source(file: &str, sysroot: Option<&Path>) -> io::Result<Vec<u8>> {
    let inside = sysroot.map(|root| root.join(file.trim_start_matches('/')));
    let path = inside.filter(|path| path.exists()).unwrap_or_else(|| PathBuf::from(file));
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut source = Vec::new();
    File::open(path)?.take(LARGEST_SOURCE).read_to_end(&mut source)?;
    Ok(source)
}

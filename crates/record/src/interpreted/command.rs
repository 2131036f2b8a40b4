//! Tells before a command starts whether it is an interpreter, or a script for one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;

use super::is_interpreter;
use crate::preloaded::unseen::locate;

/// The kernel reads no more of a script's first line.
const LONGEST_LINE: u64 = 256;

/// It goes by names, so that it also knows a version manager's wrapper for what that will run.
pub(crate) fn is_command(command: &[OsString]) -> bool {
    let Some(program) = command.first() else { return false };
    is_interpreter(program.as_bytes()) || is_script(program).unwrap_or(false)
}

fn is_script(program: &OsStr) -> Option<bool> {
    let mut start = Vec::new();
    File::open(locate(program)?).ok()?.take(LONGEST_LINE).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    // The interpreter may follow `env` and its options.
    Some(line.split(u8::is_ascii_whitespace).any(is_interpreter))
}

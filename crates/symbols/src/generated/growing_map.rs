//! Gives times to the lines of a `perf-PID.map`, by watching it grow during a recording.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use super::loads::{Code, Load, Loads};
use crate::During;
use crate::elf::open_regular;
use crate::naming::parse_jit_map_line;

pub(super) struct GrowingMap {
    path: PathBuf,
    /// Where the next line starts.
    offset: u64,
}

impl GrowingMap {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// Adds the lines that are new. They were written after `since`, and before `now` is called.
    /// Naming reads the map again, and tells of whatever is wrong with it.
    pub(super) fn read_on(&mut self, since: u64, now: fn() -> u64, loads: &mut Loads) {
        let Ok(bytes) = self.new_bytes() else { return };
        let appeared = During { first: since, last: now() };
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        self.offset += whole as u64;
        for line in String::from_utf8_lossy(&bytes[..whole]).lines() {
            if let Some((range, name)) = parse_jit_map_line(line.trim_ascii()) {
                let size = range.end - range.start;
                let code = Arc::new(Code { name: name.into(), size, ..Code::default() });
                loads.push(Load { start: range.start, code, appeared });
            }
        }
    }

    fn new_bytes(&self) -> io::Result<Vec<u8>> {
        let mut file = open_regular(&self.path).map_err(|_| io::ErrorKind::NotFound)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

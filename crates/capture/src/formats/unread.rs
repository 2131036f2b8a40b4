//! Other profilers' files that we can name but do not read.

use memchr::memmem;

use super::head;
use crate::input::Input;
use crate::{Error, Needs, Outcome, Sink};

pub(super) fn recognizes(head: &[u8]) -> bool {
    explain(head).is_some()
}

pub(super) fn read(input: &mut Input<'_>, _: &Needs, _: &mut dyn Sink) -> Result<Outcome, Error> {
    Err(explain(head(input)?).unwrap_or(Error::UnknownFormat))
}

/// What a file is and what to do with it, if its first bytes tell.
fn explain(head: &[u8]) -> Option<Error> {
    let start = &head[..head.len().min(4096)];
    let has = |text: &str| memmem::find(start, text.as_bytes()).is_some();
    let is_json = matches!(start.trim_ascii_start(), [b'{' | b'[', ..]);
    let (name, advice) = match start {
        [b'F', b'L', b'R', 0, ..] => (
            "a Java Flight Recorder file",
            "convert it with async-profiler's `jfrconv -o pprof FILE out.pprof`",
        ),
        _ if is_memray(start) => {
            ("a memray capture", "convert it with `memray transform speedscope -o out.json FILE`")
        }
        // Python's marshal: a dictionary whose first key is a tuple of three.
        [b'{' | 0xfb, b')' | 0xa9, 3, ..] => (
            "a profile from Python's cProfile",
            "convert it with `pyprof2calltree -i FILE -o out.callgrind`",
        ),
        _ if start.starts_with(b"desc:") && has("\ntime_unit:") => (
            "a massif profile",
            "`ms_print FILE` shows it, and `alloc-sizes --growth -- COMMAND` records the like",
        ),
        _ if is_json && has("\"dhatFileVersion\"") => (
            "a DHAT profile",
            "valgrind's dh_view.html shows it, and `alloc-sizes --frees -- COMMAND` records the like",
        ),
        _ if is_json && has("\"node_fields\"") => (
            "a V8 heap snapshot",
            "Chrome's DevTools show it, and `node --heap-prof` writes a profile that is read",
        ),
        _ if is_json && (has("\"traceEvents\":") || has("\"ph\":") && has("\"ts\":")) => {
            ("a Chrome trace", "Perfetto shows it")
        }
        _ if start.starts_with(b"v8-version,") => (
            "a V8 log",
            "`node --prof-process FILE` shows it, and `node --cpu-prof` writes a profile that is read",
        ),
        _ if start.starts_with(b"Nettrace") => {
            ("a .NET trace", "convert it with `dotnet-trace convert --format speedscope FILE`")
        }
        [b'g', b'm', b'o', b'n', 0 | 1, 0, 0, ..] => {
            ("a gprof profile", "`gprof PROGRAM FILE` shows it")
        }
        _ if start.starts_with(b"go 1.") && has(" trace\0") => (
            "a Go execution trace",
            "convert its waits with `go tool trace -pprof=sync FILE > out.pprof`",
        ),
        _ if start.starts_with(b"#") && has("\n# Samples: ") && has("\n# Event count") => {
            ("the output of `perf report`", "give its perf.data, or the output of `perf script`")
        }
        _ => return None,
    };
    Some(Error::Invalid(format!("this is {name}, which is not read; {advice}")))
}

/// memray compresses with LZ4, which leaves the first bytes as they are.
fn is_memray(start: &[u8]) -> bool {
    const MAGIC: &[u8] = b"memray\0";
    let is_lz4 = start.starts_with(&[0x04, 0x22, 0x4d, 0x18]);
    start.starts_with(MAGIC) || is_lz4 && memmem::find(start, MAGIC).is_some_and(|at| at < 64)
}

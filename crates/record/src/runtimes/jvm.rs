//! HotSpot, which writes a map into `/tmp` when it exits or is asked to.

use std::path::Path;

use super::jit::{Setup, Written};
use super::{Runtime, map_of};

pub(super) const RUNTIME: Runtime = Runtime {
    program: "java",
    settings: &["+DumpPerfMapAtExit"],
    without_setting: "Java methods have no names unless the JVM runs with \
        -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit; \
        --jit sets that up for a command",
    with_setting: "from Java 16, a JVM writes it when it exits normally, or when \
        `jcmd PID Compiler.perfmap` asks",
    on_request: Some("jcmd PID Compiler.perfmap"),
};

pub(super) const SETUP: Setup = Setup {
    variable: "JAVA_TOOL_OPTIONS",
    // A JVM that lacks a flag must still start. The map lists only the code that is left at the
    // end, so none may be freed and have its address used again.
    flags: "-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer \
        -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-MethodFlushing",
    without_directory: None,
    is_shown_by,
    files,
};

fn is_shown_by(path: &Path, _pid: i32) -> bool {
    path.ends_with("java") || path.ends_with("libjvm.so")
}

fn files(pid: i32, _directory: &Path) -> Vec<Written> {
    vec![Written { path: map_of(pid), asked_by: &["-XX:+DumpPerfMapAtExit"], has_names: true }]
}

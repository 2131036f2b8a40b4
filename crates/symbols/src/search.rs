use std::path::PathBuf;

/// Where to look for binaries, debug files and kernel symbols, beyond the usual places.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// The recorded system's root directory, such as a container's.
    pub sysroot: Option<PathBuf>,
    /// Directories of debug files and unstripped binaries.
    pub debug_dirs: Vec<PathBuf>,
    /// A copy of the recorded system's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
}

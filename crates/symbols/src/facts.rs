//! What went wrong in naming. The tools add the remedies, since those name their flags.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

/// Why places in an image have no names.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Unnamed {
    /// The map has a name such as `[vsyscall]`.
    NoFile,
    /// The recorder could not tell which file was mapped.
    NoPath,
    /// The file is absent, cannot be read or is no ELF file.
    CannotOpen { path: PathBuf, cause: String },
    /// The file's headers are unsound.
    Damaged { path: PathBuf, cause: String },
    /// The capture has no build id, and the file at the path has another inode.
    Replaced,
    /// The file has another build id than the recorded one. Both are in hexadecimal.
    OtherBuild { path: PathBuf, actual_id: String, recorded_id: String },
    /// The file has only its exported symbols. The build id is in hexadecimal, or empty.
    Stripped { build_id: String, is_rust: bool },
    /// The same, and debuginfod servers were asked in vain.
    NotOnServers { build_id: String },
    /// The file is gone, and was read from a process's memory. The build id is as above.
    OnlyInMemory { build_id: String },
    /// The file is stripped, and the debug file at this path does not belong to it.
    WrongDebugFile { path: PathBuf },
    /// The file is stripped, and its debug file cannot be opened or mapped.
    UnreadableDebugFile { path: PathBuf, cause: String },
    /// The addresses lie between the file's symbols.
    NoSymbol,
    /// No copy of the recorded vDSO was found.
    NoVdso,
    /// The vDSO is that of a 32-bit process.
    No32BitVdso,
    /// The runtime wrote no map of its generated code.
    NoJitMap { path: PathBuf },
    /// The runtime's map cannot be read.
    UnreadableJitMap { path: PathBuf, cause: String },
    /// A later process with the same pid generated code too, and the map is that one's.
    JitMapOfLaterProcess { path: PathBuf },
    /// The runtime's map leaves the addresses out.
    NotInJitMap { path: PathBuf },
    /// The running kernel's `/proc/kallsyms` is of no use.
    RunningKallsyms { cause: String },
    /// The kallsyms in the capture is of no use.
    EmbeddedKallsyms { cause: String },
    /// The capture lacks the kernel's load address.
    KernelNotPlaced,
    /// The capture lacks the kernel's build id.
    KernelNotIdentified,
    /// The capture was made on another kernel.
    OtherKernel,
    /// The module is no longer where it was.
    ModuleMoved,
    /// The module is not in kallsyms.
    ModuleNotListed,
    /// The addresses lie between the kernel's functions.
    NotInKallsyms,
}

/// What the user should hear, however few addresses it concerns.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Warning {
    /// A JIT map or kallsyms has lines that were left out, or ends early.
    BadLines { source: String, complaint: String },
    /// The kallsyms in the capture is of no use.
    EmbeddedKallsyms { cause: String },
    /// A binary or debug file has unsound headers.
    Damaged { path: PathBuf, cause: String },
    /// A debug file cannot be opened or mapped.
    UnreadableDebugFile { path: PathBuf, cause: String },
    /// A file's compressed symbols cannot be read.
    DamagedMiniDebugInfo { path: PathBuf },
    /// A file's DWARF cannot be read, in whole or in part.
    DamagedDwarf { path: PathBuf, cause: String },
    /// The `.dwo` or dwz file `part` was not found.
    MissingDwarf { binary: PathBuf, part: PathBuf },
    /// A file has another build id than the recorded one. Both are in hexadecimal.
    OtherBuild { path: PathBuf, actual_id: String, recorded_id: String },
    /// Chains of inlined calls were cut to their innermost `limit` functions.
    DeepInlining { path: PathBuf, limit: usize },
    /// A Rust program has lines only for the standard library.
    RustWithoutLines { path: PathBuf },
    /// Files were taken from this system with nothing to check them by.
    UncheckedFiles,
    /// A debuginfod server gave no answer, or one that is of no use.
    NotFetched { what: String, cause: String },
}

impl Unnamed {
    /// Some causes are a surprise, and deserve a word even if they cost few names.
    pub(crate) fn warning(&self) -> Option<Warning> {
        match self.clone() {
            Self::Damaged { path, cause } => Some(Warning::Damaged { path, cause }),
            Self::OtherBuild { path, actual_id, recorded_id } => {
                Some(Warning::OtherBuild { path, actual_id, recorded_id })
            }
            Self::UnreadableDebugFile { path, cause } => {
                Some(Warning::UnreadableDebugFile { path, cause })
            }
            Self::EmbeddedKallsyms { cause } => Some(Warning::EmbeddedKallsyms { cause }),
            _ => None,
        }
    }
}

impl Display for Unnamed {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoFile => write!(f, "no file holds this code"),
            Self::NoPath => write!(f, "the recorder could not tell which file was mapped"),
            Self::CannotOpen { path, cause } => write!(f, "{} {cause}", path.display()),
            Self::Damaged { path, cause } => write!(f, "{} is damaged: {cause}", path.display()),
            Self::Replaced => write!(
                f,
                "the capture has no build id for it, and the file now at that path is another one"
            ),
            Self::OtherBuild { .. } => write!(f, "the file has changed since the recording"),
            Self::Stripped { .. } => write!(f, "the file is stripped"),
            Self::NotOnServers { .. } => {
                write!(f, "the file is stripped, and no debuginfod server gave its debug file")
            }
            Self::OnlyInMemory { .. } => write!(
                f,
                "the file was deleted or replaced, and the process's memory has only its exported names"
            ),
            Self::WrongDebugFile { path } => {
                write!(f, "the file is stripped and {} is from another build", path.display())
            }
            Self::NoSymbol => write!(f, "no symbol in the file covers these addresses"),
            Self::NoVdso => {
                write!(
                    f,
                    "it is not known to be the running kernel's, and perf's cache has no copy"
                )
            }
            Self::No32BitVdso => write!(f, "there is no copy of a 32-bit process's vDSO"),
            Self::NoJitMap { path } => {
                write!(f, "the code was generated at run time and there is no {}", path.display())
            }
            Self::UnreadableDebugFile { path, cause } | Self::UnreadableJitMap { path, cause } => {
                write!(f, "{} cannot be read: {cause}", path.display())
            }
            Self::JitMapOfLaterProcess { path } => write!(
                f,
                "a later program with the same pid generated code too, and {} names only that",
                path.display()
            ),
            Self::NotInJitMap { path } => {
                write!(f, "{} does not list these addresses", path.display())
            }
            Self::RunningKallsyms { cause } => write!(f, "/proc/kallsyms: {cause}"),
            Self::EmbeddedKallsyms { cause } => {
                write!(f, "the capture's kallsyms was refused: {cause}")
            }
            Self::KernelNotPlaced => {
                write!(f, "the capture does not say where the kernel was loaded")
            }
            Self::KernelNotIdentified => {
                write!(f, "the capture does not say which kernel it was made on")
            }
            Self::OtherKernel => write!(f, "the running kernel is another build"),
            Self::ModuleMoved => write!(f, "the module has since been loaded anew"),
            Self::ModuleNotListed => write!(f, "kallsyms does not list this module"),
            Self::NotInKallsyms => write!(f, "kallsyms has no function at these addresses"),
        }
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::BadLines { source, complaint } => write!(f, "{source}: {complaint}"),
            Self::EmbeddedKallsyms { cause } => {
                write!(f, "the capture's kallsyms was refused: {cause}")
            }
            Self::Damaged { path, cause } => write!(f, "{} is damaged: {cause}", path.display()),
            Self::UnreadableDebugFile { path, cause } => {
                write!(f, "the debug file {} cannot be read: {cause}", path.display())
            }
            Self::DamagedMiniDebugInfo { path } => {
                write!(f, "{}: its MiniDebugInfo is damaged", path.display())
            }
            Self::DamagedDwarf { path, cause } => write!(
                f,
                "{}: its debug information is damaged, so source lines are lacking: {cause}",
                path.display()
            ),
            Self::MissingDwarf { binary, part } => write!(
                f,
                "{}: a part of its debug information, {}, is missing or from another build, so \
                 lines or inlined functions are lacking",
                binary.display(),
                part.display()
            ),
            Self::OtherBuild { path, actual_id, recorded_id } => write!(
                f,
                "{} is not the file that was recorded and gives no names: its build id is {}, \
                 the capture's is {recorded_id}",
                path.display(),
                if actual_id.is_empty() { "none" } else { actual_id }
            ),
            Self::DeepInlining { path, limit } => write!(
                f,
                "{} inlines calls more than {limit} deep; the innermost {limit} are shown, as if \
                 the function that holds them had called them",
                path.display()
            ),
            // A program that counts its own calls gets this too, and has no tool to add a remedy.
            Self::RustWithoutLines { path } => write!(
                f,
                "{} has no source lines; build it with CARGO_PROFILE_RELEASE_DEBUG=line-tables-only",
                path.display()
            ),
            Self::NotFetched { what, cause } => write!(f, "cannot fetch {what}: {cause}"),
            Self::UncheckedFiles => write!(
                f,
                "the capture may be from another system, and has files with neither build id nor \
                 inode; their names come from this system's files, and are wrong if those differ"
            ),
        }
    }
}

//! Whose code is not the user's by default: the system's, a runtime's and a package manager's.

use std::sync::Arc;

use proftally_names::file_name;

use super::library::{
    WAITING_FUNCTIONS, WAITING_PREFIXES, is_library, is_library_image, is_library_name_or_of,
};
use crate::Frame;

/// Where a system keeps its shared libraries. A program that lies there is what the user profiles.
const SYSTEM_FOLDERS: &[&str] = &["/usr/lib", "/lib", "/usr/local/lib", "/nix/store/", "/snap/"];

/// Where package managers and toolchains keep sources and libraries.
const PACKAGE_FOLDERS: &[&str] = &[
    "/registry/src/",
    "/cargo/git/checkouts/",
    "/.cargo/git/",
    "/.rustup/",
    "/pkg/mod/",
    "/site-packages/",
    "/dist-packages/",
    "/lib/python2",
    "/lib/python3",
    "/lib64/python3",
    "/node_modules/",
    "/lib/ruby/",
    "/lib/jvm/",
    "/vendor/",
    "/_deps/",
    "/.conan",
    "/vcpkg",
    "/usr/include/",
    "/usr/local/include/",
    "/lib/gcc/",
    "/lib/clang/",
    "/sysdeps/",
];

/// The programs and libraries that run scripts, without their versions.
const RUNTIMES: &[&str] = &[
    "python",
    "libpython",
    "pypy",
    "node",
    "nodejs",
    "libnode",
    "libv",
    "deno",
    "bun",
    "java",
    "libjvm",
    "libjava",
    "libjli",
    "ruby",
    "libruby",
    "perl",
    "libperl",
    "php",
    "lua",
    "luajit",
    "dotnet",
    "libcoreclr",
    "libclrjit",
];

/// Widely used libraries that are linked in. They are told by name only where no file tells it.
const PACKAGES: &[&str] = &[
    // Rust
    "rayon::",
    "rayon_core::",
    "crossbeam_",
    "tokio::",
    "tokio_util::",
    "mio::",
    "futures::",
    "futures_",
    "hyper::",
    "serde::",
    "serde_core::",
    "serde_json::",
    "regex::",
    "regex_automata::",
    "regex_syntax::",
    "aho_corasick::",
    "memchr::",
    "itertools::",
    "indexmap::",
    "smallvec::",
    "rand::",
    "rand_core::",
    "compiler_builtins::",
    "test::run_test",
    // C++
    "boost::",
    "absl::",
    "folly::",
    "tbb::",
    "Eigen::",
    "google::protobuf::",
];

/// Functions of the C library, for where it is linked in or the capture has no images.
const C_FUNCTIONS: &[&str] = &[
    "_start",
    "start_thread",
    "clone",
    "clone3",
    "thread_start",
    "cfree",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "qsort",
    "qsort_r",
    "strchr",
    "strcmp",
    "strlen",
    "[unknown]",
];

/// What V8's profiles call the time outside all functions.
const V8_STATES: &[&str] = &["(root)", "(idle)", "(program)", "(garbage collector)"];

/// The first elements of the paths of Go's standard packages.
const GO_PACKAGES: &str = "archive bufio bytes cmp compress container context crypto database \
    debug embed encoding errors expvar flag fmt go hash html image index internal io iter log maps \
    math mime net os path plugin reflect regexp runtime slices sort strconv strings sync syscall \
    testing text time unicode unique vendor weak";

/// The starts of what runtimes call the code that they generate for themselves, and the JDK's.
const RUNTIME_SCRIPTS: &[&str] = &[
    "Builtin:",
    "BytecodeHandler:",
    "Handler:",
    "Stub:",
    "RegExp",
    "Interpreter",
    "StubRoutines",
    "I2C/C2I",
    "java.",
    "javax.",
    "jdk.",
    "sun.",
    "Ljava/",
    "Ljdk/",
    "Lsun/",
];

/// The ends of what the JVM calls its other stubs.
const JVM_STUBS: &[&str] = &["stub", "Blob", "_Java", "_call", "_slow", " chunks", " adapters"];

/// Whether an image is the system's, a runtime's or a package's, and so never the user's own.
pub fn is_foreign_image(path: &str) -> bool {
    let name = file_name(path);
    let is_shared = name.ends_with(".so") || name.contains(".so.");
    let unversioned = name.split(|c: char| !c.is_ascii_alphabetic() && c != '_' && c != '-').next();
    is_library_image(path)
        || unversioned.is_some_and(|name| RUNTIMES.contains(&name))
        || is_shared && SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || is_shared && is_in_package_folder(path)
}

/// Whether a program came with the system, so that the user would not rebuild it.
pub(super) fn is_installed(path: &str) -> bool {
    let mut folders = SYSTEM_FOLDERS.iter().chain(&["/usr/bin/", "/usr/sbin/", "/bin/", "/sbin/"]);
    folders.any(|folder| path.starts_with(folder)) || is_in_package_folder(path)
}

/// `name` is the frame's function, as it is called without a tag.
pub(super) fn is_foreign_frame(frame: &Frame, name: &str) -> bool {
    if is_library(frame, name) || name.ends_with("@plt") || name.ends_with("_[k]") {
        return true;
    }
    let is_built_in = |file: &str| file.starts_with("node:") || file.starts_with("<frozen ");
    if V8_STATES.contains(&name) || frame.file.as_deref().is_some_and(is_built_in) {
        return true;
    }
    match frame.file.as_deref().filter(|_| frame.line.is_some()) {
        Some(file) if file.ends_with(".go") || file.ends_with(".s") => {
            let package = name.split(['/', '.']).next().unwrap_or_default();
            // Under `-trimpath` only a version tells a dependency.
            is_in_package_folder(file)
                || file.contains("@v")
                || file.contains("runtime/asm_")
                || GO_PACKAGES.split_whitespace().any(|it| it == package)
                    && (file.starts_with(&format!("{package}/"))
                        || file.contains(&format!("/src/{package}/")))
        }
        Some(file) => is_in_package_folder(file) || name == "_start",
        None => is_c_library(name) || is_library_name_or_of(name, true, PACKAGES),
    }
}

/// The same for an interpreted or generated function, whose name may end in its file.
pub(super) fn is_foreign_script(frame: &Frame) -> bool {
    let is_of_runtime = |place: &Arc<str>| {
        is_in_package_folder(place)
            || place.contains("<frozen ")
            || place.starts_with("node:")
            || place.contains(" node:")
    };
    // A JVM puts a method's return type first.
    let method = frame.function.split_once('(').and_then(|(path, _)| path.rsplit(' ').next());
    let name = method.filter(|name| !name.is_empty()).unwrap_or(&frame.function);
    let is_runtimes = RUNTIME_SCRIPTS.iter().any(|start| name.starts_with(start))
        || method.is_none() && JVM_STUBS.iter().any(|end| name.ends_with(end));
    frame.file.iter().chain([&frame.function]).any(is_of_runtime)
        || is_runtimes && frame.file.is_none()
}

fn is_in_package_folder(path: &str) -> bool {
    PACKAGE_FOLDERS.iter().any(|folder| path.contains(folder))
}

pub(super) fn is_c_library(name: &str) -> bool {
    C_FUNCTIONS.contains(&name)
        || WAITING_FUNCTIONS.contains(&name)
        || WAITING_PREFIXES.iter().any(|start| name.starts_with(start))
            && !name.starts_with("__pyx_")
}

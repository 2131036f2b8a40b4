//! The guests.

use crate::portable::Architecture;

pub(super) struct Guest {
    pub(super) name: &'static str,
    pub(super) architecture: Architecture,
    /// The Debian suite whose kernel it boots.
    pub(super) kernel_suite: &'static str,
    /// What follows the architecture in the name of the kernel's package.
    pub(super) kernel_flavour: &'static str,
    pub(super) userland: Userland,
    pub(super) cpus: u32,
    pub(super) perf_event_paranoid: u8,
    pub(super) ptrace_scope: u8,
    /// Whether it runs the tests that ask for no particular guest. The base tests run everywhere.
    pub(super) runs_general_tests: bool,
    /// The words of [`FEATURES`] that apply to it.
    pub(super) features: &'static [&'static str],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Userland {
    /// Debian 12, with perf and strace.
    Bookworm,
    /// Debian unstable, for its glibc.
    Newest,
    /// glibc 2.28, with BusyBox.
    Oldest,
}

/// A test with one of these words in its name runs only in the guests that list the word.
pub(super) const FEATURES: [&str; 6] =
    ["with_pmu", "with_64_cpus", "with_large_pages", "at_paranoid_3", "under_yama", "on_old_glibc"];

const DEBIAN_12: Guest = Guest {
    name: "6.1",
    architecture: Architecture::X86_64,
    kernel_suite: "bookworm",
    kernel_flavour: "",
    userland: Userland::Bookworm,
    cpus: 2,
    perf_event_paranoid: 2,
    ptrace_scope: 0,
    runs_general_tests: true,
    features: &[],
};

const AARCH64: Guest = Guest {
    name: "aarch64",
    architecture: Architecture::Aarch64,
    features: &["with_pmu"],
    ..DEBIAN_12
};

pub(super) const GUESTS: [Guest; 11] = [
    Guest { name: "5.10", kernel_suite: "bullseye", ..DEBIAN_12 },
    DEBIAN_12,
    Guest { name: "6.12", kernel_suite: "trixie", ..DEBIAN_12 },
    Guest { name: "newest", kernel_suite: "sid", userland: Userland::Newest, ..DEBIAN_12 },
    AARCH64,
    Guest {
        name: "16k-pages",
        kernel_suite: "trixie",
        kernel_flavour: "-16k",
        runs_general_tests: false,
        features: &["with_large_pages"],
        ..AARCH64
    },
    Guest {
        name: "64-cpus",
        cpus: 64,
        runs_general_tests: false,
        features: &["with_64_cpus"],
        ..DEBIAN_12
    },
    Guest {
        name: "paranoid-3",
        perf_event_paranoid: 3,
        runs_general_tests: false,
        features: &["at_paranoid_3"],
        ..DEBIAN_12
    },
    Guest { name: "yama", ptrace_scope: 1, features: &["under_yama"], ..DEBIAN_12 },
    Guest {
        name: "glibc-2.28",
        kernel_suite: "bullseye",
        userland: Userland::Oldest,
        runs_general_tests: false,
        features: &["on_old_glibc"],
        ..DEBIAN_12
    },
    Guest {
        name: "glibc-2.28-aarch64",
        userland: Userland::Oldest,
        runs_general_tests: false,
        features: &["on_old_glibc"],
        ..AARCH64
    },
];

impl Guest {
    /// Whether what this machine's own compilers build cannot run in it.
    pub(super) fn needs_portable_build(&self) -> bool {
        !self.architecture.is_this_machines() || self.userland == Userland::Oldest
    }
}

//! Builds for glibc 2.28 on either architecture, with the oldest Rust that we support.
//!
//! The compiler and the C libraries come from conda-forge. clang and lld do the linking, because
//! conda's own GCC writes its directory into every program as a library path.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Cmd, Shell, cmd};

use crate::{cache, workspace};

pub(crate) const GLIBC: &str = "2.28";
const RUST: &str = env!("CARGO_PKG_RUST_VERSION");

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Architecture {
    #[value(name = "x86_64")]
    X86_64,
    Aarch64,
}

impl Architecture {
    /// As `uname -m` prints it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        }
    }

    pub(crate) fn debian_name(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Aarch64 => "arm64",
        }
    }

    pub(crate) fn is_this_machines(self) -> bool {
        self.name() == std::env::consts::ARCH
    }
}

pub(crate) struct Toolchain {
    pub(crate) architecture: Architecture,
    /// The conda environment.
    prefix: PathBuf,
    /// Holds a `cc` for the architecture.
    compiler: PathBuf,
    /// Holds the architecture's `libgcc_s.so.1`.
    pub(crate) libgcc: PathBuf,
}

impl Toolchain {
    pub(crate) fn fetch(shell: &Shell, architecture: Architecture) -> anyhow::Result<Self> {
        let packages = &[
            format!("rust={RUST}"),
            format!("rust-std-aarch64-unknown-linux-gnu={RUST}"),
            format!("sysroot_linux-64={GLIBC}"),
            format!("sysroot_linux-aarch64={GLIBC}"),
            // For its start files and libgcc. Rust brings the one for x86-64.
            "gcc_impl_linux-aarch64".to_owned(),
        ];
        let prefix = cache::entry("toolchain", &packages.join(" "), |prefix| {
            Ok(cmd!(shell, "micromamba create -q -y -p {prefix} -c conda-forge {packages...}")
                .run()?)
        })?;

        let script = format!(
            "#!/bin/sh\n\
             exec clang --target={0} --gcc-toolchain='{1}' --sysroot='{1}/{0}/sysroot' \
             -fuse-ld=lld -Wl,--build-id -Qunused-arguments \"$@\"\n",
            conda_triple(architecture),
            prefix.display()
        );
        let compiler =
            cache::entry(&format!("cc-{}", architecture.name()), &script, |directory| {
                Ok(cmd!(shell, "install -D /dev/stdin {directory}/cc")
                    .stdin(&script)
                    .quiet()
                    .run()?)
            })?;
        let mut versions =
            shell.read_dir(prefix.join("lib/gcc").join(conda_triple(architecture)))?;
        let libgcc = versions.pop().context("the toolchain has no libgcc")?;
        Ok(Self { architecture, prefix, compiler, libgcc })
    }

    /// The files of glibc.
    pub(crate) fn sysroot(&self) -> PathBuf {
        self.prefix.join(conda_triple(self.architecture)).join("sysroot")
    }

    pub(crate) fn triple(&self) -> String {
        format!("{}-unknown-linux-gnu", self.architecture.name())
    }

    pub(crate) fn rustc(&self) -> PathBuf {
        self.prefix.join("bin/rustc")
    }

    /// `cargo SUBCOMMAND`, for this toolchain's target.
    pub(crate) fn cargo<'a>(&self, shell: &'a Shell, subcommand: &str) -> Cmd<'a> {
        let (triple, cc) = (self.triple(), self.compiler.join("cc"));
        let in_variables = triple.replace('-', "_");
        shell
            .cmd(self.prefix.join("bin/cargo"))
            .args([subcommand, "--target", &triple])
            .env("RUSTC", self.rustc())
            .env(format!("CARGO_TARGET_{}_LINKER", in_variables.to_uppercase()), &cc)
            .env(format!("CC_{in_variables}"), &cc)
            .env(format!("AR_{in_variables}"), "llvm-ar")
    }

    /// Runs a program for this toolchain's target under QEMU.
    pub(crate) fn emulate<'a>(&self, shell: &'a Shell, program: &Path) -> Cmd<'a> {
        let (name, sysroot) = (self.architecture.name(), self.sysroot());
        let libgcc = &self.libgcc;
        cmd!(shell, "qemu-{name} -L {sysroot} -E LD_LIBRARY_PATH={libgcc} {program}")
    }

    /// A shell in which `cc` compiles for this toolchain's target.
    pub(crate) fn c_shell(&self, shell: &Shell) -> anyhow::Result<Shell> {
        let shell = shell.clone();
        shell.set_var("PATH", format!("{}:{}", self.compiler.display(), shell.var("PATH")?));
        shell.set_var("ARCH", self.architecture.name());
        Ok(shell)
    }
}

/// Cargo's directory for this toolchain's debug builds.
pub(crate) fn target() -> PathBuf {
    workspace::target().join("portable")
}

fn conda_triple(architecture: Architecture) -> String {
    format!("{}-conda-linux-gnu", architecture.name())
}

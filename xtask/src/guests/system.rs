//! A guest's kernel and programs, which are fetched once.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, cmd};

use super::apt::{self, Apt};
use super::list::{Guest, Userland};
use crate::cache;
use crate::portable::{Architecture, GLIBC, Toolchain};

/// What mounting this machine's directories takes.
const MODULES: [&str; 3] = ["virtio_pci", "9pnet_virtio", "9p"];

const PROGRAMS: [&str; 7] =
    ["bash", "busybox-static", "coreutils", "dash", "libc-bin", "libstdc++6", "util-linux"];
const PEERS: [&str; 3] = ["libasan8", "linux-perf", "strace"];

/// The programs of BusyBox that fixtures start by their usual paths.
const IN_BIN: [&str; 6] = ["cat", "echo", "false", "sh", "sleep", "true"];

pub(super) struct System {
    /// Holds `vmlinuz`, and `modules`, whose names sort in the order of loading.
    pub(super) kernel: PathBuf,
    /// The guest's `/usr`, with a static `bin/busybox`.
    pub(super) usr: PathBuf,
}

impl System {
    pub(super) fn fetch(shell: &Shell, guest: &Guest) -> anyhow::Result<Self> {
        let root = match guest.userland {
            Userland::Bookworm => bookworm(shell, guest.architecture)?,
            Userland::Newest => debian(shell, "sid", guest.architecture, &PROGRAMS)?,
            Userland::Oldest => oldest(shell, guest.architecture)?,
        };
        Ok(Self { kernel: kernel(shell, guest)?, usr: root.join("usr") })
    }
}

fn kernel(shell: &Shell, guest: &Guest) -> anyhow::Result<PathBuf> {
    let (suite, architecture) = (guest.kernel_suite, guest.architecture);
    let package = format!("linux-image-{}{}", architecture.debian_name(), guest.kernel_flavour);
    cache::entry(&format!("{package}-{suite}"), &MODULES.join(" "), |directory| {
        let apt = Apt::new(shell, suite, architecture)?;
        let mut parts = apt.dependencies(&package)?;
        let starts = ["linux-image-", "linux-base-", "linux-binary-", "linux-modules-"];
        parts.retain(|name| starts.iter().any(|start| name.starts_with(start)));
        let unpacked = shell.create_temp_dir()?;
        apt::unpack(shell, &apt.download(&parts)?, unpacked.path())?;
        keep_kernel_and_modules(shell, unpacked.path(), directory)
    })
}

fn keep_kernel_and_modules(shell: &Shell, root: &Path, directory: &Path) -> anyhow::Result<()> {
    let modules = shell.create_dir(directory.join("modules"))?;
    let image = cmd!(shell, "find {root} -type f -name 'vmlinuz*'").read()?;
    shell.copy_file(image, directory.join("vmlinuz"))?;

    let releases = shell.read_dir(root.join("lib/modules"))?;
    let release = releases.first().and_then(|path| path.file_name()).context("no modules")?;
    cmd!(shell, "/sbin/depmod --basedir {root} {release}").quiet().run()?;
    let options = ["--config=/dev/null", "--show-depends", "--all"];
    let steps =
        cmd!(shell, "/sbin/modprobe -d {root} -S {release} {options...} {MODULES...}").read()?;
    let mut files = Vec::new();
    for file in steps.lines().filter_map(|step| step.strip_prefix("insmod ")) {
        let file = Path::new(file.trim());
        if !files.contains(&file) {
            let name = file.file_name().context("a module has a name")?.display();
            shell.copy_file(file, modules.join(format!("{:02}-{name}", files.len())))?;
            files.push(file);
        }
    }
    Ok(cmd!(shell, "find {modules} -name '*.xz' -exec unxz '{}' +").quiet().run()?)
}

fn bookworm(shell: &Shell, architecture: Architecture) -> anyhow::Result<PathBuf> {
    debian(shell, "bookworm", architecture, &[&PROGRAMS[..], &PEERS[..]].concat())
}

fn debian(
    shell: &Shell,
    suite: &str,
    architecture: Architecture,
    packages: &[&str],
) -> anyhow::Result<PathBuf> {
    let name = format!("{suite}-{}", architecture.debian_name());
    cache::entry(&name, &packages.join(" "), |root| {
        let apt = Apt::new(shell, suite, architecture)?;
        apt::unpack(shell, &apt.download_with_dependencies(packages)?, root)
    })
}

/// Debian no longer serves a suite with this glibc, so it is the portable toolchain's.
fn oldest(shell: &Shell, architecture: Architecture) -> anyhow::Result<PathBuf> {
    let toolchain = Toolchain::fetch(shell, architecture)?;
    let debian = bookworm(shell, architecture)?.join("usr");
    cache::entry(&format!("glibc-{GLIBC}-{}", architecture.name()), &IN_BIN.join(" "), |root| {
        let (sysroot, libgcc) = (toolchain.sysroot(), &toolchain.libgcc);
        let _directory = shell.push_dir(shell.create_dir(root.join("usr"))?);
        shell.create_dir("bin")?;
        cmd!(shell, "cp -a {sysroot}/lib64 .").quiet().run()?;
        cmd!(shell, "cp {libgcc}/libgcc_s.so.1 lib64").quiet().run()?;
        cmd!(shell, "cp {debian}/bin/busybox {sysroot}/usr/bin/getconf bin").quiet().run()?;
        cmd!(shell, "ln -s lib64 lib").quiet().run()?;
        for name in IN_BIN {
            cmd!(shell, "ln -s busybox bin/{name}").quiet().run()?;
        }

        // The tests use options of these two that BusyBox lacks. They run on their own glibc.
        let libraries = debian.join(format!("lib/{}-linux-gnu", architecture.name()));
        let loader = cmd!(shell, "find {libraries} -name 'ld-linux*'").read()?;
        cmd!(shell, "install -D {loader} debian/ld.so").quiet().run()?;
        cmd!(shell, "cp {libraries}/libc.so.6 debian").quiet().run()?;
        for name in ["env", "timeout"] {
            cmd!(shell, "cp {debian}/bin/{name} debian").quiet().run()?;
            let script = format!(
                "#!/bin/sh\n\
                 exec /usr/debian/ld.so --library-path /usr/debian /usr/debian/{name} \"$@\"\n"
            );
            cmd!(shell, "install /dev/stdin bin/{name}").stdin(script).quiet().run()?;
        }
        Ok(())
    })
}

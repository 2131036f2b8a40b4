//! Makes a .deb of each package.

use std::path::{Path, PathBuf};

use anyhow::Context;
use xshell::{Shell, cmd};

use super::VERSION;
use super::package::{Layout, PRELOAD, Package, compress, write_file};

const DESCRIPTION: &str = " \
 This is a part of proftally, five small profiling tools for Linux. Each reads
 the captures of other profilers, or runs a command and records it without root.
";

/// Whoever makes the packages, as `NAME <ADDRESS>`.
pub(super) fn maintainer(shell: &Shell) -> anyhow::Result<String> {
    let setting = |variable: &str, key: &str| {
        let value = shell.var(variable).or_else(|_| cmd!(shell, "git config {key}").read()).ok();
        value.with_context(|| format!("a .deb needs a maintainer: set {variable} or git's {key}"))
    };
    let (name, address) =
        (setting("DEBFULLNAME", "user.name")?, setting("DEBEMAIL", "user.email")?);
    Ok(format!("{name} <{address}>"))
}

pub(super) fn build_all(
    shell: &Shell,
    packages: &[Package],
    maintainer: &str,
    output: &Path,
) -> anyhow::Result<()> {
    for package in packages {
        let stage = shell.create_temp_dir()?;
        let root = stage.path().join("root");
        // This is how dpkg-shlibdeps knows the package's root.
        cmd!(shell, "install -d {root}/DEBIAN").quiet().run()?;
        let binaries = package.write(shell, &root.join("usr"), Layout::Debian)?;
        write_documents(shell, &package.name, maintainer, &root)?;
        let depends = shared_libraries(shell, &binaries, stage.path())?;
        write_control(shell, package, maintainer, &depends, &root)?;
        cmd!(shell, "dpkg-deb --root-owner-group -Zxz --build {root} {output}").read()?;
    }
    Ok(())
}

fn write_documents(shell: &Shell, name: &str, maintainer: &str, root: &Path) -> anyhow::Result<()> {
    let directory = root.join("usr/share/doc").join(name);
    let copyright = format!(
        "{name} may be used under the MIT licence below, or under the Apache License,\n\
         version 2.0, in /usr/share/common-licenses/Apache-2.0. The THIRD-PARTY files\n\
         beside this one give the terms of the libraries that are linked in.\n\n{}",
        shell.read_file("LICENSE-MIT")?
    );
    write_file(shell, &directory.join("copyright"), copyright.as_bytes(), "644")?;

    let date = shell.var("SOURCE_DATE_EPOCH")?;
    let date = cmd!(shell, "date --utc --rfc-email --date=@{date}").read()?;
    let changelog = format!(
        "proftally ({VERSION}) unstable; urgency=medium\n\n  \
         * Version {VERSION}.\n\n -- {maintainer}  {date}\n"
    );
    write_file(shell, &directory.join("changelog"), changelog.as_bytes(), "644")?;
    Ok(compress(shell, &directory.join("changelog"))?)
}

/// The packages that hold the libraries which `binaries` need.
fn shared_libraries(shell: &Shell, binaries: &[PathBuf], stage: &Path) -> anyhow::Result<String> {
    let _directory = shell.push_dir(stage);
    // It refuses to run without this file.
    shell.write_file("debian/control", "")?;
    // It would warn of libdl and libpthread, which only an older glibc needs.
    let variable = cmd!(shell, "dpkg-shlibdeps --warnings=1 -O {binaries...}").read()?;
    Ok(variable.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps found nothing")?.into())
}

fn write_control(
    shell: &Shell,
    package: &Package,
    maintainer: &str,
    depends: &str,
    root: &Path,
) -> anyhow::Result<()> {
    let _directory = shell.push_dir(root);
    let mut files = Vec::new();
    let mut kibibytes = 0;
    for line in cmd!(shell, "find usr -type f -printf '%s %p\\n'").read()?.lines() {
        let (size, path) = line.split_once(' ').context("find printed no path")?;
        kibibytes += size.parse::<u64>()?.div_ceil(1024);
        files.push(path.to_owned());
    }
    files.sort();
    let sums = cmd!(shell, "md5sum {files...}").output()?.stdout;
    write_file(shell, "DEBIAN/md5sums".as_ref(), &sums, "644")?;

    let Package { name, summary, .. } = package;
    let architecture = cmd!(shell, "dpkg --print-architecture").read()?;
    // A tool carries a copy of the libraries, and so also works without them.
    let recommends =
        package.needs_preload.then(|| format!("Recommends: {PRELOAD} (= {VERSION})\n"));
    let control = format!(
        "Package: {name}\nSource: proftally\nVersion: {VERSION}\nArchitecture: {architecture}\n\
         Maintainer: {maintainer}\nInstalled-Size: {kibibytes}\nDepends: {depends}\n{}\
         Section: devel\nPriority: optional\nDescription: {summary}\n{DESCRIPTION}",
        recommends.unwrap_or_default()
    );
    Ok(write_file(shell, "DEBIAN/control".as_ref(), control.as_bytes(), "644")?)
}

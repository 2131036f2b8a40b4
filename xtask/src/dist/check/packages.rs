//! Builds as a distribution does, and uses the results.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use xshell::{Shell, cmd};

use super::Check;
use crate::workspace;

/// Returns the directory that `cargo xtask dist` filled.
pub(super) fn build_and_use(check: &Check<'_>) -> anyhow::Result<PathBuf> {
    let (shell, dist) = build_offline(check, "vendored")?;
    let (debs, tarballs): (Vec<PathBuf>, Vec<PathBuf>) =
        shell.read_dir(&dist)?.into_iter().partition(|it| it.extension() == Some("deb".as_ref()));
    ensure!(debs.len() >= check.tools.len() && tarballs.len() == 1, "a package is missing");

    let (cargo, tools, staged) = (workspace::cargo(), check.tools, check.scratch.join("staged"));
    cmd!(
        shell,
        "{cargo} xtask install --arch=x86_64 --prefix=/opt/x --destdir={staged} {tools...}"
    )
    .run()?;
    use_prefix(check, &staged.join("opt/x"))?;

    let unpacked = shell.create_dir(check.scratch.join("tarball"))?;
    let (debs, tarballs) = (&debs, &tarballs);
    cmd!(shell, "tar -C {unpacked} --strip-components=1 -xzf {tarballs...}").run()?;
    use_prefix(check, &unpacked)?;

    use_debs(check, debs)?;

    // `cargo xtask guests --dist` can go on to check them on other machines.
    let kept = shell.create_dir(crate::dist::directory())?;
    cmd!(shell, "cp {debs...} {tarballs...} {kept}").quiet().run()?;
    Ok(dist)
}

pub(super) fn reproduce(check: &Check<'_>) -> anyhow::Result<()> {
    let first = build_and_use(check)?;
    let (shell, second) = build_offline(check, "vendored-again")?;
    Ok(cmd!(shell, "diff --recursive {first} {second}").run()?)
}

fn build_offline(check: &Check<'_>, name: &str) -> anyhow::Result<(Shell, PathBuf)> {
    let (shell, cargo, tools) = (check.clone_as(name)?, workspace::cargo(), check.tools);
    let sources = cmd!(shell, "{cargo} vendor --locked").ignore_stderr().read()?;
    let config = shell.read_file(".cargo/config.toml")?;
    shell.write_file(".cargo/config.toml", format!("{config}\n{sources}\n"))?;
    // Crates for other platforms bring a few, which this build must not need.
    cmd!(shell, "find . -type f -regex '.*[.]\\(a\\|o\\|so\\|lib\\|dll\\|wasm\\)' -delete")
        .run()?;
    // Cargo would miss them in a crate that it builds, so its lists go too, as in Debian.
    for vendored in shell.read_dir("vendor")? {
        let file = vendored.join(".cargo-checksum.json");
        let mut sums: serde_json::Value = serde_json::from_str(&shell.read_file(&file)?)?;
        sums["files"] = serde_json::json!({});
        shell.write_file(file, sums.to_string())?;
    }

    shell.set_var("CARGO_HOME", shell.create_dir("empty-cargo-home")?);
    shell.set_var("CARGO_NET_OFFLINE", "true");
    shell.set_var("CARGO_TERM_QUIET", "true");
    // `dist` would set it for itself alone, and `install` would then build everything again.
    shell.set_var("SOURCE_DATE_EPOCH", crate::dist::source_date(&shell)?);
    shell.set_var("CARGO_TARGET_DIR", shell.current_dir().join("target"));
    for (variable, format) in [("DEBFULLNAME", "%an"), ("DEBEMAIL", "%ae")] {
        shell.set_var(variable, cmd!(shell, "git log -1 --format={format}").read()?);
    }
    cmd!(shell, "{cargo} xtask dist {tools...}").run()?;
    let dist = shell.current_dir().join("target/dist");
    Ok((shell, dist))
}

fn use_debs(check: &Check<'_>, debs: &[PathBuf]) -> anyhow::Result<()> {
    let shell = check.shell;
    cmd!(shell, "lintian --allow-root --fail-on=error {debs...}").run()?;
    let names = debs.iter().map(|deb| cmd!(shell, "dpkg-deb --field {deb} Package").read());
    let names = &names.collect::<Result<Vec<_>, _>>()?;
    let is_installed = |name| cmd!(shell, "dpkg --status {name}").output().is_ok();
    if !check.user.is_stand_in_for_root() || names.iter().any(is_installed) {
        println!("The .debs are only unpacked: installing needs root, and none of them installed.");
        let root = check.scratch.join("debs");
        debs.iter().try_for_each(|deb| cmd!(shell, "dpkg-deb --extract {deb} {root}").run())?;
        return use_prefix(check, &root.join("usr"));
    }
    let installed = cmd!(shell, "dpkg --install {debs...}").run();
    let used = installed.map_err(Into::into).and_then(|()| use_prefix(check, "/usr".as_ref()));
    cmd!(shell, "dpkg --purge {names...}").run()?;
    used
}

fn use_prefix(check: &Check<'_>, prefix: &Path) -> anyhow::Result<()> {
    check.user.tries(prefix, check.tools)?;
    for tool in check.tools {
        let completions = prefix.join("share/bash-completion/completions").join(tool);
        let script = format!("source \"$0\" && complete -p {tool}");
        cmd!(check.shell, "bash -c {script} {completions}").read()?;
    }
    if check.tools.iter().any(|tool| tool == "alloc-sizes") {
        let preloaded = check.user.runs(prefix, "alloc-sizes -o sizes -- printenv LD_PRELOAD")?;
        let packaged = prefix.join("lib/proftally");
        ensure!(Path::new(&preloaded).starts_with(packaged), "the tool preloaded {preloaded}");
    }
    Ok(())
}

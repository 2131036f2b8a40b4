//! Boots a guest and runs a script in it.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use xshell::{Shell, cmd};

use super::list::Guest;
use super::system::System;
use crate::portable::Architecture;
use crate::workspace;

/// What a guest does once it is up.
pub(super) struct Job {
    /// Shell scripts that run one after the other, each as the user that it names.
    pub(super) scripts: Vec<(&'static str, String)>,
    /// This machine's directories that the guest can read, at the same paths.
    pub(super) shares: Vec<PathBuf>,
    pub(super) time_limit_seconds: u32,
}

pub(super) fn run(shell: &Shell, guest: &Guest, system: &System, job: &Job) -> anyhow::Result<()> {
    let out = workspace::target().join("guests").join(guest.name);
    shell.remove_path(&out)?;
    cmd!(shell, "install -d -m 777 {out}").quiet().run()?;

    let mut devices = share("out", &out, "").to_vec();
    devices.extend(share("usr", &system.usr, ",readonly=on"));
    let mut mounts = "usr /usr\n".to_owned();
    for (index, directory) in job.shares.iter().enumerate() {
        devices.extend(share(&format!("share{index}"), directory, ",readonly=on"));
        writeln!(mounts, "share{index} {}", directory.display())?;
    }
    let scratch = shell.create_temp_dir()?;
    let initramfs = write_initramfs(shell, guest, system, job, &mounts, scratch.path())?;

    let (machine, console) = match guest.architecture {
        Architecture::X86_64 => ("-machine q35 -cpu max,la57=off", "ttyS0"),
        // The PMU counts instructions only with `-icount`. QEMU's own algorithm for signing return
        // addresses is much faster than Arm's.
        Architecture::Aarch64 => {
            ("-machine virt -cpu max,pauth-impdef=on -icount shift=0", "ttyAMA0")
        }
    };
    let (limit, cpus) = (job.time_limit_seconds.to_string(), guest.cpus.to_string());
    let (architecture, kernel) = (guest.architecture.name(), &system.kernel);
    // On a busy host, the kernel's checks of its timers fail for no fault of the guest.
    let arguments = format!(
        "console={console} loglevel=1 panic=-1 no_timer_check tsc=reliable nosoftlockup \
         cryptomgr.notests"
    );
    cmd!(shell, "timeout --foreground {limit} qemu-system-{architecture} -accel tcg -smp {cpus}")
        .args(machine.split(' '))
        .args("-m 2G -nodefaults -display none -serial stdio -no-reboot".split(' '))
        .args(["-append", &arguments, "-initrd"])
        .args([initramfs, "-kernel".into(), kernel.join("vmlinuz")])
        .args(devices)
        .quiet()
        .ignore_status()
        .run()?;

    let status = shell.read_file(out.join("status")).ok();
    let status = status.with_context(|| format!("it did not boot, or took over {limit} s"))?;
    ensure!(status.trim() == "0", "exit status {}", status.trim());
    Ok(())
}

fn share(tag: &str, directory: &Path, options: &str) -> [String; 2] {
    let path = directory.display().to_string().replace(',', ",,");
    let common = "security_model=none,multidevs=remap";
    ["-virtfs".to_owned(), format!("local,mount_tag={tag},path={path},{common}{options}")]
}

fn write_initramfs(
    shell: &Shell,
    guest: &Guest,
    system: &System,
    job: &Job,
    mounts: &str,
    scratch: &Path,
) -> anyhow::Result<PathBuf> {
    let System { kernel, usr } = system;
    let _directory = shell.push_dir(shell.create_dir(scratch.join("root"))?);
    cmd!(shell, "install -D {usr}/bin/busybox busybox/busybox").quiet().run()?;
    cmd!(shell, "ln -s busybox busybox/sh").quiet().run()?;
    cmd!(shell, "cp -r {kernel}/modules .").quiet().run()?;
    shell.write_file("init", include_str!("init.sh"))?;
    shell.write_file("shares", mounts)?;
    let settings = format!(
        "sysctl -qw kernel.perf_event_paranoid={} kernel.yama.ptrace_scope={}\n",
        guest.perf_event_paranoid, guest.ptrace_scope
    );
    shell.write_file("settings", settings)?;

    let mut steps = "status=0\n".to_owned();
    for (index, (user, script)) in job.scripts.iter().enumerate() {
        shell.write_file(format!("script-{index}"), script)?;
        writeln!(steps, "su - {user} -c '/bin/sh /script-{index}' || status=$?")?;
    }
    shell.write_file("job", steps + "exit $status\n")?;

    cmd!(shell, "chmod -R 755 .").quiet().run()?;
    let (files, archive) = (cmd!(shell, "find .").read()?, scratch.join("initramfs"));
    cmd!(shell, "cpio --quiet --create --format=newc --owner=0:0 -O {archive}")
        .stdin(files)
        .quiet()
        .run()?;
    Ok(archive)
}

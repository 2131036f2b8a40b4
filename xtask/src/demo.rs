//! A first look at each tool.

use xshell::{Shell, cmd};

use crate::workspace;

const COMMANDS: [&str; 6] = [
    "hitprof --format text --top 8 -o - -- rustc -O orders.rs --out-dir $OUT",
    "hitprof --format text --top 4 captures/words.pb.gz",
    "alloc-sizes --format text --top 4 --by size,site captures/orders.pb.gz",
    "contention --format text captures/cache.pb.gz",
    "read-values --format text captures/cache-counts.data",
    "pprof-write --format text --top 1 captures/words.pb.gz",
];

pub(crate) fn run(shell: &Shell) -> anyhow::Result<()> {
    let cargo = workspace::cargo();
    let tools = workspace::TOOLS.map(|tool| format!("--package={tool}"));
    cmd!(shell, "{cargo} build --release {tools...}").run()?;
    let release = workspace::target().join("release");
    shell.set_var("OUT", shell.create_dir(workspace::target().join("demo"))?);
    shell.set_var("TOOLS", &release);
    shell.change_dir("docs/examples");
    for command in COMMANDS {
        println!("\n$ {command}");
        let script = format!("\"$TOOLS\"/{command}");
        cmd!(shell, "sh -c {script}").quiet().run()?;
    }
    println!("\nThe tools are in {}.", release.display());
    Ok(())
}

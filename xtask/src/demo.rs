//! A first look at each tool: it finds the fault in a small program of `docs/examples`.

use xshell::{Shell, cmd};

use crate::workspace;

const PROGRAMS: [&str; 4] = ["words", "quotes", "sessions", "cache"];

/// Each question, and the command that answers it.
const STEPS: [(&str, &str); 6] = [
    (
        "words.c is slow. Which line takes the time?",
        "hitprof --format text --top 3 --save words.pb.gz -- ./words",
    ),
    (
        "quotes.c is slow, but the CPU is idle. What does it wait for?",
        "hitprof --wall --format text --no-inherit -- ./quotes",
    ),
    (
        "sessions.c keeps growing. Is that its cache, or a leak?",
        "alloc-sizes --growth --format text -- ./sessions",
    ),
    (
        "cache.c is no faster with four workers than with one. Do they get to run?",
        "read-values --format text -e running-time,blocked-time --by thread-name -- ./cache",
    ),
    ("Which lock stops them, and who holds it?", "contention --format text --top 1 -- ./cache"),
    (
        "What does the first profile look like in a browser?",
        "pprof-write words.pb.gz -o words.html",
    ),
];

pub(crate) fn run(shell: &Shell) -> anyhow::Result<()> {
    let cargo = workspace::cargo();
    let tools = workspace::TOOLS.map(|tool| format!("--package={tool}"));
    cmd!(shell, "{cargo} build --release {tools...}").run()?;
    let release = workspace::target().join("release");

    let examples = shell.current_dir().join("docs/examples");
    let directory = shell.create_dir(workspace::target().join("demo"))?;
    shell.change_dir(&directory);
    for program in PROGRAMS {
        let source = examples.join(format!("{program}.c"));
        // Without -fno-builtin, the compiler removes an allocation that is never used.
        cmd!(shell, "cc -O2 -g -fno-builtin -pthread -o {program} {source}").quiet().run()?;
    }

    for (question, command) in STEPS {
        println!("\n# {question}\n$ {command}");
        let (tool, arguments) = command.split_once(' ').unwrap_or((command, ""));
        shell.cmd(release.join(tool)).args(arguments.split_whitespace()).quiet().run()?;
    }
    println!("Open {} to see.", directory.join("words.html").display());
    println!("\nThe tools are in {}. docs/guide.md explains these reports.", release.display());
    Ok(())
}

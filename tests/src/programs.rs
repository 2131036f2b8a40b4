//! Real programs, which every recorder must leave as they are.

use crate::{Run, peer, scratch, tool};

/// A program, and a script that runs it and prints something.
const SCRIPTS: [(&str, &str); 8] = [
    ("sh", "seq 1000 | sort -r | head -n 3 | tr 9 x; exit 3"),
    ("ldd", "ldd /bin/sh | cut -d '(' -f 1"),
    ("cc", "echo 'int f(int x) { return x * 9; }' | cc -O2 -xc -S -o - -"),
    ("git", "git init -q --bare --template= . && echo a | git hash-object -w --stdin"),
    ("xz", "seq 200000 | xz -T2 -1 --block-size=200000 | xz -d | cksum"),
    ("python3", "python3 -c 'import os, decimal; print(os.system(\"echo a\")); exit(4)'"),
    ("node", "node -p 'child_process.execSync(\"echo a\") + [3, 1].sort()'"),
    ("java", "java -XX:-UsePerfData -version 2>&1"),
];

/// Asserts that each program prints and exits under the tool `name` as it does alone. `options`
/// must send the report to a file with `-o`, which is then checked to hold something.
#[track_caller]
pub fn real_programs_run_unharmed(name: &str, options: &str) {
    let report = options.split_whitespace().skip_while(|&word| word != "-o").nth(1);
    let report = report.expect("the options name a file with -o");
    for (program, script) in SCRIPTS {
        if peer(program).is_none() {
            continue;
        }
        let directory = scratch();
        let alone = Run::new("sh").arg("-c").arg(script).dir(&directory).output();
        assert!(!alone.stdout.is_empty(), "{program}: {}", alone.stderr);
        let recorded =
            tool(name).args(options).args("-- sh -c").arg(script).dir(&directory).output();
        let said = &recorded.stderr;
        assert_eq!(recorded.status, alone.status, "{program} under {name}: {said}");
        assert_eq!(recorded.stdout, alone.stdout, "{program} under {name}");
        let from_program = said.lines().filter(|line| !line.starts_with(&format!("{name}: ")));
        assert!(from_program.eq(alone.stderr.lines()), "{program} under {name}: {said}");
        let is_written = directory.path().join(report).metadata().is_ok_and(|file| file.len() > 0);
        assert!(is_written, "{program} under {name} has no report: {said}");
    }
}

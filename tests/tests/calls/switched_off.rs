//! Switched off, a function with the counting line is the same code as one without it.

use std::fs;
use std::path::Path;

use proftally_tests::{Run, peer, scratch};

use crate::{built, source, with_header};

#[test]
fn rust_compiles_to_nothing() {
    let directory = scratch();
    let rustc = || Run::new("rustc").args("--edition=2024 --crate-type=lib -O").dir(&directory);
    rustc().arg("--crate-name=proftally_calls").arg(source("src/lib.rs")).ok();
    let assembly = |library: &Path, line: &str| {
        let function = format!(
            "#[unsafe(no_mangle)] pub fn work(n: u32) -> u32 {{ {line} n.wrapping_mul(3) }}"
        );
        fs::write(directory.path().join("work.rs"), function).unwrap();
        let library =
            format!("--extern=proftally_calls={}/libproftally_calls.rlib", library.display());
        let rustc = rustc().arg("-L").arg(built().join("deps")).arg(library);
        rustc.args("work.rs --emit=asm -o -").ok().stdout
    };
    let line = r#"proftally_calls::count!("slow", &n.to_string());"#;
    let without = assembly(directory.path(), "");
    assert_eq!(assembly(directory.path(), line), without);
    assert_ne!(assembly(built(), line), without);
}

#[test]
fn c_and_cpp_compile_to_nothing() {
    let directory = scratch();
    for (program, language) in [("cc", "-xc -std=c99"), ("c++", "-xc++"), ("clang++", "-xc++")] {
        let assembly = |switch: u8, line: &str| {
            let function = format!(
                "#include <proftally_calls.h>\n\
                 const char *describe(int);\n\
                 int work(int n) {{ {line} return n * 3; }}\n"
            );
            fs::write(directory.path().join("work.c"), function).unwrap();
            let compiler = with_header(peer(program)?, directory.path()).args(language);
            let flags = format!("-DPROFTALLY_CALLS={switch} -Wall -Wextra -Wpedantic -Werror");
            Some(compiler.args(&flags).args("-S work.c -o -").ok().stdout)
        };
        let line = r#"PROFTALLY_COUNT("slow", describe(n));"#;
        let Some(without) = assembly(0, "") else { return };
        assert_eq!(assembly(0, line).unwrap(), without);
        assert_ne!(assembly(1, line).unwrap(), without);
    }
}

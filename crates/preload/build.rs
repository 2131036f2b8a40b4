//! Builds this crate's source into one shared library for each recorder.
//!
//! Cargo cannot embed one package's `cdylib` in another, and leaves nested packages out of a
//! published crate, so this runs the compiler itself.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const RECORDERS: &[&str] = &["allocations", "frees", "locks", "timer"];

fn main() {
    for input in ["src", "versions.map"] {
        println!("cargo::rerun-if-changed={input}");
    }
    println!("cargo::rerun-if-env-changed=CC");
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    println!("cargo::rustc-check-cfg=cfg(has_recorders, preloaded)");
    println!("cargo::rustc-check-cfg=cfg(recorder, values(\"{}\"))", RECORDERS.join("\", \""));
    let is_supported = variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && matches!(&*variable("CARGO_CFG_TARGET_ARCH"), "x86_64" | "aarch64");
    if is_supported {
        println!("cargo::rustc-cfg=has_recorders");
    }
    if env::var_os("CARGO_FEATURE_LIBRARIES").is_none() {
        return;
    }
    compile_peak();
    for recorder in RECORDERS {
        let library = PathBuf::from(variable("OUT_DIR")).join(format!("{recorder}.so"));
        if is_supported {
            compile(recorder);
            link(&library.with_extension("o"), &library);
        } else {
            fs::write(library, []).expect("the build directory is writable");
        }
    }
}

fn compile_peak() {
    let source = PathBuf::from(variable("OUT_DIR")).join("lib.rs");
    fs::write(&source, proftally_peak::SOURCE).expect("the build directory is writable");
    run(rustc(&source, "proftally_peak").arg("--crate-type=rlib"));
}

fn compile(recorder: &str) {
    let mut rustc = rustc("src/lib.rs".as_ref(), recorder);
    // Only with `link` does the object take in what it uses of `core`. The archive goes unused.
    rustc.args(["--crate-type=staticlib", "--emit=obj,link", "-Clto=fat"]);
    rustc.args(["--extern", "proftally_peak", "-L", &variable("OUT_DIR")]);
    rustc.args(["--cfg=has_recorders", "--cfg=preloaded"]);
    run(rustc.arg(format!("--cfg=recorder=\"{recorder}\"")));
}

/// `RUSTFLAGS` is left out: coverage or a sanitizer must not end up in the recorded program.
fn rustc(source: &Path, name: &str) -> Command {
    // Under `cargo clippy` the wrapper is the linter, which so sees each library's build too.
    let mut words = ["RUSTC_WORKSPACE_WRAPPER", "RUSTC"]
        .into_iter()
        .filter_map(env::var_os)
        .filter(|word| !word.is_empty());
    let mut rustc = Command::new(words.next().expect("Cargo names the compiler"));
    rustc.args(words).arg(source).args(["--crate-name", name, "--edition=2024"]);
    rustc.args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")]);
    rustc.args([
        "-Copt-level=3",
        "-Cpanic=abort",
        "-Ccodegen-units=1",
        "-Cforce-unwind-tables=yes",
    ]);
    rustc
}

/// rustc's own link step would bring a version script that conflicts with ours.
fn link(object: &Path, library: &Path) {
    let driver = env::var("RUSTC_LINKER").or_else(|_| env::var("CC")).unwrap_or("cc".into());
    let mut words = driver.split_whitespace();
    let mut cc = Command::new(words.next().unwrap_or("cc"));
    cc.args(words).args(["-shared", "-nostartfiles", "-Wl,--version-script=versions.map"]);
    cc.arg("-Wl,-z,defs,-z,now,-z,relro,-z,noexecstack,-Bsymbolic-functions");
    cc.arg("-Wl,--gc-sections,--eh-frame-hdr,--build-id,--strip-debug,--as-needed");
    run(cc.arg(object).args(["-ldl", "-lpthread", "-o"]).arg(library));
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{messages}");
    for line in messages.lines() {
        println!("cargo::warning={line}");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}

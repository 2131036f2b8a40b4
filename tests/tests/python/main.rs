//! Python's frames, on every supported build of CPython and as an ordinary user.

mod harm;
mod layout;
mod peers;
mod recordings;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, process};

use proftally_tests::{Run, peer, root, scratch, tool_path};

/// conda-forge's builds, which `.ci/run` installs. The last letter marks a free-threaded one.
const VERSIONS: [&str; 7] = ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"];
/// It is stripped, and not position-independent.
const DEBIAN: &str = "/usr/bin/python3";
const SCENES: &str = include_str!("../../fixtures/python/scenes.py");

fn prefix(version: &str) -> PathBuf {
    let peers = env::var_os("PROFTALLY_PEERS").unwrap_or("/opt/proftally-peers".into());
    Path::new(&peers).join(format!("python{version}"))
}

/// A program of one of the [`VERSIONS`], or a skip.
fn installed(version: &str, program: &str) -> Option<PathBuf> {
    let path = prefix(version).join("bin").join(program);
    peer(path.to_str()?).map(|_| path)
}

fn debian() -> Option<PathBuf> {
    peer(DEBIAN).map(|_| DEBIAN.into())
}

fn every_python() -> Vec<PathBuf> {
    VERSIONS.iter().filter_map(|it| installed(it, "python3")).chain(debian()).collect()
}

/// The line of the scenes that has this mark.
fn line_of(mark: &str) -> u64 {
    SCENES.lines().position(|line| line.ends_with(&format!("# <{mark}>"))).unwrap() as u64 + 1
}

/// A directory with the scripts, in which an ordinary user runs things.
struct Stage(tempfile::TempDir);

impl Stage {
    fn new() -> Self {
        let directory = scratch();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        fs::write(directory.path().join("scenes.py"), SCENES).unwrap();
        let arrays = root().join("tests/fixtures/bench/arrays.py");
        fs::copy(arrays, directory.path().join("arrays.py")).unwrap();
        Self(directory)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn user() -> &'static str {
        let is_root = rustix::process::geteuid().is_root();
        if is_root { "setpriv --reuid=65534 --regid=65534 --clear-groups" } else { "" }
    }

    fn run(&self, program: impl AsRef<Path>) -> Run {
        Run::new("env").args(Self::user()).arg(program.as_ref()).dir(&self.0)
    }

    /// The user may not be able to reach the build directory.
    fn reachable(&self, program: &Path) -> PathBuf {
        let copy = self.0.path().join(program.file_name().unwrap());
        if !copy.exists() {
            fs::hard_link(program, &copy).or_else(|_| fs::copy(program, &copy).map(drop)).unwrap();
        }
        copy
    }

    fn tool(&self, name: &str) -> Run {
        self.run(self.reachable(&tool_path(name)))
    }

    /// Records a scene, and reports it as CSV with Python's frames.
    fn record(&self, tool: &str, options: &str, python: &Path, scene: &str) -> Run {
        let run = self.tool(tool).args("--interpreted --format csv -o -").args(options);
        run.arg("--").arg(python).arg("scenes.py").args(scene)
    }

    /// The stacks of a saved profile, outermost frame first, with their values.
    fn stacks(&self, saved: &str) -> Vec<(Vec<String>, u64)> {
        let folded = self.tool("pprof-write").args("--format folded").arg(saved).ok().stdout;
        let parse = |line: &str| {
            let (stack, value) = line.rsplit_once(' ').unwrap();
            (stack.split(';').map(str::to_owned).collect(), value.parse().unwrap())
        };
        folded.lines().map(parse).collect()
    }

    /// Starts the scene `service`, which ends when its input is closed.
    fn start_service(&self, python: &Path) -> process::Child {
        let mut command = process::Command::new("env");
        command.args(Self::user().split_whitespace()).arg(python).args(["scenes.py", "service"]);
        command.current_dir(&self.0).stdin(process::Stdio::piped()).stdout(process::Stdio::piped());
        let mut service = command.spawn().unwrap();
        std::io::Read::read_exact(service.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
        service
    }
}

//! The flags of the tools that tally stacks.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use proftally_capture::ThreadState;
use proftally_profile::{Debuginfod, Search};
use regex::Regex;

use super::pattern;
use crate::Session;

/// Which stacks are taken and kept, and how they are named.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct StackOptions {
    /// Keep the stacks that pass through a matching function
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Filter")]
    pub(super) focus: Option<Regex>,
    /// Drop the stacks that pass through a matching function
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Filter")]
    pub(super) ignore: Option<Regex>,
    /// Take matching functions out of every stack; their cost goes to the caller
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Filter")]
    pub(super) hide: Vec<Regex>,
    /// Take all but your own code out of every stack
    #[arg(long, help_heading = "Filter")]
    pub only_own: bool,
    /// Which functions, images or files are your own [default: all but the system's libraries,
    /// the runtime and packages]
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse)]
    #[arg(help_heading = "Filter", hide_short_help = true)]
    pub(super) own: Vec<Regex>,
    /// Show a cycle of calls once
    #[arg(long, help_heading = "Filter", hide_short_help = true)]
    pub collapse_recursion: bool,

    /// The recorded system's root, such as a container's
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    sysroot: Option<PathBuf>,
    /// Another directory of debug files or unstripped binaries
    #[arg(long = "debug-dir", value_name = "DIR", help_heading = "Symbols")]
    debug_dirs: Vec<PathBuf>,
    /// Fetch missing debug files from the servers in DEBUGINFOD_URLS
    #[arg(long, help_heading = "Symbols")]
    pub(crate) debuginfod: bool,
    /// One client serves all captures, so that no server is asked twice for a file.
    #[arg(skip)]
    servers: OnceLock<Arc<Debuginfod>>,
    /// A copy of the recorded system's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    kallsyms: Option<PathBuf>,
    /// Credit inlined functions, not the function that holds their code
    #[arg(long, help_heading = "Symbols")]
    pub inline: bool,

    /// In a page: include the source lines of your own functions
    #[arg(long, help_heading = "Symbols", hide_short_help = true)]
    pub(super) with_source: bool,

    /// Take stacks even if the report does not need them
    #[arg(long, help_heading = "Recording")]
    pub(super) stacks: bool,
    /// Have node and the JVM name the code that they generate
    #[arg(long, help_heading = "Recording")]
    pub(super) jit: bool,
    /// Take no stacks
    #[arg(long, conflicts_with_all = ["stacks", "depth"], help_heading = "Recording")]
    pub no_stacks: bool,
    /// Keep at most N frames of a stack
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    #[arg(help_heading = "Recording")]
    pub(super) depth: Option<u32>,
    /// Record Python's functions among the native ones [default: for text and pictures]
    #[arg(long, overrides_with = "native", help_heading = "Recording")]
    pub(super) interpreted: bool,
    /// Record an interpreter as any other program, with its own functions
    #[arg(long, overrides_with = "interpreted", help_heading = "Recording")]
    pub(super) native: bool,
}

impl StackOptions {
    /// Keeps every output from replacing a file that these options name.
    pub fn protect(&self, session: &mut Session) {
        if let Some(file) = &self.kallsyms {
            session.protect(file);
        }
    }

    /// The recorded system's root.
    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// The flags that say where names are, with their paths.
    pub(super) fn paths(&self) -> impl Iterator<Item = (&'static str, &PathBuf)> {
        let sysroot = self.sysroot.iter().map(|path| ("--sysroot", path));
        let debug_dirs = self.debug_dirs.iter().map(|path| ("--debug-dir", path));
        sysroot.chain(debug_dirs).chain(self.kallsyms.iter().map(|path| ("--kallsyms", path)))
    }

    /// Where binaries and debug files are looked for.
    pub fn search(&self) -> Search {
        let mut search = Search::default();
        search.sysroot.clone_from(&self.sysroot);
        search.debug_dirs.clone_from(&self.debug_dirs);
        search.kallsyms.clone_from(&self.kallsyms);
        let connect = || Arc::new(Debuginfod::from_environment(announce_download));
        search.debuginfod = self.debuginfod.then(|| self.servers.get_or_init(connect).clone());
        search
    }

    pub(super) fn filters_stacks(&self) -> bool {
        self.focus.is_some() || self.ignore.is_some() || self.hides_frames()
    }

    /// Whether frames are taken out of the stacks, so that their callers are charged.
    pub fn hides_frames(&self) -> bool {
        !self.hide.is_empty() || self.only_own
    }

    /// Whether `--own` was given.
    pub fn has_own(&self) -> bool {
        !self.own.is_empty()
    }
}

/// A debug file can take minutes to arrive.
fn announce_download(url: &str) {
    if io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "fetching {url}");
    }
}

/// The flags of the tools that take samples.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct SamplingOptions {
    /// Show wall-clock time: where each thread ran, and what it waited for
    #[arg(long, help_heading = "Report")]
    pub wall: bool,
    /// With --wall: keep the time in these states; off-cpu is all but running
    #[arg(long = "state", value_name = "NAME,...", value_delimiter = ',', help_heading = "Filter")]
    #[arg(value_parser = PossibleValuesParser::new(ThreadState::ALL.iter().map(|it| it.name()))
        .try_map(|name| ThreadState::named(&name).ok_or("there is no such state")))]
    pub(super) states: Vec<ThreadState>,
    /// Samples a second
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Recording")]
    pub frequency: Option<u64>,
    /// Walk each stack inside the program, however large it is; kernel frames are left out
    #[arg(long, conflicts_with_all = ["wall", "no_stacks"], help_heading = "Recording")]
    #[arg(hide_short_help = true)]
    pub(super) whole_stacks: bool,
}

/// Closer looks at some functions.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct DrillOptions {
    /// Show the callers of matching functions, as a tree
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Look closer")]
    #[arg(conflicts_with_all = ["callees", "by", "sort", "baselines", "repeat", "budgets"])]
    pub(super) callers: Option<Regex>,
    /// Show what matching functions call, as a tree
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Look closer")]
    #[arg(conflicts_with_all = ["by", "sort", "baselines", "repeat", "budgets"])]
    pub(super) callees: Option<Regex>,
    /// Matching functions are never a site: for a program's own wrappers
    #[arg(long, value_name = "REGEX", value_parser = pattern::parse, help_heading = "Filter")]
    pub(super) skip: Option<Regex>,
}

//! The forms of output, and the file names that ask for them.

use std::path::Path;

use clap::ValueEnum;
use proftally_cli::{Form, format_from_environment};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Gzipped profile.proto with names, lines and labels (.pb.gz, .pprof, .prof)
    Pprof,
    /// gperftools' binary profile, with addresses only (.legacy)
    Legacy,
    /// Backtraces by frequency (.txt)
    Text,
    /// Folded stacks, for flame graph tools and speedscope (.folded)
    Folded,
    /// An interactive flame graph (.svg)
    Svg,
    /// One page with a timeline, a flame graph and tables (.html)
    Html,
    /// For the Firefox Profiler; gzipped if the output ends in .gz
    Firefox,
    /// For KCachegrind and callgrind_annotate (.callgrind, callgrind.out.*)
    Callgrind,
}

impl Format {
    /// The format that a file's name asks for, if its extension is known or it has none.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let (stem, extension) = name.trim_start_matches('.').rsplit_once('.').unwrap_or_default();
        Some(match extension {
            "" | "pb" | "pprof" | "prof" | "profile" | "proto" => Self::Pprof,
            // A name such as `flame.svg.gz` asks for something else.
            "gz" => return Self::of(Path::new(stem)).filter(|&inner| inner == Self::Pprof),
            "legacy" => Self::Legacy,
            "txt" | "text" => Self::Text,
            "folded" | "collapsed" => Self::Folded,
            "svg" => Self::Svg,
            "html" => Self::Html,
            "callgrind" => Self::Callgrind,
            _ if name.starts_with("callgrind.out") => Self::Callgrind,
            _ => return None,
        })
    }

    /// The format that `PROFTALLY_FORMAT` names. It may name one that only the other tools have.
    pub(crate) fn preferred() -> Option<Self> {
        Self::from_str(&format_from_environment()?, false).ok()
    }

    /// Whether it has room for several events.
    pub(crate) fn holds_all_events(self) -> bool {
        matches!(self, Self::Pprof | Self::Text | Self::Html)
    }

    /// How one period of `--every` can follow another in the same output.
    pub(crate) fn form(self) -> Form {
        match self {
            Self::Text => Form::Text,
            Self::Folded => Form::Lines,
            _ => Form::WholeFile,
        }
    }

    pub(crate) fn is_binary(self) -> bool {
        matches!(self, Self::Pprof | Self::Legacy)
    }
}

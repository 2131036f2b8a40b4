//! What one reading of a binary leaves for the next, where places come a few at a time.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::elf::{Binary, ElfFile, SortedSymbols};
use crate::{Warning, dwarf};

/// How long a memo outlasts the latest new place in its binary.
const LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The work that does not depend on the places. It keeps no file mapped.
#[derive(Default)]
pub(super) struct Memo {
    /// The path, build id and length of each file that it is of.
    files: Vec<(PathBuf, Vec<u8>, usize)>,
    last_used: Option<Instant>,
    pub(super) symbols: SymbolsMemo,
    pub(super) dwarf: dwarf::Memo,
}

#[derive(Default)]
pub(super) struct SymbolsMemo {
    pub(super) mini_debug_info: Option<Result<Option<ElfFile>, Warning>>,
    pub(super) sorted: Option<SortedSymbols>,
}

impl Memo {
    /// Starts afresh if the files have changed, as when a debug package was installed.
    pub(super) fn use_for(&mut self, binary: &Binary) {
        let identity =
            |file: &ElfFile| (file.path.clone(), file.build_id.clone(), file.bytes().len());
        let files: Vec<_> = binary.files().map(identity).collect();
        if files != self.files {
            *self = Self { files, ..Self::default() };
        }
        self.last_used = Some(Instant::now());
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.last_used.is_some_and(|time| time.elapsed() < LIFETIME)
    }
}

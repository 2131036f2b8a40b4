//! Stands in for the client in a build without the feature `debuginfod`.

use std::path::Path;

use crate::Warning;
use crate::elf::ElfFile;

/// It fetches nothing, and says so.
#[derive(Debug)]
pub struct Debuginfod;

impl Debuginfod {
    /// There is nothing to set up.
    pub fn from_environment(_on_download: fn(&str)) -> Self {
        Self
    }

    pub(crate) fn fetch(&self, _cache: &Path, _build_id: &[u8], _kind: &str) -> Option<ElfFile> {
        None
    }

    pub(crate) fn take_warnings(&self) -> Vec<Warning> {
        let cause = "this program was built without the feature `debuginfod`".to_owned();
        vec![Warning::NotFetched { what: "debug files".to_owned(), cause }]
    }
}

//! Sorts the symbols of large binaries on other threads, while their capture is still being read.

use std::thread::{self, JoinHandle};

use foldhash::HashMap;
use object::{Object, ObjectSection};

use super::memo::Memo;
use super::{ImageKey, binary};
use crate::elf::ElfFile;
use crate::{ImageId, Machine};

/// A smaller symbol table is sorted in a millisecond or two.
const LARGE_TABLE: u64 = 512 << 10;
/// Each takes memory until it is used.
const MOST_BINARIES: usize = 4;

#[derive(Default)]
pub(super) struct HeadStarts {
    /// `None` for an image that was looked at, and has none.
    by_image: HashMap<ImageKey, Option<JoinHandle<Memo>>>,
    under_way: usize,
}

impl HeadStarts {
    pub(super) fn start(&mut self, machine: &Machine, image: ImageId, key: ImageKey) {
        if self.under_way < MOST_BINARIES && !self.by_image.contains_key(&key) {
            let thread = start_if_large(machine, image);
            self.under_way += usize::from(thread.is_some());
            self.by_image.insert(key, thread);
        }
    }

    pub(super) fn take(&mut self, key: &ImageKey) -> Option<Memo> {
        let thread = self.by_image.get_mut(key)?.take()?;
        self.under_way -= 1;
        thread.join().ok()
    }
}

fn start_if_large(machine: &Machine, image: ImageId) -> Option<JoinHandle<Memo>> {
    let binary = machine.sources.open(image).ok()?;
    let tables = binary.files().filter_map(ElfFile::parse);
    let sizes = tables.filter_map(|file| Some(file.section_by_name(".symtab")?.size()));
    if sizes.max()? < LARGE_TABLE || thread::available_parallelism().ok()?.get() == 1 {
        return None;
    }
    thread::Builder::new().name("symbols".into()).spawn(move || binary::prepare(&binary)).ok()
}

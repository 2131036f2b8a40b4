//! The names of images, files and functions.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::text::{self, split_once};

/// The names of one sort. Position 0 is the unknown name, which is empty.
pub(super) struct Names {
    all: IndexSet<Box<[u8]>, RandomState>,
    by_number: HashMap<u64, u32>,
}

impl Default for Names {
    fn default() -> Self {
        Self { all: IndexSet::from_iter([Box::default()]), by_number: HashMap::default() }
    }
}

impl Names {
    /// The position of `NAME`, `(NUMBER) NAME` or `(NUMBER)`.
    pub(super) fn resolve(&mut self, text: &[u8]) -> Result<u32, &'static str> {
        let text = text.trim_ascii();
        let numbered = text.strip_prefix(b"(").and_then(|rest| split_once(rest, b')'));
        match numbered.and_then(|(digits, name)| Some((text::decimal(digits)?, name))) {
            None => Ok(self.intern(text)),
            Some((number, [])) => {
                self.by_number.get(&number).copied().ok_or("no earlier line gives this name")
            }
            Some((number, name)) => {
                let position = self.intern(name.trim_ascii_start());
                self.by_number.insert(number, position);
                Ok(position)
            }
        }
    }

    pub(super) fn get(&self, position: u32) -> &[u8] {
        &self.all[position as usize]
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &[u8]> {
        self.all.iter().map(|name| &**name)
    }

    fn intern(&mut self, name: &[u8]) -> u32 {
        if name == b"???" {
            return 0;
        }
        self.all.get_index_of(name).unwrap_or_else(|| self.all.insert_full(name.into()).0) as u32
    }
}

/// A function's name as callgrind extends it: `NAME'LEVEL'CALLER'CALLER`.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub name: &'a [u8],
    /// The function was running already when this call of it began.
    pub is_nested: bool,
    /// What `--separate-callers` adds.
    pub callers: &'a [u8],
}

impl<'a> Context<'a> {
    pub(super) fn plain(name: &'a [u8]) -> Self {
        Self { name, is_nested: false, callers: &[] }
    }

    pub(super) fn split(text: &'a [u8]) -> Self {
        // Rust's lifetimes have such a mark too, but never right after a name.
        let follows_name = |&at: &usize| at > 0 && !b" <&(".contains(&text[at - 1]);
        let Some(mark) = memchr::memchr_iter(b'\'', text).find(follows_name) else {
            return Self::plain(text);
        };
        let (name, rest) = (&text[..mark], &text[mark + 1..]);
        let (first, others) = split_once(rest, b'\'').unwrap_or((rest, &[]));
        let is_nested = text::decimal(first).is_some();
        Self { name, is_nested, callers: if is_nested { others } else { rest } }
    }
}

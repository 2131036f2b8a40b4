//! Several symbols at one address: spellings of one function, or functions that were merged.

use std::cmp::Reverse;

use crate::SourceFrame;
use crate::demangle::is_mangled;

pub(super) struct Alias {
    pub(super) frame: SourceFrame,
    pub(super) is_weak: bool,
    pub(super) is_local: bool,
    pub(super) is_versioned: bool,
    /// Its position in its symbol table.
    pub(super) index: u32,
}

impl Alias {
    /// The least is the name to show. This is perf's choice, so that the two can be compared.
    pub(super) fn rank(&self) -> impl Ord {
        let name = &self.frame.function;
        let binding = (self.is_weak, self.is_local);
        (binding, underscores(name), Reverse(name.len()), self.index, &self.frame.system_name)
    }

    /// C libraries give one function weak, versioned and internal names besides its own.
    fn may_be_spelling(&self) -> bool {
        let name = &self.frame.system_name;
        !is_mangled(name) && (self.is_weak || self.is_versioned || name.starts_with("__"))
    }
}

/// Whether these are more than one function in the source.
pub(super) fn are_merged(aliases: &[Alias]) -> bool {
    let spellings: Vec<_> = aliases.iter().filter(|alias| alias.may_be_spelling()).collect();
    let functions = aliases.iter().map(|alias| &alias.frame.function);
    let mut own =
        functions.filter(|name| spellings.iter().all(|alias| alias.frame.function != **name));
    own.next().is_some_and(|first| own.any(|other| other != first))
}

pub(super) fn underscores(name: &str) -> usize {
    name.bytes().take_while(|&byte| byte == b'_').count()
}

//! What naming gives.

use std::sync::Arc;

use crate::demangle;

/// How much to find out about a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The function that holds the code, from symbol tables alone.
    Functions,
    /// Also the file, the line and the inlined functions, from DWARF.
    Lines,
}

/// The source code at a place.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Named {
    /// The innermost inlined function first, and last the function that holds the code, whose
    /// name does not depend on the [`Detail`]. Empty for an unknown place.
    pub frames: Vec<SourceFrame>,
    /// Another function has the same address.
    pub has_aliases: bool,
}

impl Named {
    /// A function known only by its symbol.
    pub(crate) fn symbol(name: &[u8], has_aliases: bool) -> Self {
        Self { frames: vec![SourceFrame::mangled(&String::from_utf8_lossy(name))], has_aliases }
    }
}

/// A function, and the line in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFrame {
    /// The name for people.
    pub function: Arc<str>,
    /// The name as the linker has it.
    pub system_name: Arc<str>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The line, from 1.
    pub line: Option<u32>,
}

impl SourceFrame {
    pub(crate) fn mangled(name: &str) -> Self {
        Self { function: demangle(name).into(), system_name: name.into(), file: None, line: None }
    }

    pub(crate) fn verbatim(name: &str) -> Self {
        let name = Arc::<str>::from(name);
        Self { function: name.clone(), system_name: name, file: None, line: None }
    }
}

/// The answer for some places in one image.
#[derive(Debug, Default)]
pub(crate) struct Naming {
    /// One for each offset asked about; empty if the image gives no names at all.
    pub(crate) names: Vec<Named>,
    /// Why an address may have no name, and what would help.
    pub(crate) why_unknown: String,
    pub(crate) warnings: Vec<String>,
}

impl Naming {
    pub(crate) fn unknown(why: impl Into<String>) -> Self {
        Self { why_unknown: why.into(), ..Self::default() }
    }
}

//! What naming gives.

use std::sync::Arc;

use crate::{Unnamed, Warning};

/// How much to find out about a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    pub frames: Arc<[SourceFrame]>,
    /// Another function has the same address, as when the linker merged identical ones.
    pub has_aliases: bool,
    /// The file offset at which the function that holds the code starts. The unwind tables tell it
    /// for a function that has no name.
    pub function_start: Option<u64>,
}

impl Named {
    pub(crate) fn function(frame: SourceFrame, has_aliases: bool) -> Self {
        Self { frames: Arc::new([frame]), has_aliases, function_start: None }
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
    pub(crate) fn new(function: &str, system_name: &str) -> Self {
        let system_name = Arc::<str>::from(system_name);
        let function =
            if function == &*system_name { system_name.clone() } else { function.into() };
        Self { function, system_name, file: None, line: None }
    }
}

/// The answer for some places in one image.
#[derive(Debug)]
pub(crate) struct Naming {
    /// One for each offset asked about; empty if the image gives no names at all.
    pub(crate) names: Vec<Named>,
    /// Why an address may have no name.
    pub(crate) why_unnamed: Unnamed,
    pub(crate) warnings: Vec<Warning>,
}

impl From<Unnamed> for Naming {
    fn from(why_unnamed: Unnamed) -> Self {
        let warnings = why_unnamed.warning().into_iter().collect();
        Self { names: Vec::new(), why_unnamed, warnings }
    }
}

//! What went wrong with stacks and names on the way to a snapshot. These are facts, not advice.

use crate::SymbolWarning;

/// What went wrong on the way to a snapshot.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Trouble with symbols, however few addresses it concerns. Each comes with one snapshot.
    pub symbols: Vec<SymbolWarning>,
    /// The stacks that end before their outermost frame.
    pub cut_stacks: CutStacks,
}

/// How many stacks end before their outermost frame, by cause.
#[derive(Clone, Copy, Debug, Default)]
pub struct CutStacks {
    /// The number of stack dumps, cut or not.
    pub all: u64,
    /// Those whose stack is deeper than the dump.
    pub too_short: u64,
    /// Those that the kernel stopped copying at a page that was not in memory.
    pub absent_page: u64,
    /// Those that reach a frame with no known way out.
    pub no_unwind_info: u64,
    /// Those of a processor that cannot be unwound.
    pub other_arch: u64,
    /// Those with more frames than were asked for.
    pub too_deep: u64,
    /// The stacks that came cut from the capture or the recorder. They are no dumps.
    pub when_recorded: u64,
    /// The number of measures, with a dump or without.
    pub measures: u64,
}

impl Findings {
    /// A line for each finding, for a caller that has no advice to add.
    pub fn descriptions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let stacks = &self.cut_stacks;
        for (count, why) in [
            (stacks.when_recorded, "when they were recorded"),
            (stacks.too_short, "by the end of the stack dump"),
            (stacks.absent_page, "by a page of the stack that was not in memory"),
            (stacks.no_unwind_info, "by code that has no unwind tables here"),
            (stacks.other_arch, "because only x86-64 and aarch64 dumps can be unwound"),
            (stacks.too_deep, "by the limit on their depth"),
        ] {
            if count > 0 {
                lines.push(format!("stacks that were cut short {why}: {count}"));
            }
        }
        lines.extend(self.symbols.iter().map(ToString::to_string));
        lines
    }
}

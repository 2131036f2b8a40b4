//! Gives a stack's interpreted frames their names.

use std::sync::Arc;

use proftally_capture::{Anchor, InterpretedLine, InterpretedStack};
use proftally_preload::interpreters::LANGUAGES;
use proftally_preload::layout::{self, Entry, Id, SourceLine, UnknownInterpreter};

use super::Replay;

impl Replay<'_> {
    /// The interpreted frames of a stack, for a chain that has `extra` addresses before the stack's.
    pub(crate) fn interpreted(
        &mut self,
        stack: &Entry<layout::Stack>,
        extra: usize,
    ) -> Option<InterpretedStack> {
        let (_, pairs) = stack.frames();
        let &[_, innermost] = pairs.first()?;
        let language = LANGUAGES.get(self.get::<SourceLine>(Id(innermost))?.language as usize)?;
        let mut frames = Vec::with_capacity(pairs.len());
        for &[host, place] in pairs {
            let entry = self.get::<SourceLine>(Id(place))?;
            let line = self.sent.lines.entry(entry.id()).or_insert_with(|| {
                Arc::new(InterpretedLine {
                    function: entry.bytes(SourceLine::FUNCTION).into(),
                    file: entry.bytes(SourceLine::FILE).into(),
                    line: entry.line as u32,
                })
            });
            frames.push((line.clone(), Anchor::Frame((host as usize).saturating_add(extra))));
        }
        Some(InterpretedStack {
            image: language.image,
            is_interpreter: language.is_interpreter,
            keeps_innermost: true,
            frames,
            // The recorders count cut stacks and name threads themselves.
            is_cut: false,
            thread_name: None,
        })
    }

    pub(super) fn warn_of_unknown_interpreter(&mut self) {
        for unknown in self.program.entries::<UnknownInterpreter>() {
            if let Some(language) = LANGUAGES.get(unknown.language as usize) {
                self.warn(language.unknown_version.into());
            }
        }
    }
}

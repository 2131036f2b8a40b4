//! Gives a Go program the names and lines that its symbols and its DWARF lack.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::GoTable;
use super::source::Source;
use crate::elf::Binary;
use crate::named::Naming;
use crate::{Detail, Named, SourceFrame, Warning};

/// `naming` has what is already known of each of the file `offsets`.
pub(crate) fn complete_names(
    binary: &Binary,
    offsets: &[u64],
    detail: Detail,
    naming: &mut Naming,
) {
    let table = LazyCell::new(|| GoTable::of(&binary.main));
    let funcdata = LazyCell::new(|| table.as_ref().and_then(|table| table.funcdata(binary)));
    let mut texts = Texts::default();
    let mut lacks_calls = false;
    for (&offset, named) in offsets.iter().zip(&mut naming.names) {
        let holder = named.frames.last();
        if holder.is_some_and(|frame| detail == Detail::Functions || frame.file.is_some()) {
            continue;
        }
        let Some(table) = &*table else { return };
        let Some(address) = binary.segments.address_of(offset) else { continue };
        let function = table.function(address).filter(|function| !function.is_padding(address));
        let Some(function) = function else { continue };
        if holder.is_none() {
            let Some(name) = function.name() else { continue };
            let frame = texts.frame(&Source { function: name, file: None, line: None });
            *named = Named::function(frame, false);
            named.function_start = binary.segments.offset_of(function.addresses.start);
        }
        if detail == Detail::Functions {
            continue;
        }
        let Some(sources) = function.sources(funcdata.unwrap_or_default(), address) else {
            lacks_calls = true;
            continue;
        };
        let mut frames: Vec<_> = sources.iter().map(|source| texts.frame(source)).collect();
        // Asking for lines changes no function's name, and a symbol may be spelled otherwise.
        if let (Some(outermost), Some(holder)) = (frames.last_mut(), named.frames.last()) {
            outermost.function = holder.function.clone();
            outermost.system_name = holder.system_name.clone();
        }
        named.frames = frames.into();
    }
    if lacks_calls {
        let cause = "Go's table of inlined calls is not understood".into();
        naming.warnings.push(Warning::DamagedDwarf { path: binary.recorded_path.clone(), cause });
    }
}

/// Each name and path, kept once.
#[derive(Default)]
struct Texts(HashMap<Box<[u8]>, Arc<str>>);

impl Texts {
    fn frame(&mut self, source: &Source<'_>) -> SourceFrame {
        let function = self.intern(source.function);
        let file = source.file.map(|file| self.intern(file));
        SourceFrame { system_name: function.clone(), function, file, line: source.line }
    }

    fn intern(&mut self, bytes: &[u8]) -> Arc<str> {
        if let Some(text) = self.0.get(bytes) {
            return text.clone();
        }
        let text = Arc::<str>::from(String::from_utf8_lossy(bytes));
        self.0.insert(bytes.into(), text.clone());
        text
    }
}

//! The profiles of gperftools and its relatives: stacks of addresses, then the process's maps.

pub(super) mod contention;
pub(super) mod cpu;
pub(super) mod heap;
mod maps;

use foldhash::HashSet;

use super::MAX_DEPTH;
use crate::input::Input;
use crate::text::{self, quoted};
use crate::{Chain, Damage, Error, Kind, Measure, Needs, Sink, Stack, Symbols};

/// Reads the rest of a text profile, and sends its maps.
///
/// `on_line` gets each line before the maps that is not blank or a comment, and returns `None` for
/// one that makes no sense. The result tells whether there were maps, or where the damage is.
fn read_body(
    input: &mut Input<'_>,
    names: &mut GoNames,
    sink: &mut dyn Sink,
    mut on_line: impl FnMut(&[u8]) -> Option<()>,
) -> Result<Result<bool, Damage>, Error> {
    loop {
        let offset = input.offset();
        let Some(line) = input.line()? else { return Ok(Ok(false)) };
        match line.trim_ascii() {
            [] => {}
            b"MAPPED_LIBRARIES:" | b"--- Memory map: ---" => break,
            _ if !line.ends_with(b"\n") => {
                return Ok(Err(Damage::new(offset, "the last line is cut short")));
            }
            [b'#', comment @ ..] => names.add(comment, sink).unwrap_or_default(),
            content if on_line(content).is_some() => {}
            _ => return Ok(Err(Damage::new(offset, format!("cannot read {}", quoted(line))))),
        }
    }
    Ok(maps::read(input, sink)?.map_or(Ok(true), Err))
}

/// The addresses that Go's runtime names in comments, in place of giving maps.
#[derive(Default)]
struct GoNames(HashSet<u64>);

impl GoNames {
    /// `0xCALL NAME+0xOFFSET FILE:LINE`
    fn add(&mut self, comment: &[u8], sink: &mut dyn Sink) -> Option<()> {
        let mut cells = comment.split(|&byte| byte == b'\t').filter(|cell| !cell.is_empty());
        let returns_to = text::hex(cells.next()?)?.checked_add(1)?;
        let name = cells.next()?;
        let name = &name[..memchr::memrchr(b'+', name)?];
        let range = returns_to..returns_to.checked_add(1)?;
        if self.0.insert(returns_to) {
            sink.symbols(&Symbols::Range { pid: None, range, name });
        }
        Some(())
    }

    /// The frames that Go leaves unnamed are its allocator's and scheduler's, and never a site.
    fn drop_runtime(&self, stack: &mut Vec<u64>) {
        stack.retain(|address| self.0.is_empty() || self.0.contains(address));
    }
}

/// The addresses after a line's `@`.
fn addresses(text: &[u8]) -> Option<Vec<u64>> {
    let addresses: Vec<_> = text::words(text).map(text::hex).collect::<Option<_>>()?;
    (addresses.len() <= MAX_DEPTH).then_some(addresses)
}

/// Sends a measure of `kind` with as much of its stack as is needed.
fn send(kind: Kind, measure: Measure<'_>, stack: &[u64], needs: &Needs, sink: &mut dyn Sink) {
    if !needs.kinds.contains(&kind) {
        return;
    }
    let is_sample = kind == Kind::Samples;
    let user = if needs.stacks { stack } else { &stack[..stack.len().min(is_sample.into())] };
    let chain = Chain { user, starts_at_return: !is_sample, ..Chain::default() };
    let stack = if user.is_empty() { Stack::None } else { Stack::Chain(chain) };
    sink.measure(&Measure { stack, ..measure });
}

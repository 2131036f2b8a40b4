//! The format of callgrind and cachegrind, which Xdebug, pyprof2calltree and we write too.
//!
//! It has each function's own cost and the cost of each call, but no stacks. A measure gets callers
//! only where the file leaves no doubt of them: see [`graph`] and [`stacks`].

mod costs;
mod graph;
mod names;
mod parser;
mod send;
mod stacks;

use parser::Parser;

use crate::input::Input;
use crate::text::{self, quoted, split_once};
use crate::{Damage, Error, Needs, Outcome, Sink};

const FIRST_KEYS: [&[u8]; 9] =
    [b"version", b"creator", b"pid", b"cmd", b"part", b"desc", b"positions", b"event", b"events"];

pub(super) fn recognizes(head: &[u8]) -> bool {
    let is_content = |line: &&[u8]| !matches!(line.trim_ascii(), [] | [b'#', ..]);
    let first = text::lines(head).find(is_content).and_then(|line| split_once(line, b':'));
    head.starts_with(b"# callgrind format")
        || first.is_some_and(|(key, _)| FIRST_KEYS.contains(&key))
            && text::lines(head).any(|line| line.starts_with(b"events:"))
            && text::lines(head).any(|line| line.starts_with(b"fn="))
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let mut parser = Parser::new(!needs.omits_lines);
    let mut outcome = Outcome::default();
    loop {
        let offset = input.offset();
        let Some(line) = input.line()? else { break };
        if !line.ends_with(b"\n") && !parser.is_end_marker(line) {
            if parser.lacks_end_marker() {
                outcome.damage = Some(Damage::new(offset, "the last line is cut short"));
                break;
            }
            let warning = "the last line has no line end; if the file was cut, so was its cost";
            outcome.warnings.push(warning.into());
        }
        if let Err(fault) = parser.add_line(line) {
            outcome.damage = Some(Damage::new(offset, format!("{fault}: {}", quoted(line))));
            break;
        }
    }
    if outcome.damage.is_none() && parser.lacks_end_marker() {
        outcome.damage = Some(Damage::new(input.offset(), "the file ends before its totals"));
    }
    send::all(&parser.finish(), input.offset(), needs, &mut outcome, sink)?;
    Ok(outcome)
}

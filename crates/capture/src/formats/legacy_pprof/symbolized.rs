//! What `google-pprof --raw` and `jeprof --raw` write: a table of names, and then a CPU, heap or
//! contention profile.

use memchr::memmem;

use super::stacks::Function;
use super::{Stacks, contention, cpu, heap};
use crate::input::{HEAD_LENGTH, Input};
use crate::{Error, Needs, Outcome, Sink, text};

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    text::lines(head).next().is_some_and(|line| line.trim_ascii() == b"--- symbol")
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let no_profile = || Error::Invalid("no profile of a known format follows its names".into());
    let mut stacks = Stacks::default();
    loop {
        let line = input.line()?.ok_or_else(no_profile)?.trim_ascii();
        if line == b"---" {
            break;
        }
        let digits = text::words(line).next().filter(|word| word.starts_with(b"0x"));
        if let Some((digits, address)) = digits.and_then(|it| Some((it, text::hex(it)?))) {
            stacks.name(address, functions(line[digits.len()..].trim_ascii()));
        }
    }
    // The title of a contention profile is part of that profile.
    let title = text::lines(input.peek(HEAD_LENGTH)?).next().unwrap_or_default();
    if matches!(title.trim_ascii(), b"--- profile" | b"--- heap" | b"--- growth") {
        let length = title.len();
        input.advance(length);
    }
    let start = input.offset();
    let head = input.peek(HEAD_LENGTH)?;
    if cpu::recognizes(head) {
        return cpu::read_with(Some(stacks), input, needs, sink);
    }
    let mut outcome = if heap::recognizes(head) {
        heap::read_with(stacks, input, needs, sink)?
    } else if contention::recognizes(head) {
        contention::read_with(stacks, input, needs, sink)?
    } else {
        return Err(no_profile());
    };
    if let Some(damage) = &mut outcome.damage {
        damage.offset += start;
    }
    Ok(outcome)
}

/// `OUTER--INLINED--INNERMOST`
fn functions(names: &[u8]) -> Vec<Function> {
    let separators = memmem::find_iter(names, b"--");
    let separators = separators.filter(|&at| !names[..at].ends_with(b"operator"));
    let mut functions = Vec::new();
    let mut start = 0;
    for end in separators.chain([names.len()]) {
        let name = without_address(&names[start..end]);
        if !matches!(name, b"" | b"??") {
            functions.push(Function::at(name, &[]));
        }
        start = end + 2;
    }
    functions.reverse();
    functions
}

/// pprof tells namesakes apart as `NAME<ADDRESS>`, with 8 or 16 digits, and shows only the name.
fn without_address(name: &[u8]) -> &[u8] {
    let Some(open) = memchr::memrchr(b'<', name) else { return name };
    match name[open + 1..].strip_suffix(b">") {
        Some(digits @ [b'0', ..])
            if matches!(digits.len(), 8 | 16) && text::hex(digits).is_some() =>
        {
            &name[..open]
        }
        _ => name,
    }
}

//! The `/threadz` page of Google's servers: a title and a stack for each thread.

use memchr::memmem;

use super::stacks::Addresses;
use super::{Stacks, first_line, read_body};
use crate::formats::{MAX_DEPTH, outcome};
use crate::input::Input;
use crate::{Error, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit, text};

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    let first = first_line(head);
    first.starts_with(b"--- threadz ") || is_thread_title(first)
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let mut series = Series::new("thread", Kind::Samples, Unit::Count);
    series.has_stacks = true;
    sink.series(SeriesId(0), &series);

    // Each stack, with the number of threads that have it.
    let mut threads: Vec<(Vec<u64>, u64)> = Vec::new();
    let mut stacks = Stacks::default();
    stacks.addresses = Addresses::InstructionFirst;
    let end = read_body(&mut input, &mut stacks, sink, |line, _| {
        if is_thread_title(line) {
            threads.push((Vec::new(), 1));
        } else if memmem::find(line, b"same as previous thread").is_some() {
            threads.pop()?;
            threads.last_mut()?.1 += 1;
        } else if let Some((stack, _)) = threads.last_mut() {
            let words = text::words(line).filter(|word| word.starts_with(b"0x"));
            stack.extend(
                words.filter_map(|word| text::hex(word.strip_suffix(b":").unwrap_or(word))),
            );
            return (stack.len() <= MAX_DEPTH).then_some(());
        }
        Some(())
    })?;
    for (mut addresses, count) in threads {
        // The signal handler that takes the stack stores the interrupted address too.
        if matches!(addresses[..], [leaf, caller, ..] if leaf == caller) {
            addresses.remove(1);
        }
        let stack = stacks.add(addresses);
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, count);
        stacks.send(Kind::Samples, measure, stack, needs, sink)?;
    }
    Ok(Outcome { damage: end.damage(), ..outcome("threadz page", Kind::Samples) })
}

/// `--- Thread HANDLE (name: NAME/TID) stack: ---`
fn is_thread_title(line: &[u8]) -> bool {
    line.starts_with(b"--- Thread ") && line.ends_with(b"stack: ---")
}

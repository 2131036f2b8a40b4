//! Go's text profiles that count stacks, such as `goroutine?debug=1`: `COUNT @ ADDRESS...`.

use super::{End, Stacks, first_line, read_body};
use crate::formats::outcome;
use crate::input::Input;
use crate::text::{self, split_once};
use crate::{Damage, Error, Kind, Measure, Needs, Outcome, Owner, Series, SeriesId, Sink, Unit};

pub(in crate::formats) fn recognizes(head: &[u8]) -> bool {
    parse_header(first_line(head)).is_some()
}

pub(in crate::formats) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    let (name, total) = loop {
        if let Some(header) = parse_header(input.line()?.ok_or(Error::UnknownFormat)?) {
            break header;
        }
    };
    let mut series = Series::new(name, Kind::Samples, Unit::Count);
    series.has_stacks = true;
    sink.series(SeriesId(0), &series);

    let (mut stacks, mut counts) = (Stacks::default(), Vec::new());
    let end = read_body(&mut input, &mut stacks, sink, |line, stacks| {
        let (count, addresses) = split_once(line, b'@')?;
        let count = text::decimal(count.trim_ascii())?;
        counts.push((stacks.parse(addresses)?, count));
        Some(())
    })?;
    let sum = counts.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
    let mut outcome = outcome("Go text profile", Kind::Samples);
    outcome.damage = match end {
        End::File if sum < total => {
            Some(Damage::new(input.offset(), "the profile ends before its last stack"))
        }
        end => end.damage(),
    };
    for (stack, count) in counts {
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, count);
        stacks.send(Kind::Samples, measure, stack, needs, sink)?;
    }
    Ok(outcome)
}

/// `NAME profile: total COUNT`
fn parse_header(line: &[u8]) -> Option<(String, u64)> {
    match text::words(line).take(5).collect::<Vec<_>>()[..] {
        [name, b"profile:", b"total", total] => {
            Some((String::from_utf8_lossy(name).into_owned(), text::decimal(total)?))
        }
        _ => None,
    }
}

//! Folded stacks: `outer;middle;inner COUNT`, a line each.
//!
//! The format has no signature, so everything that could be something else is refused.

mod batch;
mod counts;
mod frames;

use batch::{Batch, FrameIds};
use counts::{SCALE_WINDOW, SCALES, choose_decimals, parse};
use frames::Frames;

use super::{HEAD_LENGTH, MAX_DEPTH, outcome};
use crate::input::Input;
use crate::overlap::overlap;
use crate::text::{self, invalid, quoted};
use crate::{Damage, Error, Kind, Needs, Outcome, Series, SeriesId, Sink, Unit};

const MAX_TITLE_LINES: usize = 5;
/// How tracing-flame starts a stack. The names of its spans can be whole phrases.
const SPAN_ROOTS: [&[u8]; 3] = [b"all; ", b"all-threads; ", b"ThreadId("];

/// Nearly every line must be a stack, and some stack must look like one: a list of words and
/// numbers is not a profile.
pub(super) fn recognizes(head: &[u8]) -> bool {
    let lines: Vec<_> = text::lines(head).filter(|line| !is_blank_or_comment(line)).collect();
    let (title, body) = lines.split_at(lines.iter().take_while(|line| is_title(line)).count());
    let stacks: Vec<_> = body.iter().filter_map(|line| Some(split(line)?.0)).collect();
    let others = body.iter().filter(|line| line.ends_with(b"\n") && split(line).is_none());
    let is_one_long_stack = body.len() == 1 && head.len() >= HEAD_LENGTH && has_caller(body[0]);
    title.len() <= MAX_TITLE_LINES
        && (is_one_long_stack || body.first().is_some_and(|line| split(line).is_some()))
        && others.count() <= stacks.len().div_ceil(10)
        && (is_one_long_stack || stacks.into_iter().any(|it| has_caller(it) || is_symbol(it)))
}

/// Whether every line ends in a count and some have callers. Such a file is no other format's,
/// whatever its frames are called.
pub(super) fn is_certain(head: &[u8]) -> bool {
    let lines = || text::lines(head).filter(|line| !is_blank_or_comment(line));
    let whole = || lines().filter(|line| line.ends_with(b"\n"));
    whole().all(|line| split(line).is_some())
        && whole().any(|line| line.contains(&b';'))
        && recognizes(head)
}

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    check_ambiguity(input.peek(HEAD_LENGTH)?)?;
    let window = input.peek(SCALE_WINDOW)?;
    let decimals = choose_decimals(&window[..window.len().min(SCALE_WINDOW)])?;
    let (event, parts) = SCALES[decimals as usize / 3];
    let mut series = Series::new(event, Kind::Samples, Unit::Count);
    series.has_stacks = true;
    sink.series(SeriesId(0), &series);
    let mut outcome = outcome("folded stacks", Kind::Samples);
    if !needs.kinds.contains(&Kind::Samples) {
        return Ok(outcome);
    }
    if decimals > 0 {
        outcome.warnings.push(format!("the counts have fractions, so they are given in {parts}"));
    }
    let mut lines = Lines { input, decimals, number: 0, is_past_title: false, outcome };
    let (mut ids, mut rounded) = (FrameIds::default(), 0);
    overlap(
        |batch| lines.fill(batch),
        |batch| ids.assign(batch),
        |batch: &Batch| batch.send(sink, &mut rounded),
    )?;
    let mut outcome = lines.outcome;
    // The lines after the one at which the sink had enough were only read ahead.
    outcome.damage.take_if(|_| sink.is_done());
    if rounded > 0 {
        outcome.warnings.push(format!("{rounded} count(s) are rounded to {parts}"));
    }
    Ok(outcome)
}

struct Lines<'a> {
    input: Input<'a>,
    decimals: u32,
    /// That of the latest line.
    number: u64,
    is_past_title: bool,
    outcome: Outcome,
}

impl Lines<'_> {
    /// Puts the next stacks into `batch`, and returns whether more may follow.
    fn fill(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !batch.is_full() {
            self.number += 1;
            let (number, offset) = (self.number, self.input.offset());
            let Some(line) = self.input.line()? else { return Ok(false) };
            if is_blank_or_comment(line) {
                continue;
            }
            self.is_past_title = self.is_past_title || !is_title(line);
            if !self.is_past_title {
                let warning = format!("line {number} is taken for a title: {}", quoted(line));
                self.outcome.warnings.push(warning);
                continue;
            }
            let is_whole = line.ends_with(b"\n");
            let (stack, count) = match parse(line, self.decimals) {
                Ok(parsed) => parsed,
                Err(cause) if is_whole => return Err(invalid(number, cause)),
                Err(_) => {
                    self.outcome.damage = Some(Damage::new(offset, "the last line is cut short"));
                    return Ok(false);
                }
            };
            if !is_whole {
                let warning =
                    "the last line has no line end; if the file was cut, so was its count";
                self.outcome.warnings.push(warning.into());
            }
            if stack.len() > MAX_DEPTH && frames::names(stack).count() > MAX_DEPTH {
                return Err(invalid(number, "too many frames"));
            }
            batch.push(stack, count);
        }
        Ok(true)
    }
}

fn is_blank_or_comment(line: &[u8]) -> bool {
    // Some languages start a function's name with `#`.
    match line.trim_ascii() {
        [] | [b'#', b' ', ..] => true,
        [b'#', ..] => split(line).is_none_or(|(stack, _)| !has_caller(stack)),
        _ => false,
    }
}

fn is_title(line: &[u8]) -> bool {
    !line.contains(&b';') && split(line).is_none()
}

/// Whether the two innermost frames look like functions. Tables leave cells empty, and prose and
/// source code put a blank after a semicolon and between their words.
fn has_caller(stack: &[u8]) -> bool {
    let mut frames = Frames::of(stack);
    let (Some(callee), Some(caller)) = (frames.next(), frames.next()) else { return false };
    let is_of_spans = SPAN_ROOTS.iter().any(|root| stack.starts_with(root));
    let is_spaced = !is_of_spans && (callee.starts_with(b" ") || caller.starts_with(b" "));
    [callee, caller].map(<[u8]>::trim_ascii).into_iter().all(|name| {
        let is_one_name = !name.contains(&b' ') || has_path(name) || name.ends_with(b")");
        name.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
            && !name.ends_with(b",")
            && (is_one_name || !is_spaced)
    })
}

/// A name that only a profile would have, for one whose stacks are a single frame each.
fn is_symbol(name: &[u8]) -> bool {
    let is_code = name.starts_with(b"__") || has_path(name);
    let is_one_name = !name.contains(&b' ') || name.starts_with(b"<");
    matches!(name, b"main" | b"[unknown]") || is_code && is_one_name
}

fn has_path(name: &[u8]) -> bool {
    memchr::memmem::find(name, b"::").is_some()
}

/// The stack, and the last word if that looks like a number.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let line = line.trim_ascii_end();
    let blank = memchr::memrchr2(b' ', b'\t', line)?;
    let (stack, count) = (line[..blank].trim_ascii(), &line[blank + 1..]);
    let is_number = count.iter().all(|byte| byte.is_ascii_digit() || b"-.,".contains(byte));
    let is_plain = memchr::memchr3(b'\t', b'\r', 0, stack).is_none();
    (is_number && count.last()?.is_ascii_digit() && is_plain).then_some((stack, count))
}

/// Refuses the two kinds of line that would parse, but into a wrong number.
fn check_ambiguity(head: &[u8]) -> Result<(), Error> {
    let numbered = (1..).zip(text::lines(head)).filter(|(_, line)| !is_blank_or_comment(line));
    let stacks: Vec<_> =
        numbered.filter_map(|(number, line)| Some((number, line, split(line)?.0))).collect();
    let [(number, line, first), rest @ ..] = stacks.as_slice() else { return Ok(()) };
    let is_prose = first.contains(&b' ') && !first.iter().any(|byte| b";([<_`".contains(byte));
    if is_prose && !rest.iter().any(|(_, _, stack)| stack.starts_with(first)) {
        let cause = "could be a title or a stack; start a title with `# `, or move a stack down";
        return Err(invalid(*number, format!("{} {cause}", quoted(line))));
    }
    let mut whole = stacks.iter().filter(|(_, line, _)| line.ends_with(b"\n")).peekable();
    if whole.peek().is_some() && whole.all(|(_, _, stack)| split(stack).is_some()) {
        let cause = "every line has two counts; give the two profiles as separate files";
        return Err(invalid(*number, cause));
    }
    Ok(())
}

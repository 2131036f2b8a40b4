//! Folded stacks: `outer;middle;inner COUNT`, a line each.
//!
//! The format has no signature, so everything that could be something else is refused.

mod counts;

use counts::{SCALE_WINDOW, SCALES, choose_decimals, parse};
use foldhash::HashMap;

use super::{HEAD_LENGTH, MAX_DEPTH, outcome};
use crate::input::Input;
use crate::text::{self, invalid, quoted};
use crate::{
    Damage, Error, Frame, FrameId, Kind, Line, Measure, Needs, Outcome, Owner, Series, SeriesId,
    Sink, Stack, Unit,
};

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
    let mut rounded = 0;
    let mut stacks = Stacks::default();
    let mut is_past_title = false;
    for number in 1.. {
        if sink.is_done() {
            break;
        }
        let offset = input.offset();
        let Some(line) = input.line()? else { break };
        if is_blank_or_comment(line) {
            continue;
        }
        is_past_title = is_past_title || !is_title(line);
        if !is_past_title {
            outcome.warnings.push(format!("line {number} is taken for a title: {}", quoted(line)));
            continue;
        }
        let is_whole = line.ends_with(b"\n");
        let (stack, count) = match parse(line, decimals) {
            Ok(parsed) => parsed,
            Err(cause) if is_whole => return Err(invalid(number, cause)),
            Err(_) => {
                outcome.damage = Some(Damage::new(offset, "the last line is cut short"));
                break;
            }
        };
        if !is_whole {
            let warning = "the last line has no line end; if the file was cut, so was its count";
            outcome.warnings.push(warning.into());
        }
        let stack = stacks.frames(stack, sink).ok_or_else(|| invalid(number, "too many frames"))?;
        rounded += u64::from(count.is_rounded);
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count.value, count.value);
        sink.measure(&Measure { stack: Stack::Frames(stack), ..measure });
    }
    if rounded > 0 {
        outcome.warnings.push(format!("{rounded} count(s) are rounded to {parts}"));
    }
    Ok(outcome)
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

/// The frames of a stack, innermost first. The semicolon of a type such as `[u8; 32]` divides none.
struct Frames<'a> {
    rest: Option<&'a [u8]>,
    /// The offset of the stack's first `[`.
    first_bracket: usize,
}

impl<'a> Frames<'a> {
    fn of(stack: &'a [u8]) -> Self {
        Self { rest: Some(stack), first_bracket: memchr::memchr(b'[', stack).unwrap_or(usize::MAX) }
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest?;
        let mut end = rest.len();
        while let Some(semicolon) = memchr::memrchr(b';', &rest[..end]) {
            let after = &rest[semicolon + 1..end];
            let is_in_brackets = self.first_bracket < semicolon
                && memchr::memchr2(b'[', b']', after).is_some_and(|at| after[at] == b']');
            if !is_in_brackets {
                self.rest = Some(&rest[..semicolon]);
                return Some(&rest[semicolon + 1..]);
            }
            end = semicolon;
        }
        self.rest.take()
    }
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

#[derive(Default)]
struct Stacks {
    frames: HashMap<Box<[u8]>, FrameId>,
    scratch: Vec<FrameId>,
}

impl Stacks {
    fn frames(&mut self, stack: &[u8], sink: &mut dyn Sink) -> Option<&[FrameId]> {
        self.scratch.clear();
        for name in Frames::of(stack).map(<[u8]>::trim_ascii) {
            if !name.is_empty() {
                let frame = self.frame(name, sink);
                self.scratch.push(frame);
            }
        }
        (self.scratch.len() <= MAX_DEPTH).then_some(&self.scratch)
    }

    fn frame(&mut self, name: &[u8], sink: &mut dyn Sink) -> FrameId {
        if let Some(&id) = self.frames.get(name) {
            return id;
        }
        let id = FrameId(self.frames.len() as u32);
        let lines = [Line { function: name, ..Line::default() }];
        let lines = if name == b"[unknown]" { &[] } else { &lines[..] };
        sink.define_frame(id, &Frame { lines, is_final: true, ..Frame::default() });
        self.frames.insert(name.into(), id);
        id
    }
}

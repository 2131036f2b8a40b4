//! Folded stacks: `outer;middle;inner COUNT`, a line each.
//!
//! The format has no signature, so everything that could be something else is refused.

use foldhash::HashMap;

use super::{HEAD_LENGTH, MAX_DEPTH, outcome};
use crate::input::Input;
use crate::text::{self, invalid, quoted};
use crate::{
    Damage, Error, Frame, FrameId, Kind, Line, Measure, Needs, Outcome, Owner, Series, SeriesId,
    Sink, Stack, Unit,
};

const MAX_TITLE_LINES: usize = 5;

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

pub(super) fn read(
    input: &mut Input<'_>,
    needs: &Needs,
    sink: &mut dyn Sink,
) -> Result<Outcome, Error> {
    let mut input = text::open(input)?;
    check_ambiguity(input.peek(HEAD_LENGTH)?)?;
    let mut series = Series::new("samples", Kind::Samples, Unit::Count);
    series.has_stacks = true;
    sink.series(SeriesId(0), &series);
    let mut outcome = outcome("folded stacks", Kind::Samples);
    if !needs.kinds.contains(&Kind::Samples) {
        return Ok(outcome);
    }
    let mut stacks = Stacks::default();
    let mut is_past_title = false;
    for number in 1.. {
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
        let (stack, count) = match parse(line) {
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
        let measure = Measure::new(SeriesId(0), Owner::Unknown, count, count);
        sink.measure(&Measure { stack: Stack::Frames(stack), ..measure });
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

/// Prose and source code put a blank after a semicolon, and tables leave cells empty.
fn has_caller(stack: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.first().is_some_and(|first| !first.is_ascii_whitespace())
            && name.iter().any(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii())
            && !name.ends_with(b",")
    };
    stack.contains(&b';') && stack.rsplit(|&byte| byte == b';').take(2).all(is_name)
}

/// A name that only a profile would have, for one whose stacks are a single frame each.
fn is_symbol(name: &[u8]) -> bool {
    let is_code = name.starts_with(b"__") || memchr::memmem::find(name, b"::").is_some();
    matches!(name, b"main" | b"[unknown]") || is_code && !name.contains(&b' ')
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

fn parse(line: &[u8]) -> Result<(&[u8], u64), String> {
    let (stack, count) =
        split(line).ok_or_else(|| format!("{} is not a stack and a count", quoted(line)))?;
    // Three zeros after a point may be thousands.
    let whole = count.strip_suffix(b".0").or(count.strip_suffix(b".00")).unwrap_or(count);
    let count = text::decimal(whole)
        .ok_or_else(|| format!("the count {} is not a plain whole number", quoted(count)))?;
    Ok((stack, count))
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
        let mut end = stack.len();
        for start in memchr::memrchr_iter(b';', stack).map(|at| at + 1).chain([0]) {
            let name = stack[start..end].trim_ascii();
            end = start.saturating_sub(1);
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

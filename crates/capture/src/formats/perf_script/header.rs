//! The line that starts a sample.
//!
//! `perf script -F` chooses its fields, but their order is fixed:
//! `COMM PID/TID [CPU] MISC DATE TIME: PERIOD EVENT: DETAILS ADDRESS SYMBOL (DSO)`.
//! Where bare numbers could be several things, the widths that perf pads them to tell.

use std::iter;

use crate::text::{self, split_once};

/// The least that a period takes, and an address, with the blanks before them.
const PERIOD_SPAN: usize = 10;
const ADDRESS_SPAN: usize = 17;
/// What `--show-task-events` and its like print in place of an event's name.
pub(super) const RECORD_PREFIX: &[u8] = b"PERF_RECORD_";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Header<'a> {
    pub comm: &'a [u8],
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub period: Option<u64>,
    pub event: &'a [u8],
    /// The sampled address and all that follows it, which only a line without a call chain has.
    pub frame: &'a [u8],
}

struct Word<'a> {
    text: &'a [u8],
    end: usize,
    /// Its length with the blanks before it.
    span: usize,
}

impl<'a> Header<'a> {
    /// A line that has a time, which hardly anything else looks like.
    pub(super) fn timed(line: &'a [u8]) -> Option<Self> {
        let (start, mut end, time) = find_time(line)?;
        let mut header = Self { time: Some(time), ..Self::of_task(&line[..start]) };
        let mut words = words(line, end).peekable();
        let is_period = |word: &Word<'_>| word.span < ADDRESS_SPAN && is_decimal(word.text);
        if let Some(period) = words.next_if(is_period) {
            (header.period, end) = (text::decimal(period.text), period.end);
        }
        if let Some(event) = words.next_if(|word| is_event(word.text)) {
            (header.event, end) = (event_name(event.text), event.end);
        }
        header.frame = find_frame(line, end).map_or(&[], |start| line[start..].trim_ascii());
        Some(header)
    }

    /// A line from a file without times, where nearly any text could be one.
    pub(super) fn untimed(line: &'a [u8]) -> Self {
        let event = find_event(line);
        let frame = find_frame(line, event.as_ref().map_or(0, |event| event.end));
        let event_start = event.as_ref().map(|event| event.end - event.text.len());
        let mut before = &line[..event_start.or(frame).unwrap_or(line.len())];
        let last = words(before, 0).last();
        let period = last.filter(|word| word.span >= PERIOD_SPAN && is_decimal(word.text));
        if let Some(period) = &period {
            before = &before[..period.end - period.span];
        }
        Self {
            period: period.and_then(|period| text::decimal(period.text)),
            event: event.map_or(&[], |event| event_name(event.text)),
            frame: frame.map_or(&[], |start| line[start..].trim_ascii()),
            ..Self::of_task(before)
        }
    }

    /// Reads the fields before the time from the right, since a name can hold anything.
    fn of_task(mut text: &'a [u8]) -> Self {
        let mut header = Self::default();
        let (before, word) = last_word(text);
        if word.contains(&b':') && is_date(last_word(before).1) {
            text = last_word(before).0;
        }
        let (before, word) = last_word(text);
        let previous = last_word(before).1;
        if is_misc(word) && (cpu(previous).is_some() || ids(previous).is_some()) {
            text = before;
        }
        let (before, word) = last_word(text);
        if let Some(cpu) = cpu(word) {
            (header.cpu, text) = (u32::try_from(cpu).ok(), before);
        }
        let (before, word) = last_word(text);
        if let Some((pid, tid)) = ids(word) {
            (header.pid, header.tid, text) = (pid, Some(tid), before);
        }
        header.comm = text.trim_ascii();
        header
    }
}

/// Where `SECONDS.FRACTION:` starts and ends, and its nanoseconds.
fn find_time(line: &[u8]) -> Option<(usize, usize, u64)> {
    memchr::memchr_iter(b':', line).find_map(|colon| {
        let before = &line[..colon];
        let is_of_number = |byte: &&u8| byte.is_ascii_digit() || **byte == b'.';
        let start = colon - before.iter().rev().take_while(is_of_number).count();
        let (seconds, fraction) = split_once(&before[start..], b'.')?;
        let scale = match fraction.len() {
            6 => 1000,
            9 => 1,
            _ => return None,
        };
        let mut neighbours = before[..start].last().into_iter().chain(line.get(colon + 1));
        if !neighbours.all(u8::is_ascii_whitespace) {
            return None;
        }
        let whole = text::decimal(seconds)?.checked_mul(1_000_000_000)?;
        Some((start, colon + 1, whole.checked_add(text::decimal(fraction)? * scale)?))
    })
}

/// A thread's name can have such a word too, as `tmux: server` has. The numbers then follow it.
fn find_event(line: &[u8]) -> Option<Word<'_>> {
    let (mut latest, mut follows_number) = (None, false);
    for word in words(line, 0) {
        let is_number = ids(word.text).is_some() || cpu(word.text).is_some();
        if is_address(&word) {
            break;
        }
        if is_number {
            latest = None;
        } else if is_event(word.text) {
            if follows_number {
                return Some(word);
            }
            latest = Some(word);
        }
        follows_number = is_number;
    }
    latest
}

/// Where the sampled address starts. A data address or a weight of the same width may come before
/// it, and a physical address after its symbol.
fn find_frame(line: &[u8], from: usize) -> Option<usize> {
    let (mut with_symbol, mut latest, mut follows_address) = (None, None, false);
    for word in words(line, from) {
        if is_address(&word) {
            (latest, follows_address) = (Some(word.end - word.text.len()), true);
        } else if follows_address {
            (with_symbol, follows_address) = (latest, false);
        }
    }
    with_symbol.or(latest).or_else(|| {
        // A web page has made one blank of each run.
        let first = words(line, from).next().filter(|word| from > 0 && word.span < ADDRESS_SPAN)?;
        (text::hex(first.text).is_some() && line.trim_ascii_end().ends_with(b")")).then_some(from)
    })
}

fn words(line: &[u8], mut from: usize) -> impl Iterator<Item = Word<'_>> {
    iter::from_fn(move || {
        let start = from + line[from..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let length = line[start..].iter().position(u8::is_ascii_whitespace);
        let end = length.map_or(line.len(), |length| start + length);
        let word = Word { text: &line[start..end], end, span: end - from };
        from = end;
        Some(word)
    })
}

/// What comes before the last word, and that word.
fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    text.split_at(text.iter().rposition(u8::is_ascii_whitespace).map_or(0, |blank| blank + 1))
}

fn is_address(word: &Word<'_>) -> bool {
    word.span >= ADDRESS_SPAN
        && word.text.len() <= 16
        && word.text.iter().all(u8::is_ascii_hexdigit)
}

fn is_decimal(word: &[u8]) -> bool {
    text::decimal(word).is_some()
}

fn is_event(word: &[u8]) -> bool {
    word.len() > 1 && word.ends_with(b":") || word.starts_with(RECORD_PREFIX)
}

fn event_name(word: &[u8]) -> &[u8] {
    word.strip_suffix(b":").unwrap_or(word)
}

fn is_date(word: &[u8]) -> bool {
    matches!(word, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _])
}

/// The letters for the processor's mode and a record's flags.
fn is_misc(word: &[u8]) -> bool {
    (1..=3).contains(&word.len()) && word.iter().all(|letter| b"KUHGgMESp".contains(letter))
}

fn cpu(word: &[u8]) -> Option<i32> {
    signed(word.strip_prefix(b"[")?.strip_suffix(b"]")?)
}

/// `PID/TID`, or the one number that is by default a thread's.
fn ids(word: &[u8]) -> Option<(Option<i32>, i32)> {
    match split_once(word, b'/') {
        Some((pid, tid)) => Some((Some(signed(pid)?), signed(tid)?)),
        None => Some((None, signed(word)?)),
    }
}

fn signed(word: &[u8]) -> Option<i32> {
    match word.strip_prefix(b"-") {
        Some(digits) => i32::try_from(text::decimal(digits)?).ok().map(|number| -number),
        None => text::decimal(word)?.try_into().ok(),
    }
}

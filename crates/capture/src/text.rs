//! What the text formats share.

use std::fmt::Display;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Error;
use crate::input::{HEAD_LENGTH, Input};

/// The content without its byte order mark. UTF-16 becomes UTF-8, and lines that end in a carriage
/// return get a line feed for it. Other bytes pass as they are.
pub(crate) fn open<'a>(input: &'a mut Input<'_>) -> io::Result<Input<'a>> {
    let head = input.peek(HEAD_LENGTH)?;
    if ends_lines_with_cr(&to_utf8(&head[..head.len().min(HEAD_LENGTH)])) {
        return Input::from_stream(CrToLf(decoder(input)));
    }
    Input::from_stream(decoder(input))
}

/// The start of what [`open`] gives.
pub(crate) fn decode(head: &[u8]) -> Vec<u8> {
    let mut text = to_utf8(head);
    if ends_lines_with_cr(&text) {
        replace_cr(&mut text);
    }
    text
}

fn to_utf8(head: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    decoder(head).read_to_end(&mut text).expect("memory can be read");
    text
}

/// Whether the first line ends in a carriage return alone, as on the classic Mac OS.
fn ends_lines_with_cr(text: &[u8]) -> bool {
    let first_end = memchr::memchr2(b'\r', b'\n', text).unwrap_or(text.len());
    let mut rest = text[first_end..].iter().peekable();
    rest.peek() == Some(&&b'\r') && rest.find(|&&byte| byte != b'\r') != Some(&b'\n')
}

fn replace_cr(text: &mut [u8]) {
    for byte in text.iter_mut().filter(|byte| **byte == b'\r') {
        *byte = b'\n';
    }
}

struct CrToLf<R>(R);

impl<R: Read> Read for CrToLf<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(into)?;
        replace_cr(&mut into[..length]);
        Ok(length)
    }
}

fn decoder(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The lines of `text`, each with its line end.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// The runs of `text` between blanks.
pub(crate) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// What lies before and after the first `separator`.
pub(crate) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// A number of decimal digits and nothing else.
#[inline]
pub(crate) fn decimal(text: &[u8]) -> Option<u64> {
    number::<10>(text)
}

/// A hexadecimal number, with or without `0x`.
pub(crate) fn hex(text: &[u8]) -> Option<u64> {
    number::<16>(text.strip_prefix(b"0x").unwrap_or(text))
}

/// The bytes that pairs of hexadecimal digits spell.
pub(crate) fn hex_bytes(text: &[u8]) -> Option<Vec<u8>> {
    let pairs = text.len().is_multiple_of(2).then(|| text.chunks(2))?;
    pairs.map(|pair| number::<16>(pair).map(|byte| byte as u8)).collect()
}

#[inline]
fn number<const RADIX: u32>(text: &[u8]) -> Option<u64> {
    text.first()?;
    text.iter().try_fold(0u64, |value, &byte| {
        value.checked_mul(RADIX.into())?.checked_add(char::from(byte).to_digit(RADIX)?.into())
    })
}

/// The start of `text` in quotes, fit for a message.
pub(crate) fn quoted(text: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = text.trim_ascii();
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&text[..text.len().min(SHOWN)]))
}

/// An error that points to a line, counted from 1.
pub(crate) fn invalid(line: u64, cause: impl Display) -> Error {
    Error::Invalid(format!("line {line}: {cause}"))
}

//! The text that ends a legacy profile: `/proc/PID/maps`, or its short form.

use memchr::memmem;

use crate::input::Input;
use crate::portable::text::{self, split_once};
use crate::{Damage, Error, Map, Sink};

/// More `name=value` lines than any profile has; each is looked for in every path.
const MAX_VARIABLES: usize = 16;

/// Sends the executable maps in the rest of the input, as those of pid -1.
pub(super) fn read(input: &mut Input<'_>, sink: &mut dyn Sink) -> Result<Option<Damage>, Error> {
    let mut variables = Vec::new();
    loop {
        let offset = input.offset();
        let Some(line) = input.line()? else { return Ok(None) };
        if !line.ends_with(b"\n") && !line.trim_ascii().is_empty() {
            return Ok(Some(Damage::new(offset, "the list of maps is cut short")));
        }
        let line = line.trim_ascii();
        if let Some((map, build_id)) = parse(line) {
            let path = variables.iter().fold(map.path.to_vec(), substitute);
            sink.map(&Map { path: &path, build_id: &build_id, ..map });
        } else if let Some((name, value)) = split_once(line, b'=')
            && variables.len() < MAX_VARIABLES
        {
            variables.push(([b"$", name.trim_ascii()].concat(), value.trim_ascii().to_vec()));
        }
    }
}

fn substitute(mut path: Vec<u8>, (name, value): &(Vec<u8>, Vec<u8>)) -> Vec<u8> {
    if let Some(at) = memmem::find(&path, name) {
        path.splice(at..at + name.len(), value.iter().copied());
    }
    path
}

fn parse(mut line: &[u8]) -> Option<(Map<'_>, Vec<u8>)> {
    let range = take_word(&mut line);
    let (start, end) = split_once(range.strip_suffix(b":").unwrap_or(range), b'-')?;
    let range = text::hex(start)?..text::hex(end)?;
    if range.is_empty() {
        return None;
    }
    let mut map = Map::new(Some(-1), range, 0, &[]);
    let mut rest = line;
    if let [b'r' | b'-', b'w' | b'-', executable, _] = take_word(&mut rest) {
        map.offset = text::hex(take_word(&mut rest))?;
        let (_device, inode) = (take_word(&mut rest), take_word(&mut rest));
        map.inode = text::decimal(inode)?;
        map.path = if rest.is_empty() { b"//anon" } else { rest };
        return (*executable == b'x').then_some((map, Vec::new()));
    }
    map.path = take_word(&mut line);
    if let Some(offset) = line.strip_prefix(b"(@") {
        let (offset, rest) = split_once(offset, b')')?;
        map.offset = text::hex(offset)?;
        line = rest.trim_ascii();
    }
    Some((map, text::hex_bytes(line).unwrap_or_default()))
}

fn take_word<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    *text = rest.trim_ascii_start();
    word
}

//! The text that ends a legacy profile: `/proc/PID/maps`, or its short form.

use memchr::memmem;

use crate::input::Input;
use crate::proc_maps::{Region, address_range, take_word};
use crate::text::{self, split_once};
use crate::{Damage, Error, Map, Sink};

/// More `name=value` lines than any profile has; each is looked for in every path.
const MAX_VARIABLES: usize = 16;
/// A value is part of a path, which Linux holds to this length.
const MAX_VARIABLE_BYTES: usize = 4096;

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
            && line.len() <= MAX_VARIABLE_BYTES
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

/// An executable map and its build id.
fn parse(line: &[u8]) -> Option<(Map<'_>, Vec<u8>)> {
    match Region::parse(line) {
        Some(region) if region.is_executable => Some((region.to_map(-1), Vec::new())),
        Some(_) => None,
        None => parse_short_form(line),
    }
}

/// `START-END: PATH [(@OFFSET)] [BUILD_ID]`
fn parse_short_form(mut line: &[u8]) -> Option<(Map<'_>, Vec<u8>)> {
    let range = address_range(str::from_utf8(take_word(&mut line)).ok()?)?;
    let mut map = Map::new(Some(-1), range, 0, take_word(&mut line));
    if matches!(map.path, [b'r' | b'-', b'w' | b'-', _, _]) {
        // These are the permissions of a long line that is malformed.
        return None;
    }
    if let Some(offset) = line.strip_prefix(b"(@") {
        let (offset, rest) = split_once(offset, b')')?;
        map.offset = text::hex(offset)?;
        line = rest.trim_ascii();
    }
    Some((map, text::hex_bytes(line).unwrap_or_default()))
}

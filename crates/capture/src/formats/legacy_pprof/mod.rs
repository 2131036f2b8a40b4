//! The profiles that pprof read before profile.proto: stacks of addresses, and then the process's
//! maps or the addresses' names.

pub(super) mod contention;
pub(super) mod cpu;
pub(super) mod go_count;
pub(super) mod heap;
pub(super) mod java;
mod jemalloc;
mod maps;
mod stacks;
pub(super) mod symbolized;
pub(super) mod threadz;

use stacks::Stacks;

use crate::input::Input;
use crate::text::{self, quoted};
use crate::{Damage, Error, Sink};

/// How the stacks of a text profile end.
enum End {
    /// The maps follow them, so none is missing.
    Maps,
    /// With the file, which may have been cut there.
    File,
    Damage(Damage),
}

impl End {
    fn damage(self) -> Option<Damage> {
        match self {
            Self::Damage(damage) => Some(damage),
            Self::Maps | Self::File => None,
        }
    }
}

/// Reads the rest of a text profile, and sends its maps.
///
/// `on_line` gets each line before the maps that is not blank or a comment, and returns `None` for
/// one that makes no sense.
fn read_body(
    input: &mut Input<'_>,
    stacks: &mut Stacks,
    sink: &mut dyn Sink,
    mut on_line: impl FnMut(&[u8], &mut Stacks) -> Option<()>,
) -> Result<End, Error> {
    loop {
        let offset = input.offset();
        let damage = |cause: String| Ok(End::Damage(Damage::new(offset, cause)));
        let Some(line) = input.line()? else { return Ok(End::File) };
        match line.trim_ascii() {
            [] => {}
            b"MAPPED_LIBRARIES:" | b"--- Memory map: ---" => break,
            _ if !line.ends_with(b"\n") => return damage("the last line is cut short".into()),
            [b'#', comment @ ..] => stacks.add_go_frame(comment),
            content if on_line(content, stacks).is_some() => {}
            _ => return damage(format!("cannot read {}", quoted(line))),
        }
    }
    Ok(maps::read(input, sink)?.map_or(End::Maps, End::Damage))
}

/// The first line of `head` that is not blank or a comment, without its line end.
fn first_line(head: &[u8]) -> &[u8] {
    let mut lines = text::lines(head).map(<[u8]>::trim_ascii);
    lines.find(|line| !matches!(line, [] | [b'#', ..])).unwrap_or_default()
}

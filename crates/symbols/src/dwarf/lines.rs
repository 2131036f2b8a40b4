//! A unit's line table: the source line of each address, and the paths of its files.

use std::ops::Range;

use gimli::{Unit, UnitRef};

use super::addresses::is_dropped;
use super::files::Reader;

/// A place in the source.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    /// An index into the unit's files.
    pub(super) file: Option<u64>,
    pub(super) line: Option<u32>,
}

/// The position of each of the ascending `addresses`, from one run of the line program.
pub(super) fn positions(
    unit: &Unit<Reader<'_>>,
    addresses: &[u64],
) -> gimli::Result<Vec<Option<Position>>> {
    let mut found = vec![None; addresses.len()];
    // Within a sequence each row starts where the last ended, and needs no search.
    let (mut next, mut reached) = (0, 0);
    for_each_row(unit, |range, position| {
        if range.start != reached {
            next = addresses.partition_point(|&address| address < range.start);
        }
        while addresses.get(next).is_some_and(|&address| address < range.end) {
            found[next].get_or_insert(position);
            next += 1;
        }
        reached = range.end;
    })?;
    Ok(found)
}

/// Calls `visit` with each range of code that has one position.
pub(super) fn for_each_row(
    unit: &Unit<Reader<'_>>,
    mut visit: impl FnMut(Range<u64>, Position),
) -> gimli::Result<()> {
    let Some(program) = unit.line_program.clone() else { return Ok(()) };
    let mut rows = program.rows();
    let mut previous = None;
    let mut is_sequence_dropped = false;
    while let Some((_, row)) = rows.next_row()? {
        match previous {
            None => is_sequence_dropped = is_dropped(row.address()),
            Some((start, position)) if start < row.address() && !is_sequence_dropped => {
                visit(start..row.address(), position);
            }
            Some(_) => {}
        }
        let line = row.line().and_then(|line| line.get().try_into().ok());
        let position = Position { file: Some(row.file_index()), line };
        previous = (!row.end_sequence()).then_some((row.address(), position));
    }
    Ok(())
}

/// `None` if the unit has no such file.
pub(super) fn path(unit: UnitRef<'_, Reader<'_>>, index: u64) -> gimli::Result<Option<String>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
        return Ok(None);
    };
    let Some(file) = header.file(index) else { return Ok(None) };
    let mut path = unit.comp_dir.map(|dir| dir.to_string_lossy().into_owned()).unwrap_or_default();
    // Directory 0 is the compilation directory itself.
    let directory = file.directory(header).filter(|_| file.directory_index() != 0);
    for part in directory.into_iter().chain([file.path_name()]) {
        append(&mut path, &unit.attr_string(part)?.to_string_lossy());
    }
    Ok(Some(path))
}

/// The paths are the compiler's, which may have run on Windows.
fn append(path: &mut String, part: &str) {
    let root = |path: &str| match path.as_bytes() {
        [root @ (b'/' | b'\\'), ..] | [_, b':', root @ (b'/' | b'\\'), ..] => {
            Some(char::from(*root))
        }
        _ => None,
    };
    let separator = root(path).unwrap_or('/');
    if root(part).is_some() {
        path.clear();
    } else if !path.is_empty() && !path.ends_with(separator) {
        path.push(separator);
    }
    path.push_str(part);
}

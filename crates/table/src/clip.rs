//! Cuts a line of a report to the width of a window.

use unicode_width::UnicodeWidthChar;

/// The line, or as much of it as fits before an ellipsis. Its colours take no room.
pub fn clip(line: &str, columns: usize) -> String {
    let (mut width, mut is_in_colour_code) = (0, false);
    let mut before_last_column = 0;
    for (at, character) in line.char_indices() {
        if is_in_colour_code || character == '\x1b' {
            is_in_colour_code = character != 'm';
            continue;
        }
        if width < columns {
            before_last_column = at;
        }
        width += character.width().unwrap_or(0);
        if width > columns {
            return format!("{}…", &line[..before_last_column]);
        }
    }
    line.to_owned()
}

#[cfg(test)]
mod tests {
    use super::clip;

    #[test]
    fn colours_take_no_room_and_wide_characters_take_two_columns() {
        assert_eq!(clip("\x1b[1mabcd\x1b[0m", 4), "\x1b[1mabcd\x1b[0m");
        assert_eq!(clip("\x1b[1mabcde\x1b[0m", 4), "\x1b[1mabc…");
        assert_eq!(clip("漢字漢", 4), "漢…");
        assert_eq!(clip("漢字漢", 5), "漢字…");
    }
}

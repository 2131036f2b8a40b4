//! Tells a new warning from an earlier one that has only other figures.

/// The words of a message, without its numbers and without what stands in parentheses.
pub(crate) fn gist(message: &str) -> String {
    let mut outside = String::new();
    let mut depth = 0_usize;
    for character in message.chars() {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    let is_figure = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_digit())
            || ["ns", "us", "ms", "s", "B", "KiB", "MiB", "GiB"]
                .contains(&word.trim_end_matches([',', ';', ':']))
    };
    let words: Vec<&str> = outside.split_whitespace().filter(|word| !is_figure(word)).collect();
    words.join(" ")
}

#[cfg(test)]
mod tests {
    use super::gist;

    #[test]
    fn figures_do_not_make_a_warning_new_but_names_do() {
        let first = gist("12.5% is unknown in /lib/libz1.so after 3 ms (pid 7 (a), b)");
        assert_eq!(first, gist("9.0% is unknown in /lib/libz1.so after 1.20 s (pid 80)"));
        assert_ne!(first, gist("12.5% is unknown in /lib/libz2.so after 3 ms (pid 7 (a), b)"));
    }
}

//! The names and stacks for the script, as the text of elements that are never drawn or run.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde_json::Value;

use super::{escape, shade};
use crate::export::paths::Paths;

/// Some XML parsers refuse a text of ten million bytes.
const CHUNK_BYTES: usize = 1 << 20;

pub(super) fn write(settings: &Value, paths: &Paths, out: &mut dyn Write) -> io::Result<()> {
    element("settings", &settings.to_string(), out)?;
    let mut text = String::new();
    let mut flush = |class, text: &mut String, is_last: bool| {
        if is_last || text.len() > CHUNK_BYTES {
            element(class, text, out)?;
            text.clear();
        }
        io::Result::Ok(())
    };
    // A line each: the digit of its colour, then the name.
    for name in &paths.names {
        _ = writeln!(text, "{}{name}", shade(name));
        flush("names", &mut text, false)?;
    }
    flush("names", &mut text, true)?;
    // A line each: two values, the number of steps shared with the line before, the other steps.
    let mut previous: &[u32] = &[];
    let mut digits = itoa::Buffer::new();
    for path in &paths.all {
        let steps = paths.steps(path);
        let shared = steps.iter().zip(previous).take_while(|(a, b)| a == b).count();
        let own = steps[shared..].iter().map(|&step| step.into());
        for number in path.values.into_iter().chain([shared as u64]).chain(own) {
            text.push_str(digits.format(number));
            text.push(' ');
        }
        text.pop();
        text.push('\n');
        previous = steps;
        flush("stacks", &mut text, false)?;
    }
    flush("stacks", &mut text, true)
}

fn element(class: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, r#"<metadata class="{class}">{}</metadata>"#, escape(text))
}

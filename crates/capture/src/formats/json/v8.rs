//! What V8's two profiles share.

use std::borrow::Cow;
use std::collections::BTreeSet;

use foldhash::HashMap;
use serde_derive::Deserialize;

use crate::formats::definitions::Definitions;
use crate::{Error, FrameId, Line, Sink, text};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow, default)]
    url: Cow<'a, str>,
    /// Where the function starts, counted from 0. It is -1 for native code.
    line_number: Option<i64>,
    column_number: Option<i64>,
}

impl CallFrame<'_> {
    /// The node that all stacks start from, which is no function.
    pub(super) fn is_root(&self) -> bool {
        self.function_name == "(root)" && self.url.is_empty()
    }

    /// The function's first line, or 0.
    pub(super) fn first_line(&self) -> u32 {
        from_one(self.line_number)
    }

    /// Where the function starts, counted from 1.
    fn start(&self) -> (u32, u32) {
        (self.first_line(), from_one(self.column_number))
    }
}

/// Where the functions of each script and name start.
#[derive(Default)]
pub(super) struct Functions<'a>(HashMap<(&'a str, &'a str), BTreeSet<(u32, u32)>>);

impl<'a> Functions<'a> {
    pub(super) fn note(&mut self, frame: &'a CallFrame<'_>) {
        self.0.entry((&frame.url, &frame.function_name)).or_default().insert(frame.start());
    }

    /// A noted function at `line`. Its script is its image too, which tells scripts' namesakes apart.
    pub(super) fn define(
        &self,
        frame: &'a CallFrame<'_>,
        line: u32,
        definitions: &mut Definitions,
        sink: &mut dyn Sink,
    ) -> Result<FrameId, Error> {
        let file = path_of(&frame.url);
        let name = self.name(frame, &file);
        let line = Line { function: name.as_bytes(), file: &file, line, ..Line::default() };
        definitions.function(&file, line, sink)
    }

    /// Anonymous functions, and namesakes in one script, have their place in their names.
    fn name(&self, frame: &'a CallFrame<'_>, file: &[u8]) -> String {
        let starts = &self.0[&(&*frame.url, &*frame.function_name)];
        let is_anonymous = frame.function_name.is_empty();
        let name = if is_anonymous { "(anonymous)" } else { &*frame.function_name };
        let (line, column) = frame.start();
        if line == 0 || !is_anonymous && starts.len() == 1 {
            return name.to_owned();
        }
        let script = file.rsplit(|&byte| byte == b'/').next().filter(|script| !script.is_empty());
        let script = String::from_utf8_lossy(script.unwrap_or(b"eval"));
        if starts.range((line, 0)..=(line, u32::MAX)).nth(1).is_some() {
            format!("{name} ({script}:{line}:{column})")
        } else {
            format!("{name} ({script}:{line})")
        }
    }
}

/// A number that counts from 0 as one that counts from 1, or 0 if it is unknown.
fn from_one(number: Option<i64>) -> u32 {
    number.and_then(|number| number.checked_add(1)?.try_into().ok()).unwrap_or(0)
}

/// The path of a `file:` URL, or any other URL as it is.
fn path_of(url: &str) -> Cow<'_, [u8]> {
    let Some(path) = url.strip_prefix("file://") else { return url.as_bytes().into() };
    let mut parts = path.as_bytes().split(|&byte| byte == b'%');
    let mut decoded = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        match part
            .split_at_checked(2)
            .and_then(|(digits, rest)| Some((text::hex_bytes(digits)?, rest)))
        {
            Some((byte, rest)) => decoded.extend(byte.iter().chain(rest)),
            None => decoded.extend(b"%".iter().chain(part)),
        }
    }
    decoded.into()
}

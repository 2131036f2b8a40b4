//! What V8's two profiles share.

use std::borrow::Cow;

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
}

impl CallFrame<'_> {
    /// The node that all stacks start from, which is no function.
    pub(super) fn is_root(&self) -> bool {
        self.function_name == "(root)" && self.url.is_empty()
    }

    /// The function's first line, or 0.
    pub(super) fn first_line(&self) -> u32 {
        self.line_number.and_then(|line| line.checked_add(1)?.try_into().ok()).unwrap_or(0)
    }

    /// The function at `line`. Its script is its image too, so that namesakes have a row each.
    pub(super) fn define(
        &self,
        line: u32,
        definitions: &mut Definitions,
        sink: &mut dyn Sink,
    ) -> Result<FrameId, Error> {
        let file = path_of(&self.url);
        let name = match (&*self.function_name, self.first_line()) {
            ("", 0) => "(anonymous)".into(),
            ("", first_line) => {
                let script = self.url.rsplit('/').next().unwrap_or_default();
                format!("(anonymous {script}:{first_line})").into()
            }
            (name, _) => Cow::Borrowed(name),
        };
        let line = Line { function: name.as_bytes(), file: &file, line, ..Line::default() };
        definitions.function(&file, line, sink)
    }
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

//! Names stacks by their sites.

use proftally_profile::{Frame, NameTest, Profile, Sites, Stack, UNKNOWN};

pub(crate) struct Places<'a> {
    profile: &'a Profile,
    sites: Sites<'a>,
}

impl<'a> Places<'a> {
    pub(crate) fn new(profile: &'a Profile, skip: Option<NameTest<'a>>) -> Self {
        Self { profile, sites: Sites::new(profile, skip) }
    }

    pub(crate) fn is_inlined_away(&mut self, stack: Stack) -> bool {
        self.sites.is_inlined_away(stack)
    }

    pub(crate) fn function(&mut self, stack: Stack) -> &'a str {
        match self.sites.find(stack) {
            Some((_, Some(frame))) => &frame.function,
            _ => UNKNOWN,
        }
    }

    /// Each frame on a line of its own, innermost first.
    pub(crate) fn lines(&self, stack: Stack) -> String {
        let mut lines = Vec::new();
        for location in self.profile.locations(stack) {
            lines.extend(location.frames.iter().map(describe_frame));
            lines.extend(location.frames.is_empty().then(|| UNKNOWN.to_owned()));
        }
        lines.join("\n")
    }

    /// Such as `push (queue.c:12)`, or `libqueue.so+0x1234` for code without names.
    pub(crate) fn describe(&mut self, stack: Stack) -> Option<String> {
        let (location, frame) = self.sites.find(stack)?;
        Some(match frame {
            Some(frame) => describe_frame(frame),
            None => {
                let image = self.profile.image(location)?;
                format!("{}+{:#x}", file_name(&image.path), location.file_offset()?)
            }
        })
    }
}

fn describe_frame(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{} ({}:{line})", frame.function, file_name(file)),
        _ => frame.function.to_string(),
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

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

    /// Such as `push (queue.c:12)`, or `libqueue.so+0x1234` for code without names.
    pub(crate) fn describe(&mut self, stack: Stack) -> Option<String> {
        let (location, frame) = self.sites.find(stack)?;
        Some(match frame {
            Some(Frame { function, file: Some(file), line: Some(line), .. }) => {
                format!("{function} ({}:{line})", file_name(file))
            }
            Some(frame) => frame.function.to_string(),
            None => {
                let image = self.profile.image(location)?;
                format!("{}+{:#x}", file_name(&image.path), location.file_offset()?)
            }
        })
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

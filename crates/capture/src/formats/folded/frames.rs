//! Divides a stack at its semicolons.

/// The names in a stack, innermost first.
pub(super) fn names(stack: &[u8]) -> impl Iterator<Item = &[u8]> {
    Frames::of(stack).map(<[u8]>::trim_ascii).filter(|name| !name.is_empty())
}

/// The frames of a stack, innermost first. The semicolon of a type such as `[u8; 32]` divides none.
pub(super) struct Frames<'a> {
    rest: Option<&'a [u8]>,
    /// The offset of the stack's first `[`.
    first_bracket: usize,
}

impl<'a> Frames<'a> {
    pub(super) fn of(stack: &'a [u8]) -> Self {
        Self { rest: Some(stack), first_bracket: memchr::memchr(b'[', stack).unwrap_or(usize::MAX) }
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = self.rest?;
        let mut end = rest.len();
        while let Some(semicolon) = memchr::memrchr(b';', &rest[..end]) {
            let after = &rest[semicolon + 1..end];
            let is_in_brackets = self.first_bracket < semicolon
                && memchr::memchr2(b'[', b']', after).is_some_and(|at| after[at] == b']');
            if !is_in_brackets {
                self.rest = Some(&rest[..semicolon]);
                return Some(&rest[semicolon + 1..]);
            }
            end = semicolon;
        }
        self.rest.take()
    }
}

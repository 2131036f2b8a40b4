//! Bounds-checked reading of binary records, in the byte order of the machine that wrote them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Endian {
    Little,
    Big,
}

impl Endian {
    #[inline]
    pub(crate) fn fields(self, bytes: &[u8]) -> Fields<'_> {
        Fields { rest: bytes, endian: self }
    }

    /// The whole 64-bit words of `bytes`.
    #[inline]
    pub(crate) fn words(self, bytes: &[u8]) -> impl Iterator<Item = u64> {
        bytes.as_chunks().0.iter().map(move |&word| match self {
            Self::Little => u64::from_le_bytes(word),
            Self::Big => u64::from_be_bytes(word),
        })
    }
}

/// A cursor over fields. Every read gives `None` past the end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fields<'a> {
    rest: &'a [u8],
    endian: Endian,
}

macro_rules! integers {
    ($($name:ident)*) => {$(
        #[inline]
        pub(crate) fn $name(&mut self) -> Option<$name> {
            let (&bytes, rest) = self.rest.split_first_chunk()?;
            self.rest = rest;
            Some(match self.endian {
                Endian::Little => $name::from_le_bytes(bytes),
                Endian::Big => $name::from_be_bytes(bytes),
            })
        }
    )*};
}

impl<'a> Fields<'a> {
    integers!(u8 u16 u32 u64 i32 i64);

    /// A cursor `offset` bytes further on.
    #[inline]
    pub(crate) fn at(self, offset: usize) -> Self {
        Self { rest: self.rest.get(offset..).unwrap_or_default(), ..self }
    }

    /// A cursor `length` bytes before the end, or at the end if fewer are left.
    #[inline]
    pub(crate) fn last(self, length: usize) -> Self {
        self.at(self.rest.len().wrapping_sub(length))
    }

    pub(crate) fn endian(self) -> Endian {
        self.endian
    }

    #[inline]
    pub(crate) fn rest(self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        let (bytes, rest) = self.rest.split_at_checked(usize::try_from(length).ok()?)?;
        self.rest = rest;
        Some(bytes)
    }

    /// The bytes of `count` items of `size` bytes each.
    #[inline]
    pub(crate) fn array(&mut self, count: u64, size: u64) -> Option<&'a [u8]> {
        self.bytes(count.checked_mul(size)?)
    }

    /// Text up to a NUL, which is consumed too.
    pub(crate) fn c_string(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, self.rest)?;
        Some(&self.bytes(length as u64 + 1)?[..length])
    }
}

/// The text in a padded field.
pub(crate) fn until_nul(field: &[u8]) -> &[u8] {
    memchr::memchr(0, field).map_or(field, |end| &field[..end])
}

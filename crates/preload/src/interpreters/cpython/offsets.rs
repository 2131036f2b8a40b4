//! Where each build of CPython keeps the fields that are read.
//!
//! `tests/fixtures/python/offsets.c` has the C name of each, and a test compares this table with
//! what it prints.

use Offset::{Absent, At, Published};

use crate::interpreters::Memory;

/// The minor version of each column of the table, and whether it is free-threaded.
pub const BUILDS: [(u8, bool); 7] =
    [(10, false), (11, false), (12, false), (13, false), (13, true), (14, false), (14, true)];

/// Where a field is in its structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offset {
    /// This build has no such field, or it is not needed.
    Absent,
    /// At this offset.
    At(u16),
    /// `_Py_DebugOffsets` has the offset, so many bytes from its start.
    Published(u16),
}

macro_rules! fields {
    ($($field:ident: $offsets:expr;)*) => {
        /// A field, named after its structure. A call is a `_PyCFrame`, and a text is a `str`.
        #[derive(Clone, Copy, Debug)]
        #[allow(missing_docs, reason = "the fixture has their names in C")]
        pub enum Field {
            $($field,)*
        }

        /// Each field's offsets in the [`BUILDS`].
        pub const TABLE: &[(Field, [Offset; BUILDS.len()])] = &[$((Field::$field, $offsets),)*];
    };
}

fields! {
    FirstInterpreter:  [At(32), At(40), At(40), Published(40), Published(40), Published(40), Published(40)];
    NextInterpreter:   [At(0), At(0), At(0), Published(64), Published(64), Published(64), Published(64)];
    FirstThread:       [At(8), At(16), At(72), Published(72), Published(72), Published(72), Published(72)];
    NextThread:        [At(8), At(8), At(8), Published(168), Published(168), Published(192), Published(192)];
    ThreadFrame:       [At(24), Absent, Absent, Published(184), Published(184), Published(208), Published(208)];
    ThreadCall:        [At(48), At(56), At(56), Absent, Absent, Absent, Absent];
    CallFrame:         [Absent, At(8), At(0), Absent, Absent, Absent, Absent];
    CallPrevious:      [At(8), At(16), At(8), Absent, Absent, Absent, Absent];
    FramePrevious:     [At(24), At(48), At(8), Published(232), Published(232), Published(256), Published(256)];
    FrameCode:         [At(32), At(32), At(0), Published(240), Published(240), Published(264), Published(264)];
    FrameInstruction:  [At(96), At(56), At(56), Published(248), Published(248), Published(272), Published(272)];
    FrameIsEntry:      [Absent, At(68), Absent, Absent, Absent, Absent, Absent];
    FrameOwner:        [Absent, Absent, At(70), Published(264), Published(264), Published(288), Published(288)];
    FrameCopy:         [Absent, Absent, Absent, Absent, Absent, Absent, Published(304)];
    FrameLocals:       [At(352), At(72), At(72), Published(256), Published(256), Published(280), Published(280)];
    CodeName:          [At(112), At(120), At(120), Published(288), Published(288), Published(328), Published(328)];
    CodeQualifiedName: [At(112), At(128), At(128), Published(296), Published(296), Published(336), Published(336)];
    CodeFile:          [At(104), At(112), At(112), Published(280), Published(280), Published(320), Published(320)];
    CodeFirstLine:     [At(40), At(72), At(68), Published(312), Published(312), Published(352), Published(352)];
    CodeLines:         [At(120), At(136), At(136), Published(304), Published(304), Published(344), Published(344)];
    CodeInstructions:  [Absent, At(184), At(192), Published(344), Published(344), Published(384), Published(384)];
    CodeCopies:        [Absent, Absent, Absent, Absent, Absent, Absent, Published(392)];
    CodeVersion:       [Absent, Absent, At(92), At(92), At(108), At(92), At(108)];
    ObjectType:        [At(8), At(8), At(8), Published(360), Published(360), Published(408), Published(408)];
    TypeDictOffset:    [At(288), Absent, Absent, Absent, Absent, Absent, Absent];
    TypeSharedKeys:    [Absent, At(872), At(880), At(880), At(896), At(880), At(896)];
    DictKeys:          [At(32), At(32), At(32), Published(456), Published(456), Published(536), Published(536)];
    DictValues:        [At(40), At(40), At(40), Published(464), Published(464), Published(544), Published(544)];
    BytesLength:       [At(16), At(16), At(16), Published(520), Published(520), Published(600), Published(600)];
    BytesContent:      [At(32), At(32), At(32), Published(528), Published(528), Published(608), Published(608)];
    TextLength:        [At(16), At(16), At(16), Published(552), Published(552), Published(632), Published(632)];
    TextState:         [At(32), At(32), At(32), Published(544), Published(544), Published(624), Published(624)];
    AsciiContent:      [At(48), At(48), At(40), Published(560), Published(560), Published(640), Published(640)];
}

/// The offsets in one process.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets([u16; TABLE.len()]);

impl Offsets {
    /// `runtime` is the address of `_PyRuntime`, which starts with `_Py_DebugOffsets`.
    pub(super) fn read(memory: &mut impl Memory, runtime: u64, build: (u8, bool)) -> Option<Self> {
        let column = BUILDS.iter().position(|&known| known == build)?;
        let mut offsets = [0; TABLE.len()];
        for (offset, (_, row)) in offsets.iter_mut().zip(TABLE) {
            *offset = match row[column] {
                Absent => 0,
                At(offset) => offset,
                Published(place) => memory.word(runtime + u64::from(place))?.try_into().ok()?,
            };
        }
        Some(Self(offsets))
    }

    /// The address of a field of the structure at `base`.
    #[inline(always)]
    pub(super) fn of(&self, base: u64, field: Field) -> u64 {
        base.wrapping_add(self.0[field as usize].into())
    }
}

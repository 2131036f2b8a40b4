//! CPython 3.10 to 3.14, with and without the GIL.

mod frames;
mod lines;
mod objects;
pub mod offsets;

use core::ffi::c_int;
use core::mem;

use offsets::{Field, Offsets};

use super::{Frame, Language, Memory, Runtime, Source, Symbols, Text, Walk};

pub(super) const LANGUAGE: Language = Language {
    image: "[python]",
    is_interpreter: |name| {
        name == b"python" || name.starts_with(b"python3") || name.starts_with(b"libpython3")
    },
    unknown_version: "Python's functions are shown for the releases of CPython 3.10 to 3.14, and \
        this is another version, so its stacks have native frames only",
};

/// Ends a walk along a list that has changed into a cycle.
const MOST_THREADS: usize = 1 << 15;

/// One process's CPython. The numbers are addresses in that process.
#[derive(Clone, Copy, Debug)]
pub struct CPython {
    minor: u8,
    is_free_threaded: bool,
    offsets: Offsets,
    /// `_PyRuntime`, and its size in bytes.
    runtime: u64,
    runtime_size: u64,
    code_type: u64,
    text_type: u64,
    this_thread_state: u64,
    is_finalizing: u64,
}

impl CPython {
    /// `None` if the process has no Python, and `Some(None)` if it has one that cannot be read.
    pub(super) fn find(
        memory: &mut impl Memory,
        symbols: Symbols<'_>,
        size_of: &dyn Fn(u64) -> u64,
    ) -> Option<Option<Self>> {
        symbols(c"Py_Initialize")?;
        let Some(python) = Self::of_known_version(memory, symbols, size_of) else {
            return Some(None);
        };
        // Seen from outside, the dynamic linker may not have filled in its pointers yet.
        let type_of_type = python.field(memory, python.code_type, Field::ObjectType);
        (type_of_type == symbols(c"PyType_Type")).then_some(Some(python))
    }

    fn of_known_version(
        memory: &mut impl Memory,
        symbols: Symbols<'_>,
        size_of: &dyn Fn(u64) -> u64,
    ) -> Option<Self> {
        const RELEASE_CANDIDATE: u8 = 0xc0;
        let runtime = symbols(c"_PyRuntime")?;
        let minor = match symbols(c"Py_Version") {
            Some(version) => match (memory.word(version)? as u32).to_be_bytes() {
                // The layout still changes between alpha and beta releases.
                [3, minor, _, level] if level >= RELEASE_CANDIDATE => minor,
                _ => return None,
            },
            // This function came one version before `Py_Version`.
            None => symbols(c"Py_NewRef").map(|_| 10)?,
        };
        let mut is_free_threaded = false;
        if minor >= 13 {
            // `_Py_DebugOffsets` starts with a cookie, the version and this flag.
            memory.array(runtime).filter(|cookie| cookie == b"xdebugpy")?;
            is_free_threaded = memory.word(runtime + 16)? != 0;
        }
        Some(Self {
            minor,
            is_free_threaded,
            offsets: Offsets::read(memory, runtime, (minor, is_free_threaded))?,
            runtime,
            runtime_size: size_of(runtime),
            code_type: symbols(c"PyCode_Type")?,
            text_type: symbols(c"PyUnicode_Type")?,
            this_thread_state: symbols(c"PyGILState_GetThisThreadState")?,
            is_finalizing: symbols(c"Py_IsFinalizing").or_else(|| symbols(c"_Py_IsFinalizing"))?,
        })
    }

    #[inline(always)]
    fn field(&self, memory: &mut impl Memory, base: u64, field: Field) -> Option<u64> {
        memory.word(self.offsets.of(base, field))
    }

    #[inline(always)]
    fn int_field(&self, memory: &mut impl Memory, base: u64, field: Field) -> Option<i32> {
        memory.array(self.offsets.of(base, field)).map(i32::from_ne_bytes)
    }

    #[inline(always)]
    fn byte_field(&self, memory: &mut impl Memory, base: u64, field: Field) -> Option<u8> {
        memory.array(self.offsets.of(base, field)).map(u8::from_ne_bytes)
    }
}

impl Runtime for CPython {
    #[inline(always)]
    unsafe fn calling_thread(&self) -> Option<u64> {
        // SAFETY: these are the functions' types. Neither takes a lock or needs the GIL.
        let (is_finalizing, this_thread_state) = unsafe {
            (
                mem::transmute::<usize, extern "C" fn() -> c_int>(self.is_finalizing as usize),
                mem::transmute::<usize, extern "C" fn() -> usize>(self.this_thread_state as usize),
            )
        };
        // The states of daemon threads are then freed while those may still run native code.
        if is_finalizing() != 0 {
            return None;
        }
        Some(this_thread_state() as u64).filter(|&state| state != 0)
    }

    fn threads(&self, memory: &mut impl Memory, mut visit: impl FnMut(u64)) {
        let mut interpreter = self.field(memory, self.runtime, Field::FirstInterpreter);
        let mut thread = None;
        for _ in 0..MOST_THREADS {
            if let Some(state @ 1..) = thread {
                visit(state);
                thread = self.field(memory, state, Field::NextThread);
            } else if let Some(state @ 1..) = interpreter {
                thread = self.field(memory, state, Field::FirstThread);
                interpreter = self.field(memory, state, Field::NextInterpreter);
            } else {
                return;
            }
        }
    }

    #[inline(always)]
    fn walk(&self, memory: &mut impl Memory, thread: u64, frames: &mut [Frame]) -> Walk {
        let mut walk = Walk::default();
        walk.is_cut = self.follow_frames(memory, thread, frames, &mut walk).is_none();
        walk
    }

    fn describe(&self, memory: &mut impl Memory, frame: &Frame, source: &mut Source) {
        self.text_field(memory, frame.code, Field::CodeQualifiedName, &mut source.function);
        self.text_field(memory, frame.code, Field::CodeFile, &mut source.file);
        source.line = self.line(memory, frame).unwrap_or(0);
    }

    /// `threading` starts each thread in `Thread._bootstrap`, whose `self` has the name.
    fn thread_name(&self, memory: &mut impl Memory, walk: &Walk, name: &mut Text) -> Option<()> {
        let code = self.code_of(memory, walk.outermost).filter(|_| !walk.is_cut)?;
        self.text_field(memory, code, Field::CodeName, name)?;
        if name.bytes() != b"_bootstrap" {
            return None;
        }
        let thread = frames::without_tag(self.field(memory, walk.outermost, Field::FrameLocals)?);
        let value = self.attribute(memory, thread, b"_name", name)?;
        self.text(memory, value, name)
    }

    /// The main interpreter's GIL has the only condition variables in `_PyRuntime`.
    #[inline(always)]
    fn is_global_lock(&self, condition: u64) -> bool {
        condition.wrapping_sub(self.runtime) < self.runtime_size
    }

    /// The GIL has `last_holder`, `locked`, a count, and then its condition variable. Where that
    /// has its futex differs between releases of glibc.
    fn global_lock_holder(&self, memory: &mut impl Memory, futex: u64) -> Option<u64> {
        for distance in [56, 64] {
            let place = (futex & !7).wrapping_sub(distance);
            let (holder, mut is_thread) = (memory.word(place)?, false);
            self.threads(memory, |thread| is_thread |= thread == holder);
            if is_thread {
                return (memory.word(place + 8)? as u32 == 1).then_some(holder);
            }
        }
        None
    }
}

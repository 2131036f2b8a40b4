//! One process's interpreter: finding it, and the frames of its threads.

use std::ffi::CStr;
use std::fs::{self, File};
use std::sync::Arc;

use foldhash::HashMap;
use proftally_capture::{Anchor, InterpretedLine, InterpretedStack, TaskId, proc_maps};
use proftally_preload::interpreters::{
    Frame, Interpreter, LANGUAGES, Runtime, Source, Text, UnknownVersion, Walk,
};
use proftally_preload::layout::MAX_DEPTH;

use super::memory::{Blocks, Remote};
use super::{Copied, is_interpreter};
use crate::Progress;
use crate::outside::procfs;
use crate::preloaded::DEFAULT_INTERPRETED_DEPTH;
use crate::preloaded::image::Image;

/// The caches are emptied at this size, since code and threads come and go.
const MOST_CACHED: usize = 1 << 16;
/// A thread's name is read again after so many stacks.
const STACKS_PER_NAME: u32 = 64;

pub(crate) struct Process {
    interpreter: Interpreter,
    blocks: Blocks,
    frames: Vec<Frame>,
    /// By the frames' keys.
    lines: HashMap<u64, Arc<InterpretedLine>>,
    threads: HashMap<i32, Thread>,
}

#[derive(Default)]
struct Thread {
    /// The address of the interpreter's state for it, when it was last found.
    state: Option<u64>,
    name: Option<Vec<u8>>,
    stacks_until_name: u32,
}

/// Whether a running process has loaded an interpreter.
pub(crate) fn has_interpreter(pid: i32) -> bool {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    proc_maps::regions(&maps).any(|region| is_interpreter(region.path))
}

impl Process {
    /// `progress` is told of a version that cannot be read.
    pub(crate) fn find(task: TaskId, depth: Option<u32>, progress: &Progress) -> Option<Self> {
        let images = images(task)?;
        let symbols = |name: &CStr| images.iter().find_map(|it| it.function(name.to_str().ok()?));
        let mut blocks = Blocks::default();
        let size_of = |address| images.iter().find_map(|it| it.size_at(address)).unwrap_or(0);
        let interpreter = match Interpreter::find(&mut blocks.afresh(task), &symbols, &size_of)? {
            Ok(interpreter) => interpreter,
            Err(UnknownVersion(language)) => {
                progress.note(LANGUAGES[language].unknown_version);
                return None;
            }
        };
        let depth = (depth.unwrap_or(DEFAULT_INTERPRETED_DEPTH) as usize).min(MAX_DEPTH);
        let (lines, threads) = Default::default();
        Some(Self { interpreter, blocks, frames: vec![Frame::default(); depth], lines, threads })
    }

    /// The frames of a thread that does not run meanwhile, if it has any.
    pub(crate) fn stack(&mut self, task: TaskId, copied: Copied) -> Option<InterpretedStack> {
        if self.lines.len().max(self.threads.len()) >= MOST_CACHED {
            (self.lines, self.threads) = Default::default();
        }
        let Self { interpreter, blocks, frames, lines, threads } = self;
        let memory = &mut blocks.afresh(task);
        let thread = threads.entry(task.tid).or_default();
        let walk = thread.walk(interpreter, memory, copied, frames)?;
        thread.update_name(interpreter, memory, &walk);
        let stack = describe(interpreter, memory, &frames[..walk.depth], lines);
        Some(InterpretedStack { is_cut: walk.is_cut, thread_name: thread.name.clone(), ..stack })
    }

    /// The frames of the thread that holds the global lock, if `task` sleeps on a `futex` of that.
    /// The holder runs meanwhile, so a function's callers may be those of the call before.
    pub(crate) fn global_lock_holder(
        &mut self,
        task: TaskId,
        futex: u64,
    ) -> Option<InterpretedStack> {
        let Self { interpreter, blocks, frames, lines, .. } = self;
        if !interpreter.is_global_lock(futex) {
            return None;
        }
        let memory = &mut blocks.afresh(task);
        let holder = interpreter.global_lock_holder(memory, futex)?;
        let walk = interpreter.walk(memory, holder, frames);
        (walk.depth > 0).then(|| describe(interpreter, memory, &frames[..walk.depth], lines))
    }
}

fn describe(
    interpreter: &Interpreter,
    memory: &mut Remote<'_>,
    frames: &[Frame],
    lines: &mut HashMap<u64, Arc<InterpretedLine>>,
) -> InterpretedStack {
    let mut described = Vec::with_capacity(frames.len());
    for frame in frames {
        let line = lines.entry(frame.key).or_insert_with(|| {
            let mut source = Source::default();
            interpreter.describe(memory, frame, &mut source);
            let (function, file) = (source.function.bytes().into(), source.file.bytes().into());
            Arc::new(InterpretedLine { function, file, line: source.line })
        });
        described.push((line.clone(), Anchor::StackAddress(frame.anchor)));
    }
    let language = &LANGUAGES[interpreter.language()];
    InterpretedStack {
        image: language.image,
        is_interpreter: language.is_interpreter,
        keeps_innermost: true,
        frames: described,
        is_cut: false,
        thread_name: None,
    }
}

impl Thread {
    /// Its state is the one whose innermost frame is run on its native stack. The ids in the
    /// states would not do: they are of the process's own namespace, and some versions have none.
    fn walk(
        &mut self,
        interpreter: &Interpreter,
        memory: &mut Remote<'_>,
        copied: Copied,
        frames: &mut [Frame],
    ) -> Option<Walk> {
        let height = |frame: &Frame| frame.anchor.checked_sub(copied.stack_pointer);
        let is_in_copy = |frame: &Frame| height(frame).is_some_and(|it| it < copied.length as u64);
        if let Some(state) = self.state {
            let walk = interpreter.walk(memory, state, frames);
            if let Some(first) = frames[..walk.depth].first()
                && (is_in_copy(first)
                    || first.anchor == Frame::NO_ANCHOR
                    || copied.is_full && height(first).is_some())
            {
                return Some(walk);
            }
        }
        let mut states = Vec::new();
        interpreter.threads(memory, |state| states.push(state));
        let state = states.into_iter().find(|&state| {
            interpreter.walk(memory, state, &mut frames[..1]).depth == 1 && is_in_copy(&frames[0])
        })?;
        *self = Self { state: Some(state), ..Self::default() };
        Some(interpreter.walk(memory, state, frames))
    }

    fn update_name(&mut self, interpreter: &Interpreter, memory: &mut Remote<'_>, walk: &Walk) {
        if self.stacks_until_name > 0 {
            self.stacks_until_name -= 1;
        } else if !walk.is_cut {
            self.stacks_until_name = STACKS_PER_NAME;
            let mut name = Text::default();
            if interpreter.thread_name(memory, walk, &mut name).is_some() {
                self.name = Some(name.bytes().to_vec());
            }
        }
    }
}

/// The program, which may have copies of a library's variables, and then the interpreter's files.
fn images(task: TaskId) -> Option<Vec<Image>> {
    let maps = fs::read(procfs::path(task, "maps")).ok()?;
    let files =
        || proc_maps::regions(&maps).filter(|region| region.offset == 0 && region.inode != 0);
    files().find(|region| is_interpreter(region.path))?;
    let program = fs::read_link(procfs::path(task, "exe")).unwrap_or_default();
    let is_program = |path: &[u8]| path == program.as_os_str().as_encoded_bytes();
    let programs = files().filter(|region| is_program(region.path));
    let libraries =
        files().filter(|region| is_interpreter(region.path) && !is_program(region.path));
    let memory = File::open(procfs::path(task, "mem")).ok()?;
    Some(programs.chain(libraries).filter_map(|it| Image::read(&memory, it.range.start)).collect())
}

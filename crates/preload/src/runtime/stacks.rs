//! Interns stacks, each with the modules that its addresses were in at the time.

use core::sync::atomic::Ordering::Relaxed;

use crate::interpreters::Interpreter;
use crate::layout::{self, Entry, Id, MAX_DEPTH, Stack};
use crate::runtime::index::{self, Index};
use crate::runtime::interpreted::Interpreted;
use crate::runtime::modules::Modules;
use crate::runtime::writer::{Writer, as_bytes};
use crate::runtime::{interpose, process};
use crate::walk::{Memo, Module, Registers, Vacancy, Walker};

/// A thread that takes fewer stacks than this does not pay for the memo's pages.
const WALKS_BEFORE_MEMO: u64 = 256;

/// All zeros is an empty one.
#[repr(C)]
pub(crate) struct Stacks {
    walker_generation: u64,
    walks_without_memo: u64,
    interned: Interned,
    /// An interpreted frame takes two words.
    frames: [u64; 3 * MAX_DEPTH],
    walker: Walker,
    stack_pointers: [u64; MAX_DEPTH],
    interpreted: Interpreted,
    memo: Memo,
}

#[repr(C)]
struct Interned {
    stacks: Index,
    modules: Modules,
    module_ids: [u64; MAX_DEPTH],
}

impl Stacks {
    /// # Safety
    /// `start` must describe a frame of this thread that has not returned.
    #[inline(always)]
    pub(crate) unsafe fn walk(
        &mut self,
        start: &Registers,
        depth: usize,
        writer: &mut Writer,
    ) -> Option<Id> {
        let generation = self.follow_unloads();
        // SAFETY: the caller's promise.
        unsafe {
            match self.recall(start, 0) {
                Ok(id) => Some(id),
                Err(vacancy) => self.walk_anew(start, depth, vacancy, generation, writer),
            }
        }
    }

    /// # Safety
    /// As for [`Stacks::walk`].
    #[inline(always)]
    unsafe fn recall(&mut self, start: &Registers, context: u64) -> Result<Id, Option<Vacancy>> {
        // A timer's samples seldom start at the same instruction.
        if cfg!(recorder = "timer") || self.walks_without_memo < WALKS_BEFORE_MEMO {
            self.walks_without_memo += 1;
            return Err(None);
        }
        // SAFETY: the caller's promise, and the memo is emptied when the thread changes.
        unsafe { self.memo.find(start, context) }.map(Id).map_err(Some)
    }

    /// # Safety
    /// As for [`Stacks::walk`].
    #[inline(never)]
    unsafe fn walk_anew(
        &mut self,
        start: &Registers,
        depth: usize,
        vacancy: Option<Vacancy>,
        generation: Option<u64>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let (room, hidden) = (&mut self.frames[..depth.min(MAX_DEPTH)], interpose::own_code());
        // SAFETY: the caller's promise.
        let (walk, unlabelled) =
            unsafe { self.memo.walk(vacancy, &mut self.walker, start, hidden, room, |_, _| {}) };
        // SAFETY: a module cannot be unloaded while its frames are live.
        let id = unsafe {
            self.interned.intern(&room[..walk.depth], 0, walk.is_cut, generation, writer)
        }?;
        if let Some(unlabelled) = unlabelled {
            self.memo.remember(unlabelled, id.0);
        }
        Some(id)
    }

    /// The same with the frames of `interpreter`, which may also have a name for the `thread`.
    ///
    /// # Safety
    /// As for [`Stacks::walk`].
    #[inline(never)]
    pub(crate) unsafe fn walk_interpreted(
        &mut self,
        start: &Registers,
        (interpreter, depth): (&Interpreter, usize),
        thread: Option<&Entry<layout::Thread>>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let generation = self.follow_unloads();
        let walk = self.interpreted.walk(interpreter, depth);
        if let Some(thread) = thread {
            self.interpreted.name_thread(interpreter, &walk, thread);
        }
        // SAFETY: the caller's promise.
        let vacancy = match unsafe { self.recall(start, self.interpreted.key_of(&walk)) } {
            Ok(id) => return Some(id),
            Err(vacancy) => vacancy,
        };
        let (room, hidden) = (&mut self.frames[..depth.min(MAX_DEPTH)], interpose::own_code());
        let note = |index: usize, pointer| self.stack_pointers[index] = pointer;
        // SAFETY: the caller's promise.
        let (native, unlabelled) =
            unsafe { self.memo.walk(vacancy, &mut self.walker, start, hidden, room, note) };
        let mut above = 0;
        for index in 0..walk.depth {
            let (anchor, Id(place)) = self.interpreted.place(interpreter, index, writer)?;
            while above < native.depth && self.stack_pointers[above] <= anchor {
                above += 1;
            }
            // The frame that holds the anchor is the last one that starts below it.
            let host = if above == native.depth { above } else { above.saturating_sub(1) };
            let at = native.depth + 2 * index;
            self.frames[at..at + 2].copy_from_slice(&[host as u64, place]);
        }
        let frames = &self.frames[..native.depth + 2 * walk.depth];
        let is_cut = native.is_cut || walk.is_cut;
        // SAFETY: a module cannot be unloaded while its frames are live.
        let id = unsafe { self.interned.intern(frames, walk.depth, is_cut, generation, writer) }?;
        if let Some(unlabelled) = unlabelled {
            self.memo.remember(unlabelled, id.0);
        }
        Some(id)
    }

    /// The interpreted frames alone of the thread that holds the global lock with this condition.
    pub(crate) fn walk_holder(
        &mut self,
        interpreter: &Interpreter,
        condition: u64,
        writer: &mut Writer,
    ) -> Option<Id> {
        let walk = self.interpreted.walk_holder(interpreter, condition)?;
        for index in 0..walk.depth {
            let (_, Id(place)) = self.interpreted.place(interpreter, index, writer)?;
            self.frames[2 * index..2 * index + 2].copy_from_slice(&[0, place]);
        }
        let (frames, generation) = (&self.frames[..2 * walk.depth], process::module_generation());
        // SAFETY: it has no native frames, and so no modules.
        unsafe { self.interned.intern(frames, walk.depth, walk.is_cut, generation, writer) }
    }

    /// Returns the generation of the modules.
    #[inline(always)]
    fn follow_unloads(&mut self) -> Option<u64> {
        let generation = process::module_generation();
        if generation != Some(self.walker_generation) {
            self.walker.forget_code();
            self.memo.forget();
            self.walker_generation = generation.unwrap_or(0);
        }
        generation
    }

    /// # Safety
    /// The module must stay loaded during the call.
    pub(crate) unsafe fn module_at(&mut self, address: u64, writer: &mut Writer) -> Option<Id> {
        // SAFETY: the caller's promise.
        let module = unsafe { Module::containing(address) };
        module.map_or(Some(Id::NONE), |module| self.interned.modules.intern(&module, writer))
    }

    pub(crate) fn change_thread(&mut self) {
        self.walker.change_thread();
        self.memo.forget();
        self.walks_without_memo = 0;
        self.interpreted.change_thread();
    }

    pub(crate) fn path_buffer(&mut self) -> &mut [u8] {
        self.interned.modules.path_buffer()
    }
}

impl Interned {
    /// # Safety
    /// The frames' modules must stay loaded during the call.
    #[inline(always)]
    unsafe fn intern(
        &mut self,
        frames: &[u64],
        interpreted: usize,
        is_cut: bool,
        generation: Option<u64>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let hash = index::hash_words(frames);
        let is_current = |stack: &Entry<Stack>| Some(stack.checked.load(Relaxed)) == generation;
        match self.stacks.find(hash, |stack| is_current(stack) && is_same(stack, frames, is_cut)) {
            Some(stack) => Some(stack.id()),
            // SAFETY: the caller's promise.
            None => unsafe { self.check_or_add(frames, interpreted, is_cut, generation, writer) },
        }
    }

    /// After an unload, a known stack serves again if its modules are the same.
    ///
    /// # Safety
    /// As for `intern`.
    #[cold]
    #[inline(never)]
    unsafe fn check_or_add(
        &mut self,
        frames: &[u64],
        interpreted: usize,
        is_cut: bool,
        generation: Option<u64>,
        writer: &mut Writer,
    ) -> Option<Id> {
        let (mut count, mut range) = (0, 0..0);
        for &frame in &frames[..frames.len() - 2 * interpreted] {
            if !range.contains(&frame)
                // SAFETY: the caller's promise.
                && let Some(module) = unsafe { Module::containing(frame) }
            {
                range = module.segment_around(frame).unwrap_or(0..0);
                let Id(id) = self.modules.intern(&module, writer)?;
                if !self.module_ids[..count].contains(&id) {
                    self.module_ids[count] = id;
                    count += 1;
                }
            }
        }
        let (hash, modules) = (index::hash_words(frames), &self.module_ids[..count]);
        let known = self.stacks.find(hash, |stack: &Entry<Stack>| {
            is_same(stack, frames, is_cut) && stack.words(Stack::MODULES) == modules
        });
        let stack = known.or_else(|| {
            self.stacks.reserve()?;
            let stack =
                Stack { is_cut: is_cut.into(), interpreted: interpreted as u64, checked: 0.into() };
            let stack = writer.append(stack, &[as_bytes(frames), as_bytes(modules)])?;
            self.stacks.insert(hash, stack);
            Some(stack)
        })?;
        stack.checked.store(generation.unwrap_or(0), Relaxed);
        Some(stack.id())
    }
}

#[inline(always)]
fn is_same(stack: &Entry<Stack>, frames: &[u64], is_cut: bool) -> bool {
    stack.is_cut == u64::from(is_cut) && stack.bytes(Stack::FRAMES) == as_bytes(frames)
}

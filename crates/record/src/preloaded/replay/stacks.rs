//! Defines stacks. The sink locates addresses at once, so their modules are mapped for it first.

use proftally_capture::{Chain, Definition, Frames, InterpretedStack, Map, StackId};
use proftally_preload::layout::{self, Entry, Id, Module, Segment};

use super::{KnownStack, Program, Replay};

impl<'a> Replay<'a> {
    pub(crate) fn stack(&mut self, id: Id) -> Option<KnownStack> {
        if let Some(&known) = self.sent.stacks.get(&id) {
            return Some(known);
        }
        let stack = self.get::<layout::Stack>(id)?;
        let frames = self.map_frames(stack);
        let interpreted = self.interpreted(stack, 0);
        let known =
            KnownStack { id: self.define_stack(frames, interpreted), is_cut: stack.is_cut != 0 };
        self.sent.stacks.insert(id, known);
        Some(known)
    }

    /// A stack with one more return address before it. Either may be missing. That address is in
    /// `module`, or else in one of the stack's, or in none.
    pub(crate) fn stack_from(&mut self, first: u64, module: Id, rest: Id) -> Option<StackId> {
        if first == 0 {
            return Some(self.stack(rest)?.id);
        }
        let mut frames = vec![first];
        let (mut overlaps_rest, mut interpreted) = (false, None);
        if let Some(stack) = self.get(rest) {
            frames.extend(self.map_frames(stack));
            interpreted = self.interpreted(stack, 1);
            let modules = stack.words(layout::Stack::MODULES);
            overlaps_rest = modules.iter().any(|&other| self.module_holds(Id(other), first));
        }
        if self.module_holds(module, first) {
            let record = self.get::<Module>(module)?;
            // The library was unloaded, and another had its addresses when `rest` was taken.
            if overlaps_rest && !self.is_mapped(record) {
                frames.truncate(1);
            }
            self.map_module(module);
        } else if !overlaps_rest {
            self.unmap(first);
        }
        Some(self.define_stack(&frames, interpreted))
    }

    /// Makes the sink's address space what it was when a stack was taken, and returns its frames.
    pub(crate) fn map_frames(&mut self, stack: &'a Entry<layout::Stack>) -> &'a [u64] {
        self.select_address_space();
        let (frames, modules) = (stack.frames().0, stack.words(layout::Stack::MODULES));
        for &module in modules {
            self.map_module(Id(module));
        }
        // A walk ends at generated code, which can lie where an unloaded library was.
        if let Some(&last) = frames.last()
            && !modules.iter().any(|&module| self.module_holds(Id(module), last))
        {
            self.unmap(last);
        }
        frames
    }

    /// Puts a module into the sink's address space, in place of whatever was at its addresses.
    pub(crate) fn map_module(&mut self, id: Id) -> Option<()> {
        let module = self.get::<Module>(id)?;
        self.select_address_space();
        let (start, end) = extent(module)?;
        if self.is_mapped(module) {
            return Some(());
        }
        // What a smaller module leaves of an earlier one is still in the sink, and stays listed.
        let overlapping = self.sent.mapped.range(..end).rev();
        let overlapping: Vec<(u64, u64)> = overlapping
            .map(|(&other_start, &(other_end, _))| (other_start, other_end))
            .take_while(|&(_, other_end)| start < other_end)
            .collect();
        for (other_start, other_end) in overlapping {
            self.sent.mapped.remove(&other_start);
            if other_start < start {
                self.sent.mapped.insert(other_start, (start, Id::NONE));
            }
            if end < other_end {
                self.sent.mapped.insert(end, (other_end, Id::NONE));
            }
        }
        self.sent.mapped.insert(start, (end, id));
        for map in maps_of(self.program, module) {
            self.sink.map(&map);
        }
        Some(())
    }

    /// Takes out of the sink's address space the module at an address that belongs to none.
    pub(crate) fn unmap(&mut self, address: u64) {
        self.select_address_space();
        if let Some((&start, &(end, _))) = self.sent.mapped.range(..=address).next_back()
            && address < end
        {
            self.sent.mapped.remove(&start);
            self.sink.map(&Map::new(Some(self.pid), start..end, 0, b"//anon"));
        }
    }

    fn define_stack(&mut self, frames: &[u64], interpreted: Option<InterpretedStack>) -> StackId {
        let mut chain = Chain::default();
        chain.interpreted = interpreted.as_ref();
        (chain.user, chain.starts_at_return) = (frames, true);
        let id = StackId(self.overall.stacks);
        self.overall.stacks += 1;
        self.sink.define_stack(id, &Frames::Chain(self.pid, chain));
        self.note_definition(Definition::Stack(id));
        id
    }

    fn is_mapped(&self, module: &Entry<Module>) -> bool {
        let mapped = extent(module).and_then(|(start, _)| self.sent.mapped.get(&start));
        mapped.is_some_and(|&(_, mapped)| self.is_same_module(mapped, module))
    }

    pub(crate) fn module_holds(&self, module: Id, address: u64) -> bool {
        let Some(module) = self.get::<Module>(module) else { return false };
        let segments = Segment::all(module.bytes(Module::SEGMENTS));
        segments.iter().any(|it| it.is_loaded() && it.range(module.bias).contains(&address))
    }

    /// Each thread has its own entries for the modules that it meets.
    fn is_same_module(&self, id: Id, module: &Entry<Module>) -> bool {
        let is_same = |other: &Entry<Module>| {
            other.inode == module.inode
                && [Module::BUILD_ID, Module::PATH, Module::NAME]
                    .iter()
                    .all(|&part| other.bytes(part) == module.bytes(part))
        };
        id == module.id() || self.get(id).is_some_and(is_same)
    }
}

/// A map for each segment of one of `program`'s modules.
pub(crate) fn maps_of<'a>(
    program: &Program<'a>,
    module: &'a Entry<Module>,
) -> impl Iterator<Item = Map<'a>> + use<'a> {
    let path = match (module.bytes(Module::PATH), module.bytes(Module::NAME)) {
        ([], []) => program.record.bytes(0),
        ([], name) if name.starts_with(b"linux-vdso") => b"[vdso]",
        ([], path) | (path, _) => path.strip_suffix(b" (deleted)").unwrap_or(path),
    };
    let pid = Some(program.process.pid);
    let segments = Segment::all(module.bytes(Module::SEGMENTS));
    segments.iter().filter(|segment| segment.is_loaded()).map(move |segment| {
        let mut map = Map::new(pid, segment.range(module.bias), segment.p_offset, path);
        (map.build_id, map.inode) = (module.bytes(Module::BUILD_ID), module.inode);
        map
    })
}

/// A module's first address and its end.
fn extent(module: &Entry<Module>) -> Option<(u64, u64)> {
    let segments = Segment::all(module.bytes(Module::SEGMENTS));
    let mut loaded = segments.iter().filter(|segment| segment.is_loaded());
    let start = loaded.clone().next()?.range(module.bias).start;
    Some((start, loaded.next_back()?.range(module.bias).end))
}

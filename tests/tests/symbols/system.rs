//! A machine with its processes' address spaces and a namer, as a tool holds them.

use std::collections::HashMap;
use std::ops::Range;

use proftally_symbols::{
    AddressSpace, CodeAddress, Detail, Layout, Machine, Map, Named, Namer, Place, Registers,
    Search, StackEnd, Unnamed, Unwinder,
};

#[derive(Clone, Copy)]
pub(crate) enum Space {
    Kernel,
    Process(i32),
}

pub(crate) struct System {
    pub(crate) machine: Machine,
    spaces: HashMap<i32, AddressSpace>,
    unwinder: Unwinder,
    functions: Namer,
    lines: Namer,
}

impl System {
    pub(crate) fn new(search: &Search) -> Self {
        Self {
            machine: Machine::new(search).expect("a usable search"),
            spaces: HashMap::new(),
            unwinder: Unwinder::default(),
            functions: Namer::new(Detail::Functions),
            lines: Namer::new(Detail::Lines),
        }
    }

    pub(crate) fn map(
        &mut self,
        space: Space,
        range: Range<u64>,
        offset: u64,
        path: &[u8],
        build_id: &[u8],
        inode: u64,
    ) {
        let map = Map { range, offset, path, build_id, inode };
        match space {
            Space::Kernel => self.machine.map_kernel(&map),
            Space::Process(pid) => self.machine.map(self.spaces.entry(pid).or_default(), pid, &map),
        }
    }

    pub(crate) fn fork(&mut self, parent: i32, child: i32) {
        self.spaces.insert(child, self.space(parent));
    }

    pub(crate) fn exec(&mut self, pid: i32) {
        self.spaces.remove(&pid);
    }

    pub(crate) fn space(&self, pid: i32) -> AddressSpace {
        self.spaces.get(&pid).cloned().unwrap_or_default()
    }

    pub(crate) fn layout(&self, pid: i32) -> Layout {
        self.machine.layout(&self.space(pid), pid)
    }

    pub(crate) fn locate(&self, space: Space, address: CodeAddress) -> Place {
        match space {
            Space::Kernel => self.machine.locate_in_kernel(address),
            Space::Process(pid) => self.machine.locate(&self.space(pid), pid, address),
        }
    }

    pub(crate) fn variable(&mut self, pid: i32, address: u64) -> Option<(String, u64)> {
        self.machine.variable(&self.space(pid), address)
    }

    pub(crate) fn unwind(
        &mut self,
        pid: i32,
        registers: Registers,
        stack: &[u8],
    ) -> (Vec<CodeAddress>, StackEnd) {
        let (space, mut frames) = (self.space(pid), Vec::new());
        let end = self.unwinder.unwind(&self.machine, &space, registers, stack, &mut frames);
        (frames, end)
    }

    pub(crate) fn name(&mut self, places: &[Place], detail: Detail) -> Vec<Named> {
        let namer = if detail == Detail::Lines { &mut self.lines } else { &mut self.functions };
        namer.name(&self.machine, places)
    }

    pub(crate) fn why_unnamed(&self, place: Place) -> Unnamed {
        let image = place.image().expect("an image");
        self.functions.why_unnamed(&self.machine, image).expect("a reason").clone()
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        let warnings = [self.functions.take_warnings(), self.lines.take_warnings()].concat();
        warnings.iter().map(ToString::to_string).collect()
    }
}

//! The locate stage: turns run-time addresses into locations, which no longer depend on the moment.

use foldhash::HashMap;
use proftally_capture::{self as capture, Chain, FrameId, InterpretedStack, StackId};
use proftally_symbols::{AddressSpace, CodeAddress, Layout, Machine};

use super::address_cache::{AddressCache, LayoutTag};
use super::interpreted::{Interleaver, Unwound};
use super::name::Locations;
use crate::stacks::{Stack, StackInterner};

/// The address space in which addresses are looked up.
#[derive(Clone, Copy)]
pub(super) enum Space<'a> {
    Kernel,
    Process { pid: i32, maps: &'a AddressSpace },
}

pub(super) struct Locator {
    pub(super) locations: Locations,
    pub(super) stacks: StackInterner,
    /// Each frame's location, by its id.
    defined_frames: Vec<u32>,
    defined_stacks: HashMap<StackId, Stack>,
    cache: AddressCache,
    latest_callers: Callers,
    interleaver: Interleaver,
    /// The locations of the stack in hand, innermost first.
    stack: Vec<u32>,
}

/// The user callers of one stack, outermost first. The next stack mostly starts the same way.
#[derive(Default)]
struct Callers {
    layout: Layout,
    addresses: Vec<u64>,
    locations: Vec<u32>,
}

impl Locator {
    pub(super) fn new() -> Self {
        Self {
            locations: Locations::default(),
            stacks: StackInterner::default(),
            defined_frames: Vec::new(),
            defined_stacks: HashMap::default(),
            cache: AddressCache::default(),
            latest_callers: Callers::default(),
            interleaver: Interleaver::default(),
            stack: Vec::new(),
        }
    }

    pub(super) fn define_frame(
        &mut self,
        machine: &mut Machine,
        id: FrameId,
        frame: &capture::Frame<'_>,
    ) {
        let (index, location) = (id.0 as usize, self.locations.defined(frame, machine));
        self.defined_frames.resize(self.defined_frames.len().max(index + 1), location);
        self.defined_frames[index] = location;
    }

    pub(super) fn define_stack(&mut self, id: StackId, stack: Stack) {
        self.defined_stacks.insert(id, stack);
    }

    pub(super) fn undefine_stack(&mut self, id: StackId) {
        self.defined_stacks.remove(&id);
    }

    /// The number of locations, and of frames in all stacks.
    pub(super) fn size(&self) -> usize {
        self.locations.len() + self.stacks.stacks().size()
    }

    /// Keeps only what is defined and the stacks `in_use`, which it renumbers.
    pub(super) fn retain<'a>(&'a mut self, in_use: impl Iterator<Item = &'a mut Stack>) {
        let former = std::mem::take(&mut self.stacks).stacks();
        let kept: Vec<&mut Stack> = in_use.chain(self.defined_stacks.values_mut()).collect();
        let mut is_used = vec![false; self.locations.len()];
        let in_stacks = kept.iter().flat_map(|stack| former.locations(**stack));
        for location in in_stacks.chain(self.defined_frames.iter().copied()) {
            is_used[location as usize] = true;
        }
        let positions = self.locations.retain(&is_used);
        for location in &mut self.defined_frames {
            *location = positions[*location as usize];
        }
        for stack in kept {
            self.stack.clear();
            self.stack.extend(former.locations(*stack).map(|old| positions[old as usize]));
            *stack = self.stacks.intern(&self.stack);
        }
        self.cache.clear();
        self.interleaver.forget_locations();
        self.latest_callers = Callers::default();
    }

    pub(super) fn defined_stack(&self, id: StackId) -> Stack {
        self.defined_stacks[&id]
    }

    /// The stack of frames that were defined earlier.
    pub(super) fn stack_of_frames(&mut self, ids: &[FrameId]) -> Stack {
        self.stack.clear();
        self.stack.extend(ids.iter().map(|id| self.defined_frames[id.0 as usize]));
        self.stacks.intern(&self.stack)
    }

    /// The stack of a chain that has no dump, as the address spaces stand now.
    #[inline]
    pub(super) fn stack_of_chain(
        &mut self,
        machine: &Machine,
        space: Space<'_>,
        chain: &Chain<'_>,
    ) -> Stack {
        self.locate_chain(machine, space, chain);
        self.stacks.intern(&self.stack)
    }

    /// The same with an interpreter's frames.
    pub(super) fn stack_with_interpreted(
        &mut self,
        machine: &mut Machine,
        unwound: &Unwound<'_>,
        interpreted: &InterpretedStack,
    ) -> Stack {
        let space = Space::Process { pid: unwound.pid, maps: unwound.space };
        self.locate_chain(machine, space, unwound.chain);
        let both = (unwound, interpreted);
        self.interleaver.interleave(&mut self.stack, both, &mut self.locations, machine);
        self.stacks.intern(&self.stack)
    }

    #[inline(always)]
    fn locate_chain(&mut self, machine: &Machine, space: Space<'_>, chain: &Chain<'_>) {
        self.stack.clear();
        for &address in chain.foreign {
            self.stack.push(self.locations.foreign(address));
        }
        if let Some((&first, callers)) = chain.kernel.split_first() {
            let tag = self.cache.tag(machine.kernel_layout());
            self.push(machine, Space::Kernel, tag, CodeAddress::Instruction(first));
            for &address in callers {
                self.push(machine, Space::Kernel, tag, CodeAddress::Return(address));
            }
        }
        if let Some((&first, callers)) = chain.user.split_first() {
            let layout = match space {
                Space::Kernel => machine.kernel_layout(),
                Space::Process { pid, maps } => machine.layout(maps, pid),
            };
            let first = if chain.starts_at_return {
                CodeAddress::Return(first)
            } else {
                CodeAddress::Instruction(first)
            };
            let tag = self.cache.tag(layout);
            self.push(machine, space, tag, first);
            if !callers.is_empty() {
                self.push_user_callers(machine, space, layout, callers);
            }
        }
    }

    fn push_user_callers(
        &mut self,
        machine: &Machine,
        space: Space<'_>,
        layout: Layout,
        callers: &[u64],
    ) {
        let mut shared = 0;
        if self.latest_callers.layout == layout {
            let pairs = self.latest_callers.addresses.iter().zip(callers.iter().rev());
            shared = pairs.take_while(|(latest, caller)| latest == caller).count();
        }
        let own = &callers[..callers.len() - shared];
        let own_start = self.stack.len();
        let tag = self.cache.tag(layout);
        for &address in own {
            self.push(machine, space, tag, CodeAddress::Return(address));
        }
        let latest = &mut self.latest_callers;
        latest.layout = layout;
        latest.addresses.truncate(shared);
        latest.addresses.extend(own.iter().rev());
        latest.locations.truncate(shared);
        latest.locations.extend(self.stack[own_start..].iter().rev());
        self.stack.extend(latest.locations[..shared].iter().rev());
    }

    #[inline(always)]
    fn push(&mut self, machine: &Machine, space: Space<'_>, tag: LayoutTag, code: CodeAddress) {
        let locations = &mut self.locations;
        let locate = || locate_anew(locations, machine, space, code);
        self.stack.push(self.cache.get_or_insert_with(tag, code, locate));
    }
}

#[cold]
fn locate_anew(
    locations: &mut Locations,
    machine: &Machine,
    space: Space<'_>,
    code: CodeAddress,
) -> u32 {
    match space {
        Space::Kernel => locations.in_kernel(machine.locate_in_kernel(code)),
        Space::Process { pid, maps } => locations.placed(machine.locate(maps, pid, code)),
    }
}

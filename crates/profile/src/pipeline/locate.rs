//! The locate stage: turns run-time addresses into locations, which no longer depend on the moment.

use foldhash::HashMap;
use proftally_capture::{self as capture, Chain, FrameId, InterpretedStack, StackId};
use proftally_symbols::{AddressSpace, CodeAddress, Layout, Machine};

use super::interpreted::{Interleaver, Unwound};
use super::name::Locations;
use crate::stacks::{Stack, StackInterner};

const CACHE_BITS: u32 = 16;

/// The address space in which addresses are looked up.
#[derive(Clone, Copy)]
pub(super) enum Space<'a> {
    Kernel,
    Process { pid: i32, maps: &'a AddressSpace },
}

pub(super) struct Locator {
    pub(super) locations: Locations,
    pub(super) stacks: StackInterner,
    defined_frames: HashMap<FrameId, u32>,
    defined_stacks: HashMap<StackId, Stack>,
    cache: Vec<Option<Answer>>,
    latest_callers: Callers,
    interleaver: Interleaver,
    /// The locations of the stack in hand, innermost first.
    stack: Vec<u32>,
}

/// Where an address was found under one layout of its address space.
#[derive(Clone, Copy)]
struct Answer {
    layout: Layout,
    address: u64,
    is_return: bool,
    location: u32,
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
            defined_frames: HashMap::default(),
            defined_stacks: HashMap::default(),
            cache: Vec::new(),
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
        self.defined_frames.insert(id, self.locations.defined(frame, machine));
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
        for location in in_stacks.chain(self.defined_frames.values().copied()) {
            is_used[location as usize] = true;
        }
        let positions = self.locations.retain(&is_used);
        for location in self.defined_frames.values_mut() {
            *location = positions[*location as usize];
        }
        for stack in kept {
            self.stack.clear();
            self.stack.extend(former.locations(*stack).map(|old| positions[old as usize]));
            *stack = self.stacks.intern(&self.stack);
        }
        self.cache.fill(None);
        self.interleaver.forget_locations();
        self.latest_callers = Callers::default();
    }

    pub(super) fn defined_stack(&self, id: StackId) -> Stack {
        self.defined_stacks[&id]
    }

    /// The stack of frames that were defined earlier.
    pub(super) fn stack_of_frames(&mut self, ids: &[FrameId]) -> Stack {
        self.stack.clear();
        self.stack.extend(ids.iter().map(|id| self.defined_frames[id]));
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
        if self.cache.is_empty() {
            self.cache = vec![None; 1 << CACHE_BITS];
        }
        self.stack.clear();
        for &address in chain.foreign {
            self.stack.push(self.locations.foreign(address));
        }
        if let Some((&first, callers)) = chain.kernel.split_first() {
            let layout = machine.kernel_layout();
            self.push(machine, Space::Kernel, layout, CodeAddress::Instruction(first));
            for &address in callers {
                self.push(machine, Space::Kernel, layout, CodeAddress::Return(address));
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
            self.push(machine, space, layout, first);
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
        for &address in own {
            self.push(machine, space, layout, CodeAddress::Return(address));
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
    fn push(&mut self, machine: &Machine, space: Space<'_>, layout: Layout, code: CodeAddress) {
        let (address, is_return) = match code {
            CodeAddress::Instruction(address) => (address, false),
            CodeAddress::Return(address) => (address, true),
        };
        let seed = (layout.space << 1 | u64::from(is_return)).rotate_left(24);
        let hash = (address ^ seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.cache[(hash >> (64 - CACHE_BITS)) as usize];
        if let Some(answer) = slot
            && (answer.address, answer.layout, answer.is_return) == (address, layout, is_return)
        {
            self.stack.push(answer.location);
            return;
        }
        let location = match space {
            Space::Kernel => self.locations.in_kernel(machine.locate_in_kernel(code)),
            Space::Process { pid, maps } => self.locations.placed(machine.locate(maps, pid, code)),
        };
        *slot = Some(Answer { layout, address, is_return, location });
        self.stack.push(location);
    }
}

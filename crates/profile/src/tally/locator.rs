//! Turns stacks of run-time addresses into locations, as the address spaces stand at that moment.

use foldhash::HashMap;
use proftally_capture::{
    self as capture, Chain, Dump, FrameId, Frames, Map, Measure, Metric, Sink, StackId, Symbols,
    Task,
};
use proftally_symbols::{
    self as symbols, AddressSpace, Arch, CodeAddress, Layout, Machine, Registers, StackEnd,
    Unwinder,
};

use super::Settings;
use super::naming::Locations;
use crate::stacks::{Stack, Stacks};
use crate::{Error, Profile};

const CACHE_BITS: u32 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Space {
    Kernel,
    Process(i32),
}

pub(super) struct Locator {
    machine: Machine,
    spaces: HashMap<i32, AddressSpace>,
    unwinder: Unwinder,
    locations: Locations,
    /// Recent answers as `[address, space and kind of address, version of names, location + 1]`.
    cache: Vec<[u64; 4]>,
    defined_frames: HashMap<FrameId, u32>,
    defined_stacks: HashMap<StackId, Stack>,
    located: Vec<u32>,
    latest: Callers,
    unwound: Vec<CodeAddress>,
    depth: usize,
    dumps: CutStacks,
}

/// The user callers of one stack, outermost first. The next stack mostly starts the same way.
#[derive(Default)]
struct Callers {
    layout: Layout,
    addresses: Vec<u64>,
    locations: Vec<u32>,
}

/// How the stack dumps fared.
#[derive(Clone, Copy, Debug, Default)]
pub struct CutStacks {
    /// The number of dumps.
    pub all: u64,
    /// Those whose stack is deeper than the dump.
    pub too_short: u64,
    /// Those that reach a frame with no known way out.
    pub no_unwind_info: u64,
    /// Those of a processor that cannot be unwound.
    pub other_arch: u64,
    /// Those with more frames than were asked for.
    pub too_deep: u64,
}

impl Locator {
    pub(super) fn new(settings: &Settings<'_>) -> Result<Self, Error> {
        let mut machine = Machine::new(&settings.search)?;
        if settings.live {
            machine.assume_this_machine();
        }
        Ok(Self {
            machine,
            spaces: HashMap::default(),
            unwinder: Unwinder::default(),
            locations: Locations::default(),
            cache: vec![[0; 4]; 1 << CACHE_BITS],
            defined_frames: HashMap::default(),
            defined_stacks: HashMap::default(),
            located: Vec::new(),
            latest: Callers::default(),
            unwound: Vec::new(),
            depth: settings.depth.unwrap_or(usize::MAX),
            dumps: CutStacks::default(),
        })
    }

    pub(super) fn follow(&mut self, event: &Task<'_>) {
        match *event {
            Task::Start { task, parent } if task.pid != parent.pid => {
                let space = self.spaces.get(&parent.pid).cloned().unwrap_or_default();
                self.spaces.insert(task.pid, space);
            }
            Task::Exec(task, _) => drop(self.spaces.remove(&task.pid)),
            _ => {}
        }
    }

    pub(super) fn map(&mut self, map: &Map<'_>) {
        let Map { pid, offset, path, build_id, inode, .. } = *map;
        let map = symbols::Map { range: map.range.clone(), offset, path, build_id, inode };
        match pid {
            Some(pid) => self.machine.map(self.spaces.entry(pid).or_default(), pid, &map),
            None => self.machine.map_kernel(&map),
        }
    }

    pub(super) fn learn(&mut self, symbols: &Symbols<'_>) {
        match symbols {
            Symbols::Kallsyms(text) => self.machine.set_kallsyms(text),
            Symbols::BuildId { path, id } => self.machine.set_build_id(path, id),
            Symbols::Range { pid, range, name } => self.machine.add_name(*pid, range.clone(), name),
            _ => {}
        }
    }

    pub(super) fn define_frame(&mut self, id: FrameId, frame: &capture::Frame<'_>) {
        self.defined_frames.insert(id, self.locations.defined(frame, &mut self.machine));
    }

    pub(super) fn define_stack(&mut self, id: StackId, frames: &Frames<'_>, stacks: &mut Stacks) {
        self.located.clear();
        match frames {
            Frames::Defined(ids) => self.push_defined(ids),
            Frames::Chain(pid, chain) => _ = self.push_chain(*pid, chain),
            _ => {}
        }
        self.defined_stacks.insert(id, stacks.intern(&self.located));
    }

    pub(super) fn defined_stack(&self, id: StackId) -> Stack {
        self.defined_stacks[&id]
    }

    /// The static variable at an address, as `name` or `name+0x40`.
    pub(super) fn variable(&mut self, pid: i32, address: u64) -> Option<String> {
        let (name, offset) = self.machine.variable(self.spaces.get(&pid)?, address)?;
        Some(if offset == 0 { name } else { format!("{name}+{offset:#x}") })
    }

    /// The stack, and whether unwinding it stopped early.
    #[inline]
    pub(super) fn locate(
        &mut self,
        pid: i32,
        stack: &capture::Stack<'_>,
        stacks: &mut Stacks,
    ) -> (Stack, bool) {
        match stack {
            capture::Stack::Chain(chain) => {
                self.located.clear();
                let is_cut = self.push_chain(pid, chain);
                (stacks.intern(&self.located), is_cut)
            }
            capture::Stack::Defined(id) => (self.defined_stack(*id), false),
            capture::Stack::Frames(ids) => {
                self.located.clear();
                self.push_defined(ids);
                (stacks.intern(&self.located), false)
            }
            _ => (Stack::EMPTY, false),
        }
    }

    /// Sends the measure that was located last, with its unwound chain in place of its dump.
    pub(super) fn pass_on(&self, measure: &Measure<'_>, is_cut: bool, sink: &mut dyn Sink) {
        let capture::Stack::Chain(mut chain @ Chain { dump: Some(_), .. }) = measure.stack else {
            return sink.measure(measure);
        };
        let as_in_a_chain = |(depth, address): (usize, &CodeAddress)| match *address {
            // The reader will take this interrupted instruction for a return address.
            CodeAddress::Instruction(address) => address.wrapping_add(u64::from(depth > 0)),
            CodeAddress::Return(address) => address,
        };
        let user: Vec<u64> = self.unwound.iter().enumerate().map(as_in_a_chain).collect();
        chain.dump = None;
        if !user.is_empty() {
            chain.user = &user;
        }
        let cut = [(Metric::CutStacks, measure.count)];
        let metrics = [measure.metrics, &cut[..usize::from(is_cut)]].concat();
        let mut measure = *measure;
        measure.metrics = &metrics;
        measure.stack = capture::Stack::Chain(chain);
        sink.measure(&measure);
    }

    /// How many stacks were cut in unwinding, which [`Self::name`] warns of.
    pub(super) fn cut_here(&self) -> u64 {
        let CutStacks { too_short, no_unwind_info, other_arch, too_deep, .. } = self.dumps;
        too_short + no_unwind_info + other_arch + too_deep
    }

    pub(super) fn name(self, profile: &mut Profile, lines: bool) {
        drop(self.cache);
        self.locations.name(&self.machine, lines, profile);
        profile.cut_stacks = self.dumps;
    }

    fn layout(&mut self, space: Space) -> Layout {
        match space {
            Space::Kernel => self.machine.kernel_layout(),
            Space::Process(pid) => self.machine.layout(self.spaces.entry(pid).or_default(), pid),
        }
    }

    fn push_defined(&mut self, ids: &[FrameId]) {
        self.located.extend(ids.iter().map(|id| self.defined_frames[id]));
    }

    fn push_chain(&mut self, pid: i32, chain: &Chain<'_>) -> bool {
        self.located.extend(chain.foreign.iter().map(|&it| self.locations.unmapped(it)));
        self.push_addresses(Space::Kernel, chain.kernel, false);
        let space = Space::Process(pid);
        let is_cut = chain.dump.is_some_and(|dump| self.unwind(pid, &dump));
        if chain.dump.is_none() || self.unwound.is_empty() {
            self.push_addresses(space, chain.user, chain.starts_at_return);
        } else {
            let layout = self.layout(space);
            (0..self.unwound.len()).for_each(|it| self.push(space, layout, self.unwound[it]));
        }
        is_cut
    }

    #[inline]
    fn push_addresses(&mut self, space: Space, addresses: &[u64], starts_at_return: bool) {
        let Some((&first, callers)) = addresses.split_first() else { return };
        let layout = self.layout(space);
        let kind = if starts_at_return { CodeAddress::Return } else { CodeAddress::Instruction };
        self.push(space, layout, kind(first));
        if space == Space::Kernel {
            callers.iter().for_each(|&it| self.push(space, layout, CodeAddress::Return(it)));
        } else if !callers.is_empty() {
            self.push_user_callers(space, layout, callers);
        }
    }

    fn push_user_callers(&mut self, space: Space, layout: Layout, callers: &[u64]) {
        let known = if self.latest.layout == layout { &self.latest.addresses[..] } else { &[] };
        let shared = known.iter().zip(callers.iter().rev()).take_while(|(a, b)| a == b).count();
        let (own, start) = (&callers[..callers.len() - shared], self.located.len());
        own.iter().for_each(|&it| self.push(space, layout, CodeAddress::Return(it)));
        let latest = &mut self.latest;
        latest.layout = layout;
        latest.addresses.truncate(shared);
        latest.addresses.extend(own.iter().rev());
        latest.locations.truncate(shared);
        latest.locations.extend(self.located[start..].iter().rev());
        self.located.extend(latest.locations[..shared].iter().rev());
    }

    #[inline(always)]
    fn push(&mut self, space: Space, layout: Layout, address: CodeAddress) {
        let (raw, tag) = match address {
            CodeAddress::Instruction(raw) => (raw, layout.space << 1),
            CodeAddress::Return(raw) => (raw, layout.space << 1 | 1),
        };
        let hash = (raw ^ tag.rotate_left(24)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.cache[(hash >> (64 - CACHE_BITS)) as usize];
        if slot[..3] != [raw, tag, layout.names] || slot[3] == 0 {
            let place = match space {
                Space::Kernel => self.machine.locate_in_kernel(address),
                Space::Process(pid) => self.machine.locate(&self.spaces[&pid], pid, address),
            };
            *slot = [raw, tag, layout.names, u64::from(self.locations.placed(place)) + 1];
        }
        self.located.push((slot[3] - 1) as u32);
    }

    /// Fills `unwound`, and says whether it ends before the outermost frame.
    fn unwind(&mut self, pid: i32, dump: &Dump<'_>) -> bool {
        self.unwound.clear();
        self.dumps.all += 1;
        let arch = match dump.arch {
            capture::Arch::X86_64 => Arch::X86_64,
            capture::Arch::Aarch64 => Arch::Aarch64,
            _ => {
                self.dumps.other_arch += 1;
                return true;
            }
        };
        let Dump { mask, registers, stack, .. } = *dump;
        let registers = Registers::from_perf(arch, mask, registers);
        let space = self.spaces.entry(pid).or_default();
        match self.unwinder.unwind(&self.machine, space, registers, stack, &mut self.unwound) {
            _ if self.unwound.len() > self.depth => {
                self.unwound.truncate(self.depth);
                self.dumps.too_deep += 1;
            }
            StackEnd::Complete => return false,
            StackEnd::DumpTooShort => self.dumps.too_short += 1,
            _ => self.dumps.no_unwind_info += 1,
        }
        true
    }
}

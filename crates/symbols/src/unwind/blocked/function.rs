//! Follows every path through a function, to learn the layout of its frame at each instruction.
//!
//! The prologue alone would not do: compilers move it behind early returns, push arguments around
//! calls, and probe large frames in a loop.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::instruction::{Bytes, Flow, Instruction, Target};
use super::layout::{Layout, State};
use crate::unwind::registers::Arch;

/// What unwinding needs to know of a function's code. Addresses are ELF addresses.
pub(super) struct Function {
    pub(super) entry: u64,
    /// Each address at which the layout changes, in ascending order.
    layouts: Vec<(u64, Layout)>,
    /// The return address and the target of each call.
    pub(super) calls: Vec<(u64, Target)>,
    /// The targets of its tail calls.
    pub(super) exits: Vec<Target>,
}

/// What the tables say of the frame at an address.
pub(super) enum Hint {
    /// The CFA is so far above the stack pointer.
    Depth(i64),
    HasFrame,
    NoTables,
}

struct Paths<'a> {
    arch: Arch,
    parts: &'a [Bytes],
    /// The state before each instruction that was reached, and the round that reached it first.
    states: HashMap<u64, (State, usize)>,
    round: usize,
    pending: Vec<(u64, State)>,
    /// These wait for all other paths, since a call need not return.
    after_calls: BTreeMap<u64, State>,
    calls: BTreeMap<u64, (Target, Layout)>,
    jumps_away: BTreeMap<u64, (Target, Layout)>,
}

impl Function {
    /// `parts` are the function's code, which it enters at the start of the first.
    pub(super) fn analyse(arch: Arch, parts: &[Bytes], mut hint: impl FnMut(u64) -> Hint) -> Self {
        let entry = parts.first().map_or(0, |part| part.start);
        let mut paths = Paths {
            arch,
            parts,
            states: HashMap::default(),
            round: 0,
            pending: Vec::new(),
            after_calls: BTreeMap::new(),
            calls: BTreeMap::new(),
            jumps_away: BTreeMap::new(),
        };
        paths.follow_from(entry, Layout::at_entry(arch));

        // No direct jump leads to the cases of a switch, or to the handlers of exceptions.
        let mut in_body = None;
        for (address, instruction) in parts.iter().flat_map(|part| part.instructions(arch)) {
            if paths.states.contains_key(&address) || instruction.flow == Flow::Padding {
                continue;
            }
            let layout = match hint(address) {
                Hint::Depth(depth) => Some(Layout::with_depth(depth)),
                Hint::HasFrame => {
                    in_body =
                        in_body.or_else(|| paths.at_switch(address).or(paths.at_most_calls()));
                    in_body
                }
                Hint::NoTables => Some(paths.at_switch(address).unwrap_or(Layout::at_entry(arch))),
            };
            if let Some(layout) = layout {
                paths.follow_from(address, layout);
            }
        }
        paths.into_function(entry)
    }

    /// The layout before the instruction that holds `address`.
    pub(super) fn layout(&self, address: u64) -> Option<Layout> {
        let before = self.layouts.partition_point(|&(start, _)| start <= address);
        self.layouts[..before].last().map(|&(_, layout)| layout)
    }
}

impl Paths<'_> {
    fn follow_from(&mut self, start: u64, layout: Layout) {
        self.round += 1;
        self.pending.push((start, State::new(layout)));
        loop {
            if let Some((address, state)) = self.pending.pop() {
                self.visit(address, state);
            } else if let Some((address, state)) = self.after_calls.pop_first() {
                self.return_to(address, state);
            } else {
                return;
            }
        }
    }

    /// Code that follows a call, and that other paths reach with less on the stack, shows that the
    /// call does not return.
    fn return_to(&mut self, mut address: u64, state: State) {
        while let Some(Instruction { flow: Flow::Padding, length, .. }) = self.decode(address) {
            address = address.wrapping_add(length);
        }
        let depth = |state: &State| state.layout.stack_pointer.depth.exact();
        let known = self.states.get(&address).and_then(|(known, _)| depth(known));
        if known.zip(depth(&state)).is_none_or(|(known, ours)| ours <= known) {
            self.visit(address, state);
        }
    }

    fn visit(&mut self, address: u64, mut state: State) {
        match self.states.get(&address) {
            // Each round rests on more assumptions than those before it.
            Some(&(_, round)) if round < self.round => return,
            Some(&(known, _)) if known.join(state) == known => return,
            Some(&(known, _)) => state = known.join(state),
            None => {}
        }
        let Some(instruction) = self.decode(address) else { return };
        self.states.insert(address, (state, self.round));
        for effect in instruction.effects.into_iter().flatten() {
            state.apply(self.arch, effect);
        }
        let next = address.wrapping_add(instruction.length);
        match instruction.flow {
            Flow::Next | Flow::Padding => self.pending.push((next, state)),
            Flow::Branch(target) => {
                match state.probe_limit.take() {
                    // The loop of probes ends when the stack pointer has reached its limit.
                    Some(limit) if target < address => state.layout.stack_pointer = limit,
                    _ => self.jump(address, Target::Direct(target), state),
                }
                self.pending.push((next, state));
            }
            Flow::Jump(target) => self.jump(address, target, state),
            Flow::Call(target) => {
                self.calls.insert(next, (target, state.layout));
                self.after_calls.insert(next, state.after_call());
            }
            Flow::End => {}
        }
    }

    fn jump(&mut self, from: u64, target: Target, state: State) {
        match target {
            Target::Direct(to) if self.parts.iter().any(|part| part.contains(to)) => {
                self.pending.push((to, state));
            }
            _ => drop(self.jumps_away.insert(from, (target, state.layout))),
        }
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        self.parts.iter().find_map(|part| part.decode(self.arch, address))
    }

    /// The layout at the nearest indirect jump that is no tail call, looking backwards first.
    fn at_switch(&self, address: u64) -> Option<Layout> {
        let nearest =
            self.jumps_away.range(..address).rev().chain(self.jumps_away.range(address..));
        let mut jumps = nearest.map(|(_, &jump)| jump);
        let switch = jumps
            .find(|(target, layout)| *target == Target::Indirect && layout.has_frame(self.arch));
        switch.map(|(_, layout)| layout)
    }

    /// The layout of the function's body, which most calls push no arguments onto.
    fn at_most_calls(&self) -> Option<Layout> {
        let mut by_depth = BTreeMap::new();
        for (_, layout) in self.calls.values() {
            by_depth.entry(layout.stack_pointer.depth).or_insert((0, *layout)).0 += 1;
        }
        by_depth.into_values().rev().max_by_key(|&(count, _)| count).map(|(_, layout)| layout)
    }

    fn into_function(self, entry: u64) -> Function {
        let states = self.states.into_iter();
        let mut layouts: Vec<_> =
            states.map(|(address, (state, _))| (address, state.layout)).collect();
        layouts.sort_unstable_by_key(|&(address, _)| address);
        layouts.dedup_by_key(|&mut (_, layout)| layout);
        layouts.shrink_to_fit();
        let exits =
            self.jumps_away.into_values().filter(|(_, layout)| !layout.has_frame(self.arch));
        Function {
            entry,
            layouts,
            calls: self.calls.into_iter().map(|(address, (target, _))| (address, target)).collect(),
            exits: exits.map(|(target, _)| target).collect(),
        }
    }
}

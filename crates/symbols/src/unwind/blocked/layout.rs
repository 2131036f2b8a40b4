//! What is known of a function's frame at one instruction, and how instructions change that.

use super::instruction::Effect;
use crate::unwind::registers::{Arch, Register};
use crate::unwind::rule::{Formula, Frame, Rule};

/// A number of bytes that lies between two bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub(super) least: i64,
    /// `None` after `alloca`, or where paths disagree.
    pub(super) most: Option<i64>,
}

/// An address in the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    /// How far it lies below the CFA, which is the caller's stack pointer.
    pub(super) depth: Span,
    /// How far it lies below the frame pointer, once there is one.
    pub(super) below_frame_pointer: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) stack_pointer: Position,
    frame_pointer_depth: Option<Span>,
    /// The depths at which the caller's frame pointer and the return address are stored.
    saved_frame_pointer: Option<i64>,
    saved_return_address: Option<i64>,
    /// It cleared the frame pointer without saving it, which marks a thread's first function.
    is_outermost: bool,
}

/// A layout, and the one other register that a prologue needs at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State {
    pub(super) layout: Layout,
    scratch: Option<(Register, Value)>,
    /// The stack pointer was just compared with this address.
    pub(super) probe_limit: Option<Position>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Address(Position),
    Constant(i64),
}

impl Span {
    pub(super) const ANY: Self = Self { least: 0, most: None };

    fn exactly(bytes: i64) -> Self {
        Self { least: bytes, most: Some(bytes) }
    }

    pub(super) fn exact(self) -> Option<i64> {
        self.most.filter(|&most| most == self.least)
    }

    fn plus(self, other: Self) -> Self {
        let most = self.most.zip(other.most).map(|(ours, theirs)| ours.saturating_add(theirs));
        Self { least: self.least.saturating_add(other.least), most }
    }

    /// A loop must settle soon, so bounds that differ are given up rather than widened.
    fn join(self, other: Self) -> Self {
        match self.most {
            _ if self == other => self,
            None if other.least < self.least => Self::ANY,
            _ => Self { least: self.least.min(other.least).max(0), most: None },
        }
    }
}

impl Position {
    fn lowered(self, bytes: Span) -> Self {
        let below_frame_pointer = self.below_frame_pointer.map(|span| span.plus(bytes));
        Self { depth: self.depth.plus(bytes), below_frame_pointer }
    }

    fn raised(self, bytes: i64) -> Self {
        self.lowered(Span::exactly(bytes.saturating_neg()))
    }
}

impl Layout {
    pub(super) fn at_entry(arch: Arch) -> Self {
        let pushed = (arch == Arch::X86_64).then_some(8);
        Self { saved_return_address: pushed, ..Self::with_depth(pushed.unwrap_or(0)) }
    }

    pub(super) fn with_depth(depth: i64) -> Self {
        Self {
            stack_pointer: Position { depth: Span::exactly(depth), below_frame_pointer: None },
            frame_pointer_depth: None,
            saved_frame_pointer: None,
            saved_return_address: None,
            is_outermost: false,
        }
    }

    pub(super) fn has_frame(&self, arch: Arch) -> bool {
        self.stack_pointer.depth != Self::at_entry(arch).stack_pointer.depth
    }

    /// How to leave the frame, for code that has no tables.
    pub(super) fn rule(&self, arch: Arch, is_in_call: bool) -> Rule {
        // A call overwrites the link register, so a function that has not saved it never returns.
        if self.is_outermost || is_in_call && self.saved_return_address.is_none() {
            return Rule::Outermost;
        }
        let depth = self.stack_pointer.depth.exact();
        let cfa = match (depth, self.frame_pointer_depth.and_then(Span::exact)) {
            (Some(depth), _) => Formula::Register(arch.stack_pointer(), depth),
            (None, Some(depth)) => Formula::Register(arch.frame_pointer(), depth),
            (None, None) => return Rule::Missing,
        };
        let mut frame = Frame { cfa, saved: Vec::new(), ..Frame::at_entry(arch) };
        for (register, slot) in [
            (arch.frame_pointer(), self.saved_frame_pointer),
            (arch.return_address(), self.saved_return_address),
        ] {
            // An epilogue has restored what lies below the stack pointer.
            if let Some(slot) = slot.filter(|&slot| depth.is_none_or(|depth| slot <= depth)) {
                frame.saved.push((register, slot.saturating_neg()));
            }
        }
        Rule::Frame(frame)
    }

    fn join(self, other: Self) -> Self {
        let either = |ours: Option<Span>, theirs: Option<Span>| Some(ours?.join(theirs?));
        let (ours, theirs) = (self.stack_pointer, other.stack_pointer);
        Self {
            stack_pointer: Position {
                depth: ours.depth.join(theirs.depth),
                below_frame_pointer: either(ours.below_frame_pointer, theirs.below_frame_pointer),
            },
            frame_pointer_depth: either(self.frame_pointer_depth, other.frame_pointer_depth),
            saved_frame_pointer: common(self.saved_frame_pointer, other.saved_frame_pointer),
            saved_return_address: common(self.saved_return_address, other.saved_return_address),
            is_outermost: self.is_outermost && other.is_outermost,
        }
    }
}

impl State {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, scratch: None, probe_limit: None }
    }

    /// What holds where two paths meet.
    pub(super) fn join(self, other: Self) -> Self {
        Self {
            layout: self.layout.join(other.layout),
            scratch: common(self.scratch, other.scratch),
            probe_limit: common(self.probe_limit, other.probe_limit),
        }
    }

    /// Only the size that a function passes to its stack probe outlives a call.
    pub(super) fn after_call(mut self) -> Self {
        self.scratch = self.scratch.filter(|(_, value)| matches!(value, Value::Constant(4096..)));
        self
    }

    pub(super) fn apply(&mut self, arch: Arch, effect: Effect) {
        match effect {
            Effect::Add { to, from, offset } => {
                let address = self.address(arch, from).map(|from| from.raised(offset));
                self.set(arch, to, address.map(Value::Address));
            }
            Effect::AddRegister { to, from, amount, sign } => {
                let address = self.address(arch, from).and_then(|from| match self.scratch {
                    Some((register, Value::Constant(bytes))) if register == amount => {
                        Some(from.raised(bytes.saturating_mul(sign)))
                    }
                    _ => (sign < 0).then(|| from.lowered(Span::ANY)),
                });
                self.set(arch, to, address.map(Value::Address));
            }
            Effect::Align { to, from, alignment } => {
                let padding = Span { least: 0, most: Some((alignment - 8).max(0)) };
                let address = self.address(arch, from).map(|from| from.lowered(padding));
                self.set(arch, to, address.map(Value::Address));
            }
            Effect::Constant { to, value } => {
                let layout = &mut self.layout;
                layout.is_outermost |= (to, value) == (arch.frame_pointer(), 0)
                    && layout.saved_frame_pointer.is_none()
                    && !layout.has_frame(arch);
                self.set(arch, to, Some(Value::Constant(value)));
            }
            Effect::Save { register, offset } => {
                let depth = self.layout.stack_pointer.raised(offset).depth.exact();
                let Layout { saved_frame_pointer, saved_return_address, .. } = &mut self.layout;
                if register == arch.frame_pointer() {
                    *saved_frame_pointer = saved_frame_pointer.or(depth);
                } else if register == arch.return_address() {
                    *saved_return_address = saved_return_address.or(depth);
                }
            }
            Effect::Compare(register) => self.probe_limit = self.address(arch, register),
            Effect::Overwrite(to) | Effect::Address { to, .. } => self.set(arch, to, None),
            Effect::Other => self.scratch = None,
        }
    }

    /// The place in the frame that a register points to, if that is known.
    fn address(&self, arch: Arch, register: Register) -> Option<Position> {
        if register == arch.stack_pointer() {
            return Some(self.layout.stack_pointer);
        }
        if register == arch.frame_pointer() {
            let depth = self.layout.frame_pointer_depth?;
            return Some(Position { depth, below_frame_pointer: Some(Span::exactly(0)) });
        }
        match self.scratch {
            Some((scratch, Value::Address(position))) if scratch == register => Some(position),
            _ => None,
        }
    }

    fn set(&mut self, arch: Arch, register: Register, value: Option<Value>) {
        let address = if let Some(Value::Address(address)) = value { Some(address) } else { None };
        let layout = &mut self.layout;
        if register == arch.stack_pointer() {
            let below_frame_pointer = layout.frame_pointer_depth.map(|_| Span::ANY);
            layout.stack_pointer =
                address.unwrap_or(Position { depth: Span::ANY, below_frame_pointer });
        } else if register == arch.frame_pointer() {
            let stack_pointer = layout.stack_pointer.depth;
            layout.frame_pointer_depth = address.map(|address| address.depth);
            // A prologue sets it from the stack pointer, so both depths are equally uncertain.
            layout.stack_pointer.below_frame_pointer = address.map(|address| {
                Span::exactly(stack_pointer.least.saturating_sub(address.depth.least))
            });
            self.scratch = self.scratch.filter(|(_, value)| matches!(value, Value::Constant(_)));
        } else if value.is_some() || self.scratch.is_some_and(|(scratch, _)| scratch == register) {
            self.scratch = value.map(|value| (register, value));
        }
    }
}

fn common<T: PartialEq>(ours: Option<T>, theirs: Option<T>) -> Option<T> {
    if ours == theirs { ours } else { None }
}

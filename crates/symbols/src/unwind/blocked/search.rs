//! Finds a caller where the code leaves several answers open.
//!
//! A stack is full of return addresses that earlier calls left behind. So an answer counts only
//! if every call above it leads to the function below, up to the thread's first, and if no other
//! answer does as well.

use std::sync::Arc;

use super::function::Function;
use super::instruction::Target;
use super::layout::Span;
use super::sites::{Reach, Site};
use super::{Cursor, Lack, Stop, Walk};
use crate::unwind::rule::{Formula, Frame, Rule};
use crate::unwind::{MAX_FRAMES, Position, StackEnd};
use crate::{CodeAddress, ImageId};

const UNDECIDED: Stop = Stop::End(StackEnd::NoUnwindInfo);
/// Each is followed up the whole stack.
const MAX_CANDIDATES: usize = 128;
/// A leaf's caller is taken to have no larger frame.
const MAX_FRAME_ABOVE_LEAF: u64 = 128 << 10;

struct Candidate {
    caller: Cursor,
    reach: Reach,
    /// The walk from it reached the thread's first function.
    is_confirmed: bool,
}

impl Walk<'_> {
    /// For a frame that `alloca`, a variable array or realignment has grown.
    pub(super) fn search_frame_pointer(
        &mut self,
        cursor: &Cursor,
        site: &Site,
        distance: Span,
    ) -> Result<Cursor, Stop> {
        let in_dump = self.bytes_above(cursor) as i64;
        let mut candidates = Vec::new();
        let mut tried = 0;
        for distance in
            (distance.least.max(0)..=distance.most.unwrap_or(in_dump).min(in_dump)).step_by(8)
        {
            let trial = self.with_frame_pointer(cursor, distance);
            let Ok((caller, reach)) = self.checked_step(&trial, site) else { continue };
            if !self.holds_copy_of_return_address(&trial, site, &caller) {
                continue;
            }
            tried += 1;
            if tried > MAX_CANDIDATES {
                return Err(UNDECIDED);
            }
            if let Stop::End(end) = self.check_upwards(caller.clone()) {
                candidates.push(Candidate {
                    caller,
                    reach,
                    is_confirmed: end == StackEnd::Complete,
                });
            }
        }
        // The thread's first function calls through a pointer, so it would rival every answer.
        if let [_, .., last] = &candidates[..]
            && self.sites.get(last.caller.at.address).is_some_and(|it| it.rule == Rule::Outermost)
        {
            candidates.pop();
        }
        choose(&candidates).map(|chosen| chosen.caller.clone()).ok_or(UNDECIDED)
    }

    /// A frame that GCC has realigned leads to its caller by a saved CFA, and stale copies of that
    /// lead there too. The true frame pointer has the return address above it once more.
    fn holds_copy_of_return_address(&self, trial: &Cursor, site: &Site, caller: &Cursor) -> bool {
        if !matches!(site.rule, Rule::Frame(Frame { cfa: Formula::Expression(_), .. })) {
            return true;
        }
        let frame_pointer = trial.registers.get(self.arch.frame_pointer()).unwrap_or(0);
        self.dump.word(frame_pointer.wrapping_add(8)) == Ok(caller.at.address.raw())
    }

    /// For a function on aarch64 whose return address is only in the link register.
    ///
    /// Its caller has saved a return address of its own, and the call before that names the caller.
    /// The caller must call the leaf, and have a frame of just that size.
    pub(super) fn search_caller_of_leaf(
        &mut self,
        cursor: &Cursor,
        leaf: &Site,
    ) -> Result<Cursor, Stop> {
        let mut found: Vec<(Cursor, Reach, u64)> = Vec::new();
        for offset in (0..self.bytes_above(cursor).min(MAX_FRAME_ABOVE_LEAF)).step_by(8) {
            let slot = cursor.at.floor.wrapping_add(offset);
            let Ok(word) = self.dump.word(slot) else { break };
            let saved = CodeAddress::Return(word & self.address_mask);
            let Some(above) = self.sites.get(saved) else { continue };
            let (Some((image, address)), Ok(Some(Target::Direct(target)))) =
                (above.place, above.call)
            else {
                continue;
            };
            let bias = saved.within_instruction().wrapping_sub(address);
            for function in self.with_tail_calls(image, target) {
                for &(return_address, target) in &function.calls {
                    let reach = self.sites.reach(image, target, leaf);
                    if reach > Reach::ByOwnStub
                        && let Some(caller) =
                            self.return_to(cursor, leaf, return_address.wrapping_add(bias))
                        && self.returns_to(&caller, saved)
                    {
                        found.push((caller, reach, function.entry.wrapping_add(bias)));
                    }
                }
            }
        }
        let best = found.iter().map(|&(_, reach, _)| reach).max();
        found.retain(|&(_, reach, _)| Some(reach) == best);
        let (mut caller, _, entry) = found.pop().ok_or(UNDECIDED)?;
        for (other, _, other_entry) in found {
            if other_entry != entry {
                return Err(UNDECIDED);
            }
            // The function is known, but not which of its calls this is.
            if other.at.address != caller.at.address {
                caller.shown = CodeAddress::Instruction(entry);
            }
        }
        Ok(caller)
    }

    /// The caller's frame, if the link register held `address`.
    fn return_to(&mut self, cursor: &Cursor, leaf: &Site, address: u64) -> Option<Cursor> {
        let mut trial = cursor.clone();
        trial.registers.set(self.arch.return_address(), Some(address));
        self.step(&trial, leaf).ok()
    }

    fn returns_to(&mut self, cursor: &Cursor, address: CodeAddress) -> bool {
        self.checked_caller(cursor).is_ok_and(|caller| {
            caller.at.address == address
                && self.check_upwards(caller) == Stop::End(StackEnd::Complete)
        })
    }

    /// The function at `address`, and those that it ends by jumping to.
    fn with_tail_calls(&mut self, image: ImageId, address: u64) -> Vec<Arc<Function>> {
        let Some(first) = self.sites.function_at(image, address) else { return Vec::new() };
        let mut functions = vec![Arc::clone(&first)];
        for &exit in &first.exits {
            if let Target::Direct(address) = exit {
                functions.extend(self.sites.function_at(image, address));
            }
        }
        functions
    }

    /// How a walk ends that checks every step, and searches no further.
    fn check_upwards(&mut self, mut cursor: Cursor) -> Stop {
        for _ in 0..MAX_FRAMES {
            cursor = match self.checked_caller(&cursor) {
                Ok(caller) => caller,
                Err(stop) => return stop,
            };
        }
        Stop::End(StackEnd::DumpTooShort)
    }

    fn checked_caller(&mut self, cursor: &Cursor) -> Result<Cursor, Stop> {
        let site = self.sites.get(cursor.at.address).ok_or(Stop::Refuted)?;
        let (caller, _) = match self.lack(cursor, &site) {
            None => self.checked_step(cursor, &site)?,
            Some(Lack::LinkRegister) => return Err(UNDECIDED),
            Some(Lack::FramePointer) => {
                let distance = self.distance_to_frame_pointer(&site).exact().ok_or(UNDECIDED)?;
                self.checked_step(&self.with_frame_pointer(cursor, distance), &site)?
            }
        };
        Ok(caller)
    }

    fn bytes_above(&self, cursor: &Cursor) -> u64 {
        let Position { floor, .. } = cursor.at;
        self.dump.start.saturating_add(self.dump.bytes.len() as u64).saturating_sub(floor)
    }
}

/// `candidates` go up the stack. One that calls the function by name beats the calls through
/// pointers above it, which are its own callers. One below it would mean a recursion, or be stale.
fn choose(candidates: &[Candidate]) -> Option<&Candidate> {
    let is_by_name = |candidate: &Candidate| candidate.reach == Reach::Certainly;
    let chosen = match candidates.iter().position(is_by_name) {
        Some(position) => {
            let (below, above) = (&candidates[..position], &candidates[position + 1..]);
            let is_rival = |other: &Candidate| other.is_confirmed && other.reach == Reach::Possibly;
            (!below.iter().any(is_rival) && !above.iter().any(is_by_name)).then_some(position)?
        }
        None => (candidates.len() == 1).then_some(0)?,
    };
    Some(&candidates[chosen]).filter(|chosen| chosen.is_confirmed)
}

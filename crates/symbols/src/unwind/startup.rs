//! The outermost frames of an x86-64 thread, where glibc was built without frame pointers.
//!
//! A chain of frame pointers then ends in the code that calls `main` or a thread's function. That
//! code has one caller, which the machine code gives, so the stack is still known to its end.

use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};
use object::{Object, ObjectSymbol};

use super::registers::Arch;
use super::rules::{Code, Rules};
use crate::elf::ElfFile;
use crate::sources::Sources;
use crate::space::Mapping;
use crate::{AddressSpace, CodeAddress, ImageId, Place};

/// The functions that are read have a few kilobytes.
const MAX_FUNCTION_SIZE: u64 = 64 << 10;

#[derive(Clone, Default)]
pub(super) struct Startup {
    /// For each image, what its return addresses are, by their file offsets.
    roles: HashMap<ImageId, HashMap<u64, Role>>,
    /// For each program, the file offset of the return address in `_start`.
    entry_returns: HashMap<ImageId, Option<u64>>,
    /// The outermost return address of whole stacks, by the one below it.
    outermost: HashMap<u64, u64>,
    latest: [u64; 2],
}

#[derive(Clone, Copy)]
enum Role {
    /// It is in `__libc_start_main`.
    StartMain,
    /// It is in a function that returns to this file offset in `__libc_start_main`.
    CalledByStartMain(u64),
    /// It is in the function at which `pthread_create` starts a thread.
    StartThread,
}

impl Startup {
    /// Notes how a whole stack ends. Only a run tells whether `clone` or `clone3` starts threads.
    pub(super) fn note_whole(&mut self, frames: &[CodeAddress]) {
        let Some(last) = frames.last_chunk::<2>().map(|last| last.map(CodeAddress::raw)) else {
            return;
        };
        if last != self.latest {
            if self.outermost.len() == super::MAX_CACHED {
                self.outermost.clear();
            }
            self.latest = last;
            self.outermost.insert(last[0], last[1]);
        }
    }

    /// Whether the return address `address` is glibc's start of a thread. If so, it appends the
    /// frames above it.
    pub(super) fn complete(
        &mut self,
        sources: &Sources,
        rules: &Rules,
        space: &AddressSpace,
        address: u64,
        out: &mut Vec<CodeAddress>,
    ) -> bool {
        let Place::File { image, offset } = space.place(address) else { return false };
        let find = || roles(sources, &*rules.code(sources, Arch::X86_64, image)?, image);
        let roles = self.roles.entry(image).or_insert_with(|| find().unwrap_or_default());
        match roles.get(&offset) {
            None => return false,
            Some(Role::StartThread) => {
                let is_in_image = |&clone: &u64| space.place(clone).image() == Some(image);
                let clone = self.outermost.get(&address).copied().filter(is_in_image);
                out.extend(clone.map(CodeAddress::Return));
                return true;
            }
            Some(&Role::CalledByStartMain(caller)) => {
                out.push(CodeAddress::Return(address.wrapping_sub(offset).wrapping_add(caller)));
            }
            Some(Role::StartMain) => {}
        }
        out.extend(self.in_entry_point(sources, rules, space).map(CodeAddress::Return));
        true
    }

    /// The run-time return address in the program's `_start`.
    fn in_entry_point(
        &mut self,
        sources: &Sources,
        rules: &Rules,
        space: &AddressSpace,
    ) -> Option<u64> {
        let program = space.program?;
        let find = || entry_return(&*rules.code(sources, Arch::X86_64, program)?);
        let offset = (*self.entry_returns.entry(program).or_insert_with(find))?;
        for (range, mapping) in space.mappings().downwards_from(u64::MAX) {
            if let Mapping::File(file) = mapping
                && file.image == program
                && range.contains(&offset.wrapping_sub(file.to_offset))
            {
                return Some(offset.wrapping_sub(file.to_offset));
            }
        }
        None
    }
}

/// It starts from exported symbols, since distributions strip the others.
fn roles(sources: &Sources, code: &Code, image: ImageId) -> Option<HashMap<u64, Role>> {
    let binary = sources.open(image).ok()?;
    let mut returns = Vec::new();
    if let Some(start_main) = symbol(&binary.main, "__libc_start_main") {
        for call in function(code, start_main).iter().filter(|it| is_call(it)) {
            returns.push((call.next_ip(), Role::StartMain));
            let role = Role::CalledByStartMain(code.segments.offset_of(call.next_ip())?);
            if let Some(callee) = direct_callee(call) {
                returns.extend(indirect_returns(code, callee).map(|address| (address, role)));
            }
        }
    }
    if let Some(create) = symbol(&binary.main, "pthread_create") {
        let own = function(code, create);
        let callees = own.iter().filter_map(direct_callee).flat_map(|it| function(code, it));
        for start in callees.chain(own.iter().copied()).filter_map(|it| address_taken(&it)) {
            returns.extend(indirect_returns(code, start).map(|it| (it, Role::StartThread)));
        }
    }
    let by_offset = |(address, role)| Some((code.segments.offset_of(address)?, role));
    Some(returns.into_iter().filter_map(by_offset).collect())
}

/// `_start` makes one call, from which it expects no return.
fn entry_return(code: &Code) -> Option<u64> {
    let instructions = function(code, code.entry);
    let call = instructions.iter().position(is_call)?;
    let next = instructions.get(call + 1).filter(|next| next.mnemonic() == Mnemonic::Hlt)?;
    code.segments.offset_of(next.ip())
}

fn symbol(file: &ElfFile, name: &str) -> Option<u64> {
    let file = file.parse()?;
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let symbol = symbols.find(|it| it.is_definition() && it.name_bytes() == Ok(name.as_bytes()))?;
    Some(symbol.address())
}

/// The instructions of the function that starts at `start`. Empty if none does.
fn function(code: &Code, start: u64) -> Vec<Instruction> {
    let read = |range: Range<u64>| {
        let size = range.end.checked_sub(start).filter(|&size| size <= MAX_FUNCTION_SIZE)?;
        let mut bytes = vec![0; size as usize];
        code.contents.read_exact_at(&mut bytes, code.segments.offset_of(start)?).ok()?;
        Some(bytes)
    };
    let range = code.tables.function(start).filter(|range| range.start == start);
    let bytes = range.and_then(read).unwrap_or_default();
    Decoder::with_ip(64, &bytes, start, DecoderOptions::NONE).into_iter().collect()
}

/// The return addresses of a function's calls through pointers.
fn indirect_returns(code: &Code, start: u64) -> impl Iterator<Item = u64> {
    let calls = function(code, start).into_iter().filter(is_call);
    calls.filter(|call| direct_callee(call).is_none()).map(|call| call.next_ip())
}

fn is_call(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Call
}

fn direct_callee(instruction: &Instruction) -> Option<u64> {
    let is_direct = is_call(instruction) && instruction.op0_kind() == OpKind::NearBranch64;
    is_direct.then(|| instruction.near_branch64())
}

fn address_taken(instruction: &Instruction) -> Option<u64> {
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        Mnemonic::Mov => instruction.try_immediate(1).ok(),
        _ => None,
    }
}

//! How to get from a frame to its caller, and doing so on a stack dump.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Value};

use super::StackEnd;
use super::registers::{Arch, Register, Registers};

/// One row of the call frame information.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rule {
    Frame(Frame),
    /// A thread's first function.
    Outermost,
    /// Nothing is known, so the frame pointer has to do.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    /// The canonical frame address: the caller's stack pointer.
    pub(super) cfa: Formula,
    /// The caller's registers that are just stored at some distance from the CFA.
    pub(super) saved: Vec<(Register, i64)>,
    /// Those that take more to restore.
    pub(super) computed: Vec<(Register, Formula)>,
    pub(super) return_address: Register,
    /// The kernel made this frame for a signal: the "caller" was interrupted, and made no call.
    pub(super) is_signal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Formula {
    Unknown,
    Register(Register, i64),
    Cfa(i64),
    Expression(Box<[u8]>),
    StoredAt(Box<[u8]>),
}

/// The top of a thread's stack.
pub(super) struct Dump<'a> {
    pub(super) start: u64,
    pub(super) bytes: &'a [u8],
}

/// A loop in a damaged expression must end.
const MAX_OPERATIONS: u32 = 200;

impl Rule {
    pub(super) fn is_signal(&self) -> bool {
        matches!(self, Self::Frame(Frame { is_signal: true, .. }))
    }
}

impl Frame {
    /// A function that has not touched the stack yet.
    pub(super) fn at_entry(arch: Arch) -> Self {
        let (pushed, saved) = match arch {
            Arch::X86_64 => (8, vec![(arch.return_address(), -8)]),
            Arch::Aarch64 => (0, Vec::new()),
        };
        let cfa = Formula::Register(arch.stack_pointer(), pushed);
        let return_address = arch.return_address();
        Self { cfa, saved, computed: Vec::new(), return_address, is_signal: false }
    }

    /// The kernel's signal frame, for trampolines that do not describe it.
    pub(super) fn signal(arch: Arch) -> Self {
        // The offset of `uc_mcontext`'s registers in `struct rt_sigframe`, and their order.
        let (offset, order): (_, Vec<Register>) = match arch {
            Arch::X86_64 => (40, vec![8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16]),
            Arch::Aarch64 => (312, (0..=32).collect()),
        };
        Self {
            cfa: Formula::Register(arch.stack_pointer(), offset),
            saved: order.into_iter().zip((0..).step_by(8)).collect(),
            computed: Vec::new(),
            return_address: arch.instruction_pointer(),
            is_signal: true,
        }
    }

    /// Whether the return address is still in the register that the call put it in.
    pub(super) fn has_untouched_return_address(&self) -> bool {
        let saved = self.saved.iter().map(|(register, _)| register);
        let mut moved = saved.chain(self.computed.iter().map(|(register, _)| register));
        !self.is_signal && moved.all(|&register| register != self.return_address)
    }

    /// Turns `registers` into the caller's and returns the address at which that goes on.
    #[inline]
    pub(super) fn leave(
        &self,
        arch: Arch,
        registers: &mut Registers,
        dump: &Dump<'_>,
    ) -> Result<u64, StackEnd> {
        if let (&Formula::Register(base, offset), []) = (&self.cfa, &self.computed[..]) {
            let cfa = registers.require(base)?.wrapping_add_signed(offset);
            self.restore_saved(arch, cfa, registers, dump);
        } else {
            self.restore_by_formulas(arch, registers, dump)?;
        }
        registers.require(self.return_address)
    }

    #[cold]
    fn restore_by_formulas(
        &self,
        arch: Arch,
        registers: &mut Registers,
        dump: &Dump<'_>,
    ) -> Result<(), StackEnd> {
        let cfa = self.cfa.evaluate(registers, None, dump)?;
        let computed = self
            .computed
            .iter()
            .map(|(register, formula)| (*register, formula.evaluate(registers, Some(cfa), dump)));
        let computed: Vec<_> = computed.collect();
        self.restore_saved(arch, cfa, registers, dump);
        for (register, value) in computed {
            registers.restore(register, value);
        }
        Ok(())
    }

    #[inline]
    fn restore_saved(&self, arch: Arch, cfa: u64, registers: &mut Registers, dump: &Dump<'_>) {
        registers.set(arch.stack_pointer(), Some(cfa));
        for &(register, offset) in &self.saved {
            let address = cfa.wrapping_add_signed(offset);
            // An epilogue has popped it already, which compilers do not bother to note.
            if address >= dump.start || register == self.return_address {
                registers.restore(register, dump.word(address));
            }
        }
    }
}

impl Formula {
    fn evaluate(
        &self,
        registers: &Registers,
        cfa: Option<u64>,
        dump: &Dump<'_>,
    ) -> Result<u64, StackEnd> {
        match self {
            Self::Unknown => Err(StackEnd::NoUnwindInfo),
            Self::Register(register, offset) => {
                Ok(registers.require(*register)?.wrapping_add_signed(*offset))
            }
            Self::Cfa(offset) => {
                Ok(cfa.ok_or(StackEnd::NoUnwindInfo)?.wrapping_add_signed(*offset))
            }
            Self::Expression(code) => run(code, registers, cfa, dump),
            Self::StoredAt(code) => dump.word(run(code, registers, cfa, dump)?),
        }
    }
}

fn run(
    code: &[u8],
    registers: &Registers,
    cfa: Option<u64>,
    dump: &Dump<'_>,
) -> Result<u64, StackEnd> {
    const BAD: StackEnd = StackEnd::NoUnwindInfo;
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = gimli::Evaluation::new(EndianSlice::new(code, LittleEndian), encoding);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| BAD)? {
            EvaluationResult::Complete => {
                return evaluation
                    .value_result()
                    .and_then(|value| value.to_u64(!0).ok())
                    .ok_or(BAD);
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = register.0.try_into().ok().and_then(|number| registers.get(number));
                evaluation.resume_with_register(Value::Generic(value.ok_or(BAD)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(dump.word(address)?))
            }
            _ => return Err(BAD),
        };
    }
}

impl Dump<'_> {
    #[inline]
    pub(super) fn word(&self, address: u64) -> Result<u64, StackEnd> {
        let offset = address.checked_sub(self.start).ok_or(StackEnd::NoUnwindInfo)?;
        let bytes = usize::try_from(offset).ok().and_then(|offset| self.bytes.get(offset..));
        let word = bytes.and_then(<[u8]>::first_chunk).ok_or(StackEnd::DumpTooShort)?;
        Ok(u64::from_le_bytes(*word))
    }
}

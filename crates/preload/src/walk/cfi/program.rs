//! Runs call frame instructions (DWARF 5, section 6.4.2) for the CFA, the frame pointer and the
//! return address.

use super::super::registers::NAMES;
use super::super::rule::{Cfa, Rule, Saved};
use super::{Cie, Reader};

const DW_OP_DEREF: u8 = 0x06;
const DW_OP_PLUS_UCONST: u8 = 0x23;
const DW_OP_LIT0: u8 = 0x30;
const DW_OP_BREG0: u8 = 0x70;

/// Its fields are narrow because six rows lie on the program's stack. A number that does not fit
/// makes the rule unknown.
#[derive(Clone, Copy, Default)]
struct Row {
    cfa_register: u8,
    cfa_offset: i32,
    /// The CFA is what is stored at that place, plus this.
    stored_plus: Option<u8>,
    fp: Place,
    return_address: Place,
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Unchanged,
    Undefined,
    /// So many words from the CFA.
    AtCfa(i16),
    /// So many words from the frame pointer.
    AtFp(i16),
    Elsewhere,
}

impl Place {
    fn at_cfa(bytes: i64) -> Self {
        i16::try_from(bytes / 8).map_or(Self::Elsewhere, Self::AtCfa)
    }

    fn at_fp(bytes: i64) -> Self {
        i16::try_from(bytes / 8).map_or(Self::Elsewhere, Self::AtFp)
    }
}

pub(super) struct Machine<'a> {
    cie: &'a Cie,
    location: u64,
    target: u64,
    row: Row,
    initial: Row,
    remembered: [Row; 4],
    depth: usize,
}

impl<'a> Machine<'a> {
    pub(super) fn new(cie: &'a Cie, location: u64, target: u64) -> Self {
        let row = Row::default();
        Self { cie, location, target, row, initial: row, remembered: [row; 4], depth: 0 }
    }

    /// The rule that holds at the target.
    pub(super) fn rule(mut self, instructions: Reader) -> Option<Rule> {
        self.run(self.cie.instructions)?;
        self.initial = self.row;
        self.run(instructions)?;
        self.row.reduce()
    }

    fn run(&mut self, mut code: Reader) -> Option<()> {
        while self.location <= self.target
            && let Some(opcode) = code.u8()
        {
            self.execute(opcode, &mut code)?;
        }
        Some(())
    }

    fn execute(&mut self, opcode: u8, code: &mut Reader) -> Option<()> {
        let operand = u64::from(opcode & 0x3f);
        let align = self.cie.data_align;
        let factored = |code: &mut Reader| (code.unsigned()? as i64).checked_mul(align);
        let signed_factored = |code: &mut Reader| code.signed()?.checked_mul(align);
        match opcode {
            // nop, and aarch64's negate_ra_state
            0x00 | 0x2d => {}
            // set_loc, and the sizes of advance_loc
            0x01 => self.location = code.pointer(self.cie.address_encoding)?,
            0x02 => self.advance(code.u8()?.into()),
            0x03 => self.advance(code.u16()?.into()),
            0x04 => self.advance(code.u32()?.into()),
            0x40..0x80 => self.advance(operand),
            // offset, offset_extended, offset_extended_sf
            0x80..0xc0 => self.set(operand, Place::at_cfa(factored(code)?)),
            0x05 => self.set(code.unsigned()?, Place::at_cfa(factored(code)?)),
            0x11 => self.set(code.unsigned()?, Place::at_cfa(signed_factored(code)?)),
            // restore, restore_extended, undefined, same_value
            0xc0.. => self.restore(operand),
            0x06 => self.restore(code.unsigned()?),
            0x07 => self.set(code.unsigned()?, Place::Undefined),
            0x08 => self.set(code.unsigned()?, Place::Unchanged),
            // register, val_offset, val_offset_sf, val_expression, expression
            0x09 | 0x14 | 0x15 => self.set(code.unsigned()?, code.signed().map(elsewhere)?),
            0x16 => self.set(code.unsigned()?, code.block().map(elsewhere)?),
            0x10 => self.set(code.unsigned()?, place(code.block()?)),
            // remember_state, restore_state
            0x0a => {
                *self.remembered.get_mut(self.depth)? = self.row;
                self.depth += 1;
            }
            0x0b => {
                self.depth = self.depth.checked_sub(1)?;
                self.row = *self.remembered.get(self.depth)?;
            }
            // def_cfa, def_cfa_sf, def_cfa_register, def_cfa_offset, def_cfa_offset_sf
            0x0c => self.define(code.unsigned()?, code.unsigned()? as i64)?,
            0x12 => self.define(code.unsigned()?, signed_factored(code)?)?,
            0x0d => self.define(code.unsigned()?, self.row.cfa_offset.into())?,
            0x0e => self.row.cfa_offset = code.unsigned()?.try_into().ok()?,
            0x13 => self.row.cfa_offset = signed_factored(code)?.try_into().ok()?,
            // def_cfa_expression
            0x0f => {
                if self.define_by_expression(code.block()?).is_none() {
                    self.define(u64::MAX, 0)?;
                }
            }
            // GNU_args_size
            0x2e => _ = code.unsigned()?,
            _ => return None,
        }
        Some(())
    }

    fn advance(&mut self, delta: u64) {
        self.location = self.location.saturating_add(delta.saturating_mul(self.cie.code_align));
    }

    fn set(&mut self, register: u64, place: Place) {
        if register == NAMES.dwarf_fp {
            self.row.fp = place;
        } else if register == self.cie.return_column {
            self.row.return_address = place;
        }
    }

    fn restore(&mut self, register: u64) {
        let Row { fp, return_address, .. } = self.initial;
        self.set(register, if register == NAMES.dwarf_fp { fp } else { return_address });
    }

    fn define(&mut self, register: u64, offset: i64) -> Option<()> {
        self.row.cfa_register = register.try_into().unwrap_or(u8::MAX);
        self.row.cfa_offset = offset.try_into().ok()?;
        self.row.stored_plus = None;
        Some(())
    }

    /// Knows the expressions that compilers, linkers and OpenSSL write.
    fn define_by_expression(&mut self, mut code: Reader) -> Option<()> {
        let (register, offset) = base(&mut code)?;
        self.define(register, offset)?;
        match *code.0 {
            [] => {}
            [DW_OP_DEREF] => self.row.stored_plus = Some(0),
            [DW_OP_DEREF, DW_OP_PLUS_UCONST, addend @ ..0x80] => {
                self.row.stored_plus = Some(addend)
            }
            // A PLT entry, which has pushed a word if `(rip & 15) >= limit`.
            [0x80, 0, 0x3f, 0x1a, limit @ DW_OP_LIT0..=0x3f, 0x2a, 0x33, 0x24, 0x22] => {
                let has_pushed = self.target & 15 >= u64::from(limit - DW_OP_LIT0);
                self.row.cfa_offset = self.row.cfa_offset.checked_add(8 * i32::from(has_pushed))?;
            }
            _ => return None,
        }
        Some(())
    }
}

impl Row {
    fn reduce(self) -> Option<Rule> {
        let return_offset = match self.return_address {
            Place::Undefined => return Some(Rule { cfa: Cfa::Outermost, ..Rule::UNKNOWN }),
            Place::Unchanged if cfg!(target_arch = "aarch64") => 0,
            Place::AtCfa(offset) => offset,
            _ => return None,
        };
        let (fp, fp_offset) = match self.fp {
            // `apply_plain` reads this word even though it does not use it, so it must be readable.
            Place::Unchanged => (Saved::Unchanged, return_offset),
            Place::AtCfa(offset) => (Saved::AtCfa, offset),
            Place::AtFp(offset) => (Saved::AtFp, offset),
            Place::Undefined | Place::Elsewhere => (Saved::Lost, 0),
        };
        let register = u64::from(self.cfa_register);
        let cfa = match self.stored_plus {
            None if register == NAMES.dwarf_sp => Cfa::Sp,
            None if register == NAMES.dwarf_fp => Cfa::Fp,
            Some(_) if register == NAMES.dwarf_sp => Cfa::StoredAtSp,
            Some(_) if register == NAMES.dwarf_fp => Cfa::StoredAtFp,
            _ => return None,
        };
        let (offset, addend) = (self.cfa_offset, self.stored_plus.unwrap_or(0));
        let is_plain = self.stored_plus.is_none()
            && matches!(fp, Saved::Unchanged | Saved::AtCfa)
            && return_offset < 0;
        Some(Rule { cfa, offset, fp, fp_offset, return_offset, addend, is_plain })
    }
}

/// The register and offset that an expression starts with.
fn base(code: &mut Reader) -> Option<(u64, i64)> {
    let register = code.u8()?.checked_sub(DW_OP_BREG0).filter(|&register| register < 32)?;
    Some((register.into(), code.signed()?))
}

fn place(mut code: Reader) -> Place {
    match base(&mut code) {
        Some((register, offset)) if register == NAMES.dwarf_fp && code.0.is_empty() => {
            Place::at_fp(offset)
        }
        _ => Place::Elsewhere,
    }
}

fn elsewhere<T>(_operand: T) -> Place {
    Place::Elsewhere
}

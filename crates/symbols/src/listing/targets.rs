//! Names what instructions call or jump to.

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::Names;
use super::decode::Target;
use crate::elf::Binary;
use crate::{Named, demangle};

pub(super) struct Targets {
    /// The file offset and the name of the code at each ELF address.
    code: HashMap<u64, (u64, Named)>,
    slots: HashMap<u64, Slot>,
}

/// What the dynamic linker stores in a slot, through which Rust makes most of its calls.
enum Slot {
    Symbol(String),
    Address(u64),
}

impl Targets {
    pub(super) fn new(
        binary: &Binary,
        targets: impl Iterator<Item = Target>,
        names: &mut Names<'_>,
    ) -> Self {
        let (mut addresses, mut wanted_slots) = (Vec::new(), HashSet::default());
        for target in targets {
            match target {
                Target::Direct(address) => addresses.push(address),
                Target::Slot(address) => drop(wanted_slots.insert(address)),
            }
        }
        let slots = read_slots(binary, &wanted_slots).unwrap_or_default();
        for slot in slots.values() {
            if let Slot::Address(address) = slot {
                addresses.push(*address);
            }
        }
        let with_offset = |address| Some((address, binary.segments.offset_of(address)?));
        let (addresses, offsets): (Vec<u64>, Vec<u64>) =
            addresses.into_iter().filter_map(with_offset).unzip();
        let named = offsets.iter().copied().zip(names.of(&offsets));
        Self { code: addresses.into_iter().zip(named).collect(), slots }
    }

    /// `None` for a jump within the function of `origin`, where the address says enough.
    pub(super) fn label(&self, target: Target, origin: &Named) -> Option<String> {
        let address = match target {
            Target::Direct(address) => address,
            Target::Slot(slot) => match self.slots.get(&slot)? {
                Slot::Symbol(name) => return Some(name.clone()),
                Slot::Address(address) => *address,
            },
        };
        let (offset, named) = self.code.get(&address)?;
        let is_inside =
            named.function_start == origin.function_start && named.function_start != Some(*offset);
        let function = &named.frames.last()?.function;
        (!is_inside).then(|| function.to_string())
    }
}

fn read_slots(binary: &Binary, wanted: &HashSet<u64>) -> Option<HashMap<u64, Slot>> {
    let file = binary.main.parse().filter(|_| !wanted.is_empty())?;
    let symbols = file.dynamic_symbol_table()?;
    let mut slots = HashMap::default();
    for (address, relocation) in file.dynamic_relocations()? {
        if !wanted.contains(&address) {
            continue;
        }
        let slot = match relocation.target() {
            RelocationTarget::Symbol(index) => {
                let name = symbols.symbol_by_index(index).and_then(|symbol| symbol.name());
                let Ok(name) = name else { continue };
                Slot::Symbol(demangle(name).into_owned())
            }
            _ => Slot::Address(relocation.addend() as u64),
        };
        slots.insert(address, slot);
    }
    Some(slots)
}

//! The dynamic symbols of an ELF file, read from the memory of the process that has it loaded.
//!
//! The file itself may have been replaced since, or be out of our reach.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64, Sym64};
use object::pod::{self, Pod};
use object::read::StringTable;
use object::read::elf::{GnuHashTable, HashTable, Sym};
use object::{NativeEndian, NativeEndian as Native};

type Header = FileHeader64<NativeEndian>;

/// No table of a real library is larger.
const LARGEST_TABLE: u64 = 64 << 20;

pub(crate) struct Image {
    /// What is added to the file's addresses.
    bias: u64,
    /// Tags and values.
    dynamic: Vec<(u64, u64)>,
    symbols: Vec<Sym64<NativeEndian>>,
    strings: Vec<u8>,
}

impl Image {
    /// `start` is where the file's first byte is mapped.
    pub(crate) fn read(memory: &File, start: u64) -> Option<Self> {
        let header = *array::<Header>(memory, start, size_of::<Header>() as u64)?.first()?;
        let size =
            u64::from(header.e_phnum.get(Native)) * u64::from(header.e_phentsize.get(Native));
        let segments: Vec<ProgramHeader64<NativeEndian>> =
            array(memory, start.checked_add(header.e_phoff.get(Native))?, size)?;
        let segment = |kind| segments.iter().find(|segment| segment.p_type.get(Native) == kind);
        let (first, dynamic) = (segment(elf::PT_LOAD)?, segment(elf::PT_DYNAMIC)?);
        let bias = start.wrapping_sub(first.p_vaddr.get(Native));
        let address = bias.wrapping_add(dynamic.p_vaddr.get(Native));
        let entries: Vec<Dyn64<NativeEndian>> =
            array(memory, address, dynamic.p_memsz.get(Native))?;
        let dynamic = entries.iter().map(|entry| {
            let [tag, value] = *pod::from_bytes::<[u64; 2]>(pod::bytes_of(entry)).ok()?.0;
            (tag != 0).then_some((tag, value))
        });
        let dynamic = dynamic.map_while(|entry| entry).collect();
        let mut image = Self { bias, dynamic, symbols: Vec::new(), strings: Vec::new() };
        let size =
            u64::from(image.count_symbols(memory)?) * size_of::<Sym64<NativeEndian>>() as u64;
        image.symbols = array(memory, image.address(DT_SYMTAB)?, size)?;
        image.strings = array(memory, image.address(DT_STRTAB)?, image.value(DT_STRSZ)?)?;
        Some(image)
    }

    /// The address of a function or a variable that it defines.
    pub(crate) fn function(&self, name: &str) -> Option<u64> {
        Some(self.bias.wrapping_add(self.symbol_value(name)?))
    }

    /// The size of the symbol that it has at `address`.
    pub(crate) fn size_at(&self, address: u64) -> Option<u64> {
        let value = address.wrapping_sub(self.bias);
        let there = self.symbols.iter().filter(|symbol| symbol.st_value.get(Native) == value);
        there.map(|symbol| symbol.st_size.get(Native)).max()
    }

    pub(crate) fn defines(&self, name: &str) -> bool {
        self.symbol_value(name).is_some()
    }

    /// How far from the thread pointer one of its thread-local variables lies. The dynamic linker
    /// has written such a distance for each private variable, which gives that of the whole block.
    pub(crate) fn thread_local(&self, memory: &File, name: &str) -> Option<u64> {
        const TPOFF: u64 = if cfg!(target_arch = "x86_64") { 18 } else { 1030 };
        let relocations: Vec<Rela64<NativeEndian>> =
            array(memory, self.address(DT_RELA)?, self.value(DT_RELASZ)?)?;
        let private = relocations.iter().find(|entry| entry.r_info.get(Native) == TPOFF)?;
        let place = self.bias.wrapping_add(private.r_offset.get(Native));
        let distance = *array::<u64>(memory, place, 8)?.first()?;
        let block = distance.wrapping_sub(private.r_addend.get(Native) as u64);
        Some(block.wrapping_add(self.symbol_value(name)?))
    }

    fn symbol_value(&self, name: &str) -> Option<u64> {
        let strings: StringTable<'_> = StringTable::new(&self.strings);
        let mut defined = self.symbols.iter().filter(|symbol| !symbol.is_undefined(Native));
        let symbol = defined.find(|symbol| symbol.name(Native, strings) == Ok(name.as_bytes()))?;
        Some(symbol.st_value.get(Native))
    }

    /// Only the hash table tells how many there are, and nothing tells its own size.
    fn count_symbols(&self, memory: &File) -> Option<u32> {
        let start = self.address(DT_GNU_HASH).or(self.address(DT_HASH))?;
        let mut size = 1 << 12;
        while size <= LARGEST_TABLE as usize {
            let mut words = vec![0u64; size / 8];
            let bytes = pod::bytes_of_slice_mut(&mut words);
            let length = memory.read_at(bytes, start).ok()?;
            let count = if self.value(DT_GNU_HASH).is_some() {
                let table = GnuHashTable::<Header>::parse(Native, &bytes[..length]).ok();
                table.and_then(|table| table.symbol_table_length(Native))
            } else {
                let table = HashTable::<Header>::parse(Native, &bytes[..length]).ok();
                table.map(|table| table.symbol_table_length())
            };
            if count.is_some() || length < size {
                return count;
            }
            size *= 8;
        }
        None
    }

    fn value(&self, wanted: u64) -> Option<u64> {
        self.dynamic.iter().find(|&&(tag, _)| tag == wanted).map(|&(_, value)| value)
    }

    /// The dynamic linker has added the bias, unless the dynamic section is read-only.
    fn address(&self, tag: u64) -> Option<u64> {
        self.value(tag).map(|value| if value < self.bias { value + self.bias } else { value })
    }
}

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_STRSZ: u64 = 10;
const DT_GNU_HASH: u64 = 0x6fff_fef5;

/// The values in `size` bytes of the process's memory.
pub(crate) fn array<T: Pod>(memory: &File, address: u64, size: u64) -> Option<Vec<T>> {
    let size = (size <= LARGEST_TABLE).then_some(size as usize)?;
    let mut words = vec![0u64; size.div_ceil(8)];
    let bytes = &mut pod::bytes_of_slice_mut(&mut words)[..size];
    memory.read_exact_at(bytes, address).ok()?;
    Some(pod::slice_from_bytes(bytes, size / size_of::<T>()).ok()?.0.to_vec())
}

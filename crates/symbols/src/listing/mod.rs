//! Lists the instructions of a file's functions, with their source lines.

mod decode;
mod targets;

use std::collections::BTreeMap;

use object::{Object, ObjectSection};

use self::decode::{Decoded, Disassembler};
use self::targets::Targets;
use crate::elf::{Binary, ElfFile, FrameTables, Functions};
use crate::{Detail, ImageId, Machine, Named, Namer, Place, Search};

/// One machine instruction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Instruction {
    /// Its offset in the file.
    pub offset: u64,
    /// Its ELF address, which is what `objdump` shows.
    pub address: u64,
    /// Its size in bytes.
    pub length: u64,
    /// Its assembly text, with the name of what it calls or jumps to.
    pub text: String,
    /// Its function and line.
    pub source: Named,
}

/// The instructions of the functions around these file `offsets`, in the file's order. An error
/// says why there are none.
pub fn disassemble(
    search: &Search,
    path: &[u8],
    build_id: &[u8],
    offsets: &[u64],
) -> Result<Vec<Instruction>, String> {
    let mut machine = Machine::new(search).map_err(|error| error.to_string())?;
    let Some(image) = machine.place_in(path, build_id, 0).image() else { return Ok(Vec::new()) };
    let mut binary = machine.sources.open(image).map_err(|why| why.to_string())?;
    if !has_code(&binary.main) {
        let fetched = machine.sources.finder.fetch(build_id, "executable");
        let main = fetched.ok_or("only its debug file was found, which holds no code")?;
        binary = Binary::new(&machine.sources.finder, &binary.recorded_path, main);
    }
    let file = binary.main.parse().ok_or("it changed while it was read")?;
    let mut disassembler = Disassembler::new(file.architecture())
        .ok_or("only x86 and aarch64 code can be disassembled")?;
    let mut names =
        Names { machine: &machine, image, namer: Namer::new(Detail::Lines).for_periods() };

    let mut decoded = BTreeMap::<u64, (u64, Decoded)>::new();
    for (start, end) in extents(&binary, offsets, &names.of(offsets)) {
        let mut address = start;
        while address < end
            && let Some(offset) = binary.segments.offset_of(address)
            && let Some(bytes) = binary.main.bytes().get(offset as usize..)
            && let Some(instruction) = disassembler.decode(bytes, address)
        {
            let next = address.saturating_add(instruction.length);
            decoded.insert(offset, (address, instruction));
            address = next;
        }
    }

    let sources = names.of(&decoded.keys().copied().collect::<Vec<_>>());
    let jumps = decoded.values().filter_map(|(_, instruction)| instruction.target);
    let targets = Targets::new(&binary, jumps, &mut names);
    let mut instructions = Vec::new();
    for ((offset, (address, decoded)), source) in decoded.into_iter().zip(sources) {
        let Decoded { length, mut text, target } = decoded;
        if let Some(label) = target.and_then(|target| targets.label(target, &source)) {
            text += &format!(" <{label}>");
        }
        instructions.push(Instruction { offset, address, length, text, source });
    }
    Ok(instructions)
}

/// Names offsets in one image.
struct Names<'a> {
    machine: &'a Machine,
    image: ImageId,
    namer: Namer,
}

impl Names<'_> {
    fn of(&mut self, offsets: &[u64]) -> Vec<Named> {
        let place = |&offset: &u64| Place::File { image: self.image, offset };
        self.namer.name(self.machine, &offsets.iter().map(place).collect::<Vec<_>>())
    }
}

fn has_code(file: &ElfFile) -> bool {
    let Some(file) = file.parse() else { return false };
    file.section_by_name(".text").is_none_or(|text| text.file_range().is_some())
}

/// The end of each stretch of code to list, by its start. A `.cold` part is a stretch of its own.
fn extents(binary: &Binary, offsets: &[u64], names: &[Named]) -> BTreeMap<u64, u64> {
    let files: Vec<_> = binary.files().filter_map(ElfFile::parse).collect();
    let (functions, tables) = (Functions::reusing(&files, &mut None), FrameTables::of(binary));
    let around = |address| functions.extent(address).or_else(|| tables.function(address));
    let mut extents = BTreeMap::new();
    for (&offset, named) in offsets.iter().zip(names) {
        let Some(address) = binary.segments.address_of(offset) else { continue };
        let start = named.function_start.and_then(|start| binary.segments.address_of(start));
        // Where nothing tells a function's size, it is listed up to the address.
        let part = around(address).or_else(|| Some(start?..address.saturating_add(1)));
        for range in part.into_iter().chain(start.and_then(around)) {
            let end = extents.entry(range.start).or_insert(range.end);
            *end = range.end.max(*end);
        }
    }
    extents
}

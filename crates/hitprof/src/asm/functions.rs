//! Finds the functions that `--asm` asks for, and the instruction that each location is in.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ptr;
use std::sync::Arc;

use proftally_cli::Session;
use proftally_profile::{Image, Location, Profile};
use proftally_symbols::{Instruction, disassemble};
use proftally_table::file_name;
use regex::Regex;

use super::staleness;
use crate::Arguments;

/// The matching functions of a profile.
#[derive(Default)]
pub(super) struct Code {
    pub(super) functions: Vec<Function>,
    /// Those of each function lie together, in the file's order.
    pub(super) lines: Vec<Line>,
    line_of_location: HashMap<*const Location, usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Function {
    pub(super) image: Option<Image>,
    pub(super) start: Option<u64>,
    pub(super) name: Arc<str>,
}

/// An instruction, or an address whose instruction is not known.
pub(super) struct Line {
    /// A position in [`Code::functions`].
    pub(super) function: usize,
    pub(super) offset: Option<u64>,
    pub(super) address: Option<u64>,
    pub(super) instruction: Option<String>,
    pub(super) file: Option<Arc<str>>,
    pub(super) number: Option<u32>,
    length: u64,
}

impl Code {
    pub(super) fn new(
        profile: &Profile,
        pattern: &Regex,
        arguments: &Arguments,
        session: &mut Session,
    ) -> Self {
        let options = &arguments.stacks;
        let mut by_image = BTreeMap::<Option<Image>, Vec<(Function, Vec<&Location>)>>::new();
        for (function, locations) in matching(profile, pattern, options.inline) {
            by_image.entry(function.image.clone()).or_default().push((function, locations));
        }
        let mut code = Self::default();
        for (image, functions) in by_image {
            let locations: Vec<_> = functions.iter().flat_map(|(_, all)| all).copied().collect();
            let instructions = read(profile, image.as_ref(), &locations, arguments, session);
            let instructions = instructions.unwrap_or_else(|cause| {
                let name = image.as_ref().map_or("these functions", |image| &image.path);
                session.warn(format!("the instructions of {name} cannot be shown: {cause}"));
                Vec::new()
            });
            let mut by_function = BTreeMap::<_, Vec<&Instruction>>::new();
            for instruction in &instructions {
                by_function.entry(identity(instruction)).or_default().push(instruction);
            }
            for (function, locations) in functions {
                let holders = locations.iter().filter_map(|it| holder(&instructions, it));
                let parts: BTreeSet<_> = holders.map(identity).collect();
                let own = parts.iter().flat_map(|part| &by_function[part]).copied();
                code.add(function, own, &locations, options.inline);
            }
        }
        code
    }

    /// The position in [`Self::lines`] of a location of the profile, if it is in a function.
    pub(super) fn line_of(&self, location: &Location) -> Option<usize> {
        self.line_of_location.get(&ptr::from_ref(location)).copied()
    }

    fn add<'a>(
        &mut self,
        function: Function,
        instructions: impl Iterator<Item = &'a Instruction>,
        locations: &[&Location],
        inline: bool,
    ) {
        let position = self.functions.len();
        self.functions.push(function);
        let mut lines = BTreeMap::new();
        for instruction in instructions {
            let frame = charged(&instruction.source.frames, inline);
            let line = Line {
                function: position,
                offset: Some(instruction.offset),
                address: Some(instruction.address),
                instruction: Some(instruction.text.clone()),
                file: frame.and_then(|frame| frame.file.clone()),
                number: frame.and_then(|frame| frame.line),
                length: instruction.length,
            };
            lines.insert(line.offset, line);
        }
        let mut keys = Vec::new();
        for location in locations {
            let offset = location.file_offset();
            let before = lines.range(..=offset).next_back();
            if let Some((&key, _)) = before.filter(|(_, line)| line.holds(offset)) {
                keys.push(key);
                continue;
            }
            let frame = charged(&location.frames, inline);
            let line = Line {
                function: position,
                offset,
                address: None,
                instruction: None,
                file: frame.and_then(|frame| frame.file.clone()).filter(|_| offset.is_some()),
                number: frame.and_then(|frame| frame.line).filter(|_| offset.is_some()),
                length: 1,
            };
            lines.insert(offset, line);
            keys.push(offset);
        }
        let first = self.lines.len();
        self.lines.extend(lines.into_values());
        for (&location, key) in locations.iter().zip(keys) {
            let index = self.lines[first..].partition_point(|line| line.offset < key);
            self.line_of_location.insert(location, first + index);
        }
    }
}

impl Line {
    /// Whether no code lies between the two.
    pub(super) fn follows(&self, before: &Self) -> bool {
        self.offset == before.offset.map(|offset| offset.saturating_add(before.length))
    }

    fn holds(&self, offset: Option<u64>) -> bool {
        match (self.offset, offset) {
            (Some(start), Some(offset)) => offset.wrapping_sub(start) < self.length,
            (own, other) => own == other,
        }
    }
}

/// The matching functions that stacks pass through, each with its locations.
fn matching<'p>(
    profile: &'p Profile,
    pattern: &Regex,
    inline: bool,
) -> BTreeMap<Function, Vec<&'p Location>> {
    let (mut stacks, mut seen) = (HashSet::new(), HashSet::new());
    let mut all = BTreeMap::<Function, Vec<&Location>>::new();
    for entry in profile.entries().filter(|entry| stacks.insert(entry.stack())) {
        for location in entry.locations().filter(|&location| seen.insert(ptr::from_ref(location))) {
            let (image, start) = (profile.image(location), location.function_start());
            let name = match (location.frames.last(), image.zip(start)) {
                (Some(frame), _) => frame.function.clone(),
                (None, Some((image, start))) => {
                    format!("{}+{start:#x}", file_name(&image.path)).into()
                }
                (None, None) => continue,
            };
            all.entry(Function { image: image.cloned(), start, name }).or_default().push(location);
        }
    }
    all.retain(|function, locations| {
        let mut frames = locations.iter().flat_map(|location| &location.frames);
        pattern.is_match(&function.name)
            || inline && frames.any(|frame| pattern.is_match(&frame.function))
    });
    all
}

/// The instructions around locations of one image, or why they are not known.
fn read(
    profile: &Profile,
    image: Option<&Image>,
    locations: &[&Location],
    arguments: &Arguments,
    session: &mut Session,
) -> Result<Vec<Instruction>, String> {
    const NO_OFFSETS: &str = "the capture does not say where in a file they are; \
        a perf.data does, and so does a profile that was saved with --save";
    let offsets: Vec<u64> = locations.iter().filter_map(|it| it.file_offset()).collect();
    let image = image.filter(|_| !offsets.is_empty()).ok_or(NO_OFFSETS)?;
    if locations.iter().any(|location| location.is_kernel()) {
        return Err("the kernel's code is not read".to_owned());
    }
    let search = arguments.stacks.search();
    let instructions = disassemble(&search, image.path.as_bytes(), image.build_id(), &offsets)?;
    if image.build_id().is_empty() {
        let has_moved = |location: &&Location| {
            let start = holder(&instructions, location).and_then(|it| it.source.function_start);
            location.function_start().is_some_and(|recorded| start != Some(recorded))
        };
        if locations.iter().any(has_moved) {
            return Err("the file has changed since the recording".to_owned());
        }
        staleness::check(profile, image, arguments, session)?;
    }
    Ok(instructions)
}

/// The instruction that a location is in. That of a caller is the last byte of its call.
fn holder<'a>(instructions: &'a [Instruction], location: &Location) -> Option<&'a Instruction> {
    let offset = location.file_offset()?;
    let before = &instructions[..instructions.partition_point(|it| it.offset <= offset)];
    before.last().filter(|instruction| offset - instruction.offset < instruction.length)
}

/// What the instructions of one function have in common. A PLT stub has only its name.
fn identity(instruction: &Instruction) -> (Option<u64>, Option<&str>) {
    match instruction.source.function_start {
        Some(start) => (Some(start), None),
        None => (None, instruction.source.frames.last().map(|frame| &*frame.function)),
    }
}

/// The frame whose line an instruction counts for.
fn charged<T>(frames: &[T], inline: bool) -> Option<&T> {
    if inline { frames.first() } else { frames.last() }
}

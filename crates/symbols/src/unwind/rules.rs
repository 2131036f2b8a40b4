//! Finds the rule for a place in an image, once.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;
use gimli::UnwindContext;
use object::{Architecture, Object, ObjectSection};

use super::registers::Arch;
use super::rule::{Frame, Rule};
use super::{generated, go, tables};
use crate::elf::{Binary, Contents, FrameTables, Segments, plt};
use crate::go::GoTable;
use crate::sources::Sources;
use crate::{ImageId, Place};

/// One of the few distinct rules that all places share.
#[derive(Clone, Copy)]
pub(super) struct RuleId(u32);

#[derive(Clone, Default)]
pub(super) struct Rules {
    rules: Vec<Rule>,
    ids: HashMap<Rule, RuleId>,
    by_place: HashMap<(ImageId, u64), RuleId>,
    /// Shared with clones, so that each image is read once for all threads.
    images: Arc<Mutex<HashMap<ImageId, Arc<LazyCode>>>>,
    context: Box<UnwindContext<usize>>,
}

/// `None` for an image that cannot be read.
type LazyCode = OnceLock<Option<Arc<Code>>>;

/// What unwinding keeps of an image. None of it is mapped, since a run may overwrite the file.
pub(super) struct Code {
    pub(super) segments: Segments,
    pub(super) tables: FrameTables,
    pub(super) contents: Contents,
    pub(super) go: Option<GoTable>,
    stubs: Vec<Range<u64>>,
    pub(super) entry: u64,
}

/// `mov $15, %rax; syscall`, which is `rt_sigreturn`.
const X86_64_SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// The dynamic linker's and musl's entry points make their calls within this many bytes.
const ENTRY_POINT_SIZE: u64 = 64;

impl Rules {
    pub(super) fn get(&self, id: RuleId) -> &Rule {
        &self.rules[id.0 as usize]
    }

    /// `None` where nothing is mapped.
    pub(super) fn find(&mut self, sources: &Sources, arch: Arch, place: Place) -> Option<RuleId> {
        let Place::File { image, offset } = place else {
            let load = sources.jitdumps.load(place);
            let rule =
                load.and_then(|it| generated::rule(it, arch, place.offset(), &mut self.context));
            return place.image().map(|_| self.intern(rule.unwrap_or(Rule::Missing)));
        };
        if let Some(&id) = self.by_place.get(&(image, offset)) {
            return Some(id);
        }
        let code = self.code(sources, arch, image);
        let rule = code.and_then(|code| code.rule(arch, offset, &mut self.context));
        let id = self.intern(rule.unwrap_or(Rule::Missing));
        self.by_place.insert((image, offset), id);
        Some(id)
    }

    /// `None` for an image that cannot be read.
    pub(super) fn code(&self, sources: &Sources, arch: Arch, image: ImageId) -> Option<Arc<Code>> {
        let mut images = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        let code = images.entry(image).or_default().clone();
        drop(images);
        code.get_or_init(|| Code::new(&sources.open(image).ok()?, arch).map(Arc::new)).clone()
    }

    fn intern(&mut self, rule: Rule) -> RuleId {
        *self.ids.entry(rule).or_insert_with_key(|rule| {
            self.rules.push(rule.clone());
            RuleId(self.rules.len() as u32 - 1)
        })
    }
}

impl Code {
    fn new(binary: &Binary, arch: Arch) -> Option<Self> {
        let expected = match arch {
            Arch::X86_64 => Architecture::X86_64,
            Arch::Aarch64 => Architecture::Aarch64,
        };
        let file = binary.main.parse().filter(|file| file.architecture() == expected)?;
        let stubs = plt::SECTIONS.iter().filter_map(|name| file.section_by_name(name));
        Some(Self {
            segments: binary.segments.clone(),
            tables: FrameTables::copied_from(binary),
            contents: binary.main.contents.clone(),
            go: GoTable::of(&binary.main).map(GoTable::copied),
            stubs: stubs.map(|s| s.address()..s.address().saturating_add(s.size())).collect(),
            entry: file.entry(),
        })
    }

    fn rule(&self, arch: Arch, offset: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
        let address = self.segments.address_of(offset)?;
        if let Some(rule) = self.go.as_ref().and_then(|table| go::rule(table, arch, address)) {
            Some(rule)
        } else if let Some(rule) = tables::rule(&self.tables, address, context) {
            Some(rule)
        } else if self.is_stub(address) {
            Some(Rule::Frame(Frame::at_entry(arch)))
        } else if arch == Arch::X86_64 && self.precedes_sigreturn(offset) {
            Some(Rule::Frame(Frame::signal(arch)))
        } else {
            self.is_entry_point(address).then_some(Rule::Outermost)
        }
    }

    pub(super) fn is_stub(&self, address: u64) -> bool {
        self.stubs.iter().any(|stubs| stubs.contains(&address))
    }

    /// A return address is looked up by the byte before it.
    fn precedes_sigreturn(&self, offset: u64) -> bool {
        let mut code = [0; 1 + X86_64_SIGRETURN.len()];
        self.contents.read_exact_at(&mut code, offset).is_ok() && code[1..] == X86_64_SIGRETURN
    }

    fn is_entry_point(&self, address: u64) -> bool {
        self.entry != 0 && address.wrapping_sub(self.entry) < ENTRY_POINT_SIZE
    }
}

//! What is known of each address on a blocked thread's stack, found once.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::function::Function;
use super::instruction::Target;
use super::text::{Text, Unreadable};
use crate::sources::Sources;
use crate::unwind::registers::Arch;
use crate::unwind::rule::Rule;
use crate::unwind::rules::Rules;
use crate::unwind::{MAX_CACHED, go};
use crate::{AddressSpace, CodeAddress, ImageId, Place};

/// A call is followed through so many tail calls.
const MAX_TAIL_CALLS: usize = 4;

/// An instruction pointer or a return address.
pub(super) struct Site {
    /// The image and the ELF address within the instruction, if the code can be read.
    pub(super) place: Option<(ImageId, u64)>,
    pub(super) rule: Rule,
    pub(super) origin: Origin,
    /// The call that returns here.
    pub(super) call: Result<Option<Target>, Unreadable>,
    function: OnceLock<Option<Arc<Function>>>,
}

/// Where a site's rule comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Tables,
    /// It was worked out from the machine code, so its results are checked.
    Code,
    /// Generated code has only its chain of frame pointers.
    Generated,
}

/// Whether a call leads to a function, directly or by tail calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Never,
    /// Only if another image calls back by a tail call, or the function is exported.
    ByOwnStub,
    Possibly,
    Certainly,
}

#[derive(Clone, Default)]
pub(super) struct Cache {
    texts: HashMap<ImageId, Option<Text>>,
    by_place: HashMap<(Place, bool), Arc<Site>>,
    by_address: HashMap<(u64, CodeAddress), Arc<Site>>,
    reaches: HashMap<[(ImageId, u64); 2], Reach>,
}

/// The sites of one address space.
pub(super) struct Sites<'a> {
    pub(super) arch: Arch,
    pub(super) sources: &'a Sources,
    pub(super) space: &'a AddressSpace,
    pub(super) rules: &'a mut Rules,
    pub(super) cache: &'a mut Cache,
}

impl Sites<'_> {
    /// `None` where nothing is mapped.
    pub(super) fn get(&mut self, address: CodeAddress) -> Option<Arc<Site>> {
        if let Some(site) = self.cache.by_address.get(&(self.space.id(), address)) {
            return Some(Arc::clone(site));
        }
        // A trampoline may be the first thing in its map.
        let places = [address.within_instruction(), address.raw()].map(|at| self.space.place(at));
        let place = places.into_iter().find(|place| place.image().is_some())?;
        if self.cache.by_address.len() == MAX_CACHED {
            self.cache.by_address.clear();
            self.cache.by_place.clear();
        }
        let key = (place, matches!(address, CodeAddress::Return(_)));
        let site = match self.cache.by_place.get(&key) {
            Some(site) => Arc::clone(site),
            None => Arc::new(self.examine(place, key.1)?),
        };
        self.cache.by_place.insert(key, Arc::clone(&site));
        self.cache.by_address.insert((self.space.id(), address), Arc::clone(&site));
        Some(site)
    }

    pub(super) fn function_of<'s>(&mut self, site: &'s Site) -> Option<&'s Arc<Function>> {
        let (image, address) = site.place?;
        site.function.get_or_init(|| self.function_at(image, address)).as_ref()
    }

    pub(super) fn function_at(&mut self, image: ImageId, address: u64) -> Option<Arc<Function>> {
        let sources = self.sources;
        self.text(image)?.function(sources, address)
    }

    /// Whether a call in `image` leads to the function of `callee`.
    pub(super) fn reach(&mut self, image: ImageId, target: Target, callee: &Site) -> Reach {
        let (Target::Direct(target), Some((callee_image, _)), Some(function)) =
            (target, callee.place, self.function_of(callee))
        else {
            return Reach::Possibly;
        };
        let (from, to) = ((image, target), (callee_image, function.entry));
        if let Some(&reach) = self.cache.reaches.get(&[from, to]) {
            return reach;
        }
        let reach = self.follow_tail_calls(from, to, MAX_TAIL_CALLS);
        self.cache.reaches.insert([from, to], reach);
        reach
    }

    fn follow_tail_calls(
        &mut self,
        from: (ImageId, u64),
        to: (ImageId, u64),
        left: usize,
    ) -> Reach {
        let (image, address) = from;
        if from == to {
            return Reach::Certainly;
        }
        if self.text(image).is_some_and(|text| text.code.is_stub(address)) {
            return if image == to.0 { Reach::ByOwnStub } else { Reach::Possibly };
        }
        let Some(function) = self.function_at(image, address) else { return Reach::Possibly };
        if (image, function.entry) == to {
            return Reach::Certainly;
        }
        let mut best = Reach::Never;
        for &exit in &function.exits {
            best = best.max(match exit {
                Target::Direct(next) if left > 0 => {
                    self.follow_tail_calls((image, next), to, left - 1)
                }
                _ => Reach::Possibly,
            });
        }
        best
    }

    fn examine(&mut self, place: Place, is_return: bool) -> Option<Site> {
        let (arch, sources) = (self.arch, self.sources);
        let id = self.rules.find(sources, arch, place)?;
        let mut site = Site {
            place: None,
            rule: self.rules.get(id).clone(),
            origin: Origin::Tables,
            call: Err(Unreadable),
            function: OnceLock::new(),
        };
        let Place::File { image, offset } = place else {
            return Some(Site { origin: Origin::Generated, ..site });
        };
        let Some(text) = self.text(image) else { return Some(site) };
        let Some(address) = text.code.segments.address_of(offset) else { return Some(site) };
        site.place = Some((image, address));
        if is_return {
            site.call = text.call_before(address.wrapping_add(1));
        }
        // Go's table has no rule for a function that switches stacks, and its code tells no more.
        let is_go =
            text.code.go.as_ref().and_then(|table| go::rule(table, arch, address)).is_some();
        if site.rule == Rule::Missing
            && !is_go
            && let Some(layout) = text.function(sources, address).and_then(|it| it.layout(address))
        {
            (site.rule, site.origin) = (layout.rule(arch, is_return), Origin::Code);
        }
        Some(site)
    }

    fn text(&mut self, image: ImageId) -> Option<&mut Text> {
        let Self { arch, sources, rules, cache, .. } = self;
        let read = || Some(Text::new(*arch, image, rules.code(sources, *arch, image)?));
        cache.texts.entry(image).or_insert_with(read).as_mut()
    }
}

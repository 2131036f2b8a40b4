//! Numbers the two halves of a row's key, so that grouping compares no strings.
//!
//! The code part differs from frame to frame. The context is everything else about an entry.

use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::{Charge, Field, Grouping, Value};
use crate::site::{Site, Sites};
use crate::{Entry, Location, Profile};

/// The capture that a task came from, where that tells rows apart.
type Origin = Option<(u32, Option<Arc<str>>)>;
/// All that a context depends on: thread, labels, size and the site's location.
type Inputs = (u32, u32, Option<u64>, Option<*const Location>);

pub(super) struct Parts<'a> {
    profile: &'a Profile,
    grouping: Grouping<'a>,
    by_thread: bool,
    sites: Option<Sites<'a>>,
    contexts: IndexSet<(Vec<Value>, Origin), RandomState>,
    known_contexts: HashMap<Inputs, u32>,
    /// Each code part, and whether its function has aliases.
    codes: IndexMap<Vec<Value>, bool, RandomState>,
    /// Each location's code parts, innermost first, as a range of `code_lists`; empty until learned.
    location_codes: Vec<Range<u32>>,
    code_lists: Vec<u32>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(profile: &'a Profile, grouping: Grouping<'a>) -> Self {
        let uses = |test: fn(Field) -> bool| grouping.fields.iter().any(|&field| test(field));
        Self {
            profile,
            by_thread: uses(Field::is_thread),
            sites: uses(Field::is_site).then(|| Sites::new(profile, grouping.skip)),
            contexts: IndexSet::default(),
            known_contexts: HashMap::default(),
            codes: IndexMap::default(),
            location_codes: vec![0..0; profile.locations.len()],
            code_lists: Vec::new(),
            grouping,
        }
    }

    pub(super) fn context(&mut self, entry: Entry<'a>) -> u32 {
        let key = entry.row.key;
        let stack = self.profile.stacks.locations(key.stack);
        let site = self.sites.as_mut().and_then(|sites| sites.find(stack));
        let thread = if self.by_thread { key.thread } else { 0 };
        let inputs = (thread, key.labels, key.size, site.map(|site| ptr::from_ref(site.0)));
        *self.known_contexts.entry(inputs).or_insert_with(|| {
            let fields = &self.grouping.fields;
            let values = fields.iter().filter(|field| !field.is_code());
            let values = values.map(|field| field.of_entry(self.profile, entry, site)).collect();
            let thread = entry.thread();
            let origin =
                fields.contains(&Field::Pid).then(|| (thread.input, thread.origin.clone()));
            self.contexts.insert_full((values, origin)).0 as u32
        })
    }

    /// The code part that gets an entry's own values.
    pub(super) fn charged(&mut self, entry: Entry<'a>) -> u32 {
        let stack = entry.row.key.stack;
        let first = |test: fn(&Location) -> bool| {
            let mut locations = self.profile.stacks.locations(stack);
            locations.find(|&location| test(&self.profile.locations[location as usize]))
        };
        let named = match self.grouping.charge {
            Charge::Innermost => None,
            Charge::FirstNamed => {
                first(|it| !it.frames.is_empty()).or_else(|| first(|it| it.image.is_some()))
            }
        };
        let Some(location) = named.or(stack.leaf()) else { return self.intern_code(None) };
        self.learn([location].into_iter());
        self.code(location)[0]
    }

    /// Works out the code parts of these locations, for [`Self::code`].
    pub(super) fn learn(&mut self, locations: impl Iterator<Item = u32>) {
        locations.for_each(|index| {
            if self.location_codes[index as usize].is_empty() {
                self.location_codes[index as usize] = self.list_codes(index);
            }
        });
    }

    pub(super) fn code(&self, location: u32) -> &[u32] {
        let range = &self.location_codes[location as usize];
        &self.code_lists[range.start as usize..range.end as usize]
    }

    pub(super) fn code_count(&self) -> usize {
        self.codes.len()
    }

    pub(super) fn has_aliases(&self, code: u32) -> bool {
        self.codes[code as usize]
    }

    /// The values of both parts, in the order of the fields.
    pub(super) fn key(&self, context: u32, code: u32) -> Vec<Value> {
        let mut context = self.contexts[context as usize].0.iter();
        let mut code = self.codes.get_index(code as usize).into_iter().flat_map(|(key, _)| key);
        let next = |field: &Field| if field.is_code() { code.next() } else { context.next() };
        self.grouping.fields.iter().filter_map(next).cloned().collect()
    }

    #[cold]
    fn list_codes(&mut self, index: u32) -> Range<u32> {
        let location = &self.profile.locations[index as usize];
        let inlined = location.frames.len().saturating_sub(1);
        let frames = location.frames.iter().skip(if self.grouping.inline { 0 } else { inlined });
        let start = self.code_lists.len() as u32;
        for frame in frames.map(Some).chain(location.frames.is_empty().then_some(None)) {
            let code = self.intern_code(Some((location, frame)));
            self.code_lists.push(code);
        }
        let holder = self.code_lists[self.code_lists.len() - 1];
        self.codes[holder as usize] |= location.has_aliases;
        start..self.code_lists.len() as u32
    }

    fn intern_code(&mut self, site: Option<Site<'a>>) -> u32 {
        let fields = self.grouping.fields.iter().filter(|field| field.is_code());
        let entry = self.codes.entry(fields.map(|it| it.of_code(self.profile, site)).collect());
        let code = entry.index() as u32;
        entry.or_default();
        code
    }
}

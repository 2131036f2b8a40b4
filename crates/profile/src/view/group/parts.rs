//! Numbers the parts of a group's key, so that grouping compares no strings.
//!
//! The code part differs from frame to frame. The size is a number already. The context is
//! everything else about an entry.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{Metric, ThreadState};

use super::field::{Source, without_own_code};
use super::{Charge, Field, Grouping, Value};
use crate::{Entry, Location, OwnCode, Profile, Site, Sites};

#[derive(Clone, Copy)]
pub(super) struct GroupKey {
    pub(super) context: u32,
    pub(super) code: u32,
    /// One of the group's rows in the profile, which gives the size.
    pub(super) row: u32,
}

#[derive(PartialEq, Eq, Hash)]
struct Context {
    values: Vec<Value>,
    /// The capture and the recording of a process, so that equal pids do not blend.
    origin: Option<(u32, Option<Arc<str>>)>,
}

/// All that an entry's context depends on.
#[derive(Default, PartialEq, Eq, Hash)]
struct ContextInputs {
    thread: u32,
    labels: u32,
    step: u32,
    cpu: Option<u16>,
    state: Option<ThreadState>,
    site: Option<*const Location>,
    is_cut: bool,
}

pub(super) struct Parts<'a> {
    profile: &'a Profile,
    grouping: Grouping<'a>,
    by_thread: bool,
    by_label: bool,
    /// The field that tells sizes apart most finely.
    size_field: Option<Field>,
    sites: Option<Sites<'a>>,
    /// In place of `sites`, under [`Grouping::has_own_sites`].
    own: Option<OwnCode<'a>>,
    /// With no other code among the fields, a site is the code part, so that stacks pass through it.
    site_is_code: bool,
    contexts: IndexSet<Context, RandomState>,
    known_contexts: HashMap<ContextInputs, u32>,
    /// Each code part, and whether its function has aliases.
    codes: IndexMap<Vec<Value>, bool, RandomState>,
    /// Each location's code parts, innermost first, as a range of `code_lists`; `0..0` until learned.
    location_codes: Vec<Range<u32>>,
    code_lists: Vec<u32>,
    /// The code part of each location that is a site, in a cut stack or not, where `site_is_code`.
    site_codes: HashMap<(Option<*const Location>, bool), u32>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(profile: &'a Profile, grouping: Grouping<'a>) -> Self {
        let fields = &grouping.fields;
        let first = |source: Source| fields.iter().copied().find(|field| field.source() == source);
        let has_exact_size = fields.contains(&Field::Size);
        let (has_site, has_own_sites) = (first(Source::Site).is_some(), grouping.has_own_sites);
        Self {
            profile,
            by_thread: first(Source::Thread).is_some(),
            by_label: first(Source::Label).is_some(),
            size_field: if has_exact_size { Some(Field::Size) } else { first(Source::Size) },
            sites: (has_site && !has_own_sites).then(|| Sites::new(profile, grouping.skip)),
            own: (has_site && has_own_sites).then(|| OwnCode::skipping(profile, grouping.skip)),
            site_is_code: has_site && has_own_sites && first(Source::Code).is_none(),
            contexts: IndexSet::default(),
            known_contexts: HashMap::default(),
            codes: IndexMap::default(),
            location_codes: vec![0..0; profile.locations.len()],
            // No list starts at 0, so that one that is empty is still known to be learned.
            code_lists: vec![0],
            site_codes: HashMap::default(),
            grouping,
        }
    }

    pub(super) fn context(&mut self, entry: Entry<'a>) -> u32 {
        let key = entry.row.key;
        let site = match (&mut self.sites, &mut self.own) {
            (Some(sites), _) => sites.find(key.stack),
            (None, Some(own)) if !self.site_is_code => own.site(key.stack),
            _ => None,
        };
        let inputs = ContextInputs {
            thread: if self.by_thread { key.thread } else { 0 },
            labels: if self.by_label { key.labels } else { 0 },
            step: key.step,
            cpu: key.cpu,
            state: key.state,
            site: site.map(|(location, _)| ptr::from_ref(location)),
            is_cut: self.own.is_some() && is_cut(entry),
        };
        *self.known_contexts.entry(inputs).or_insert_with(|| {
            let fields = &self.grouping.fields;
            let mut values = Vec::new();
            for &field in fields {
                match field.source() {
                    Source::Code | Source::Size => {}
                    Source::Site if self.site_is_code => {}
                    Source::Site if self.own.is_some() && site.is_none() => {
                        values.push(without_own_code(field, is_cut(entry)));
                    }
                    _ => values.push(field.of_entry(self.profile, entry, site)),
                }
            }
            let thread = entry.thread();
            let origin =
                fields.contains(&Field::Pid).then(|| (thread.input, thread.origin.clone()));
            self.contexts.insert_full(Context { values, origin }).0 as u32
        })
    }

    /// The code part that gets an entry's own values.
    pub(super) fn charged(&mut self, entry: Entry<'a>) -> u32 {
        let stack = entry.row.key.stack;
        if let Some(own) = self.own.as_mut().filter(|_| self.site_is_code) {
            let site = own.site(stack);
            let known = (site.map(|(location, _)| ptr::from_ref(location)), is_cut(entry));
            if let Some(&code) = self.site_codes.get(&known) {
                return code;
            }
            let code = match site {
                Some(_) => self.intern_code(site),
                None => self.intern_values(|field| without_own_code(field, is_cut(entry))),
            };
            self.site_codes.insert(known, code);
            return code;
        }
        let first = |test: fn(&Location) -> bool| {
            let mut locations = self.profile.stacks.locations(stack);
            locations.find(|&location| test(&self.profile.locations[location as usize]))
        };
        let named = match self.grouping.charge {
            Charge::Innermost => None,
            Charge::FirstNamed => first(|location| !location.is_unnamed())
                .or_else(|| first(|location| location.image.is_some())),
        };
        let Some(location) = named.or(stack.leaf()) else { return self.intern_code(None) };
        self.learn(location);
        self.code(location)[0]
    }

    /// Works out the code parts of a location, for [`Self::code`].
    #[inline]
    pub(super) fn learn(&mut self, location: u32) {
        if self.location_codes[location as usize].start == 0 {
            self.location_codes[location as usize] = self.list_codes(location);
        }
    }

    #[inline]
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

    /// Like the context and the code part, it is equal for the keys of one group.
    #[inline]
    pub(super) fn size_class(&self, key: GroupKey) -> Option<u64> {
        self.size_field.and_then(|field| Some(field.of_size(self.size(key)?)))
    }

    /// A value for each field.
    pub(super) fn values(&self, key: GroupKey) -> Vec<Value> {
        self.borrowed_values(key).map(Cow::into_owned).collect()
    }

    pub(super) fn compare(&self, a: GroupKey, b: GroupKey) -> Ordering {
        self.borrowed_values(a).cmp(self.borrowed_values(b))
    }

    fn borrowed_values(&self, key: GroupKey) -> impl Iterator<Item = Cow<'_, Value>> {
        let mut context = self.contexts[key.context as usize].values.iter();
        let mut code =
            self.codes.get_index(key.code as usize).into_iter().flat_map(|(values, _)| values);
        self.grouping.fields.iter().filter_map(move |field| match field.source() {
            Source::Code => code.next().map(Cow::Borrowed),
            Source::Site if self.site_is_code => code.next().map(Cow::Borrowed),
            Source::Size => {
                Some(Cow::Owned(Value::number(self.size(key).map(|size| field.of_size(size)))))
            }
            _ => context.next().map(Cow::Borrowed),
        })
    }

    fn size(&self, key: GroupKey) -> Option<u64> {
        self.profile.rows[key.row as usize].key.size()
    }

    #[cold]
    fn list_codes(&mut self, index: u32) -> Range<u32> {
        let location = &self.profile.locations[index as usize];
        let start = self.code_lists.len() as u32;
        if let Some(own) = self.own.as_ref().filter(|_| self.site_is_code) {
            let unnamed = location.frames.is_empty().then_some(None);
            let frames = location.frames.iter().map(Some).chain(unnamed);
            for frame in
                frames.filter(|&frame| own.can_be_site(location, frame)).collect::<Vec<_>>()
            {
                let code = self.intern_code(Some((location, frame)));
                self.code_lists.push(code);
            }
            return start..self.code_lists.len() as u32;
        }
        if let Some((_, inlined)) = location.frames.split_last().filter(|_| self.grouping.inline) {
            for frame in inlined {
                let code = self.intern_code(Some((location, Some(frame))));
                self.code_lists.push(code);
            }
        }
        let outermost = self.intern_code(Some((location, location.frames.last())));
        self.code_lists.push(outermost);
        self.codes[outermost as usize] |= location.has_aliases;
        start..self.code_lists.len() as u32
    }

    fn intern_code(&mut self, site: Option<Site<'a>>) -> u32 {
        let profile = self.profile;
        self.intern_values(|field| field.of_code(profile, site))
    }

    fn intern_values(&mut self, value: impl Fn(Field) -> Value) -> u32 {
        let source = if self.site_is_code { Source::Site } else { Source::Code };
        let fields = self.grouping.fields.iter().filter(|field| field.source() == source);
        let entry = self.codes.entry(fields.copied().map(value).collect());
        let code = entry.index() as u32;
        entry.or_default();
        code
    }
}

fn is_cut(entry: Entry<'_>) -> bool {
    entry.metric(Metric::CutStacks) > entry.count() / 2
}

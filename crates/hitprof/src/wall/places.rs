//! Adds time up by place: the threads, what they did, and the functions that did it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use proftally_capture::ThreadState;
use proftally_cli::profiled::{Callers, activity};
use proftally_profile::{Entry, Profile, Selection};

use super::groups::Groups;

/// A place that waits for more things than this, as on each connection, is still one place.
const MOST_RESOURCES: usize = 3;
/// Places are told apart by this many functions, since the first is often a helper of many.
const FUNCTIONS_OF_A_PLACE: usize = 2;
/// A caller is named if this percentage of a place's time comes through it.
const COMMON_PERCENT: u128 = 90;

pub(super) struct Place {
    pub(super) time: u64,
    /// Who did what.
    pub(super) description: String,
    /// Innermost first.
    pub(super) callers: Vec<String>,
    /// Without callers, this says that its stacks have none in common.
    pub(super) has_stacks: bool,
}

/// What the entries of a place share, but for the resource.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    group: usize,
    state: Option<ThreadState>,
    syscall: Option<&'a str>,
    functions: Vec<String>,
}

/// An entry, and its functions from the innermost out.
type Part<'a> = (Entry<'a>, Rc<[String]>);

/// The places of these entries, the heaviest first.
pub(super) fn rank<'a>(
    profile: &'a Profile,
    selection: &Selection<'a>,
    groups: &Groups<'a>,
) -> Vec<Place> {
    let mut callers = Callers::new(profile);
    let mut known: HashMap<_, Rc<[String]>> = HashMap::new();
    let mut by_key: BTreeMap<Key<'_>, BTreeMap<Option<&str>, Vec<Part<'_>>>> = BTreeMap::new();
    for entry in selection.entries().filter(|entry| entry.weight() > 0) {
        let state = entry.state();
        let names = known.entry((entry.stack(), state)).or_insert_with(|| callers.of(entry).into());
        let depth = match state {
            // A thread waits for a CPU wherever it happens to be.
            Some(ThreadState::Runnable) => 0,
            _ => FUNCTIONS_OF_A_PLACE,
        };
        let key = Key {
            group: groups.of(entry.thread()),
            state,
            syscall: entry.text("syscall").map(|text| &**text),
            functions: names.iter().take(depth).cloned().collect(),
        };
        let resource = entry.text("resource").map(|text| &**text);
        by_key.entry(key).or_default().entry(resource).or_default().push((entry, names.clone()));
    }

    let mut places = Vec::new();
    for (key, by_resource) in by_key {
        let who = groups.label(key.group);
        let mut resources: Vec<_> = by_resource.into_iter().collect();
        resources.sort_by_cached_key(|(_, parts)| Reverse(time_of(parts)));
        let whole: u64 = resources.iter().map(|(_, parts)| time_of(parts)).sum();
        let is_few = resources.len() <= MOST_RESOURCES;
        let own_rows =
            resources.iter().take_while(|(_, parts)| is_few || time_of(parts) > whole / 2);
        let many = resources.split_off(own_rows.count());
        for (resource, parts) in resources {
            places.push(Place::new(who, resource, &parts));
        }
        if let Some((first, _)) = many.first() {
            let resource = format!("{} and {} more", first.unwrap_or("one"), many.len() - 1);
            let parts: Vec<_> = many.into_iter().flat_map(|(_, parts)| parts).collect();
            places.push(Place::new(who, Some(&resource), &parts));
        }
    }
    places.sort_by_key(|place| Reverse(place.time));
    places
}

impl Place {
    fn new(who: &str, resource: Option<&str>, parts: &[Part<'_>]) -> Self {
        let description = format!("{who}: {}", activity(parts[0].0, resource));
        let has_stacks = parts.iter().any(|(_, names)| !names.is_empty());
        Self { time: time_of(parts), description, callers: common_callers(parts), has_stacks }
    }
}

fn time_of(parts: &[Part<'_>]) -> u64 {
    parts.iter().map(|(entry, _)| entry.weight()).sum()
}

/// The functions that nearly all of the time came through.
fn common_callers(parts: &[Part<'_>]) -> Vec<String> {
    let enough = u128::from(time_of(parts)) * COMMON_PERCENT / 100;
    let mut common: Vec<String> = Vec::new();
    loop {
        let mut times: BTreeMap<&String, u64> = BTreeMap::new();
        for (entry, names) in parts.iter().filter(|(_, names)| names.starts_with(&common)) {
            if let Some(next) = names.get(common.len()) {
                *times.entry(next).or_default() += entry.weight();
            }
        }
        match times.into_iter().find(|&(_, time)| u128::from(time) >= enough) {
            Some((next, _)) => common.push(next.clone()),
            None => return common,
        }
    }
}

//! Gives each wait the labels that reports and saved profiles show.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{LockKind, Metric};
use proftally_profile::{
    Entry, LabelSet, LabelValue, NameTest, ProcessIdentity, Profile, Stack, UNKNOWN,
};

use crate::glibc::{self, BY_LAYOUT, Belief, OWNER_LABELS};
use crate::objects::{Objects, Texts};
use crate::places::Places;
use crate::purpose::{self, GIL, Identity, Purpose};

/// All that the labels of an entry depend on.
#[derive(PartialEq, Eq, Hash)]
struct Wait<'a> {
    process: ProcessIdentity<'a>,
    label_set: u32,
    purpose: Option<Purpose>,
    belief: Belief,
    /// The stack, if the object is named after it.
    site: Option<Stack>,
}

/// The profile of one capture, with labels in place of its facts about waits.
///
/// The functions that `skip` accepts are never a lock's holder or birthplace.
pub fn name_locks(profile: Profile, skip: Option<NameTest<'_>>) -> Profile {
    if profile.wait_facts().next().is_none() {
        return profile;
    }
    let (sets, set_of_entry) = label_sets(&profile, skip);
    profile.with_labels(sets, set_of_entry)
}

/// The distinct sets of labels, and the position among them of each entry's.
fn label_sets(profile: &Profile, skip: Option<NameTest<'_>>) -> (Vec<LabelSet>, Vec<u32>) {
    let mut objects = Objects::default();
    let purposes = purposes(profile, &mut objects);
    let mut waits: IndexMap<Wait<'_>, Entry<'_>, RandomState> = IndexMap::default();
    let mut wait_of_entry = Vec::new();
    for (entry, purpose) in profile.entries().zip(purposes) {
        let is_named_by_site = purpose.is_some_and(|it| it.object == Identity::ParkingAddress);
        let site = is_named_by_site.then_some(entry.stack());
        let process = entry.thread().process_identity();
        let (label_set, belief) = (entry.label_set(), belief_of(profile, entry));
        let wait = waits.entry(Wait { process, label_set, purpose, belief, site });
        wait_of_entry.push(wait.index());
        wait.or_insert(entry);
    }

    let (mut kinds, mut known_names) = (BTreeMap::new(), HashMap::default());
    for (wait, &entry) in &waits {
        if let Some(index) = objects.index(entry)
            && wait.purpose.is_none_or(|purpose| purpose.object == Identity::Address)
        {
            let kind = entry.wait_facts().and_then(|facts| facts.kind);
            kinds.insert(index, kind);
            if kind == Some(LockKind::Mutex) && entry.number(BY_LAYOUT).is_some() {
                let name = glibc::name_of_own_lock(profile, entry.stack());
                known_names.extend(name.map(|name| (index, name)));
            }
        }
    }
    let mut places = Places::new(profile, skip);
    let object_labels = objects.labels(&kinds, &known_names, &mut places);

    let mut sets: IndexSet<LabelSet, RandomState> = IndexSet::default();
    let mut set_of_wait = Vec::with_capacity(waits.len());
    for (wait, &entry) in &waits {
        let own = objects.index(entry).and_then(|index| object_labels.get(&index));
        let mut labels: BTreeMap<Arc<str>, _> =
            entry.labels().map(|(key, value)| (key.into(), value.clone())).collect();
        for (key, text) in texts(wait, entry, own, &mut places) {
            labels.insert(key.into(), LabelValue::Text(text.into()));
        }
        // In wall-clock time, the lock is what the system call waited for.
        if labels.contains_key("syscall")
            && let Some(object) = labels.get("object").cloned()
        {
            labels.entry("resource".into()).or_insert(object);
        }
        labels.retain(|key: &Arc<str>, _| {
            &**key != BY_LAYOUT && (wait.belief == Belief::All || !key.starts_with(OWNER_LABELS))
        });
        set_of_wait.push(sets.insert_full(labels.into_iter().collect()).0 as u32);
    }
    let set_of_entry = wait_of_entry.into_iter().map(|wait| set_of_wait[wait]);
    (sets.into_iter().collect(), set_of_entry.collect())
}

/// A stream's lock is glibc's own too, but the stream that points at it proves its layout.
fn belief_of(profile: &Profile, entry: Entry<'_>) -> Belief {
    if entry.number(BY_LAYOUT).is_none() || entry.text("object").is_some() {
        return Belief::All;
    }
    glibc::belief(profile, entry.stack())
}

/// The purpose of each entry in turn.
fn purposes<'a>(profile: &'a Profile, objects: &mut Objects<'a>) -> Vec<Option<Purpose>> {
    let mut by_stack = HashMap::default();
    let mut purposes: Vec<Option<Purpose>> =
        profile.entries().map(|entry| purpose_of(profile, entry, &mut by_stack)).collect();
    // In a stripped interpreter, only some of the waits for a GIL may have a frame that says so.
    let gil = Some(Purpose { kind: LockKind::Mutex, object: GIL });
    let mut parts_of_a_gil: HashSet<usize> = HashSet::default();
    for (entry, _) in profile.entries().zip(&purposes).filter(|(_, purpose)| **purpose == gil) {
        parts_of_a_gil.extend(objects.index(entry));
    }
    if !parts_of_a_gil.is_empty() {
        for (entry, purpose) in profile.entries().zip(&mut purposes) {
            let is_part = objects.index(entry).is_some_and(|it| parts_of_a_gil.contains(&it));
            if is_part && entry.metric(Metric::Holds) == 0 {
                *purpose = gil;
            }
        }
    }
    purposes
}

/// What the stack and the variable say of a wait, beyond what was recorded.
fn purpose_of(
    profile: &Profile,
    entry: Entry<'_>,
    known: &mut HashMap<(Stack, LockKind), Option<Purpose>>,
) -> Option<Purpose> {
    let facts = entry.wait_facts()?;
    let kind = facts.kind?;
    if belief_of(profile, entry) == Belief::Nothing {
        let bare = Purpose { kind: LockKind::Futex, object: Identity::Address };
        return purpose::from_stack(profile, entry.stack(), LockKind::Futex).or(Some(bare));
    }
    let purpose = *known
        .entry((entry.stack(), kind))
        .or_insert_with(|| purpose::from_stack(profile, entry.stack(), kind));
    let variable = facts.object.as_ref().and_then(|object| object.variable.as_ref());
    let by_variable = variable.and_then(|(name, _)| {
        purpose::from_variable(name, purpose.map_or(kind, |purpose| purpose.kind))
    });
    let purpose = by_variable.or(purpose)?;
    // A hold of the mutex inside a runtime's lock is no hold of that lock.
    let is_inner_hold =
        matches!(purpose.object, Identity::Known(_)) && entry.metric(Metric::Holds) > 0;
    (!is_inner_hold).then_some(purpose)
}

/// `object_labels` are those of the object at the address that was waited on.
fn texts(
    wait: &Wait<'_>,
    entry: Entry<'_>,
    object_labels: Option<&Texts>,
    places: &mut Places<'_>,
) -> Texts {
    let mut texts = Texts::new();
    let Some(facts) = entry.wait_facts() else { return texts };
    let kind = wait.purpose.map(|purpose| purpose.kind).or(facts.kind);
    if let Some(kind) = kind {
        texts.push(("kind", kind.name().to_owned()));
    }
    if facts.object.is_some() {
        let name = match wait.purpose.map_or(Identity::Address, |purpose| purpose.object) {
            Identity::Known(name) => Some(name.to_owned()),
            Identity::ParkingAddress => wait.site.and_then(|stack| places.describe(stack)),
            Identity::Address => {
                texts.extend(object_labels.into_iter().flatten().cloned());
                None
            }
        };
        if let Some(name) = name {
            texts.push(("object", name.clone()));
            texts.push(("object_site", name));
        }
    }
    // A hold of the GIL itself is known only for the waits on its condition variables.
    let is_on_gil = facts.kind == Some(LockKind::CondVar)
        && wait.purpose.is_some_and(|purpose| purpose.object == GIL);
    // Whoever woke a futex that is no lock did not hold it, and whoever held the mutex inside a
    // runtime's lock need not have held that lock.
    if !matches!(kind, None | Some(LockKind::Mutex | LockKind::RwLock | LockKind::Spinlock))
        || matches!(wait.purpose, Some(Purpose { object: Identity::Known(_), .. })) && !is_on_gil
    {
        return texts;
    }
    if let Some(thread) = entry.text("holder_thread") {
        // From outside, the stack is where the holder sleeps, not where it took the lock.
        texts.push(("holder", format!("thread {thread}")));
        texts.extend(facts.holder.map(|holder| ("holder_stack", places.lines(holder))));
    } else if let Some(holder) = facts.holder {
        if places.is_inlined_away(holder) {
            texts.push(("holder", UNKNOWN.to_owned()));
        } else {
            texts.push(("holder", places.function(holder).to_owned()));
            texts.extend(places.describe(holder).map(|place| ("holder_site", place)));
        }
    }
    texts
}

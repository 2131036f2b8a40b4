//! Keeps a capture's label sets, and turns the addresses and stacks in them into names.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{Label, LabelsId, LockKind};

use super::locator::Locator;
use super::lock_kind;
use super::text::Texts;
use crate::model::LabelSet;
use crate::site::Sites;
use crate::stacks::Stack;
use crate::{Frame, LabelValue, Profile, UNKNOWN};

#[derive(Default)]
pub(super) struct Labels {
    sets: HashMap<u32, Pending>,
    objects: IndexMap<Identity, Object, RandomState>,
    texts: Texts,
}

#[derive(Default)]
struct Pending {
    plain: BTreeMap<Arc<str>, LabelValue>,
    object: Option<usize>,
    holder: Option<Stack>,
}

/// Process, address and generation; and for folded objects, which have no address, their birth.
type Identity = (i32, u64, u32, Option<Stack>);

struct Object {
    address: u64,
    variable: Option<String>,
    born: Option<Stack>,
}

impl Labels {
    pub(super) fn define(&mut self, id: LabelsId, labels: &[Label<'_>], locator: &mut Locator) {
        let mut set = Pending::default();
        for label in labels {
            let mut text = |bytes: &[u8]| self.texts.intern(bytes);
            match *label {
                Label::Text(key, value) => {
                    _ = set.plain.insert(text(key), LabelValue::Text(text(value)))
                }
                Label::Number(key, number, unit) => {
                    set.plain.insert(text(key), LabelValue::Number(number, text(unit)));
                }
                Label::Kind(kind) => {
                    set.plain.insert(text(b"kind"), LabelValue::Text(text(kind.name().as_bytes())));
                }
                Label::Holder(stack) => set.holder = Some(locator.defined_stack(stack)),
                Label::Object { pid, address, generation, born } => {
                    let born = born.map(|stack| locator.defined_stack(stack));
                    let variable = locator.variable(pid, address);
                    // A variable that is destroyed and initialised again is still that variable.
                    let generation = if variable.is_some() { 0 } else { generation };
                    let entry = self.objects.entry((
                        pid,
                        address,
                        generation,
                        born.filter(|_| address == 0),
                    ));
                    set.object = Some(entry.index());
                    entry.or_insert(Object { address, variable, born });
                }
                _ => {}
            }
        }
        self.sets.insert(id.0, set);
    }

    /// Fills the profile's label sets and points its rows at them. Its locations have their names.
    pub(super) fn name(self, profile: &mut Profile) {
        let mut rows = std::mem::take(&mut profile.rows);
        let mut sites = Sites::new(profile, None);
        let mut site = |stack: Stack| sites.find(profile.stacks.locations(stack))?.1;
        let objects = name_objects(self.objects.into_values(), &mut site);
        let futex = LabelValue::Text(LockKind::Futex.name().into());
        let mut kinds: HashMap<Stack, Option<LockKind>> = HashMap::default();
        let mut named: IndexSet<LabelSet, RandomState> = IndexSet::default();
        let mut positions: HashMap<(u32, Option<LockKind>), u32> = HashMap::default();
        for key in rows.iter_mut().map(|row| &mut row.key) {
            let set = self.sets.get(&key.labels);
            let is_futex = set.is_some_and(|set| set.plain.get("kind") == Some(&futex));
            let tell = || lock_kind::from_stack(profile, key.stack);
            let kind = is_futex.then(|| *kinds.entry(key.stack).or_insert_with(tell)).flatten();
            key.labels = *positions.entry((key.labels, kind)).or_insert_with(|| {
                let mut labels = set.map(|set| set.plain.clone()).unwrap_or_default();
                let object = set.and_then(|set| set.object).map(|object| objects[object].clone());
                let mut texts = object.unwrap_or_default();
                texts.extend(kind.map(|kind| ("kind", kind.name().into())));
                texts.extend(set.and_then(|set| set.holder).map(|stack| {
                    ("holder", site(stack).map_or(UNKNOWN.into(), |it| Arc::clone(&it.function)))
                }));
                labels
                    .extend(texts.into_iter().map(|(key, it)| (key.into(), LabelValue::Text(it))));
                named.insert_full(labels.into_iter().collect()).0 as u32
            });
        }
        profile.label_sets = named.into_iter().collect();
        profile.rows = rows;
    }
}

/// The labels of each object. Its name is its variable, else its birthplace, else its address;
/// objects that would share a name are numbered.
fn name_objects<'a>(
    objects: impl Iterator<Item = Object>,
    site: &mut impl FnMut(Stack) -> Option<&'a Frame>,
) -> Vec<Vec<(&'static str, Arc<str>)>> {
    let describe = |Object { address, variable, born }| {
        let place = variable.or_else(|| born.and_then(&mut *site).map(birthplace));
        let name = match (&place, address) {
            (_, 0) => format!("{} (many)", place.as_deref().unwrap_or(UNKNOWN)),
            (Some(place), _) => place.clone(),
            (None, _) => format!("{address:#x}"),
        };
        (name, place, address)
    };
    let described: Vec<(String, Option<String>, u64)> = objects.map(describe).collect();
    let mut namesakes: HashMap<&str, (u32, u32)> = HashMap::default();
    described.iter().for_each(|(name, ..)| namesakes.entry(name).or_default().0 += 1);
    let mut all = Vec::new();
    for (name, place, address) in &described {
        let (total, seen) = namesakes.entry(name).or_default();
        *seen += 1;
        let name =
            if *total > 1 && *address != 0 { format!("{name} #{seen}") } else { name.clone() };
        let mut labels = vec![("object", name.into())];
        labels.extend(place.as_deref().map(|place| ("object_site", place.into())));
        labels.extend((*address != 0).then(|| ("address", format!("{address:#x}").into())));
        all.push(labels);
    }
    all
}

fn birthplace(frame: &Frame) -> String {
    match (frame.file.as_deref().and_then(|file| file.rsplit('/').next()), frame.line) {
        (Some(file), Some(line)) => format!("{} ({file}:{line})", frame.function),
        _ => frame.function.to_string(),
    }
}

//! Keeps a capture's label sets, and turns the addresses and stacks in them into names.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_capture::{Label, LabelsId, LockKind};

use super::locator::Locator;
use super::lock_kind::{self, Identity, Purpose};
use super::text::Texts;
use crate::model::LabelSet;
use crate::site::Sites;
use crate::stacks::Stack;
use crate::{Frame, LabelValue, NameTest, Profile, UNKNOWN};

#[derive(Default)]
pub(super) struct Labels {
    sets: HashMap<u32, Pending>,
    objects: IndexMap<ObjectKey, Object, RandomState>,
    texts: Texts,
}

#[derive(Default)]
struct Pending {
    plain: BTreeMap<Arc<str>, LabelValue>,
    kind: Option<LockKind>,
    object: Option<usize>,
    holder: Option<Stack>,
}

/// Process, address and generation; and for folded objects, which have no address, their birth.
type ObjectKey = (i32, u64, u32, Option<Stack>);

struct Object {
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
                Label::Kind(kind) => set.kind = Some(kind),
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
                    entry.or_insert(Object { variable, born });
                }
                _ => {}
            }
        }
        self.sets.insert(id.0, set);
    }

    /// Fills the profile's label sets and points its rows at them. Its locations have their names.
    pub(super) fn name(self, profile: &mut Profile, skip: Option<NameTest<'_>>) {
        let mut rows = std::mem::take(&mut profile.rows);
        let mut purposes: HashMap<(Stack, LockKind), Option<Purpose>> = HashMap::default();
        let mut variants: IndexSet<Variant, RandomState> = IndexSet::default();
        for key in rows.iter_mut().map(|row| &mut row.key) {
            let purpose = self.sets.get(&key.labels).and_then(|set| {
                let kind = set.kind?;
                let tell = || lock_kind::from_stack(profile, key.stack, kind);
                let purpose = *purposes.entry((key.stack, kind)).or_insert_with(tell);
                let variable = set.object.and_then(|it| self.objects[it].variable.as_deref());
                if variable.is_some_and(lock_kind::is_shared_bed) {
                    let kind = purpose.map_or(kind, |it| it.kind);
                    return Some(Purpose { kind, object: Identity::Bed });
                }
                purpose
            });
            let is_by_site = purpose.is_some_and(|it| it.object == Identity::Bed);
            let variant =
                Variant { set: key.labels, purpose, site: is_by_site.then_some(key.stack) };
            key.labels = variants.insert_full(variant).0 as u32;
        }
        let mut places = Places { profile, sites: Sites::new(profile, skip) };
        let objects = self.name_objects(&variants, &mut places);
        let mut named: IndexSet<LabelSet, RandomState> = IndexSet::default();
        let positions: Vec<u32> = (variants.iter())
            .map(|it| named.insert_full(self.labels(it, &objects, &mut places)).0 as u32)
            .collect();
        rows.iter_mut().for_each(|row| row.key.labels = positions[row.key.labels as usize]);
        profile.label_sets = named.into_iter().collect();
        profile.rows = rows;
    }

    fn labels(&self, variant: &Variant, objects: &Names, places: &mut Places<'_>) -> LabelSet {
        let Some(set) = self.sets.get(&variant.set) else { return LabelSet::new() };
        let kind = variant.purpose.map(|it| it.kind).or(set.kind);
        let mut texts = Vec::from_iter(kind.map(|kind| ("kind", kind.name().to_owned())));
        let twice = |name: String| [("object", name.clone()), ("object_site", name)];
        match (variant.purpose.map(|it| it.object), set.object) {
            (_, None) => {}
            (Some(Identity::Known(name)), _) => texts.extend(twice(name.to_owned())),
            (Some(Identity::Bed), _) => {
                texts.extend(
                    variant.site.and_then(|it| places.describe(it)).into_iter().flat_map(twice),
                );
            }
            (_, Some(object)) => texts.extend(objects[&object].iter().cloned()),
        }
        // Whoever woke a futex that is no lock did not hold it.
        let is_lock =
            |kind| matches!(kind, LockKind::Mutex | LockKind::RwLock | LockKind::Spinlock);
        if let Some(holder) = set.holder.filter(|_| kind.is_none_or(is_lock)) {
            texts.push(("holder", places.function(holder).to_owned()));
            texts.extend(places.describe(holder).map(|place| ("holder_site", place)));
        }
        let mut labels = set.plain.clone();
        labels.extend(texts.into_iter().map(|(key, it)| (key.into(), LabelValue::Text(it.into()))));
        labels.into_iter().collect()
    }

    /// An object's name is its variable, else its birthplace, else its address. Objects that
    /// would share a name are numbered, process by process in the order of their first wait.
    fn name_objects(
        &self,
        variants: &IndexSet<Variant, RandomState>,
        places: &mut Places<'_>,
    ) -> Names {
        let by_address =
            variants.iter().filter(|it| it.purpose.is_none_or(|it| it.object == Identity::Address));
        let sets = by_address.filter_map(|variant| self.sets.get(&variant.set));
        let used: BTreeMap<usize, Option<LockKind>> =
            sets.filter_map(|set| Some((set.object?, set.kind))).collect();
        let mut namesakes: HashMap<String, Vec<_>> = HashMap::default();
        let mut names = Names::default();
        for (index, kind) in used {
            let (&(pid, address, generation, _), object) =
                self.objects.get_index(index).expect("it was defined");
            let place = object.variable.clone().or_else(|| places.describe(object.born?));
            let mut labels = Vec::from_iter(place.clone().map(|place| ("object_site", place)));
            if address == 0 {
                // A join has no object, so it goes by its place alone.
                let mark = if kind == Some(LockKind::Join) { "" } else { " (many)" };
                labels.push(("object", format!("{}{mark}", place.as_deref().unwrap_or(UNKNOWN))));
            } else {
                labels.push(("address", format!("{address:#x}")));
                let name = place.unwrap_or_else(|| format!("{address:#x}"));
                namesakes.entry(name).or_default().push((pid, generation, address, index));
            }
            names.insert(index, labels);
        }
        for (name, mut all) in namesakes {
            all.sort_unstable();
            for (&(.., index), number) in all.iter().zip(1..) {
                let name = if all.len() > 1 { format!("{name} #{number}") } else { name.clone() };
                names.entry(index).or_default().push(("object", name));
            }
        }
        names
    }
}

/// A set of labels, as the stack of a wait refines it.
#[derive(PartialEq, Eq, Hash)]
struct Variant {
    set: u32,
    purpose: Option<Purpose>,
    /// The stack, if the object is named after it.
    site: Option<Stack>,
}

/// The labels of each object, by its position.
type Names = HashMap<usize, Vec<(&'static str, String)>>;

/// Names stacks by their sites.
struct Places<'a> {
    profile: &'a Profile,
    sites: Sites<'a>,
}

impl<'a> Places<'a> {
    fn function(&mut self, stack: Stack) -> &'a str {
        let site = self.sites.find(self.profile.stacks.locations(stack));
        site.and_then(|site| site.1).map_or(UNKNOWN, |frame| &frame.function)
    }

    /// Such as `push (queue.c:12)`, or `libqueue.so+0x1234` for code without names.
    fn describe(&mut self, stack: Stack) -> Option<String> {
        let file_name = |path: &'a str| path.rsplit('/').next().unwrap_or(path);
        let (location, frame) = self.sites.find(self.profile.stacks.locations(stack))?;
        Some(match frame {
            Some(Frame { function, file: Some(file), line: Some(line), .. }) => {
                format!("{function} ({}:{line})", file_name(file))
            }
            Some(frame) => frame.function.to_string(),
            None => {
                let image = self.profile.image(location).filter(|_| location.has_offset)?;
                format!("{}+{:#x}", file_name(&image.path), location.offset)
            }
        })
    }
}

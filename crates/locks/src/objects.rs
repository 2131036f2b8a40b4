//! Tells the objects that were waited on apart, and gives each a name.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use proftally_capture::LockKind;
use proftally_profile::{Entry, ProcessIdentity, Stack, UNKNOWN, WaitObject};

use crate::places::Places;

/// Labels with their keys.
pub(crate) type Texts = Vec<(&'static str, String)>;

/// Each distinct object of a profile, as it was first described.
#[derive(Default)]
pub(crate) struct Objects<'a>(IndexMap<ObjectId<'a>, &'a WaitObject, RandomState>);

#[derive(PartialEq, Eq, Hash)]
struct ObjectId<'a> {
    process: ProcessIdentity<'a>,
    generation: u32,
    address: u64,
    /// A library can be loaded at the addresses of an earlier one, with variables of its own.
    variable: Option<&'a str>,
    /// Objects that were folded together have no address, so their birthplace tells them apart.
    born: Option<Stack>,
}

impl<'a> Objects<'a> {
    /// The index of the object that was waited on, which is added if it is new.
    pub(crate) fn index(&mut self, entry: Entry<'a>) -> Option<usize> {
        let object = entry.wait_facts()?.object.as_ref()?;
        let id = ObjectId {
            process: entry.thread().process_identity(),
            // A variable that is destroyed and initialised again is still that variable.
            generation: if object.variable.is_some() { 0 } else { object.generation },
            address: object.address,
            variable: object.variable.as_ref().map(|(name, _)| name.as_str()),
            born: if object.address == 0 { object.born } else { None },
        };
        let slot = self.0.entry(id);
        let index = slot.index();
        slot.or_insert(object);
        Some(index)
    }

    /// The labels of the objects at these indexes.
    ///
    /// An object's name is its variable, else its birthplace, else its address. Objects that
    /// would share a name are numbered, process by process in the order of their first wait.
    /// One of the `known_names` comes before all of these.
    pub(crate) fn labels(
        &self,
        kinds: &BTreeMap<usize, Option<LockKind>>,
        known_names: &HashMap<usize, String>,
        places: &mut Places<'_>,
    ) -> HashMap<usize, Texts> {
        let mut all: HashMap<usize, Texts> = HashMap::default();
        let mut namesakes: HashMap<String, Vec<_>> = HashMap::default();
        for (&index, &kind) in kinds {
            let (id, object) = self.0.get_index(index).expect("it came from `index`");
            let place = match &object.variable {
                _ if known_names.contains_key(&index) => known_names.get(&index).cloned(),
                Some((name, 0)) => Some(name.clone()),
                Some((name, offset)) => Some(format!("{name}+{offset:#x}")),
                None => object.born.and_then(|stack| places.describe(stack)),
            };
            let labels = all.entry(index).or_default();
            if let Some(place) = &place {
                labels.push(("object_site", place.clone()));
            }
            if id.address == 0 {
                // A join has no object, so it goes by its place alone.
                let mark = if kind == Some(LockKind::Join) { "" } else { " (many)" };
                labels.push(("object", format!("{}{mark}", place.as_deref().unwrap_or(UNKNOWN))));
            } else {
                let address = format!("{:#x}", id.address);
                labels.push(("address", address.clone()));
                let order = (id.process, id.generation, id.address, index);
                namesakes.entry(place.unwrap_or(address)).or_default().push(order);
            }
        }
        for (name, mut objects) in namesakes {
            objects.sort_unstable();
            for (&(.., index), number) in objects.iter().zip(1..) {
                let name =
                    if objects.len() > 1 { format!("{name} #{number}") } else { name.clone() };
                all.entry(index).or_default().push(("object", name));
            }
        }
        all
    }
}

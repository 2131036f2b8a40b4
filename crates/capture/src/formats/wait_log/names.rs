//! Gives the log's threads and objects their numbers, and defines them.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::header::plain_name;
use crate::text::quoted;
use crate::{Label, LabelsId, LockKind, Sink, Thread, ThreadId};

#[derive(Default)]
pub(super) struct Names {
    threads: HashMap<Box<[u8]>, u32>,
    /// Each pair of cells that was met, since a kind has many spellings.
    spellings: HashTable<Spelling>,
    hasher: RandomState,
    numbers: HashMap<Object, u32>,
    objects: Vec<Object>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Object {
    pub kind: Option<LockKind>,
    pub name: Box<[u8]>,
}

struct Spelling {
    kind: Box<[u8]>,
    name: Box<[u8]>,
    object: u32,
}

impl Names {
    #[inline]
    pub(super) fn thread(&mut self, name: &[u8], sink: &mut dyn Sink) -> u32 {
        if let Some(&number) = self.threads.get(name) {
            return number;
        }
        let number = self.threads.len() as u32;
        sink.define_thread(ThreadId(number), &Thread { name, ..Thread::default() });
        self.threads.insert(name.into(), number);
        number
    }

    /// The number is also the id of the object's labels.
    #[inline]
    pub(super) fn object(
        &mut self,
        kind: &[u8],
        name: &[u8],
        sink: &mut dyn Sink,
    ) -> Result<u32, String> {
        let hash = self.hasher.hash_one((kind, name));
        if let Some(known) = self.spellings.find(hash, |it| *it.name == *name && *it.kind == *kind)
        {
            return Ok(known.object);
        }
        let object = self.define(Object { kind: lock_kind(kind)?, name: name.into() }, sink);
        let spelling = Spelling { kind: kind.into(), name: name.into(), object };
        let rehash = |it: &Spelling| self.hasher.hash_one((&*it.kind, &*it.name));
        self.spellings.insert_unique(hash, spelling, rehash);
        Ok(object)
    }

    /// By number.
    pub(super) fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub(super) fn only_begins_a_thread(&self, name: &[u8]) -> bool {
        only_begins(name, self.threads.keys().map(|known| &**known))
    }

    pub(super) fn only_begins_an_object(&self, name: &[u8]) -> bool {
        !name.is_empty() && only_begins(name, self.objects.iter().map(|known| &*known.name))
    }

    fn define(&mut self, object: Object, sink: &mut dyn Sink) -> u32 {
        *self.numbers.entry(object).or_insert_with_key(|object| {
            let number = self.objects.len() as u32;
            let name = (!object.name.is_empty()).then_some(Label::Text(b"object", &object.name));
            let labels: Vec<_> = object.kind.map(Label::Kind).into_iter().chain(name).collect();
            sink.define_labels(LabelsId(number), &labels);
            self.objects.push(object.clone());
            number
        })
    }
}

fn only_begins<'a>(name: &[u8], known: impl Iterator<Item = &'a [u8]>) -> bool {
    let shortest = known.filter(|known| known.starts_with(name)).map(<[u8]>::len).min();
    shortest.is_some_and(|length| length > name.len())
}

fn lock_kind(cell: &[u8]) -> Result<Option<LockKind>, String> {
    let name = plain_name(cell);
    let kind = LockKind::ALL.iter().find(|kind| plain_name(kind.name().as_bytes()) == name);
    if kind.is_none() && !name.is_empty() {
        let known: Vec<_> = LockKind::ALL.iter().map(|kind| kind.name()).collect();
        return Err(format!("the kind {} is none of {}", quoted(cell), known.join(", ")));
    }
    Ok(kind.copied())
}

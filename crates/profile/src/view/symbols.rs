//! Names for people: each piece of code has one, and no two pieces share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use proftally_names::{file_name, own_name};

use crate::{CUT_STACK, Frame, Location, NameTest, Profile};

/// The source file of each function of one name, if it is known.
type FilesByStart<'a> = BTreeMap<u64, Option<&'a str>>;

impl Frame {
    /// A frame for what has no name of its own. It is told by having no symbol.
    pub(super) fn stand_in(name: &str) -> Self {
        Self { function: name.into(), system_name: "".into(), file: None, line: None }
    }

    /// Whether its name was made up here, as `gzip+0x4a10` is.
    pub fn is_stand_in(&self) -> bool {
        self.system_name.is_empty()
    }
}

impl Location {
    /// Whether no symbol names it.
    pub fn is_unnamed(&self) -> bool {
        self.frames.iter().all(Frame::is_stand_in)
    }

    /// Whether it is no code at all, but stands for frames that were cut or hidden.
    pub fn is_placeholder(&self) -> bool {
        self.image.is_none() && self.stand_in().is_some()
    }

    /// Whether it stands for the frames that a cut stack lacks.
    pub fn is_cut_root(&self) -> bool {
        self.is_placeholder() && self.frames.iter().all(|frame| &*frame.function == CUT_STACK)
    }

    pub(super) fn stand_in(&self) -> Option<&Frame> {
        self.frames.last().filter(|frame| frame.is_stand_in())
    }
}

impl Profile {
    /// A function's name without what [`Self::with_namesakes_apart`] added.
    pub fn untagged<'a>(&'a self, function: &'a Arc<str>) -> &'a Arc<str> {
        self.untagged.get(function).unwrap_or(function)
    }

    /// Whether `test` accepts a function. Its tag counts only together with its name.
    pub(crate) fn is_match(&self, test: NameTest<'_>, function: &Arc<str>) -> bool {
        let name = self.untagged(function);
        let tag = &function[name.len()..];
        test(name) || !tag.is_empty() && test(function) && !test(tag)
    }

    /// Each stripped function is called by its image and its start, as in `gzip+0x4a10`.
    pub fn with_stripped_named(self) -> Self {
        self.renamed(|profile, location| {
            let start = location.function_start.filter(|_| location.frames.is_empty())?;
            Some(format!("{}+{start:#x}", file_name(&profile.image(location)?.path)))
        })
    }

    /// With only line tables, an inlined closure's name does not say whose it is. It gets the
    /// function of its file that it was inlined into, as in `{closure#0} [in main]`, or that file.
    pub fn with_closures_placed(mut self) -> Self {
        for index in 0..self.locations.len() {
            for depth in 0..self.locations[index].frames.len() {
                if let Some(name) = placed_closure(&self.locations[index].frames[depth..]) {
                    Arc::make_mut(&mut self.locations)[index].frames[depth].function = name.into();
                }
            }
        }
        self
    }

    /// Functions of one name in one image get a tag: their file, as in `helper [a.c]`, if that
    /// tells them apart, and else their start.
    pub fn with_namesakes_apart(mut self) -> Self {
        let mut tagged = BTreeMap::new();
        let mut untagged = (*self.untagged).clone();
        for ((image, name), files) in self.namesakes() {
            let distinct: BTreeSet<_> = files.values().flatten().collect();
            for (&start, file) in &files {
                let tag = match file {
                    Some(file) if distinct.len() == files.len() => (*file).to_owned(),
                    _ => format!("{start:#x}"),
                };
                let label = format!("{name} [{tag}]");
                untagged.insert(Arc::from(&*label), Arc::clone(name));
                tagged.insert((image, start, Arc::clone(name)), label);
            }
        }
        if tagged.is_empty() {
            return self;
        }
        self.untagged = Arc::new(untagged);
        self.renamed(|_, location| {
            let name = Arc::clone(&location.frames.last()?.function);
            tagged.get(&(location.image?, location.function_start?, name)).cloned()
        })
    }

    /// For each image and name that several functions in the stacks share, their starts and files.
    fn namesakes(&self) -> BTreeMap<(u32, &Arc<str>), FilesByStart<'_>> {
        let mut is_used = vec![false; self.locations.len()];
        for row in self.rows.iter() {
            for index in self.stacks.locations(row.key.stack) {
                is_used[index as usize] = true;
            }
        }
        let mut functions: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for (location, _) in self.locations.iter().zip(is_used).filter(|&(_, is_used)| is_used) {
            if let (Some(image), Some(start), Some(frame)) =
                (location.image, location.function_start, location.frames.last())
                && !frame.system_name.contains(".cold")
            {
                let starts = functions.entry((image, &frame.function)).or_default();
                let file: &mut Option<&str> = starts.entry(start).or_default();
                *file = file.or(frame.file.as_deref().map(file_name));
            }
        }
        functions.retain(|_, starts| starts.len() > 1);
        functions
    }

    /// `name` gives another name for the function that holds a location's code, or none.
    fn renamed(mut self, name: impl Fn(&Self, &Location) -> Option<String>) -> Self {
        for index in 0..self.locations.len() {
            let Some(name) = name(&self, &self.locations[index]) else { continue };
            let frames = &mut Arc::make_mut(&mut self.locations)[index].frames;
            match frames.last_mut() {
                Some(frame) => frame.function = name.into(),
                None => frames.push(Frame::stand_in(&name)),
            }
        }
        self
    }
}

/// The fuller name of the first of these frames, if it is a closure with no owner.
fn placed_closure(frames: &[Frame]) -> Option<String> {
    const MOST_OUTER_FRAMES: usize = 64;
    let is_bare = |frame: &Frame| {
        ["{closure#", "{async_block#", "{async_fn#"].iter().any(|it| frame.function.starts_with(it))
            || &*frame.function == "operator()"
    };
    let (closure, outer) = frames.split_first().filter(|(first, _)| is_bare(first))?;
    let (name, file) = (&closure.function, closure.file.as_ref()?);
    let mut outer = outer.iter().take(MOST_OUTER_FRAMES);
    Some(match outer.find(|frame| frame.file.as_ref() == Some(file) && !is_bare(frame)) {
        Some(owner) => format!("{name} [in {}]", own_name(&owner.function)),
        None => format!("{name} [{}]", file_name(file)),
    })
}

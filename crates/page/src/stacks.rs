//! Stacks of source lines, from which the script gets trees of lines and of functions.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use proftally_table::printable;
use serde::Serializer;
use serde_derive::Serialize;

use crate::html::write_data;
use crate::json::all_visible;
use crate::{Names, path_order};

/// The lines around each place that the page includes. `script/page/source.js` shows as many.
const CONTEXT_LINES: u32 = 4;
/// Generated code can have a whole program on one line.
const LONGEST_LINE: usize = 300;

/// A row of the table of functions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its whole name.
    pub name: Arc<str>,
    /// The path of its image.
    pub image: Arc<str>,
}

/// A line of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// The function.
    pub function: Function,
    /// The source file and the line in it, if they are known.
    pub line: Option<(Arc<str>, u32)>,
}

/// Each stack twice: whole, and with the user's own code alone.
#[derive(Debug, Default)]
pub struct Stacks {
    /// Each function, and whether it is the user's own.
    functions: IndexMap<Function, bool, RandomState>,
    files: IndexSet<Arc<str>, RandomState>,
    /// A function, a file and a line, which is 0 if it is not known.
    places: IndexSet<[u32; 3], RandomState>,
    whole: Paths,
    own: Paths,
    /// For each file, some of its lines by their numbers.
    sources: Option<Vec<BTreeMap<u32, String>>>,
}

/// Lists of places from the outermost in, back to back.
#[derive(Debug, Default, PartialEq)]
struct Paths {
    places: Vec<u32>,
    ends: Vec<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionColumns<'a> {
    #[serde(flatten)]
    names: Names<'a>,
    image: Vec<usize>,
    #[serde(serialize_with = "all_visible")]
    image_paths: Vec<&'a str>,
    is_own: Vec<u8>,
}

#[derive(Serialize)]
struct PlaceColumns<'a> {
    function: Vec<u32>,
    file: Vec<u32>,
    line: Vec<u32>,
    #[serde(serialize_with = "all_visible")]
    files: Vec<&'a str>,
    sources: &'a Option<Vec<BTreeMap<u32, String>>>,
}

impl Stacks {
    /// The number by which stacks refer to a place.
    pub fn place(&mut self, place: Place, is_own: bool) -> u32 {
        let entry = self.functions.entry(place.function);
        let function = entry.index() as u32;
        *entry.or_default() |= is_own;
        let (file, line) = place.line.unwrap_or_default();
        let file = self.files.insert_full(file).0 as u32;
        self.places.insert_full([function, file, line]).0 as u32
    }

    /// Adds a stack, outermost place first, and returns the number by which rows refer to it.
    pub fn push(&mut self, whole: &[u32], own: &[u32]) -> u32 {
        for (paths, places) in [(&mut self.whole, whole), (&mut self.own, own)] {
            paths.places.extend_from_slice(places);
            paths.ends.push(paths.places.len());
        }
        self.whole.ends.len() as u32 - 1
    }

    /// Includes the lines around the places of the functions that `is_wanted` accepts, given their
    /// name and whether they are the user's own. `read` gives a file's text, if it can be had.
    pub fn include_source(
        &mut self,
        is_wanted: impl Fn(&str, bool) -> bool,
        mut read: impl FnMut(&str) -> Option<String>,
    ) {
        let mut wanted_lines = vec![Vec::new(); self.files.len()];
        for &[function, file, line] in &self.places {
            if let Some((function, &is_own)) = self.functions.get_index(function as usize)
                && line > 0
                && is_wanted(&function.name, is_own)
            {
                wanted_lines[file as usize].push(line);
            }
        }
        let mut sources = Vec::new();
        for (file, lines) in self.files.iter().zip(wanted_lines) {
            let text = if lines.is_empty() { None } else { read(file) };
            sources.push(text.map(|text| excerpts(&text, &lines)).unwrap_or_default());
        }
        self.sources = Some(sources);
    }

    pub(crate) fn function_columns(&self) -> FunctionColumns<'_> {
        let mut images: IndexSet<&str, RandomState> = IndexSet::default();
        FunctionColumns {
            names: Names::new(self.functions.keys().map(|it| &*it.name).collect()),
            image: self.functions.keys().map(|it| images.insert_full(&it.image).0).collect(),
            image_paths: images.into_iter().collect(),
            is_own: self.functions.values().map(|&is_own| is_own.into()).collect(),
        }
    }

    /// Each tree has an element of its own, which the script reads only if it needs it.
    pub(crate) fn write_trees(&self, output: &mut dyn Write) -> io::Result<()> {
        let column = |at: usize| self.places.iter().map(|place| place[at]).collect::<Vec<_>>();
        let [function, file, line] = [0, 1, 2].map(column);
        let has_lines = line.iter().any(|&line| line > 0);
        let own = (self.own != self.whole).then_some(("own-", &self.own));
        for (prefix, paths) in [("", &self.whole)].into_iter().chain(own) {
            let functions: Vec<u32> =
                paths.places.iter().map(|&it| function[it as usize]).collect();
            let encoded = |items| Encoded { items, ends: &paths.ends };
            write_data(&format!("{prefix}functions"), &encoded(&functions), output)?;
            if has_lines {
                write_data(&format!("{prefix}lines"), &encoded(&paths.places), output)?;
            }
        }
        let files = self.files.iter().map(|file| &**file).collect();
        let places = PlaceColumns { function, file, line, files, sources: &self.sources };
        write_data("places", &has_lines.then_some(places), output)
    }
}

fn excerpts(text: &str, wanted: &[u32]) -> BTreeMap<u32, String> {
    let lines: Vec<&str> = text.lines().collect();
    let mut excerpts = BTreeMap::new();
    for line in wanted {
        for near in line.saturating_sub(CONTEXT_LINES).max(1)..=line.saturating_add(CONTEXT_LINES) {
            if let Some(code) = lines.get(near as usize - 1) {
                let code = proftally_names::cut(&code.replace('\t', "    "), LONGEST_LINE);
                excerpts.insert(near, printable(code.trim_end()).into_owned());
            }
        }
    }
    excerpts
}

/// Paths that are sorted and encoded as they are written, since there can be millions of numbers.
struct Encoded<'a> {
    items: &'a [u32],
    ends: &'a [usize],
}

impl serde::Serialize for Encoded<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { items, ends } = *self;
        let path = |at: usize| &items[at.checked_sub(1).map_or(0, |before| ends[before])..ends[at]];
        let limit = items.iter().max().map_or(0, |&item| item as usize + 1);
        let order = path_order((0..ends.len()).map(path), limit);
        serializer.collect_seq(encode_sorted(order.into_iter().map(|at| (at, path(at as usize)))))
    }
}

/// Numbered stacks, which must be in the order of their items, as `script/shared/tree.js` reads them.
pub fn encode_sorted<'a>(
    stacks: impl Iterator<Item = (u32, &'a [u32])>,
) -> impl Iterator<Item = u32> {
    let mut previous: &[u32] = &[];
    stacks.flat_map(move |(number, items)| {
        let shared = items.iter().zip(previous).take_while(|(a, b)| a == b).count();
        previous = items;
        let head = [number, shared as u32, (items.len() - shared) as u32];
        head.into_iter().chain(items[shared..].iter().copied())
    })
}

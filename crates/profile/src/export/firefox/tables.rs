//! One thread's tables of stacks, frames, functions, images and strings.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use proftally_table::file_name;
use serde_json::{Value, json};

use super::Images;
use crate::{Frame, Location, OwnCode, Profile, Stack, UNKNOWN};

/// Names and colours. The viewer takes the grey one for the default.
pub(super) const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("Own code", "yellow"), ("Libraries", "blue"), ("Kernel", "orange")];
/// The kind of resource that a library is.
const LIBRARY: u8 = 1;

type Set<T> = IndexSet<T, RandomState>;

#[derive(Default, PartialEq, Eq, Hash)]
struct FunctionRow {
    name: usize,
    resource: Option<usize>,
    file: Option<usize>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct FrameRow {
    function: usize,
    address: Option<u64>,
    line: Option<u32>,
    inline_depth: usize,
    category: usize,
}

pub(super) struct Tables<'a, 'i> {
    profile: &'a Profile,
    own_code: OwnCode<'a>,
    images: &'i mut Images<'a>,
    strings: Set<String>,
    /// A position in `images`, and a name.
    resources: Set<(usize, usize)>,
    functions: Set<FunctionRow>,
    frames: Set<FrameRow>,
    /// A stack without its innermost frame, and that frame.
    stacks: Set<(Option<usize>, usize)>,
    frames_of_location: HashMap<u32, Vec<usize>>,
    known_stacks: HashMap<Stack, Option<usize>>,
}

impl<'a, 'i> Tables<'a, 'i> {
    pub(super) fn new(profile: &'a Profile, images: &'i mut Images<'a>) -> Self {
        Self {
            profile,
            own_code: OwnCode::new(profile),
            images,
            strings: Set::default(),
            resources: Set::default(),
            functions: Set::default(),
            frames: Set::default(),
            stacks: Set::default(),
            frames_of_location: HashMap::default(),
            known_stacks: HashMap::default(),
        }
    }

    /// A stack's row, unless it is empty.
    pub(super) fn stack(&mut self, stack: Stack) -> Option<usize> {
        if let Some(&row) = self.known_stacks.get(&stack) {
            return row;
        }
        let (profile, mut row) = (self.profile, None);
        for index in profile.stacks.locations(stack).rev() {
            if !self.frames_of_location.contains_key(&index) {
                let frames = self.frames_at(&profile.locations[index as usize]);
                self.frames_of_location.insert(index, frames);
            }
            for &frame in &self.frames_of_location[&index] {
                row = Some(self.stacks.insert_full((row, frame)).0);
            }
        }
        self.known_stacks.insert(stack, row);
        row
    }

    /// Outermost first.
    fn frames_at(&mut self, location: &Location) -> Vec<usize> {
        if location.frames.is_empty() {
            return vec![self.frame(location, None, 0)];
        }
        let frames = location.frames.iter().rev().enumerate();
        frames.map(|(depth, frame)| self.frame(location, Some(frame), depth)).collect()
    }

    fn frame(&mut self, location: &Location, frame: Option<&Frame>, inline_depth: usize) -> usize {
        let name = match (frame, location.function_start) {
            (Some(frame), _) => self.string(&frame.function),
            (None, Some(start)) => self.string(&format!("{start:#x}")),
            (None, None) => self.string(UNKNOWN),
        };
        let resource = self.profile.image(location).map(|image| {
            let row = (self.images.insert_full(image).0, self.string(file_name(&image.path)));
            self.resources.insert_full(row).0
        });
        let file = frame.and_then(|frame| frame.file.as_deref()).map(|file| self.string(file));
        let category = if location.is_kernel() {
            "Kernel"
        } else if self.own_code.is_own(location, frame) {
            "Own code"
        } else {
            "Libraries"
        };
        let row = FrameRow {
            function: self.functions.insert_full(FunctionRow { name, resource, file }).0,
            // The viewer keeps addresses in 32 bits.
            address: location.file_offset().filter(|&offset| i32::try_from(offset).is_ok()),
            line: frame.and_then(|frame| frame.line),
            inline_depth,
            category: CATEGORIES.iter().position(|(name, _)| *name == category).unwrap_or(0),
        };
        self.frames.insert_full(row).0
    }

    fn string(&mut self, text: &str) -> usize {
        self.strings.insert_full(text.to_owned()).0
    }

    pub(super) fn add_to(self, track: &mut Value) {
        let or_none = |index: Option<u64>| index.map_or(json!(-1), Value::from);
        track["stackTable"] = table(&self.stacks, |&(prefix, frame)| {
            [("prefix", prefix.into()), ("frame", frame.into())]
        });
        track["frameTable"] = table(&self.frames, |frame| {
            [
                ("func", frame.function.into()),
                ("address", or_none(frame.address)),
                ("line", frame.line.into()),
                ("inlineDepth", frame.inline_depth.into()),
                ("category", frame.category.into()),
                ("subcategory", 0.into()),
                ("innerWindowID", 0.into()),
                ("nativeSymbol", Value::Null),
                ("column", Value::Null),
            ]
        });
        track["funcTable"] = table(&self.functions, |function| {
            [
                ("name", function.name.into()),
                ("resource", or_none(function.resource.map(|it| it as u64))),
                ("fileName", function.file.into()),
                ("isJS", false.into()),
                ("relevantForJS", false.into()),
                ("lineNumber", Value::Null),
                ("columnNumber", Value::Null),
            ]
        });
        track["resourceTable"] = table(&self.resources, |&(image, name)| {
            [
                ("lib", image.into()),
                ("name", name.into()),
                ("type", LIBRARY.into()),
                ("host", Value::Null),
            ]
        });
        track["stringArray"] = self.strings.into_iter().collect();
    }
}

/// An object with the number of rows, and an array for each column.
fn table<Row: Default, const COLUMNS: usize>(
    rows: &Set<Row>,
    cells: impl Fn(&Row) -> [(&'static str, Value); COLUMNS],
) -> Value {
    let mut columns = cells(&Row::default()).map(|(name, _)| (name, Vec::new()));
    for row in rows {
        for ((_, column), (_, cell)) in columns.iter_mut().zip(cells(row)) {
            column.push(cell);
        }
    }
    let mut table: Value = columns.into_iter().collect();
    table["length"] = rows.len().into();
    table
}

//! Takes apart the names into which runtimes and their profilers pack a tier, a file and a line.

mod py_spy;
mod v8;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use crate::{Frame, Profile};

/// Each gives `None` for a name that is not of its kind.
const DIALECTS: [fn(&str) -> Option<Parts<'_>>; 2] = [v8::parse, py_spy::parse];

/// What a name holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Parts<'a> {
    /// Empty if it has no name.
    function: &'a str,
    file: Option<&'a str>,
    /// The line that was running, or else the function's first.
    line: Option<u32>,
    /// The line and column at which the function starts, if the name has them.
    definition: Option<(u32, u32)>,
}

/// How much it takes to tell a function from its namesakes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suffix {
    Nothing,
    FileName,
    Path,
    PathAndColumn,
}

impl Profile {
    /// Each such function under its plain name, which all its tiers and lines share, and with its
    /// file and line. Namesakes and anonymous functions also have their place in their names.
    pub fn with_plain_names(mut self) -> Self {
        let locations = Arc::clone(&self.locations);
        let may_be_packed: Vec<_> = self.images.iter().map(|it| is_generated(&it.path)).collect();
        let mut packed = Vec::new();
        for (index, location) in locations.iter().enumerate() {
            // A linker's symbol is in a file, and has no dialect.
            let is_generated = location.image.is_none_or(|image| may_be_packed[image as usize]);
            if let ([frame], true) = (&location.frames[..], is_generated)
                && let Some(parts) = DIALECTS.iter().find_map(|parse| parse(&frame.function))
            {
                packed.push((index, frame, parts));
            }
        }
        let suffixes = suffixes(packed.iter().map(|&(_, _, parts)| parts));
        for (index, frame, parts) in packed {
            let plain = plain_frame(frame, parts, suffixes[parts.function]);
            let location = &mut Arc::make_mut(&mut self.locations)[index];
            location.frames = vec![plain];
        }
        self
    }
}

/// `perf inject --jit` makes a file for each function.
fn is_generated(image: &str) -> bool {
    let name = image.rsplit('/').next().unwrap_or(image);
    matches!(image, "" | "[JIT]") || name.starts_with("jitted-") || name.ends_with(".map")
}

/// For each plain name, the least that tells its functions apart.
fn suffixes<'a>(all: impl Iterator<Item = Parts<'a>> + Clone) -> HashMap<&'a str, Suffix> {
    let least = |name: &str| if name.is_empty() { Suffix::FileName } else { Suffix::Nothing };
    let mut suffixes: HashMap<_, _> =
        all.clone().map(|parts| (parts.function, least(parts.function))).collect();
    for (tried, next) in [
        (Suffix::Nothing, Suffix::FileName),
        (Suffix::FileName, Suffix::Path),
        (Suffix::Path, Suffix::PathAndColumn),
    ] {
        let mut owners = HashMap::default();
        for parts in all.clone() {
            if suffixes[parts.function] != tried {
                continue;
            }
            let identity = (parts.file, parts.definition);
            match owners.entry(parts.name(tried)) {
                Entry::Vacant(vacant) => _ = vacant.insert(identity),
                Entry::Occupied(owner) if *owner.get() == identity => {}
                Entry::Occupied(_) => _ = suffixes.insert(parts.function, next),
            }
        }
    }
    suffixes
}

fn plain_frame(frame: &Frame, parts: Parts<'_>, suffix: Suffix) -> Frame {
    // A line in another file is that of an inlined function, which has no frame here.
    let is_own_line = frame.file.is_none() || frame.file.as_deref() == parts.file;
    let mut plain = frame.clone();
    plain.function = parts.name(suffix).into();
    plain.system_name = plain.function.clone();
    plain.file = parts.file.map(Arc::from);
    plain.line = frame.line.filter(|_| is_own_line).or(parts.line);
    plain
}

impl Parts<'_> {
    fn name(&self, suffix: Suffix) -> String {
        let function = if self.function.is_empty() { "(anonymous)" } else { self.function };
        let path = self.file.unwrap_or("eval");
        let file = match suffix {
            Suffix::Nothing => return function.to_owned(),
            Suffix::FileName => path.rsplit('/').next().unwrap_or(path),
            Suffix::Path | Suffix::PathAndColumn => path,
        };
        match self.definition {
            Some((line, column)) if suffix == Suffix::PathAndColumn => {
                format!("{function} ({file}:{line}:{column})")
            }
            Some((line, _)) => format!("{function} ({file}:{line})"),
            None => format!("{function} ({file})"),
        }
    }
}

/// What precedes a final `:NUMBER`, and the number.
fn split_number(text: &str) -> Option<(&str, u32)> {
    let (rest, number) = text.rsplit_once(':')?;
    Some((rest, number.parse().ok()?))
}

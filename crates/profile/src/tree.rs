//! The callers or callees of some functions, as a tree.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{Location, NameTest, Selection, UNKNOWN};

/// Which way a tree grows from its roots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// Towards the functions that call them.
    Callers,
    /// Towards the functions that they call.
    Callees,
}

/// A function on one path from a root.
#[derive(Debug)]
#[non_exhaustive]
pub struct Branch {
    /// How far it is from its root.
    pub depth: usize,
    /// The path of its image.
    pub image: Arc<str>,
    /// Its name.
    pub function: Arc<str>,
    /// The measures whose stacks take this path.
    pub count: u64,
    /// Their weight.
    pub weight: u64,
    /// How many distinct stacks those are, which is the work of finding its own branches.
    pub stacks: usize,
}

impl Selection<'_> {
    /// A tree for each function that `is_root` accepts, in reading order, heaviest branch first.
    /// Branches are found as they are taken, so memory follows the stacks and not the trees.
    ///
    /// A stack counts once for each root in it, however often that recurses. Branches lighter than
    /// `least_percent` of their root are left out.
    pub fn tree(
        &self,
        direction: Direction,
        is_root: NameTest<'_>,
        inline: bool,
        least_percent: f64,
    ) -> impl Iterator<Item = Branch> + use<> {
        let paths = Paths::new(self, direction, inline);
        let tails = paths.tails_from(&|name| self.profile.is_match(is_root, name));
        let mut trees =
            Trees { paths, tails, pending: Vec::new(), least_percent, least_weight: 0.0 };
        trees.split(0..trees.tails.len(), 0);
        trees
    }
}

/// The distinct stacks of a selection, as functions in the direction of the tree.
#[derive(Default)]
struct Paths {
    /// An image and a name for each.
    functions: IndexSet<(Arc<str>, Arc<str>), RandomState>,
    /// Every path's positions in `functions`, back to back.
    steps: Vec<u32>,
    all: Vec<Path>,
}

struct Path {
    steps: Range<usize>,
    count: u64,
    weight: u64,
}

/// The part of a path that starts at a root.
#[derive(Clone, Copy)]
struct Tail {
    path: u32,
    /// The root's position in the path.
    start: u32,
    /// Its function at the depth where it was last split, or [`ENDED`].
    function: u32,
}

/// In place of a function, where a path is too short to have one.
const ENDED: u32 = u32::MAX;

impl Paths {
    fn new(selection: &Selection<'_>, direction: Direction, inline: bool) -> Self {
        let profile = selection.profile;
        let mut paths = Self::default();
        let mut by_stack = HashMap::default();
        let mut by_location: HashMap<u32, Vec<u32>> = HashMap::default();
        for entry in selection.entries().filter(|entry| entry.count() > 0 || entry.weight() > 0) {
            let stack = entry.row.key.stack;
            let path = *by_stack.entry(stack).or_insert(paths.all.len());
            if path == paths.all.len() {
                let start = paths.steps.len();
                for index in profile.stacks.locations(stack) {
                    let functions = by_location.entry(index).or_insert_with(|| {
                        let location = &profile.locations[index as usize];
                        let image = profile.image(location).map(|image| image.path.clone());
                        paths.functions_at(location, image.unwrap_or(UNKNOWN.into()), inline)
                    });
                    paths.steps.extend_from_slice(functions);
                }
                if direction == Direction::Callees {
                    paths.steps[start..].reverse();
                }
                paths.all.push(Path { steps: start..paths.steps.len(), count: 0, weight: 0 });
            }
            paths.all[path].count += entry.count();
            paths.all[path].weight += entry.weight();
        }
        paths
    }

    /// Innermost first.
    fn functions_at(&mut self, location: &Location, image: Arc<str>, inline: bool) -> Vec<u32> {
        let mut intern = |name| self.functions.insert_full((image.clone(), name)).0 as u32;
        if location.frames.is_empty() {
            return vec![intern(UNKNOWN.into())];
        }
        let hidden = if inline { 0 } else { location.frames.len() - 1 };
        location.frames[hidden..].iter().map(|frame| intern(frame.function.clone())).collect()
    }

    /// Each path from the first time that it passes through each root.
    fn tails_from(&self, is_root: &dyn Fn(&Arc<str>) -> bool) -> Vec<Tail> {
        let roots: Vec<bool> = self.functions.iter().map(|(_, name)| is_root(name)).collect();
        let mut last_seen_in = vec![None; self.functions.len()];
        let mut tails = Vec::new();
        for (path, Path { steps, .. }) in (0..).zip(&self.all) {
            for (start, &function) in (0..).zip(&self.steps[steps.clone()]) {
                if roots[function as usize] && last_seen_in[function as usize] != Some(path) {
                    last_seen_in[function as usize] = Some(path);
                    tails.push(Tail { path, start, function });
                }
            }
        }
        tails
    }
}

struct Trees {
    paths: Paths,
    /// The tails that pass through any one pending branch lie together.
    tails: Vec<Tail>,
    /// Branches with their ranges of `tails`, the next one last.
    pending: Vec<(Branch, Range<usize>)>,
    least_percent: f64,
    /// What a branch of the current root must weigh.
    least_weight: f64,
}

impl Trees {
    /// Adds a pending branch for each function that these tails have at `depth`.
    fn split(&mut self, range: Range<usize>, depth: usize) {
        let (paths, first_new) = (&self.paths, self.pending.len());
        let mut end = range.start;
        let tails = &mut self.tails[range];
        for tail in &mut *tails {
            let steps = &paths.all[tail.path as usize].steps;
            let at = steps.start + tail.start as usize + depth;
            tail.function = if at < steps.end { paths.steps[at] } else { ENDED };
        }
        tails.sort_unstable_by_key(|tail| tail.function);
        for same in tails.chunk_by(|a, b| a.function == b.function) {
            end += same.len();
            let function = same[0].function;
            if function == ENDED {
                continue;
            }
            let (mut count, mut weight) = (0, 0);
            for tail in same {
                count += paths.all[tail.path as usize].count;
                weight += paths.all[tail.path as usize].weight;
            }
            if weight as f64 >= self.least_weight {
                let (image, function) = paths.functions[function as usize].clone();
                let branch = Branch { depth, image, function, count, weight, stacks: same.len() };
                self.pending.push((branch, end - same.len()..end));
            }
        }
        self.pending[first_new..].sort_by(|(a, _), (b, _)| a.rank().cmp(&b.rank()));
    }
}

impl Iterator for Trees {
    type Item = Branch;

    fn next(&mut self) -> Option<Branch> {
        let (branch, tails) = self.pending.pop()?;
        if branch.depth == 0 {
            self.least_weight = branch.weight as f64 * self.least_percent / 100.0;
        }
        self.split(tails, branch.depth + 1);
        Some(branch)
    }
}

impl Branch {
    /// Of two siblings, the one with the greater rank is read first.
    fn rank(&self) -> (u64, Reverse<(&str, &str)>) {
        (self.weight, Reverse((&self.function, &self.image)))
    }
}

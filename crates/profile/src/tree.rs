//! The callers or callees of some functions, as a tree.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::{NameTest, Selection, UNKNOWN};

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
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Branch<'a> {
    /// How far it is from its root.
    pub depth: usize,
    /// The path of its image.
    pub image: &'a str,
    /// Its name.
    pub function: &'a str,
    /// The measures whose stacks take this path.
    pub count: u64,
    /// Their weight.
    pub weight: u64,
    children: Vec<usize>,
}

impl<'a> Selection<'a> {
    /// A tree for each function that `is_root` accepts, in reading order, heaviest branch first.
    ///
    /// A stack counts once for each root in it, however often that recurses. Branches lighter than
    /// `least_percent` of their root are left out.
    pub fn tree(
        &self,
        direction: Direction,
        is_root: NameTest<'_>,
        inline: bool,
        least_percent: f64,
    ) -> Vec<Branch<'a>> {
        let mut tree = Tree { branches: vec![Branch::default()], index: HashMap::default() };
        let mut matches: HashMap<&str, bool> = HashMap::default();
        for entry in self.entries().filter(|entry| entry.count() > 0) {
            let mut path: Vec<(&str, &str)> = Vec::new();
            for location in entry.locations() {
                let image = self.profile.image(location).map_or(UNKNOWN, |image| &image.path);
                let hidden = if inline { 0 } else { location.frames.len().saturating_sub(1) };
                path.extend(location.frames[hidden..].iter().map(|it| (image, &*it.function)));
                path.extend(location.frames.is_empty().then_some((image, UNKNOWN)));
            }
            if direction == Direction::Callees {
                path.reverse();
            }
            for (start, step) in path.iter().enumerate() {
                let is_match = *matches.entry(step.1).or_insert_with(|| is_root(step.1));
                if is_match && !path[..start].contains(step) {
                    tree.add(&path[start..], entry.count(), entry.weight());
                }
            }
        }
        tree.flatten(least_percent)
    }
}

/// Branch 0 is the parent of the roots.
struct Tree<'a> {
    branches: Vec<Branch<'a>>,
    index: HashMap<(usize, &'a str, &'a str), usize>,
}

impl<'a> Tree<'a> {
    fn add(&mut self, path: &[(&'a str, &'a str)], count: u64, weight: u64) {
        let mut parent = 0;
        for (depth, &(image, function)) in path.iter().enumerate() {
            parent = *self.index.entry((parent, image, function)).or_insert_with(|| {
                let child = self.branches.len();
                self.branches[parent].children.push(child);
                self.branches.push(Branch { depth, image, function, ..Branch::default() });
                child
            });
            self.branches[parent].count += count;
            self.branches[parent].weight += weight;
        }
    }

    fn flatten(mut self, least_percent: f64) -> Vec<Branch<'a>> {
        let mut flat = Vec::new();
        let mut pending: Vec<(usize, f64)> = vec![(0, 0.0)];
        while let Some((index, mut least)) = pending.pop() {
            let mut branch = std::mem::take(&mut self.branches[index]);
            let mut children = std::mem::take(&mut branch.children);
            if branch.depth == 0 {
                least = branch.weight as f64 * least_percent / 100.0;
            }
            children.retain(|&child| self.branches[child].weight as f64 >= least);
            children.sort_by_key(|&child| {
                let child = &self.branches[child];
                (child.weight, Reverse((child.function, child.image)))
            });
            pending.extend(children.into_iter().map(|child| (child, least)));
            flat.extend((index > 0).then_some(branch));
        }
        flat
    }
}

//! The callers or callees of some functions, as a tree.

use std::cmp::Reverse;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::{Entry, NameTest, Selection, UNKNOWN};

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
}

/// An image and a function.
type Step<'a> = (&'a str, &'a str);

/// A stack on its way down a tree: the steps that it has yet to take, its count and its weight.
type Walker<'p> = (&'p [u32], u64, u64);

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
        let mut steps: IndexSet<Step<'a>, RandomState> = IndexSet::default();
        let mut paths: Vec<(Vec<u32>, Entry<'a>)> = Vec::new();
        for entry in self.entries().filter(|entry| entry.count() > 0) {
            let path = self.steps(entry, inline).map(|step| steps.insert_full(step).0 as u32);
            let mut path: Vec<u32> = path.collect();
            if direction == Direction::Callees {
                path.reverse();
            }
            paths.push((path, entry));
        }
        let roots: Vec<bool> = steps.iter().map(|&(_, function)| is_root(function)).collect();
        let mut last_path: Vec<Option<usize>> = vec![None; steps.len()];
        let mut walkers: Vec<Walker<'_>> = Vec::new();
        for (index, (path, entry)) in paths.iter().enumerate() {
            for (start, &step) in path.iter().enumerate() {
                if roots[step as usize] && last_path[step as usize].replace(index) != Some(index) {
                    walkers.push((&path[start..], entry.count(), entry.weight()));
                }
            }
        }

        // A branch is pruned before it grows, so memory follows the stacks and the result.
        let (mut flat, mut least) = (Vec::new(), 0.0);
        let mut pending = branches(walkers, &steps, 0, 0.0);
        while let Some((branch, walkers)) = pending.pop() {
            if branch.depth == 0 {
                least = branch.weight as f64 * least_percent / 100.0;
            }
            pending.extend(branches(walkers, &steps, branch.depth + 1, least));
            flat.push(branch);
        }
        flat
    }

    /// Innermost first.
    fn steps(&self, entry: Entry<'a>, inline: bool) -> impl Iterator<Item = Step<'a>> {
        entry.locations().flat_map(move |location| {
            let image = self.profile.image(location).map_or(UNKNOWN, |image| &image.path);
            let hidden = if inline { 0 } else { location.frames.len().saturating_sub(1) };
            let named = location.frames[hidden..].iter().map(move |it| (image, &*it.function));
            named.chain(location.frames.is_empty().then_some((image, UNKNOWN)))
        })
    }
}

/// Parts the walkers by their next step, the heaviest branch last.
fn branches<'a, 'p>(
    walkers: Vec<Walker<'p>>,
    steps: &IndexSet<Step<'a>, RandomState>,
    depth: usize,
    least_weight: f64,
) -> Vec<(Branch<'a>, Vec<Walker<'p>>)> {
    let mut by_step: HashMap<u32, (Branch<'a>, Vec<Walker<'p>>)> = HashMap::default();
    for (path, count, weight) in walkers {
        let Some((&step, rest)) = path.split_first() else { continue };
        let (branch, walkers) = by_step.entry(step).or_insert_with(|| {
            let (image, function) = steps[step as usize];
            (Branch { depth, image, function, count: 0, weight: 0 }, Vec::new())
        });
        branch.count += count;
        branch.weight += weight;
        walkers.push((rest, count, weight));
    }
    let heavy = by_step.into_values().filter(|(branch, _)| branch.weight as f64 >= least_weight);
    let mut heavy: Vec<_> = heavy.collect();
    heavy.sort_by_key(|(branch, _)| (branch.weight, Reverse((branch.function, branch.image))));
    heavy
}

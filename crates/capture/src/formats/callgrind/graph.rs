//! What follows for certain from the calls between functions.

use std::hash::Hash;
use std::iter;

use foldhash::HashMap;

use super::costs::{Creator, Profile};
use super::names::Context;

pub(super) struct Graph<'a> {
    profile: &'a Profile,
    /// For each of the profile's names.
    contexts: Vec<Context<'a>>,
    /// Scripts have no images, and are told apart by their files.
    has_files_for_images: bool,
}

/// The stacks of a profile in which every function has one caller.
pub(super) struct Tree {
    /// For each function, the one that stands for all levels of its recursion.
    nodes: Vec<u32>,
    callers: Vec<Option<u32>>,
}

/// Each function's cost with that of all that it calls.
pub(super) struct Inclusive {
    /// An event after another, for one function after another.
    pub costs: Vec<u64>,
    /// For each function, whether that would count a recursive call twice, or exceed the total.
    pub is_unknown: Vec<bool>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(profile: &'a Profile) -> Self {
        let split =
            if profile.creator == Creator::Callgrind { Context::split } else { Context::plain };
        let is_of_script = matches!(profile.creator, Creator::Unnamed | Creator::Other);
        Self {
            profile,
            contexts: profile.names.all().map(split).collect(),
            has_files_for_images: is_of_script && profile.images.all().count() == 1,
        }
    }

    pub(super) fn name(&self, function: u32) -> &'a [u8] {
        self.context(function).name
    }

    pub(super) fn image(&self, function: u32) -> &'a [u8] {
        let function = &self.profile.functions[function as usize];
        if self.has_files_for_images {
            self.profile.files.get(function.file)
        } else {
            self.profile.images.get(function.image)
        }
    }

    /// The stacks, if the calls allow only one for each function. `--separate-callers` makes it so.
    pub(super) fn tree(&self) -> Option<Tree> {
        if self.profile.calls.is_empty() {
            return None;
        }
        // callgrind leaves a function's calls of itself out of its callees' names.
        let nodes = self.first_alike(|context| (context.name, context.callers));
        let mut callers = vec![None; nodes.len()];
        for ((caller, callee), _) in self.profile.calls.rows() {
            let (caller, callee) = (nodes[caller as usize], nodes[callee as usize]);
            if caller != callee && *callers[callee as usize].get_or_insert(caller) != caller {
                return None;
            }
        }
        // A function that was also entered from nowhere has more cost than its caller gave it.
        let events = self.profile.events.len();
        let mut balances = vec![0_i128; nodes.len() * events];
        let mut change = |function: u32, sign: i128, costs: &[u64]| {
            let balances = &mut balances[nodes[function as usize] as usize * events..];
            for (balance, &cost) in balances.iter_mut().zip(costs) {
                *balance += sign * i128::from(cost);
            }
        };
        for (site, costs) in self.profile.own.rows() {
            change(site.function, -1, costs);
        }
        for ((caller, callee), costs) in self.profile.calls.rows() {
            change(caller, -1, costs);
            change(callee, 1, costs);
        }
        let mut functions = callers.iter().zip(balances.chunks(events));
        let is_balanced =
            functions.all(|(caller, sums)| caller.is_none() || sums.iter().all(|&sum| sum == 0));
        let calls = (0..).zip(&callers).filter_map(|(callee, caller)| Some(((*caller)?, callee)));
        let has_cycle = in_cycles(nodes.len(), calls).contains(&true);
        (is_balanced && !has_cycle).then_some(Tree { nodes, callers })
    }

    pub(super) fn inclusive(&self) -> Inclusive {
        let profile = self.profile;
        let events = profile.events.len();
        let mut costs = vec![0_u64; profile.functions.len() * events];
        let own = profile.own.rows().map(|(site, costs)| (site.function, costs));
        let calls = profile.calls.rows().map(|((caller, _), costs)| (caller, costs));
        // The outermost call of a function has the cost of those within it.
        for (function, added) in own.chain(calls).filter(|it| !self.context(it.0).is_nested) {
            for (cost, &added) in costs[function as usize * events..].iter_mut().zip(added) {
                *cost = cost.saturating_add(added);
            }
        }

        // A report has one row for these, though callgrind counts the levels of each on its own.
        let rows = self.first_alike(|context| context.name);
        let mut has_namesakes = vec![false; rows.len()];
        for (function, &row) in profile.functions.iter().zip(&rows) {
            has_namesakes[row as usize] |= function.file != profile.functions[row as usize].file;
        }
        let row_of = |function: u32| rows[function as usize];
        let calls =
            profile.calls.rows().map(|((caller, callee), _)| (row_of(caller), row_of(callee)));
        let is_recursive = in_cycles(rows.len(), calls);
        let has_levels = self.contexts.iter().any(|context| context.is_nested);
        let is_unknown =
            |&row: &u32| is_recursive[row as usize] && (!has_levels || has_namesakes[row as usize]);
        let mut is_unknown: Vec<bool> = rows.iter().map(is_unknown).collect();

        let mut totals = vec![0_u64; events];
        for (_, own) in profile.own.rows() {
            for (total, &cost) in totals.iter_mut().zip(own) {
                *total = total.saturating_add(cost);
            }
        }
        for (is_unknown, costs) in is_unknown.iter_mut().zip(costs.chunks(events)) {
            let exceeds = |event: usize| {
                profile.negative_events & 1 << event == 0 && costs[event] > totals[event]
            };
            *is_unknown |= (0..events).any(exceeds);
        }
        Inclusive { costs, is_unknown }
    }

    fn context(&self, function: u32) -> Context<'a> {
        self.contexts[self.profile.functions[function as usize].name as usize]
    }

    /// For each function, the first of its thread and image whose name has the same `key`.
    fn first_alike<Key: Eq + Hash>(&self, key: impl Fn(Context<'a>) -> Key) -> Vec<u32> {
        let mut first_names = HashMap::default();
        let mut names = Vec::new();
        for (position, &context) in (0_u32..).zip(&self.contexts) {
            names.push(*first_names.entry(key(context)).or_insert(position));
        }
        let mut first_functions = HashMap::default();
        let mut functions = Vec::new();
        for (position, function) in (0..).zip(&self.profile.functions) {
            let image = if self.has_files_for_images { function.file } else { function.image };
            let key = (function.part, image, names[function.name as usize]);
            functions.push(*first_functions.entry(key).or_insert(position));
        }
        functions
    }
}

impl Tree {
    /// The callers of a function, innermost first.
    pub(super) fn callers(&self, function: u32) -> impl Iterator<Item = u32> {
        let first = self.callers[self.nodes[function as usize] as usize];
        iter::successors(first, |&caller| self.callers[caller as usize])
    }
}

/// For each node, whether some calls lead from it back to it. This is Kosaraju's algorithm.
fn in_cycles(nodes: usize, calls: impl Iterator<Item = (u32, u32)>) -> Vec<bool> {
    let mut callees: Vec<Vec<usize>> = vec![Vec::new(); nodes];
    let mut callers = callees.clone();
    for (caller, callee) in calls {
        callees[caller as usize].push(callee as usize);
        callers[callee as usize].push(caller as usize);
    }
    let mut is_seen = vec![false; nodes];
    let (mut finished, mut path) = (Vec::new(), Vec::new());
    for root in 0..nodes {
        if !std::mem::replace(&mut is_seen[root], true) {
            path.push(root);
        }
        while let Some(&node) = path.last() {
            match callees[node].pop() {
                Some(callee) if is_seen[callee] => {}
                Some(callee) => {
                    is_seen[callee] = true;
                    path.push(callee);
                }
                None => finished.extend(path.pop()),
            }
        }
    }
    let mut components = vec![None; nodes];
    for &root in finished.iter().rev() {
        path.push(root);
        while let Some(node) = path.pop() {
            if components[node].is_none() {
                components[node] = Some(root);
                path.extend(&callers[node]);
            }
        }
    }
    let has_caller_in_component =
        |node: usize| callers[node].iter().any(|&caller| components[caller] == components[node]);
    (0..nodes).map(has_caller_in_component).collect()
}

//! The threads of a jemalloc dump. It lists them first, and then each one's share of a stack.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::heap::{Blocks, Counts};
use crate::text::{self, split_once};
use crate::{Owner, Sink, Thread, ThreadId};

#[derive(Default)]
pub(super) struct Threads {
    /// By jemalloc's own numbers, which count from 0.
    names: IndexMap<i32, Box<[u8]>, RandomState>,
    /// By the stacks' numbers.
    shares: HashMap<usize, Vec<(Owner, Counts)>>,
}

impl Threads {
    /// Takes `N: COUNTS [NAME]`, the rest of a line that starts with `t`.
    pub(super) fn add(&mut self, line: &[u8], stack: Option<usize>) -> Option<()> {
        let (number, rest) = split_once(line, b':')?;
        let entry = self.names.entry(text::decimal(number)?.try_into().ok()?);
        let owner = Owner::Defined(ThreadId(entry.index() as u32));
        entry.or_insert(split_once(rest, b']')?.1.trim_ascii().into());
        if let Some(stack) = stack {
            self.shares.entry(stack).or_default().push((owner, Counts::parse(rest)?));
        }
        Some(())
    }

    pub(super) fn define(&self, sink: &mut dyn Sink) {
        for (id, (&number, name)) in (0..).zip(&self.names) {
            sink.define_thread(
                ThreadId(id),
                &Thread { tid: Some(number), name, ..Thread::default() },
            );
        }
    }

    /// The counts of a stack by thread. Those of threads that the dump does not list have no owner.
    pub(super) fn split(&self, stack: usize, whole: Counts) -> Vec<(Owner, Counts)> {
        let mut shares = self.shares.get(&stack).cloned().unwrap_or_default();
        let rest = shares.iter().fold(whole, |rest, &(_, share)| rest.less(share));
        shares.push((Owner::Unknown, rest));
        shares
    }
}

/// Divides `whole` in the proportions of `parts`, so that the results add up to it.
pub(super) fn share_out(whole: Blocks, parts: &[Blocks]) -> Vec<Blocks> {
    let objects = in_proportion(whole.objects, parts.iter().map(|part| part.objects));
    let bytes = in_proportion(whole.bytes, parts.iter().map(|part| part.bytes));
    objects.into_iter().zip(bytes).map(|(objects, bytes)| Blocks { objects, bytes }).collect()
}

fn in_proportion(mut whole: u64, parts: impl Iterator<Item = u64> + Clone) -> Vec<u64> {
    let mut sum: u128 = parts.clone().map(u128::from).sum();
    let mut shares = Vec::new();
    for part in parts.map(u128::from) {
        let share = (u128::from(whole) * part).checked_div(sum).unwrap_or(0) as u64;
        (whole, sum) = (whole - share, sum - part);
        shares.push(share);
    }
    shares
}

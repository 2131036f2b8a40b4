//! Collapses recursion, so that a cycle of calls appears once.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{Location, OwnCode, Profile};

/// What two locations share if they are in the same function.
#[derive(PartialEq, Eq, Hash)]
enum Function<'a> {
    Named {
        image: Option<u32>,
        name: &'a str,
        start: Option<u64>,
        file: Option<&'a str>,
    },
    Stripped {
        image: Option<u32>,
        start: u64,
    },
    /// Nothing says where it begins, so only its address is known to be in it.
    Unknown {
        location: usize,
    },
}

impl Profile {
    /// The same without the calls that lead back to a function through others that the stack has
    /// further in. A stack keeps every function and its innermost frames, and gains no call.
    ///
    /// With `inline`, inlined functions take part as frames of their own.
    pub fn with_recursion_collapsed(&self, inline: bool) -> Self {
        let profile = if inline { self.with_inlined_apart() } else { self.clone() };
        let functions = profile.function_numbers(inline);
        let mut collapser = Collapser::new(&functions);
        let mut own = OwnCode::new(&profile);
        profile.clone().with_stacks(&|_| false, |_, stack| {
            let site = stack.iter().position(|&index| own.at(index).is_some());
            collapser.collapse(stack, site);
        })
    }

    /// Each inlined function is a location of its own.
    fn with_inlined_apart(&self) -> Self {
        let mut apart = self.clone();
        let mut inlined_at = Vec::with_capacity(self.locations.len());
        for (index, location) in self.locations.iter().enumerate() {
            let first = apart.locations.len() as u32;
            if let Some((holder, inlined @ [_, ..])) = location.frames.split_last() {
                let changed = &mut Arc::make_mut(&mut apart.locations)[index];
                changed.frames = vec![holder.clone()];
                let bare = Location { function_start: None, has_aliases: false, ..changed.clone() };
                for frame in inlined {
                    apart.add_location(Location { frames: vec![frame.clone()], ..bare.clone() });
                }
            }
            inlined_at.push(first..apart.locations.len() as u32);
        }
        apart.with_stacks(&|_| false, |_, stack| {
            let spelled_out = |&index: &u32| inlined_at[index as usize].clone().chain([index]);
            *stack = stack.iter().flat_map(spelled_out).collect();
        })
    }

    /// For each location, a number that it shares with the others in its function.
    fn function_numbers(&self, inline: bool) -> Vec<usize> {
        let mut numbers = HashMap::default();
        let mut of_locations = Vec::with_capacity(self.locations.len());
        for (index, location) in self.locations.iter().enumerate() {
            let image = location.image;
            let function = match (location.frames.last(), location.function_start) {
                // An inlined copy has no start, so the file tells namesakes apart.
                (Some(frame), start) => Function::Named {
                    image,
                    name: &frame.function,
                    start: start.filter(|_| !inline),
                    file: frame.file.as_deref().filter(|_| inline),
                },
                (None, Some(start)) => Function::Stripped { image, start },
                (None, None) => Function::Unknown { location: index },
            };
            of_locations.push(*numbers.entry(function).or_insert(index));
        }
        of_locations
    }
}

struct Collapser<'a> {
    /// The function of each location.
    functions: &'a [usize],
    /// For each function, the latest stack that had it, and its latest position there.
    latest: Vec<(usize, usize)>,
    stack_number: usize,
}

impl<'a> Collapser<'a> {
    fn new(functions: &'a [usize]) -> Self {
        Self { functions, latest: vec![(0, 0); functions.len()], stack_number: 0 }
    }

    /// The frame at `site` stays, since it may have the user's code inlined in it.
    fn collapse(&mut self, stack: &mut Vec<u32>, site: Option<usize>) {
        self.stack_number += 1;
        // The frames up to this one cannot go, since that is the first of its function.
        let mut last_needed = 0;
        let mut kept = 0;
        for position in 0..stack.len() {
            let function = self.functions[stack[position] as usize];
            let (stack_number, earlier) = self.latest[function];
            if stack_number != self.stack_number || site == Some(position) {
                last_needed = kept;
            } else if (last_needed..kept).contains(&earlier)
                && self.functions[stack[earlier] as usize] == function
            {
                kept = earlier + 1;
                continue;
            }
            stack[kept] = stack[position];
            self.latest[function] = (self.stack_number, kept);
            kept += 1;
        }
        stack.truncate(kept);
    }
}

#[cfg(test)]
mod tests {
    use super::Collapser;

    #[test]
    fn a_cycle_appears_once_and_no_function_or_call_is_lost_or_made_up() {
        let functions: Vec<usize> = (0..128).collect();
        let mut collapser = Collapser::new(&functions);
        for (calls, expected) in [
            ("mffffl", "mfl"),
            ("mabababl", "mabl"),
            ("mabababal", "mabal"),
            ("mabcabcabc", "mabc"),
            ("maabbaabb", "mab"),
            ("mabacabacal", "mabacal"),
            ("mabc", "mabc"),
            ("", ""),
        ] {
            let mut stack: Vec<u32> = calls.chars().rev().map(u32::from).collect();
            collapser.collapse(&mut stack, None);
            let collapsed: String = stack.iter().rev().map(|&it| it as u8 as char).collect();
            assert_eq!(collapsed, expected);
        }
    }
}

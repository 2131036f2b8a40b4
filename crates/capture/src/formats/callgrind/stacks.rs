//! The whole stacks that our own files keep in comments.
//!
//! Each is `COUNT WEIGHT SHARED FUNCTION:LINE...`, from the outermost frame in. It starts with
//! `SHARED` frames of the stack before it. Functions are numbered by their `fn=` lines, from 0.

use std::iter;

use crate::text::{self, split_once};

#[derive(Default)]
pub(super) struct Stacks {
    /// Positions in the profile's functions, in the file's order.
    functions: Vec<u32>,
    pub frames: Vec<Frame>,
    pub all: Vec<Stack>,
    /// The frames of the latest stack.
    path: Vec<usize>,
}

pub(super) struct Frame {
    caller: Option<usize>,
    pub function: u32,
    pub line: u32,
}

pub(super) struct Stack {
    innermost: usize,
    pub count: u64,
    pub weight: u64,
}

impl Stacks {
    pub(super) fn list_function(&mut self, function: u32) {
        self.functions.push(function);
    }

    /// `None` if the text is malformed.
    pub(super) fn add(&mut self, text: &[u8]) -> Option<()> {
        let mut words = text::words(text);
        let mut number = || text::decimal(words.next()?);
        let (count, weight, shared) = (number()?, number()?, number()?);
        self.path.truncate(shared.try_into().ok().filter(|&shared| shared <= self.path.len())?);
        for word in words {
            let (function, line) = split_once(word, b':')?;
            let function = *self.functions.get(usize::try_from(text::decimal(function)?).ok()?)?;
            let line = text::decimal(line)?.try_into().ok()?;
            self.frames.push(Frame { caller: self.path.last().copied(), function, line });
            self.path.push(self.frames.len() - 1);
        }
        self.all.push(Stack { innermost: *self.path.last()?, count, weight });
        Some(())
    }

    /// Positions in `frames`, innermost first.
    pub(super) fn frames_of(&self, stack: &Stack) -> impl Iterator<Item = usize> {
        iter::successors(Some(stack.innermost), |&frame| self.frames[frame].caller)
    }
}

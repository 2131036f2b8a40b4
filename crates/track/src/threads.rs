//! The threads that a report will show.

use std::sync::Arc;

/// A thread's identity in one capture. Indexes count up from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadIndex(pub u32);

/// What is known of a thread. Whatever the capture does not tell is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// The process id.
    pub pid: Option<i32>,
    /// The thread id.
    pub tid: Option<i32>,
    /// How many resolved processes had this pid earlier.
    pub generation: u32,
    /// The thread's latest name.
    pub name: Option<Arc<str>>,
    /// The latest name of its process's first thread.
    pub process: Option<Arc<str>>,
    /// The recording that it came from, if the capture says so.
    pub origin: Option<Arc<str>>,
    /// How many others it stands for, since a [fold](crate::Tracker::fold_ended).
    pub others: u64,
}

/// A process while it runs one program. Its threads share its name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ProgramIndex(pub(crate) u32);

#[derive(Debug, Default)]
pub(crate) struct Threads {
    threads: Vec<(Thread, Option<ProgramIndex>)>,
    program_names: Vec<Option<Arc<str>>>,
}

impl Threads {
    /// A thread that has a `program` takes its process's name from there.
    pub(crate) fn add(&mut self, thread: Thread, program: Option<ProgramIndex>) -> ThreadIndex {
        self.threads.push((thread, program));
        ThreadIndex(self.threads.len() as u32 - 1)
    }

    pub(crate) fn add_program(&mut self, name: Option<Arc<str>>) -> ProgramIndex {
        self.program_names.push(name);
        ProgramIndex(self.program_names.len() as u32 - 1)
    }

    pub(crate) fn rename_program(&mut self, program: ProgramIndex, name: Option<Arc<str>>) {
        self.program_names[program.0 as usize] = name;
    }

    pub(crate) fn get_mut(&mut self, index: ThreadIndex) -> &mut Thread {
        &mut self.threads[index.0 as usize].0
    }

    pub(crate) fn len(&self) -> usize {
        self.threads.len()
    }

    /// Keeps the marked threads and their programs, and returns the new index of each of both.
    pub(crate) fn retain(
        &mut self,
        is_kept: &[bool],
    ) -> (Vec<Option<ThreadIndex>>, Vec<Option<ProgramIndex>>) {
        let Self { threads, mut program_names } = std::mem::take(self);
        let mut new_threads = vec![None; threads.len()];
        let mut new_programs = vec![None; program_names.len()];
        for (index, (thread, program)) in threads.into_iter().enumerate() {
            if is_kept[index] {
                let program = program.map(|ProgramIndex(old)| {
                    let add = || self.add_program(program_names[old as usize].take());
                    *new_programs[old as usize].get_or_insert_with(add)
                });
                new_threads[index] = Some(self.add(thread, program));
            }
        }
        (new_threads, new_programs)
    }

    pub(crate) fn list(&self) -> impl ExactSizeIterator<Item = Thread> + '_ {
        self.threads.iter().map(|(thread, program)| {
            let mut thread = thread.clone();
            if let Some(program) = program {
                thread.process = self.program_names[program.0 as usize].clone();
            }
            thread
        })
    }
}

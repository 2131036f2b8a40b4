//! Notices that a process has loaded a library or runs another program.

use std::fs;
use std::ops::Range;

use proftally_capture::{TaskId, proc_maps};

use super::Event;
use crate::outside::procfs;

/// What was last read of an address space.
#[derive(Clone, Default)]
pub(super) struct Image {
    /// The kernel fills it in at each `exec`, with addresses that are chosen anew.
    auxiliary_vector: Vec<u8>,
    /// The executable maps, each with its line.
    code: Vec<(Range<u64>, Vec<u8>)>,
    /// Their size as `status` gave it.
    pub(super) code_size: u64,
}

/// What [`Image::check_program`] found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Same,
    /// The process is in the middle of an `exec`.
    Changing,
    Another,
}

impl Image {
    pub(super) fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|(range, _)| range.contains(&address))
    }

    pub(super) fn check_program(&mut self, task: TaskId) -> Program {
        let Ok(vector) = fs::read(procfs::path(task, "auxv")) else { return Program::Same };
        if vector.iter().all(|&byte| byte == 0) {
            return Program::Changing;
        }
        let is_another = !self.auxiliary_vector.is_empty() && self.auxiliary_vector != vector;
        self.auxiliary_vector = vector;
        if is_another {
            self.code.clear();
        }
        if is_another { Program::Another } else { Program::Same }
    }

    /// Tells of the maps that are new.
    pub(super) fn read_maps(&mut self, task: TaskId, events: &mut Vec<Event>) {
        let text = fs::read(procfs::path(task, "maps")).unwrap_or_default();
        let mut code = Vec::new();
        for line in text.split(|&byte| byte == b'\n') {
            let region = proc_maps::Region::parse(line).filter(|region| region.is_executable);
            let Some(region) = region else { continue };
            let known =
                self.code.binary_search_by_key(&region.range.start, |(range, _)| range.start);
            if !known.is_ok_and(|index| self.code[index].1 == line) {
                events.push(Event::Map { pid: task.pid, line: line.to_vec() });
            }
            code.push((region.range, line.to_vec()));
        }
        self.code = code;
    }
}

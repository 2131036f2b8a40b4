//! Another process's memory, for the time of one walk.

use foldhash::HashMap;
use proftally_capture::TaskId;
use proftally_preload::interpreters::Memory;

use crate::outside::kernel;

/// The system call costs more than the copy, and a frame's neighbours are read next.
const BLOCK: usize = 4096;

/// Keeps the blocks that it has read.
#[derive(Default)]
pub(super) struct Blocks {
    /// Where each block that could be read starts in `bytes`, by its number.
    starts: HashMap<u64, Option<usize>>,
    bytes: Vec<u8>,
}

pub(super) struct Remote<'a> {
    task: TaskId,
    blocks: &'a mut Blocks,
}

impl Blocks {
    /// The memory as it is from now on.
    pub(super) fn afresh(&mut self, task: TaskId) -> Remote<'_> {
        self.starts.clear();
        Remote { task, blocks: self }
    }
}

impl Remote<'_> {
    fn block(&mut self, number: u64) -> Option<&[u8]> {
        let Blocks { starts, bytes } = self.blocks;
        let free = starts.len() * BLOCK;
        let start = *starts.entry(number).or_insert_with(|| {
            bytes.resize(bytes.len().max(free + BLOCK), 0);
            let room = &mut bytes[free..free + BLOCK];
            let read = kernel::read_memory(self.task, number * BLOCK as u64, room);
            (read.len() == BLOCK).then_some(free)
        });
        Some(&bytes[start?..][..BLOCK])
    }
}

impl Memory for Remote<'_> {
    fn read(&mut self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        while !bytes.is_empty() {
            let block = &self.block(address / BLOCK as u64)?[address as usize % BLOCK..];
            let part = bytes.split_off_mut(..block.len().min(bytes.len()))?;
            part.copy_from_slice(&block[..part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }
}

//! Names that the capture itself gives to ranges of addresses.

use std::ops::Range;

use foldhash::HashMap;

use crate::range_map::RangeMap;
use crate::{Named, SourceFrame};

#[derive(Debug, Default)]
pub(crate) struct GivenNames {
    names: Vec<Box<[u8]>>,
    /// Indices into `names` by process; `None` stands for all of them and the kernel.
    ranges: HashMap<Option<i32>, RangeMap<u32>>,
}

impl GivenNames {
    pub(crate) fn add(&mut self, pid: Option<i32>, range: Range<u64>, name: &[u8]) {
        if !name.is_empty() {
            self.ranges.entry(pid).or_default().insert(range, self.names.len() as u32);
            self.names.push(name.into());
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.names.len() as u64
    }

    pub(crate) fn has_own(&self, pid: i32) -> bool {
        self.ranges.contains_key(&Some(pid))
    }

    pub(crate) fn find(&self, pid: Option<i32>, address: u64) -> Option<u32> {
        [pid, None].iter().find_map(|pid| self.ranges.get(pid)?.get(address))
    }

    pub(crate) fn named(&self, index: u32) -> Named {
        let name = String::from_utf8_lossy(&self.names[index as usize]);
        Named::function(SourceFrame::new(&crate::demangle(&name), &name), false)
    }
}

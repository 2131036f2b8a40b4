//! Names that the capture itself gives to ranges of addresses.

use std::ops::Range;

use foldhash::HashMap;

use crate::range_map::RangeMap;
use crate::{NameId, Named, SourceFrame, demangle};

#[derive(Debug, Default)]
pub(crate) struct GivenNames {
    names: Vec<Box<[u8]>>,
    /// For every process and the kernel.
    shared: Table,
    by_pid: HashMap<i32, Table>,
}

#[derive(Debug, Default)]
struct Table {
    ranges: RangeMap<NameId>,
    /// The number of names in all tables when this one last changed.
    version: u32,
}

impl GivenNames {
    pub(crate) fn add(&mut self, pid: Option<i32>, range: Range<u64>, name: &[u8]) {
        if name.is_empty() {
            return;
        }
        let table = match pid {
            Some(pid) => self.by_pid.entry(pid).or_default(),
            None => &mut self.shared,
        };
        table.ranges.insert(range, NameId(self.names.len() as u32));
        self.names.push(name.into());
        table.version = self.names.len() as u32;
    }

    /// Equal versions give equal answers. It is 0 where no name applies.
    #[inline]
    pub(crate) fn version(&self, pid: Option<i32>) -> u64 {
        if self.names.is_empty() {
            return 0;
        }
        let own = self.own(pid).map_or(0, |table| table.version);
        u64::from(own) << 32 | u64::from(self.shared.version)
    }

    #[inline]
    pub(crate) fn find(&self, pid: Option<i32>, address: u64) -> Option<NameId> {
        let own = self.own(pid).and_then(|table| table.ranges.get(address));
        own.or_else(|| self.shared.ranges.get(address))
    }

    pub(crate) fn named(&self, id: NameId) -> Named {
        let name = String::from_utf8_lossy(&self.names[id.0 as usize]);
        Named::function(SourceFrame::new(&demangle(&name), &name), false)
    }

    fn own(&self, pid: Option<i32>) -> Option<&Table> {
        self.by_pid.get(&pid?)
    }
}

//! Defines each distinct user stack once, for measures that are sent after their moment.

use foldhash::HashMap;

use crate::{Chain, Frames, Sink, StackId};

#[derive(Default)]
pub(crate) struct StackIds {
    by_process: HashMap<i32, HashMap<Box<[u64]>, StackId>>,
    defined: u32,
}

impl StackIds {
    /// The id of `chain`'s user part. Stack dumps never repeat, so each gets a new one.
    pub(crate) fn define(&mut self, pid: i32, chain: Chain<'_>, sink: &mut dyn Sink) -> StackId {
        let id = StackId(self.defined);
        if chain.dump.is_none() {
            let known = self.by_process.entry(pid).or_default();
            if let Some(&id) = known.get(chain.user) {
                return id;
            }
            known.insert(chain.user.into(), id);
        }
        self.defined += 1;
        sink.define_stack(id, &Frames::Chain(pid, Chain { foreign: &[], kernel: &[], ..chain }));
        id
    }

    /// The process's addresses may mean other code from now on.
    pub(crate) fn forget(&mut self, pid: i32) {
        self.by_process.remove(&pid);
    }
}

//! Remembers the locations of recent addresses.

use foldhash::HashMap;
use proftally_symbols::{CodeAddress, Layout};

const BITS: u32 = 16;
/// Layouts come and go, so the cache is emptied when it has seen this many.
const MOST_LAYOUTS: usize = 1 << 16;

/// A short name for a layout, which keeps the cache small enough for the processor's own. It is
/// even and never 0.
#[derive(Clone, Copy)]
pub(super) struct LayoutTag(u32);

#[derive(Default)]
pub(super) struct AddressCache {
    /// An address may be in either answer of its pair. The later one is first.
    pairs: Vec<[Answer; 2]>,
    tags: HashMap<Layout, LayoutTag>,
    /// A stack asks for the kernel's layout and then for its process's.
    latest_tags: [Option<(Layout, LayoutTag)>; 2],
}

#[derive(Clone, Copy, Default)]
struct Answer {
    address: u64,
    /// The layout's tag, plus 1 for a return address.
    tag: u32,
    location: u32,
}

impl AddressCache {
    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    /// It is valid until the next call.
    #[inline]
    pub(super) fn tag(&mut self, layout: Layout) -> LayoutTag {
        match self.latest_tags {
            [Some((known, tag)), _] if known == layout => tag,
            [_, Some((known, tag))] if known == layout => tag,
            _ => self.look_up_tag(layout),
        }
    }

    #[inline(always)]
    pub(super) fn get_or_insert_with(
        &mut self,
        layout: LayoutTag,
        code: CodeAddress,
        locate: impl FnOnce() -> u32,
    ) -> u32 {
        let (address, tag) = match code {
            CodeAddress::Instruction(address) => (address, layout.0),
            CodeAddress::Return(address) => (address, layout.0 + 1),
        };
        let hash = (address ^ u64::from(tag) << 24).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let pair = &mut self.pairs[(hash >> (65 - BITS)) as usize];
        for answer in &*pair {
            if answer.address == address && answer.tag == tag {
                return answer.location;
            }
        }
        let location = locate();
        *pair = [Answer { address, tag, location }, pair[0]];
        location
    }

    fn look_up_tag(&mut self, layout: Layout) -> LayoutTag {
        if self.tags.len() == MOST_LAYOUTS {
            self.clear();
        }
        self.pairs.resize(1 << (BITS - 1), Default::default());
        let next = LayoutTag(2 * (self.tags.len() as u32 + 1));
        let tag = *self.tags.entry(layout).or_insert(next);
        self.latest_tags = [Some((layout, tag)), self.latest_tags[0]];
        tag
    }
}

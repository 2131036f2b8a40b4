//! Stands in for the hooks where no recorder can be loaded.

#[inline(always)]
pub(crate) fn may_be_recorded() -> bool {
    false
}

pub(crate) fn find() -> Option<crate::recorded_allocator::Hooks> {
    None
}

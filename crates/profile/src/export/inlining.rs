//! The limit on how much longer inlined functions may make the stacks.

use std::io;

use crate::Selection;

/// Real programs inline a few functions at an address. A small file that claims thousands at each
/// address of a deep stack would take gigabytes to spell out.
const MOST_FRAMES_PER_ADDRESS: u64 = 100;
/// This many frames cost little, however few addresses they come from.
const ALWAYS_ALLOWED_FRAMES: u64 = 10_000_000;

/// Fails with [`io::ErrorKind::InvalidInput`] if the stacks are too long with their inlined frames.
pub fn check_inlining(selection: &Selection<'_>) -> io::Result<()> {
    let locations = &selection.profile.locations;
    if locations.iter().all(|location| location.frames.len() as u64 <= MOST_FRAMES_PER_ADDRESS) {
        return Ok(());
    }
    let (mut addresses, mut frames) = (0, 0);
    for location in selection.entries().flat_map(|entry| entry.locations()) {
        addresses += 1;
        frames += location.frames.len() as u64;
    }
    let limit = ALWAYS_ALLOWED_FRAMES.max(addresses * MOST_FRAMES_PER_ADDRESS);
    if frames > limit {
        let cause = format!(
            "with their inlined functions, the stacks' {addresses} addresses are {frames} frames, \
             over the limit of {limit}"
        );
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    Ok(())
}

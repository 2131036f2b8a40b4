//! Chooses the oldest version of our conventions that holds a profile, so that as many releases
//! as possible open it.

use crate::Profile;

pub(super) fn needed_by(profile: &Profile) -> u32 {
    let keeps_times = profile.grid.row_width.is_some();
    if keeps_times { 2 } else { 1 }
}

//! Keeps old hits off new code, where no build id tells the two apart.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use proftally_cli::Session;
use proftally_profile::{Image, Profile};

use crate::Arguments;

/// Refuses a file that was written after the recording, and warns where that cannot be told.
pub(super) fn check(
    profile: &Profile,
    image: &Image,
    arguments: &Arguments,
    session: &mut Session,
) -> Result<(), String> {
    // With a sysroot the user vouches for its files, as for their names.
    if arguments.stacks.sysroot().is_some() {
        return Ok(());
    }
    let written = fs::metadata(&*image.path).and_then(|file| file.modified()).ok();
    let end = profile.wall_start().zip(profile.elapsed()).and_then(|(start, elapsed)| {
        UNIX_EPOCH.checked_add(Duration::from_nanos(start.checked_add(elapsed)?))
    });
    match written.zip(end) {
        Some((written, end)) if written > end => {
            return Err("the file has no build id and is newer than the recording; \
                pass `--sysroot /` if it is an exact copy"
                .to_owned());
        }
        None if !arguments.options.is_live() => session.warn(format!(
            "the capture has no build id for {}, so its hits are on the wrong instructions if it \
             was rebuilt since",
            image.path
        )),
        _ => {}
    }
    Ok(())
}

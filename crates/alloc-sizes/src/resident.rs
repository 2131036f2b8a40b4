//! Sets the heap beside the resident size, and says where the rest is.

use std::cmp::Reverse;

use proftally_cli::Session;
use proftally_record::Resident;
use proftally_table::{Content, Summary};

use crate::errors::Sampling;

/// Text leaves out the parts that are smaller than one in so many.
const SMALLEST_SHARE: u64 = 100;
/// Mappings are worth a hint from one part in so many.
const NOTABLE_SHARE: u64 = 4;
const PARTS_IN_A_LINE: usize = 3;

pub(crate) fn summarize(session: &Session, summary: &mut Summary) {
    let Some(resident) = session.resident() else { return };
    summary.set("rss_pid", resident.pid as u32);
    summary.set("rss_time_ns", resident.time.as_nanos() as u64);
    summary.set("rss_live_bytes", resident.live);
    summary.set("rss_has_older_blocks", resident.has_older_blocks);
    summary.set("rss_has_older_mappings", resident.has_older_mappings);
    for (name, bytes) in [
        ("rss_bytes", resident.total()),
        ("rss_allocator_bytes", resident.allocator),
        ("rss_mappings_bytes", resident.mappings),
        ("rss_stacks_bytes", resident.stacks),
        ("rss_static_bytes", resident.statics),
        ("rss_files_bytes", resident.files),
        ("rss_shared_bytes", resident.shared),
        ("rss_recorder_bytes", resident.recorder),
    ] {
        summary.set(name, bytes);
    }
}

/// Lines for text. `has_mappings` says that the table counts the program's mappings.
pub(crate) fn describe(
    session: &Session,
    sampling: Option<Sampling>,
    has_mappings: bool,
) -> Vec<String> {
    let Some(resident) = session.resident() else {
        let line = |peak| format!("{} resident at most", show(peak));
        return Vec::from_iter(session.peak_rss().map(line));
    };
    let (total, time) = (resident.total(), resident.time.as_nanos() as u64);
    let mut first = format!("{} resident at {}", show(total), Content::Nanoseconds.show(time));
    if resident.is_one_of_several {
        first += &format!(" in the largest process, {}", resident.pid);
    }
    if let Some(peak) = session.peak_rss().filter(|&peak| peak > total + total / SMALLEST_SHARE) {
        first += &format!(" ({} at most)", show(peak));
    }
    let mut parts = allocators_parts(&resident, sampling);
    for (bytes, name) in [
        (resident.mappings, "own mappings"),
        (resident.stacks, "stacks"),
        (resident.statics, "global variables"),
        (resident.files, "files"),
        (resident.shared, "shared memory"),
        (resident.recorder, "recorder"),
    ] {
        parts.push((bytes, name.into()));
    }
    parts.retain(|&(bytes, _)| bytes > total / SMALLEST_SHARE);
    parts.sort_by_key(|&(bytes, _)| Reverse(bytes));
    let mut lines = vec![format!("{first}:")];
    for parts in parts.chunks(PARTS_IN_A_LINE) {
        let parts = parts.iter().map(|(bytes, name)| format!("{} {name}", show(*bytes)));
        lines.push(format!("  {}", Vec::from_iter(parts).join("; ")));
    }
    if !has_mappings && resident.mappings > total / NOTABLE_SHARE {
        lines
            .push("  the table leaves the program's own mappings out; --mappings adds them".into());
    }
    lines
}

/// Splits the allocator's pages into the live blocks and the rest, as far as that is known.
fn allocators_parts(resident: &Resident, sampling: Option<Sampling>) -> Vec<(u64, String)> {
    let older = match (resident.has_older_blocks, resident.has_older_mappings) {
        (true, true) => "older blocks, older mappings and ",
        (true, false) => "older blocks and ",
        (false, true) => "unseen mappings and ",
        (false, false) => "",
    };
    let Some(live) = resident.live else {
        let mappings = if resident.has_older_mappings { ", unseen mappings" } else { "" };
        return vec![(resident.allocator, format!("heap{mappings} and allocator's overhead"))];
    };
    let error = sampling.map(|sampling| sampling.error_of_any_blocks(live));
    let error = error.map_or(String::new(), |error| format!(" (± {})", show(error)));
    match resident.allocator.checked_sub(live) {
        Some(rest) => {
            vec![(live, format!("heap{error}")), (rest, format!("{older}allocator's overhead"))]
        }
        // Pages of a block that were never written to are not resident.
        None => vec![(resident.allocator, format!("of a heap of {}{error}", show(live)))],
    }
}

fn show(bytes: u64) -> String {
    Content::Bytes.show(bytes)
}

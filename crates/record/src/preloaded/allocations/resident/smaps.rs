//! Which pages of a process are resident, by `/proc/PID/smaps` and `pagemap`.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use proftally_capture::proc_maps::Region;

const IS_PRESENT: u64 = 1 << 63;
const PAGES_PER_READ: u64 = 4096;

/// A region, with what `smaps` adds.
pub(super) struct Area<'a> {
    pub(super) region: Region<'a>,
    /// In bytes.
    pub(super) resident: u64,
    /// It has the advice `MADV_RANDOM`.
    pub(super) is_read_at_random: bool,
}

/// They are in the order of their addresses.
pub(super) fn areas(text: &[u8]) -> Vec<Area<'_>> {
    let mut areas: Vec<Area<'_>> = Vec::new();
    for line in text.split(|&byte| byte == b'\n') {
        if !line.first().is_some_and(u8::is_ascii_uppercase) {
            let area = |region| Area { region, resident: 0, is_read_at_random: false };
            areas.extend(Region::parse(line).map(area));
        } else if let Some(area) = areas.last_mut() {
            if let Some(size) = line.strip_prefix(b"Rss:") {
                area.resident = kibibytes(size).unwrap_or(0) << 10;
            } else if let Some(flags) = line.strip_prefix(b"VmFlags:") {
                area.is_read_at_random = flags.split(|&byte| byte == b' ').any(|it| it == b"rr");
            }
        }
    }
    areas
}

fn kibibytes(text: &[u8]) -> Option<u64> {
    str::from_utf8(text).ok()?.split_whitespace().next()?.parse().ok()
}

impl Area<'_> {
    /// The resident bytes of a part. Of the part and the rest, only the smaller is gone through.
    pub(super) fn resident_within(&self, part: &Range<u64>, pagemap: &File) -> Option<u64> {
        let whole = &self.region.range;
        if part.end - part.start <= (whole.end - whole.start) / 2 {
            return present_bytes(part, pagemap);
        }
        let below = present_bytes(&(whole.start..part.start), pagemap)?;
        let above = present_bytes(&(part.end..whole.end), pagemap)?;
        Some(self.resident.saturating_sub(below + above))
    }
}

fn present_bytes(range: &Range<u64>, pagemap: &File) -> Option<u64> {
    let page_size = rustix::param::page_size() as u64;
    let pages = range.start / page_size..range.end / page_size;
    let (mut buffer, mut present) = (Vec::new(), 0);
    for first in pages.clone().step_by(PAGES_PER_READ as usize) {
        buffer.resize((pages.end - first).min(PAGES_PER_READ) as usize * 8, 0);
        pagemap.read_exact_at(&mut buffer, first * 8).ok()?;
        let entries = buffer.as_chunks().0.iter().map(|&entry| u64::from_ne_bytes(entry));
        present += entries.filter(|entry| entry & IS_PRESENT != 0).count() as u64;
    }
    Some(present * page_size)
}

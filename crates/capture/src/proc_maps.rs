//! `/proc/PID/maps`, as the kernel gives it and as profiles quote it.

use std::ops::Range;

use crate::Map;

/// One line of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region<'a> {
    /// Run-time addresses.
    pub range: Range<u64>,
    /// It may be read.
    pub is_readable: bool,
    /// It may be written.
    pub is_writable: bool,
    /// It may hold code.
    pub is_executable: bool,
    /// The file offset of the first address.
    pub offset: u64,
    /// The file's inode number, or 0.
    pub inode: u64,
    /// The path as the kernel prints it, a name such as `[vdso]`, or nothing.
    pub path: &'a [u8],
}

/// The regions in the file's text. Lines of any other form are passed over.
pub fn regions(text: &[u8]) -> impl Iterator<Item = Region<'_>> {
    text.split(|&byte| byte == b'\n').filter_map(Region::parse)
}

impl<'a> Region<'a> {
    /// `START-END PERMISSIONS OFFSET DEVICE INODE [PATH]`, without its line end.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let mut rest = line.trim_ascii_start();
        let mut field = || str::from_utf8(take_word(&mut rest)).ok();
        let range = address_range(field()?)?;
        let &[read @ (b'r' | b'-'), write @ (b'w' | b'-'), execute, _] = field()?.as_bytes() else {
            return None;
        };
        let (offset, _device, inode) = (hex(field()?)?, field()?, field()?.parse().ok()?);
        Some(Self {
            range,
            is_readable: read == b'r',
            is_writable: write == b'w',
            is_executable: execute == b'x',
            offset,
            inode,
            path: rest,
        })
    }

    /// The region as a map of process `pid`. Anonymous memory gets perf's name for it.
    pub fn to_map(&self, pid: i32) -> Map<'a> {
        let path = if self.path.is_empty() { b"//anon" } else { self.path };
        Map { inode: self.inode, ..Map::new(Some(pid), self.range.clone(), self.offset, path) }
    }
}

/// `START-END`, which profiles may follow with a colon.
pub(crate) fn address_range(text: &str) -> Option<Range<u64>> {
    let (start, end) = text.strip_suffix(':').unwrap_or(text).split_once('-')?;
    Some(hex(start)?..hex(end)?).filter(|range| !range.is_empty())
}

/// Removes the first word and the blanks after it from `text`, and returns the word.
pub(crate) fn take_word<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let length = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    *text = rest.trim_ascii_start();
    word
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_keeps_its_blanks_and_bytes() {
        let text = b"1000-3000 r-xp 00002000 fe:01 77      /my \xff app (deleted)\n\
                     build=/tmp\n\
                     3000-4000 rw-p 00000000 00:00 0 \n";
        let maps: Vec<_> = regions(text).map(|region| region.to_map(5)).collect();
        let program = Map::new(Some(5), 0x1000..0x3000, 0x2000, b"/my \xff app (deleted)");
        let anonymous = Map::new(Some(5), 0x3000..0x4000, 0, b"//anon");
        assert_eq!(maps, [Map { inode: 77, ..program }, anonymous]);
    }

    #[test]
    fn this_function_lies_in_executable_memory() {
        let text = std::fs::read("/proc/self/maps").unwrap();
        assert_eq!(regions(&text).count(), text.iter().filter(|&&byte| byte == b'\n').count());
        let address = this_function_lies_in_executable_memory as *const () as u64;
        let region = regions(&text).find(|region| region.range.contains(&address)).unwrap();
        assert!(region.is_executable && region.is_readable && !region.is_writable);
    }
}

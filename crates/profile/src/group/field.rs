//! What rows can be told apart by.

use std::sync::Arc;

use crate::site::Site;
use crate::{Entry, Profile, UNKNOWN};

/// One key column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// The process id. It also keeps the tasks of different captures apart.
    Pid,
    /// The thread id.
    Tid,
    /// The thread's name.
    Thread,
    /// The process's name.
    Process,
    /// The path of the image.
    Image,
    /// The function.
    Function,
    /// The function's source file.
    File,
    /// The line in it.
    Line,
    /// The size of each allocation.
    Size,
    /// The smallest size in its bucket, with this many buckets to a doubling.
    MinSize(u32),
    /// The largest.
    MaxSize(u32),
    /// The text of the label with this key.
    Label(&'static str),
    /// The first function outside the allocator, the lock and the standard library.
    Site,
    /// Its source file.
    SiteFile,
    /// The line in it.
    SiteLine,
}

/// The value of a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Value {
    /// A number.
    Number(i128),
    /// A name.
    Text(Arc<str>),
    /// The capture does not say.
    Unknown,
}

impl Value {
    /// The name, if it is one.
    pub fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl Field {
    /// Whether the value differs from frame to frame within a stack.
    pub(super) fn is_code(self) -> bool {
        matches!(self, Self::Image | Self::Function | Self::File | Self::Line)
    }

    pub(super) fn is_site(self) -> bool {
        matches!(self, Self::Site | Self::SiteFile | Self::SiteLine)
    }

    pub(super) fn is_thread(self) -> bool {
        matches!(self, Self::Pid | Self::Tid | Self::Thread | Self::Process)
    }

    /// The value of a field that is not code, given the entry's site.
    pub(super) fn of_entry(self, profile: &Profile, entry: Entry, site: Option<Site>) -> Value {
        let thread = entry.thread();
        match self {
            Self::Pid => number(thread.pid),
            Self::Tid => number(thread.tid),
            Self::Thread => text(thread.name.as_ref()),
            Self::Process => text(thread.process.as_ref()),
            Self::Size => number(entry.size()),
            Self::MinSize(parts) => number(entry.size().map(|size| bucket(size, parts).0)),
            Self::MaxSize(parts) => number(entry.size().map(|size| bucket(size, parts).1)),
            Self::Label(key) => text(entry.text(key)),
            _ => self.of_code(profile, site),
        }
    }

    /// The value of a code or site field at a frame.
    pub(super) fn of_code(self, profile: &Profile, site: Option<Site>) -> Value {
        let frame = site.and_then(|(_, frame)| frame);
        let name =
            |name: Option<&Arc<str>>| Value::Text(name.map_or_else(|| UNKNOWN.into(), Arc::clone));
        match self {
            Self::Image => name(site.and_then(|(it, _)| profile.image(it)).map(|it| &it.path)),
            Self::File | Self::SiteFile => text(frame.and_then(|frame| frame.file.as_ref())),
            Self::Line | Self::SiteLine => number(frame.and_then(|frame| frame.line)),
            _ => name(frame.map(|frame| &frame.function)),
        }
    }
}

fn number(number: Option<impl Into<i128>>) -> Value {
    number.map_or(Value::Unknown, |number| Value::Number(number.into()))
}

fn text(text: Option<&Arc<str>>) -> Value {
    text.cloned().map_or(Value::Unknown, Value::Text)
}

/// The bounds of the part of its doubling that `size` lies in, out of `parts` nearly equal ones.
fn bucket(size: u64, parts: u32) -> (u64, u64) {
    let Some(power) = size.checked_ilog2() else { return (0, 0) };
    let (base, parts) = (1_u128 << power, u128::from(parts.max(1)));
    let part = (u128::from(size) - base) * parts / base;
    let start = |part: u128| base + (part * base).div_ceil(parts);
    (start(part) as u64, (start(part + 1) - 1) as u64)
}

#[cfg(test)]
mod tests {
    use super::bucket;

    #[test]
    fn buckets_cover_every_size_once() {
        assert_eq!(
            [0, 1, 48, 64].map(|size| bucket(size, 1)),
            [(0, 0), (1, 1), (32, 63), (64, 127)]
        );
        assert_eq!(bucket(48, 4), (48, 55));
        assert_eq!(bucket(u64::MAX, 2), (3 << 62, u64::MAX));
        for (size, parts) in (0..600).flat_map(|size| [1, 3, 8, 64].map(|parts| (size, parts))) {
            let (min, max) = bucket(size, parts);
            assert!((min..=max).contains(&size));
            assert_eq!(bucket(max + 1, parts).0, max + 1);
        }
    }
}

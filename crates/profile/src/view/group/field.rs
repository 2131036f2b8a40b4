//! What rows can be told apart by.

use std::sync::Arc;

use crate::{CUT_STACK, Entry, NO_OWN_CODE, Profile, Site, UNKNOWN};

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
    /// Where the function starts in its image's file, in hexadecimal.
    FunctionStart,
    /// The same for the instruction. Without a file, its address.
    Offset,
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
    /// `mmap` for memory that the program mapped itself, and otherwise `malloc`.
    Allocator,
    /// The first function outside the allocator, the lock and the standard library.
    Site,
    /// Its source file.
    SiteFile,
    /// The line in it.
    SiteLine,
    /// The start of the time step, in nanoseconds since the capture's start.
    Start,
    /// Its end.
    End,
    /// The CPU.
    Cpu,
    /// What the thread was doing.
    State,
}

/// The part of an entry that a field's value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Thread,
    /// It differs from frame to frame within a stack.
    Code,
    Size,
    Label,
    Site,
    /// The time step, the CPU or the state.
    Circumstance,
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

    pub(super) fn number(number: Option<impl Into<i128>>) -> Self {
        number.map_or(Self::Unknown, |number| Self::Number(number.into()))
    }
}

impl Field {
    pub(super) fn source(self) -> Source {
        match self {
            Self::Pid | Self::Tid | Self::Thread | Self::Process => Source::Thread,
            Self::Image
            | Self::Function
            | Self::File
            | Self::Line
            | Self::FunctionStart
            | Self::Offset => Source::Code,
            Self::Size | Self::MinSize(_) | Self::MaxSize(_) => Source::Size,
            Self::Label(_) | Self::Allocator => Source::Label,
            Self::Site | Self::SiteFile | Self::SiteLine => Source::Site,
            Self::Start | Self::End | Self::Cpu | Self::State => Source::Circumstance,
        }
    }

    /// The value of a field that is neither code nor a size, given the entry's site.
    pub(super) fn of_entry(self, profile: &Profile, entry: Entry, site: Option<Site>) -> Value {
        let thread = entry.thread();
        match self {
            Self::Pid => Value::number(thread.pid),
            Self::Tid => Value::number(thread.tid),
            Self::Thread => text(thread.name.as_ref()),
            Self::Process => text(thread.process.as_ref()),
            Self::Allocator => {
                Value::Text(entry.text("allocator").cloned().unwrap_or("malloc".into()))
            }
            Self::Label(key) => text(entry.text(key)),
            Self::Start => Value::number(entry.time_step().map(|step| step.start)),
            Self::End => Value::number(entry.time_step().map(|step| step.end)),
            Self::Cpu => Value::number(entry.cpu()),
            Self::State => text(entry.state().map(|state| state.name().into()).as_ref()),
            _ => self.of_code(profile, site),
        }
    }

    /// The value of a size field.
    pub(super) fn of_size(self, size: u64) -> u64 {
        match self {
            Self::MinSize(parts) => bucket(size, parts).0,
            Self::MaxSize(parts) => bucket(size, parts).1,
            _ => size,
        }
    }

    /// The value of a code or site field at a frame.
    pub(super) fn of_code(self, profile: &Profile, site: Option<Site>) -> Value {
        let frame = site.and_then(|(_, frame)| frame);
        let name =
            |name: Option<&Arc<str>>| Value::Text(name.map_or_else(|| UNKNOWN.into(), Arc::clone));
        match self {
            Self::Image => {
                let image = site.and_then(|(location, _)| profile.image(location));
                name(image.map(|image| &image.path))
            }
            Self::File | Self::SiteFile => text(frame.and_then(|frame| frame.file.as_ref())),
            Self::Line | Self::SiteLine => Value::number(frame.and_then(|frame| frame.line)),
            Self::FunctionStart => hexadecimal(site.and_then(start_of_function)),
            Self::Offset => {
                let known = site.filter(|(location, _)| location.has_offset || location.offset > 0);
                hexadecimal(known.map(|(location, _)| location.offset))
            }
            // Its file and line tell a site from its namesakes.
            Self::Site => name(frame.map(|frame| profile.untagged(&frame.function))),
            _ => name(frame.map(|frame| &frame.function)),
        }
    }
}

/// The value of a site field for a stack that has none of the user's own code. One that `is_cut` may
/// have had some.
pub(super) fn without_own_code(field: Field, is_cut: bool) -> Value {
    let name = if is_cut { CUT_STACK } else { NO_OWN_CODE };
    if field == Field::Site { Value::Text(name.into()) } else { Value::Unknown }
}

/// An inlined function has no start of its own.
fn start_of_function((location, frame): Site<'_>) -> Option<u64> {
    let is_inlined = frame.zip(location.frames.last()).is_some_and(|(a, b)| !std::ptr::eq(a, b));
    location.function_start.filter(|_| !is_inlined)
}

fn hexadecimal(number: Option<u64>) -> Value {
    number.map_or(Value::Unknown, |number| Value::Text(format!("{number:#x}").into()))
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

//! Defines a profile's locations as its stacks use them.

use foldhash::HashMap;

use super::pruning::Pruning;
use super::tables::Tables;
use crate::formats::expansion::frame_size;
use crate::pprof_schema::{self as schema, Location};
use crate::text;
use crate::{Error, Frame, FrameId, Line, LockKind, Sink, Stack};

/// The functions in which Go's block profile sees waits that are not for a mutex.
const GO_WAITS: &[(&str, LockKind)] = &[
    ("sync.(*RWMutex).", LockKind::RwLock),
    ("sync.(*Cond).", LockKind::CondVar),
    ("sync.(*WaitGroup).", LockKind::Join),
    ("runtime.chan", LockKind::CondVar),
    ("runtime.select", LockKind::CondVar),
];

/// Go's runtime has fewer frames than this below the caller of a wait.
const MAX_GO_WAIT_DEPTH: usize = 32;

/// Linkers write 16 to 64.
const MAX_BUILD_ID_DIGITS: usize = 1024;

pub(super) struct Stacks<'a> {
    tables: &'a Tables<'a>,
    pruning: &'a Pruning,
    /// Each frame and its [size](frame_size), by location id.
    frames: HashMap<u64, (FrameId, u64)>,
    scratch: Vec<FrameId>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(tables: &'a Tables<'a>, pruning: &'a Pruning) -> Self {
        Self { tables, pruning, frames: HashMap::default(), scratch: Vec::new() }
    }

    /// The stack of these locations. `on_frame` gets a frame's size before its definition, and at
    /// each use.
    pub(super) fn define(
        &mut self,
        locations: &[u64],
        sink: &mut dyn Sink,
        mut on_frame: impl FnMut(u64) -> Result<(), Error>,
    ) -> Result<Stack<'_>, Error> {
        self.scratch.clear();
        for &location in locations {
            let (frame, size) = match self.frames.get(&location) {
                Some(&known) => known,
                None if self.is_stand_in(location) => continue,
                None => self.define_frame(location, sink, &mut on_frame)?,
            };
            on_frame(size)?;
            self.scratch.push(frame);
        }
        Ok(if self.scratch.is_empty() { Stack::None } else { Stack::Frames(&self.scratch) })
    }

    /// What a contention profile without labels waits on. Only Go's mix in anything but mutexes.
    pub(super) fn lock_kind(&self, locations: &[u64]) -> LockKind {
        let locations = locations.iter().filter_map(|id| self.tables.locations.get(id));
        let lines = locations.flat_map(|location| &location.line).take(MAX_GO_WAIT_DEPTH);
        let mut names = lines
            .filter_map(|line| Some(self.line(line).ok()?.function))
            .take_while(|name| name.starts_with(b"runtime.") || name.starts_with(b"sync."));
        let kind = |name: &[u8]| GO_WAITS.iter().find(|wait| name.starts_with(wait.0.as_bytes()));
        names.find_map(kind).map_or(LockKind::Mutex, |wait| wait.1)
    }

    fn is_stand_in(&self, location: u64) -> bool {
        let line = self.tables.locations.get(&location).and_then(|it| it.line.first());
        line.is_some_and(|it| self.line(it).is_ok_and(|it| it.file == schema::NO_STACK.as_bytes()))
    }

    fn define_frame(
        &mut self,
        id: u64,
        sink: &mut dyn Sink,
        on_frame: &mut impl FnMut(u64) -> Result<(), Error>,
    ) -> Result<(FrameId, u64), Error> {
        let tables = self.tables;
        let location: &Location =
            tables.locations.get(&id).ok_or_else(|| tables.missing("location", id))?;
        let kept = &location.line[self.pruning.inlined(id)..];
        let lines: Vec<_> = kept.iter().map(|line| self.line(line)).collect::<Result<_, _>>()?;
        let mut frame = Frame {
            address: location.address,
            lines: &lines,
            is_final: !lines.is_empty(),
            has_aliases: location.is_folded,
            function_start: location.function_start,
            ..Frame::default()
        };
        let mut build_id = Vec::new();
        if let Some(mapping) = tables.mappings.get(&location.mapping_id) {
            frame.image = tables.string(mapping.filename)?;
            frame.is_final |= mapping.has_functions;
            let digits = tables.string(mapping.build_id)?;
            if digits.len() <= MAX_BUILD_ID_DIGITS {
                build_id = text::hex_bytes(digits).unwrap_or_default();
            }
            let is_inside = (mapping.memory_start..mapping.memory_limit).contains(&frame.address);
            if is_inside && frame.address != 0 && !frame.image.is_empty() {
                frame.file_offset =
                    (frame.address - mapping.memory_start).checked_add(mapping.file_offset);
            }
        }
        let size = frame_size(&lines, frame.image);
        on_frame(size)?;
        let frame_id = FrameId(self.frames.len() as u32);
        sink.define_frame(frame_id, &Frame { build_id: &build_id, ..frame });
        self.frames.insert(id, (frame_id, size));
        Ok((frame_id, size))
    }

    fn line(&self, line: &schema::Line) -> Result<Line<'a>, Error> {
        let tables = self.tables;
        let id = line.function_id;
        let function = tables.functions.get(&id).ok_or_else(|| tables.missing("function", id))?;
        Ok(Line {
            function: tables.string(function.name)?,
            system_name: tables.string(function.system_name)?,
            file: tables.string(function.filename)?,
            line: u32::try_from(line.line).unwrap_or(0),
        })
    }
}

//! The tables of the Firefox Profiler that lead from a stack's number to its frames.
//!
//! Each is an object of columns. A thread has its own, and since versions 56 to 60 they are shared.

use std::iter;

use serde_derive::Deserialize;

use super::firefox::FORMAT;
use super::malformed;
use crate::formats::definitions::{Definitions, UNKNOWN};
use crate::{Error, Frame, FrameId, Line, Sink, Stack, text};

/// Both null and -1 stand for nothing.
pub(super) type Column = Vec<Option<i64>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Library {
    name: Option<String>,
    path: Option<String>,
    /// On Linux, the build id.
    code_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct StackTable {
    prefix: Column,
    frame: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FrameTable {
    address: Column,
    inline_depth: Column,
    func: Column,
    line: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct FunctionTable {
    name: Column,
    resource: Column,
    file_name: Column,
    source: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceTable {
    lib: Column,
    name: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SourceTable {
    filename: Column,
}

pub(super) struct Tables<'a> {
    pub libraries: &'a [Library],
    pub strings: &'a [String],
    pub stacks: &'a StackTable,
    pub frames: &'a FrameTable,
    pub functions: &'a FunctionTable,
    pub resources: &'a ResourceTable,
    pub sources: &'a SourceTable,
}

/// Defines the stacks of one set of tables as samples use them.
pub(super) struct Stacks<'a> {
    tables: Tables<'a>,
    /// For each row of the stack table: its frame, with what is inlined there, and its caller's row.
    links: Vec<Option<(FrameId, Option<usize>)>>,
    defined: Vec<Option<Stack<'static>>>,
}

impl<'a> Stacks<'a> {
    pub(super) fn new(tables: Tables<'a>) -> Self {
        let rows = tables.stacks.frame.len();
        Self { tables, links: vec![None; rows], defined: vec![None; rows] }
    }

    pub(super) fn stack(
        &mut self,
        row: usize,
        definitions: &mut Definitions,
        sink: &mut dyn Sink,
    ) -> Result<Stack<'static>, Error> {
        if let Some(stack) = *self.defined.get(row).ok_or_else(|| lacks("stack", row))? {
            return Ok(stack);
        }
        let mut next = Some(row);
        while let Some(row) = next.filter(|&row| self.links[row].is_none()) {
            let link = self.tables.link(row, definitions, sink)?;
            (self.links[row], next) = (Some(link), link.1);
        }
        let links = iter::successors(self.links[row], |&(_, caller)| self.links[caller?]);
        let stack = definitions.stack(links.map(|(frame, _)| frame), sink)?;
        self.defined[row] = Some(stack);
        Ok(stack)
    }
}

impl<'a> Tables<'a> {
    fn link(
        &self,
        mut row: usize,
        definitions: &mut Definitions,
        sink: &mut dyn Sink,
    ) -> Result<(FrameId, Option<usize>), Error> {
        let mut lines = Vec::new();
        loop {
            let frame = index(&self.stacks.frame, row).ok_or_else(|| lacks("stack", row))?;
            let function = index(&self.frames.func, frame).ok_or_else(|| lacks("frame", frame))?;
            lines.push(self.line(frame, function)?);
            let caller = index(&self.stacks.prefix, row);
            if caller.is_some_and(|caller| caller >= row) {
                return Err(malformed(FORMAT, format!("stack {row} comes before its prefix")));
            }
            match (caller, index(&self.frames.inline_depth, frame)) {
                (Some(holder), Some(1..)) => row = holder,
                _ => return Ok((self.define(frame, function, lines, definitions, sink)?, caller)),
            }
        }
    }

    fn line(&self, frame: usize, function: usize) -> Result<Line<'a>, Error> {
        let name = self.string(&self.functions.name, function);
        let source =
            || self.string(&self.sources.filename, index(&self.functions.source, function)?);
        Ok(Line {
            function: name.ok_or_else(|| lacks("the name of function", function))?,
            file: self
                .string(&self.functions.file_name, function)
                .or_else(source)
                .unwrap_or_default(),
            line: index(&self.frames.line, frame).and_then(|it| it.try_into().ok()).unwrap_or(0),
            ..Line::default()
        })
    }

    fn define(
        &self,
        frame: usize,
        function: usize,
        mut lines: Vec<Line<'_>>,
        definitions: &mut Definitions,
        sink: &mut dyn Sink,
    ) -> Result<FrameId, Error> {
        // samply leaves naming to the viewer, and calls a function by its address until then.
        let address_in = |name: &[u8]| text::hex(name).filter(|_| name.starts_with(b"0x"));
        let named_address = lines.iter().find_map(|line| address_in(line.function));
        lines.retain(|line| line.function != UNKNOWN && address_in(line.function).is_none());
        let address = index(&self.frames.address, frame).map(|address| address as u64);

        let resource = index(&self.functions.resource, function);
        let library = resource.and_then(|it| self.libraries.get(index(&self.resources.lib, it)?));
        let path = library.and_then(|library| {
            library.path.as_deref().filter(|path| !path.is_empty()).or(library.name.as_deref())
        });
        let script = || self.string(&self.resources.name, resource?);
        let code_id = library.and_then(|library| library.code_id.as_deref()).unwrap_or_default();
        let build_id =
            (code_id.len() <= 128).then(|| text::hex_bytes(code_id.as_bytes())).flatten();
        let can_be_named = named_address.is_some() && lines.is_empty() && path.is_some();
        let frame = Frame {
            address: address.or(named_address).unwrap_or(0),
            image: path.map(str::as_bytes).or_else(script).unwrap_or_default(),
            build_id: &build_id.unwrap_or_default(),
            image_address: address.filter(|_| can_be_named),
            lines: &lines,
            is_final: !can_be_named,
            ..Frame::default()
        };
        definitions.frame(&frame, sink)
    }

    fn string(&self, column: &Column, row: usize) -> Option<&'a [u8]> {
        self.strings.get(index(column, row)?).map(String::as_bytes)
    }
}

pub(super) fn index(column: &Column, row: usize) -> Option<usize> {
    (*column.get(row)?)?.try_into().ok()
}

fn lacks(what: &str, row: usize) -> Error {
    malformed(FORMAT, format!("it lacks {what} {row}"))
}

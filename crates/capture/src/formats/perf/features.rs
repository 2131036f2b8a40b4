//! What perf itself says about a recording: the features behind a file's records, and the records
//! that stand for them in a pipe.

use super::attr::{Attr, TYPE_TRACEPOINT};
use super::record::{self, Record};
use super::session::Session;
use super::tracing;
use crate::fields::{Fields, until_nul};
use crate::{Arch, Symbols};

const TRACING_DATA: u64 = 1;
const BUILD_ID: u64 = 2;
pub(super) const HOSTNAME: u64 = 3;
const VERSION: u64 = 5;
const ARCH: u64 = 6;
const EVENT_DESC: u64 = 12;
pub(super) const DIR_FORMAT: u64 = 24;
const CLOCK_DATA: u64 = 29;
const HYBRID_TOPOLOGY: u64 = 30;
/// `HEADER_CLN_SIZE`.
const LAST_FEATURE: u64 = 34;

const EVENT_UPDATE_NAME: u64 = 2;
const MISC_BUILD_ID_SIZE: u16 = 1 << 15;

impl Session<'_> {
    /// `None` if the feature is malformed.
    pub(super) fn feature(&mut self, feature: u64, bytes: &[u8]) -> Option<()> {
        let mut fields = self.endian.fields(bytes);
        match feature {
            // A pipe's last feature is an empty one, numbered one beyond those that its perf knew.
            _ if bytes.is_empty() => {}
            TRACING_DATA => self.tracing_data(bytes).ok()?,
            BUILD_ID => self.build_ids(fields)?,
            VERSION => {
                let version = string(&mut fields)?;
                self.is_ours = version.starts_with(b"proftally ");
                self.is_partial = self.is_ours && version.ends_with(b" partial");
                let mut words = version.split(|&byte| byte == b' ');
                self.command = words.clone().find_map(crate::CommandCost::from_word);
                let name = words.find_map(|word| word.strip_prefix(b"period-of-"));
                self.period_of = name.map(|name| String::from_utf8_lossy(name).into());
            }
            ARCH => {
                self.machine = String::from_utf8_lossy(string(&mut fields)?).into_owned();
                self.stacks.arch = Some(match self.machine.as_str() {
                    "x86_64" => Arch::X86_64,
                    "aarch64" | "arm64" => Arch::Aarch64,
                    _ => Arch::Other,
                });
            }
            EVENT_DESC => self.event_names(fields)?,
            CLOCK_DATA => {
                let (wall, clock) = (fields.at(8).u64()?, fields.at(16).u64()?);
                self.clock.wall_offset = Some(i128::from(wall) - i128::from(clock));
            }
            HYBRID_TOPOLOGY => self.is_hybrid = true,
            ..=LAST_FEATURE => {}
            _ => self.skipped.features += 1,
        }
        Some(())
    }

    pub(super) fn tracing_data(&mut self, bytes: &[u8]) -> Result<(), &'static str> {
        self.tracepoints =
            tracing::parse(bytes).ok_or("the tracepoints' descriptions are malformed")?;
        for event in &mut self.events.all {
            if event.attr.kind == TYPE_TRACEPOINT && event.name.is_none() {
                event.name =
                    self.tracepoints.get(&event.attr.config).map(|found| found.name.clone());
            }
        }
        self.has_news = true;
        Ok(())
    }

    /// Takes one of perf's own records. `None` if it is malformed.
    pub(super) fn user_record(&mut self, record: &Record<'_>) -> Option<()> {
        let mut body = record.body();
        match record.kind {
            record::HEADER_ATTR => {
                let attr = Attr::parse(body.rest(), self.endian)?;
                let ids = body.rest().get(attr.size..)?;
                self.add_event(attr, ids).ok()?;
            }
            record::HEADER_FEATURE => self.feature(body.u64()?, body.rest())?,
            record::HEADER_BUILD_ID => self.sink.symbols(&build_id(record.misc, body.rest())?),
            record::EVENT_UPDATE if body.u64()? == EVENT_UPDATE_NAME => {
                if let Some(event) = self.events.with_id_mut(body.u64()?) {
                    event.name = Some(String::from_utf8_lossy(until_nul(body.rest())).into_owned());
                    self.has_news = true;
                }
            }
            record::ID_INDEX => {
                for _ in 0..body.u64()? {
                    let (id, _index, _cpu, tid) =
                        (body.u64()?, body.u64()?, body.u64()?, body.i64()?);
                    if let Some(event) = self.events.with_id_mut(id) {
                        event.follows_tasks = tid as i32 != -1;
                    }
                }
            }
            record::THREAD_MAP => self.counters.thread_map(body)?,
            record::STAT => {
                self.announce();
                self.counters.stat(body, &self.events, self.sink)?;
            }
            record::STAT_ROUND => {
                self.clock.stat_elapsed = Some(body.at(8).u64()?);
                self.counters.stat_round(&self.events, self.sink)?;
            }
            record::AUXTRACE => self.skipped.has_hardware_trace = true,
            _ => {}
        }
        Some(())
    }

    fn build_ids(&mut self, mut fields: Fields<'_>) -> Option<()> {
        while !fields.rest().is_empty() {
            let (_kind, misc, size) = (fields.u32()?, fields.u16()?, fields.u16()?);
            let body = fields.bytes(u64::from(size).checked_sub(record::HEADER_SIZE as u64)?)?;
            self.sink.symbols(&build_id(misc, body)?);
        }
        Some(())
    }

    fn event_names(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let (count, attr_size) = (fields.u32()?, fields.u32()?);
        for index in 0..count as usize {
            fields.bytes(attr_size.into())?;
            let (id_count, name) = (fields.u32()?, string(&mut fields)?);
            fields.array(id_count.into(), 8)?;
            if let Some(event) = self.events.all.get_mut(index).filter(|_| !name.is_empty()) {
                event.name = Some(String::from_utf8_lossy(name).into_owned());
            }
        }
        self.has_news = true;
        Some(())
    }
}

/// `HEADER_BUILD_ID`, or an entry of the feature, which has the same layout.
fn build_id(misc: u16, body: &[u8]) -> Option<Symbols<'_>> {
    let (field, path) = body.get(4..)?.split_first_chunk::<24>()?;
    let size = if misc & MISC_BUILD_ID_SIZE != 0 { field[20].min(20) } else { 20 };
    Some(Symbols::BuildId { path: until_nul(path), id: &field[..size.into()] })
}

fn string<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let length = fields.u32()?;
    fields.bytes(length.into()).map(until_nul)
}

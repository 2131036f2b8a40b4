//! One process's generated code over time.
//!
//! An address is located long before it is named, and a running program's jitdump may be far
//! behind. So a place keeps a time at which the same code was at its address. Places with the same
//! code should get the same time, since each distinct one costs memory.

use std::ops::Range;
use std::path::PathBuf;

use rustix::time::{ClockId, clock_gettime};

use super::growing_map::GrowingMap;
use super::jitdump::Jitdump;
use super::loads::{Load, Loads};
use crate::elf::open_regular;
use crate::{Detail, During, Named, SourceFrame, Unnamed, Warning, demangle};

/// A runtime reads the clock for its jitdump within so many nanoseconds of writing to its map.
const MAP_TO_DUMP: u64 = 200_000_000;
/// Time that nothing describes yet is divided into stretches of at least this many nanoseconds.
const SHORTEST_STRETCH: u64 = 1 << 22;

pub(super) struct History {
    /// What messages call the jitdump.
    recorded_path: PathBuf,
    /// Where it may be, the best first.
    candidates: Vec<PathBuf>,
    dump: Jitdump,
    why_unread: Option<Unnamed>,
    /// Set during a recording. V8 writes each line of its map at once.
    map: Option<GrowingMap>,
    listed: Loads,
    /// When the files were last read, on the monotonic clock.
    read_at: Option<u64>,
    created_at: u64,
}

/// Under equal versions, an address has the same time and the same unwind rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    loads: [usize; 2],
    source: Source,
    /// What an address gets if no load is known to have come before.
    fallback: During,
    /// The present, if a load may have fallen into it.
    unsettled: Option<During>,
}

/// What tells which code was where, at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Dump,
    Map,
}

impl History {
    /// `map` is the process's JIT map, if it is running. `program` has the addresses of its file.
    pub(super) fn new(
        recorded_path: PathBuf,
        candidates: Vec<PathBuf>,
        map: Option<PathBuf>,
        program: Range<u64>,
    ) -> Self {
        Self {
            recorded_path,
            candidates,
            dump: Jitdump::ignoring(program),
            why_unread: None,
            map: map.map(GrowingMap::new),
            listed: Loads::default(),
            read_at: None,
            created_at: monotonic_now(),
        }
    }

    /// Makes sure that whatever was written before `now` has been read.
    pub(super) fn advance(&mut self, now: During) -> Version {
        let is_behind = |read_at| self.is_live() && now != During::ALWAYS && read_at < now.last;
        if self.read_at.is_none_or(is_behind) {
            self.read_on();
        }
        let source = self.source(now);
        let (loads, margin) = self.loads(source);
        let latest = loads.until(now.last).last();
        let is_settled =
            latest.is_none_or(|it| it.appeared.last.saturating_add(margin) <= now.first);
        Version {
            loads: [&self.dump.loads, &self.listed].map(|loads| loads.until(now.last).len()),
            source,
            fallback: self.fallback(now),
            unsettled: (!is_settled).then_some(now),
        }
    }

    /// Reads what a running program has written since, unless nothing was ever asked about it.
    pub(super) fn catch_up(&mut self) {
        if self.is_live() && self.read_at.is_some() {
            self.read_on();
        }
    }

    /// A time at which `address` had the code that it has `now`.
    pub(super) fn time_of_code(&self, address: u64, now: During) -> During {
        if now == During::ALWAYS || !self.dump.has_times() {
            return During::ALWAYS;
        }
        let (loads, margin) = self.loads(self.source(now));
        let Some(load) = loads.at(address, now.last) else { return self.fallback(now) };
        let settled = load.appeared.last.saturating_add(margin);
        if settled <= now.first { During::at(settled) } else { now }
    }

    /// The code at `address`, if the jitdump leaves no doubt about it.
    pub(super) fn load(&self, address: u64, now: During) -> Option<&Load> {
        let load = self.dump.loads.at(address, now.last)?;
        let is_replaced = self.later_in_map(address, now, Some(load)).is_some();
        (!is_replaced && !self.dump.loads.is_ambiguous(address, now)).then_some(load)
    }

    /// `by_map` is the last name that the JIT map has for the address, if there is a map.
    pub(super) fn name(
        &self,
        address: u64,
        during: During,
        detail: Detail,
        by_map: Named,
    ) -> Named {
        let frame_of = |load: &Load| SourceFrame::new(&demangle(&load.code.name), &load.code.name);
        let dumped = self.dump.loads.at(address, during.last);
        if let Some(load) = self.later_in_map(address, during, dumped) {
            return Named::function(frame_of(load), self.listed.is_ambiguous(address, during));
        }
        let Some(load) = dumped else {
            let mut sources = [&self.dump.loads, &self.listed].into_iter();
            let came_later = sources.any(|loads| loads.at(address, u64::MAX).is_some());
            return if came_later { Named::default() } else { by_map };
        };
        // A program that is killed leaves the end of its jitdump unwritten.
        let has_other_name = by_map.frames.iter().any(|it| *it.system_name != *load.code.name);
        let is_after_dump = during.last > self.dump.known_until && self.listed.is_empty();
        if is_after_dump && by_map.has_aliases && has_other_name {
            return by_map;
        }
        let mut frame = frame_of(load);
        if let Some(line) = self.dump.line(load, address).filter(|_| detail == Detail::Lines) {
            frame.file.clone_from(&line.file);
            frame.line = (line.number > 0).then_some(line.number);
        }
        Named::function(frame, self.dump.loads.is_ambiguous(address, during))
    }

    /// Why an address has no name, where there is no map either.
    pub(super) fn why_unnamed(&self) -> Unnamed {
        let path = self.recorded_path.clone();
        self.why_unread.clone().unwrap_or(Unnamed::NotInJitMap { path })
    }

    /// `lacks_times` says that an address had several names, and there was no time to choose by.
    pub(super) fn warning(&self, lacks_times: bool) -> Option<Warning> {
        let complaint = if let Some(damage) = &self.dump.damage {
            format!("{damage}, so names of generated code may be missing or out of date")
        } else if self.dump.is_cut && !self.is_live() {
            "it is cut short, so later code has no name or an earlier one".to_owned()
        } else if lacks_times {
            "its times and the capture's are not both on the monotonic clock, so an address that \
             was used twice has its last name; record with `perf record -k mono`"
                .to_owned()
        } else {
            return None;
        };
        Some(Warning::BadLines { source: self.recorded_path.display().to_string(), complaint })
    }

    fn is_live(&self) -> bool {
        self.map.is_some()
    }

    fn read_on(&mut self) {
        let since = self.read_at.replace(monotonic_now()).unwrap_or(0);
        let found = self.candidates.iter().find(|path| path.is_file());
        let path = found.unwrap_or(&self.candidates[0]);
        self.why_unread = match open_regular(path) {
            Ok(file) => self.dump.read_on(file).err().map(|error| Unnamed::UnreadableJitMap {
                path: self.recorded_path.clone(),
                cause: error.to_string(),
            }),
            Err(error) => Some(error.reason(&self.recorded_path)),
        };
        if let Some(map) = &mut self.map
            && self.dump.lags()
            && self.dump.damage.is_none()
        {
            map.read_on(since, monotonic_now, &mut self.listed);
        }
    }

    fn source(&self, now: During) -> Source {
        let is_prompt = self.is_live() && !self.dump.lags();
        if is_prompt || now.last <= self.dump.known_until { Source::Dump } else { Source::Map }
    }

    /// A source's loads, and how much later than it says the jitdump may have them.
    fn loads(&self, source: Source) -> (&Loads, u64) {
        match source {
            Source::Dump => (&self.dump.loads, 0),
            Source::Map => (&self.listed, MAP_TO_DUMP),
        }
    }

    /// The map's code at `address`, if that is news to the jitdump, which has `dumped` there.
    fn later_in_map(&self, address: u64, during: During, dumped: Option<&Load>) -> Option<&Load> {
        let listed = self.listed.at(address, during.last)?;
        let is_news = during.last > self.dump.known_until
            && dumped.is_none_or(|dumped| !dumped.is_like(listed));
        is_news.then_some(listed)
    }

    /// The time for an address at which no code is known.
    fn fallback(&self, now: During) -> During {
        let known_until = self.dump.known_until;
        if now == During::ALWAYS {
            now
        } else if now.last <= known_until {
            During::at(0)
        } else if !self.is_live() {
            During { first: now.first.min(known_until), last: u64::MAX }
        } else {
            // The stretches widen with the time since the last news, so that they stay few.
            let news = self.created_at.max(known_until);
            let width = (now.last.saturating_sub(news) / 32).max(SHORTEST_STRETCH);
            let mask = width.next_power_of_two() - 1;
            During { first: now.first & !mask, last: now.last | mask }
        }
    }
}

fn monotonic_now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

//! The events and threads that samples name.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{Equivalent, IndexMap, IndexSet};

use super::header::Header;
use crate::{Error, Kind, Owner, Series, SeriesId, Sink, Thread, ThreadId, Unit};

const MAX_EVENTS: usize = 4096;
/// The events whose periods are nanoseconds.
const CLOCKS: [&[u8]; 3] = [b"cpu-clock", b"task-clock", b"offcpu-time"];

#[derive(Default)]
pub(super) struct Events(IndexMap<Box<[u8]>, Series, RandomState>);

impl Events {
    /// The series of a sample, which the sink gets if it is new.
    pub(super) fn series(
        &mut self,
        header: &Header<'_>,
        sink: &mut dyn Sink,
    ) -> Result<SeriesId, Error> {
        if let Some(index) = self.0.get_index_of(header.event) {
            return Ok(SeriesId(index as u32));
        }
        if self.0.len() == MAX_EVENTS {
            return Err(Error::Invalid(format!("it has over {MAX_EVENTS} events")));
        }
        let plain_name = header.event.split(|byte| b":/".contains(byte)).next().unwrap_or_default();
        let is_time = header.period.is_some() && CLOCKS.contains(&plain_name);
        let name = if header.event.is_empty() { b"samples" } else { header.event };
        let unit = if is_time { Unit::Nanoseconds } else { Unit::Count };
        let mut series = Series::new(String::from_utf8_lossy(name), Kind::Samples, unit);
        series.has_times = header.time.is_some();
        let id = SeriesId(self.0.len() as u32);
        sink.series(id, &series);
        self.0.insert(header.event.into(), series);
        Ok(id)
    }

    /// A sample of the series has a call chain.
    pub(super) fn note_chain(&mut self, id: SeriesId, sink: &mut dyn Sink) {
        let series = &mut self.0[id.0 as usize];
        if !series.has_stacks {
            series.has_stacks = true;
            sink.series(id, series);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A thread under one name, as `perf report` tells them apart.
#[derive(PartialEq, Eq, Hash)]
struct Named<Name> {
    pid: Option<i32>,
    tid: Option<i32>,
    comm: Name,
}

impl Equivalent<Named<Box<[u8]>>> for Named<&[u8]> {
    fn equivalent(&self, key: &Named<Box<[u8]>>) -> bool {
        (self.pid, self.tid, self.comm) == (key.pid, key.tid, &*key.comm)
    }
}

#[derive(Default)]
pub(super) struct Threads {
    all: IndexSet<Named<Box<[u8]>>, RandomState>,
    /// By pid, the position of the first thread under its latest name, which is the process's.
    first_threads: HashMap<i32, usize>,
    /// By pid, the threads that were sampled before the first one.
    unnamed: HashMap<i32, Vec<usize>>,
}

impl Threads {
    pub(super) fn owner(&mut self, header: &Header<'_>, sink: &mut dyn Sink) -> Owner {
        let &Header { pid, tid, comm, .. } = header;
        if tid.is_none() && comm.is_empty() {
            return Owner::Unknown;
        }
        let known = self.all.get_index_of(&Named { pid, tid, comm });
        let index = known.unwrap_or_else(|| self.add(Named { pid, tid, comm: comm.into() }, sink));
        Owner::Defined(ThreadId(index as u32))
    }

    fn add(&mut self, thread: Named<Box<[u8]>>, sink: &mut dyn Sink) -> usize {
        let (pid, tid) = (thread.pid, thread.tid);
        let index = self.all.insert_full(thread).0;
        match pid {
            Some(pid) if Some(pid) == tid => {
                self.first_threads.insert(pid, index);
                for earlier in self.unnamed.remove(&pid).unwrap_or_default() {
                    self.define(earlier, sink);
                }
            }
            Some(pid) if !self.first_threads.contains_key(&pid) => {
                self.unnamed.entry(pid).or_default().push(index);
            }
            _ => {}
        }
        self.define(index, sink);
        index
    }

    fn define(&self, index: usize, sink: &mut dyn Sink) {
        let Named { pid, tid, ref comm } = self.all[index];
        let first = pid.and_then(|pid| self.first_threads.get(&pid));
        let process = first.map_or(&[][..], |&first| &self.all[first].comm);
        let thread = Thread { pid, tid, name: comm, process, ..Thread::default() };
        sink.define_thread(ThreadId(index as u32), &thread);
    }
}

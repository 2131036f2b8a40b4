//! Saves samples and counters as perf.data. The layouts are those of `linux/perf_event.h` and
//! perf's `perf.data-file-format.txt`.

mod bytes;
mod header;
mod living;

use std::fs::File;
use std::io::{self, Write};
use std::iter;
use std::os::unix::fs::FileExt;

use proftally_capture::{
    Chain, Counter, Map, Measure, Metric, Outcome, Owner, Series, SeriesId, Sink, Stack, Symbols,
    Task, TaskId,
};

use crate::Recording;
use bytes::{Bytes, MISC_KERNEL, MISC_USER};
use header::{BuildIds, event_id};
use living::Living;

const MMAP: u32 = 1;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const FORK: u32 = 7;
const READ: u32 = 8;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const LOST_SAMPLES: u32 = 13;
const FINISHED_ROUND: u32 = 68;

const MISC_GUEST_USER: u16 = 5;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_MMAP_BUILD_ID: u16 = 1 << 14;
const CONTEXT_KERNEL: u64 = -128_i64 as u64;
const CONTEXT_USER: u64 = -512_i64 as u64;

const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };
/// For each of the kernel's and the user's part. It keeps a sample within a record's 64 KiB.
const MAX_FRAMES: usize = 4000;
const FLUSH_BYTES: usize = 256 << 10;

/// Writes the events that it receives as a perf.data file.
///
/// Series come before all else and agree on whether they have times, and stacks must be chains of
/// addresses. A dump is never written, so the file holds no stack memory.
pub struct PerfFile {
    /// There is none only after a failure.
    file: Option<File>,
    series: Vec<Series>,
    build_ids: BuildIds,
    /// Records that are not written yet.
    records: Bytes,
    /// How many bytes of records are.
    data_size: u64,
    /// When the recording started, on the monotonic clock.
    origin: u64,
    /// The latest time so far, which records without one of their own get. Before the start it is
    /// 0, which perf takes for none.
    time: u64,
    failure: Option<io::Error>,
    /// It is followed only if another file can come after this one.
    living: Option<Living>,
}

impl PerfFile {
    /// Starts writing to an empty file, which must be seekable.
    pub fn new(file: File) -> Self {
        Self {
            file: Some(file),
            series: Vec::new(),
            build_ids: BuildIds::default(),
            records: Bytes::default(),
            data_size: 0,
            origin: 0,
            time: 0,
            failure: None,
            living: None,
        }
    }

    /// Starts the first file of a recording that has periods.
    pub fn with_periods(file: File) -> Self {
        Self { living: Some(Living::default()), ..Self::new(file) }
    }

    /// After [`Self::finish`], goes on in an empty file, which gets the threads and maps that
    /// exist. Its time 0 is the end of the finished one. A failure to open it is told at its end.
    pub fn continue_in(&mut self, file: io::Result<File>, finished: &Outcome) {
        (self.file, self.failure) = match file {
            Ok(file) => (Some(file), None),
            Err(cause) => (None, Some(cause)),
        };
        (self.data_size, self.time) = (0, 0);
        if let Some(living) = self.living.take() {
            living.describe(self);
            self.living = Some(living);
        }
        self.start(finished.clock_start.unwrap_or(0) + finished.elapsed.unwrap_or(0));
    }

    /// Completes the file, or returns the first failure since it was started.
    pub fn finish(&mut self, recording: &Recording) -> io::Result<()> {
        // The end of no task marks the recording's, which may be long after the last sample.
        self.advance(recording.outcome.elapsed);
        self.add_running_times();
        self.task(&Task::End(NO_TASK));
        self.flush();
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let features = header::features(&self.series, &self.build_ids, &recording.outcome);
        let head = header::head(&self.series, self.data_size, &features).0;
        self.file()?.write_all(&header::tail(&features, head.len() as u64 + self.data_size).0)?;
        self.file()?.write_all_at(&head, 0)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }

    /// Says in a reading without a count for how long each multiplexed event had a counter.
    fn add_running_times(&mut self) {
        for index in 0..self.series.len() {
            let Some(times) = self.series[index].multiplexing else { continue };
            let mut counter = Counter::new(SeriesId(index as u32), Owner::Unknown, 0);
            (counter.enabled, counter.running) = (Some(times.enabled), Some(times.running));
            self.counter(&counter);
        }
    }

    fn advance(&mut self, time: Option<u64>) {
        self.time = self.time.max(self.origin + time.unwrap_or(0));
    }

    /// The time for a record, unless the recording has no times.
    fn stamp(&self) -> Option<u64> {
        self.series.first().is_some_and(|series| series.has_times).then_some(self.time)
    }

    /// Adds a record other than a sample. They all end in their task, time and event.
    fn add(&mut self, kind: u32, misc: u16, from: (TaskId, u32), body: impl FnOnce(&mut Bytes)) {
        let time = self.stamp();
        self.records.record(kind, misc, |record| {
            body(record);
            record.task(from.0).optional(time).u64(event_id(from.1));
        });
        self.flush_if_full();
    }

    fn flush_if_full(&mut self) {
        if self.records.0.len() >= FLUSH_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        // Lets a reader pass on what it has sorted so far.
        self.records.record(FINISHED_ROUND, 0, |_| {});
        if self.failure.is_none() {
            self.failure = self.write_records().err();
        }
        self.data_size += self.records.0.len() as u64;
        self.records.0.clear();
    }

    fn write_records(&mut self) -> io::Result<()> {
        if self.data_size == 0 {
            self.file()?.write_all(&header::head(&self.series, 0, &[]).0)?;
        }
        self.file()?.write_all(&self.records.0)
    }

    fn refuse(&mut self, what: &str) {
        let message = format!("perf.data cannot hold {what}");
        self.failure.get_or_insert(io::Error::new(io::ErrorKind::Unsupported, message));
    }

    fn sample(&mut self, measure: &Measure<'_>, chain: &Chain<'_>, period: u64) {
        let has_stacks = self.series.get(measure.series.0 as usize).is_some_and(|s| s.has_stacks);
        let is_cut = measure.metrics.iter().any(|&(name, n)| name == Metric::CutStacks && n > 0);
        let (address, misc) = match (chain.foreign, chain.kernel, chain.user) {
            ([address, ..], _, _) => (*address, MISC_GUEST_USER),
            (_, [address, ..], _) => (*address, MISC_KERNEL),
            (_, _, user) => (user.first().copied().unwrap_or(0), MISC_USER),
        };
        let words = [(&CONTEXT_KERNEL, chain.kernel), (&CONTEXT_USER, chain.user)]
            .into_iter()
            .filter(|(_, part)| !part.is_empty())
            .flat_map(|(context, part)| iter::once(context).chain(part.iter().take(MAX_FRAMES)))
            // A context with no addresses, which perf passes over, marks a stack that was cut.
            .chain(is_cut.then_some(&CONTEXT_USER));
        let time = self.stamp();
        self.records.record(SAMPLE, misc, |record| {
            record.u64(event_id(measure.series.0)).u64(address).task(task_of(measure.owner));
            record.optional(time).u64(period);
            if has_stacks {
                record.u64(words.clone().count() as u64);
                for &word in words {
                    record.u64(word);
                }
            }
        });
        self.flush_if_full();
    }
}

impl Sink for PerfFile {
    fn series(&mut self, id: SeriesId, series: &Series) {
        match self.series.get_mut(id.0 as usize) {
            Some(known) => known.clone_from(series),
            None if self.data_size == 0 => self.series.push(series.clone()),
            None => self.refuse("an event that begins after the first records"),
        }
    }

    fn start(&mut self, clock: u64) {
        (self.origin, self.time) = (clock, clock);
        // The end of no task marks the start too, which may be long before the first sample.
        self.task(&Task::End(NO_TASK));
    }

    fn task(&mut self, event: &Task<'_>) {
        if let Some(living) = &mut self.living {
            living.follow(event);
        }
        let time = self.time;
        let life = |task: TaskId, parent: TaskId| {
            move |record: &mut Bytes| {
                record.i32(task.pid).i32(parent.pid).i32(task.tid).i32(parent.tid).u64(time);
            }
        };
        match *event {
            Task::Start { task, parent } => self.add(FORK, 0, (task, 0), life(task, parent)),
            Task::End(task) => self.add(EXIT, 0, (task, 0), life(task, task)),
            Task::Name(task, name) | Task::Exec(task, name) => {
                let misc = if matches!(event, Task::Exec(..)) { MISC_COMM_EXEC } else { 0 };
                self.add(COMM, misc, (task, 0), |record| _ = record.task(task).text(name));
            }
            _ => {}
        }
    }

    fn map(&mut self, map: &Map<'_>) {
        if let Some(living) = &mut self.living {
            living.map(map);
        }
        let has_build_id = (1..=20).contains(&map.build_id.len());
        if has_build_id {
            self.build_ids.note(map.path, map.build_id, map.pid.is_none());
        }
        let place = |record: &mut Bytes, task| {
            record.task(task).u64(map.range.start).u64(map.range.end - map.range.start);
            record.u64(map.offset);
        };
        let Some(pid) = map.pid else {
            let task = TaskId { pid: -1, tid: 0 };
            return self.add(MMAP, MISC_KERNEL, (task, 0), |record| {
                place(record, task);
                record.text(map.path);
            });
        };
        let task = TaskId { pid, tid: pid };
        let misc = MISC_USER | if has_build_id { MISC_MMAP_BUILD_ID } else { 0 };
        self.add(MMAP2, misc, (task, 0), |record| {
            place(record, task);
            match has_build_id {
                true => record.padded(&[map.build_id.len() as u8], 4).padded(map.build_id, 20),
                false => record.u64(0).u64(map.inode).u64(0),
            };
            record.i32(libc::PROT_READ | libc::PROT_EXEC).i32(libc::MAP_PRIVATE).text(map.path);
        });
    }

    fn symbols(&mut self, symbols: &Symbols<'_>) {
        if let Symbols::BuildId { path, id } = *symbols
            && (1..=20).contains(&id.len())
        {
            self.build_ids.note(path, id, false);
        }
    }

    fn measure(&mut self, measure: &Measure<'_>) {
        let chain = match measure.stack {
            Stack::Chain(chain) => chain,
            Stack::None => Chain::default(),
            _ => return self.refuse("stacks without their addresses"),
        };
        self.advance(measure.time);
        let mut weight = measure.weight;
        for remaining in (1..=measure.count).rev() {
            self.sample(measure, &chain, weight / remaining);
            weight -= weight / remaining;
        }
    }

    fn counter(&mut self, counter: &Counter) {
        self.advance(counter.time);
        let (task, series) = (task_of(counter.owner), counter.series.0);
        self.add(READ, 0, (task, series), |record| {
            record.task(task).u64(counter.value).u64(counter.enabled.unwrap_or(0));
            record.u64(counter.running.unwrap_or(0)).u64(event_id(series));
        });
    }

    fn lost(&mut self, series: SeriesId, owner: Owner, count: u64) {
        self.add(LOST_SAMPLES, 0, (task_of(owner), series.0), |record| _ = record.u64(count));
    }
}

fn task_of(owner: Owner) -> TaskId {
    if let Owner::Task(task) = owner { task } else { NO_TASK }
}

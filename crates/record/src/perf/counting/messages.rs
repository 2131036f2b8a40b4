//! What the tool and its helper process say to each other. Each request gets one reply.

use std::mem;

use proftally_capture::{Counter, Outcome, Owner, SeriesId, Sink, Task, TaskId};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    /// Send what has happened since the last reply.
    Collect,
    /// Likewise, with the counts of the threads that still run.
    ReadAll,
    OpenWindow,
    CloseWindow,
    /// Send the rest and exit. A command has ended with this status.
    Finish {
        status: Option<u8>,
    },
}

impl Request {
    pub(super) fn encode(self) -> [u8; 2] {
        match self {
            Self::Collect => [0, 0],
            Self::ReadAll => [1, 0],
            Self::OpenWindow => [2, 0],
            Self::CloseWindow => [3, 0],
            Self::Finish { status: Some(status) } => [4, status],
            Self::Finish { status: None } => [5, 0],
        }
    }

    pub(super) fn decode(bytes: [u8; 2]) -> Self {
        match bytes {
            [0, _] => Self::Collect,
            [1, _] => Self::ReadAll,
            [2, _] => Self::OpenWindow,
            [3, _] => Self::CloseWindow,
            [4, status] => Self::Finish { status: Some(status) },
            _ => Self::Finish { status: None },
        }
    }
}

const START: u8 = 0;
const NAME: u8 = 1;
const EXEC: u8 = 2;
const END: u8 = 3;
const COUNTER: u8 = 4;
const WARNING: u8 = 5;
const PARTIAL: u8 = 6;
const STILL_RUNNING: u8 = 7;
const FAILURE: u8 = 8;

const NO_TASK: TaskId = TaskId { pid: -1, tid: -1 };

/// A reply as it grows. Each message is a kind, a task, and a payload with its length.
#[derive(Default)]
pub(super) struct Reply(Vec<u8>);

impl Reply {
    pub(super) fn outcome(&mut self, outcome: &Outcome) {
        for warning in &outcome.warnings {
            self.add(WARNING, NO_TASK, warning.as_bytes());
        }
        if outcome.is_partial {
            self.add(PARTIAL, NO_TASK, &[]);
        }
    }

    pub(super) fn still_running(&mut self, pid: i32) {
        self.add(STILL_RUNNING, TaskId { pid, tid: pid }, &[]);
    }

    pub(super) fn failure(&mut self, error: &Error) {
        self.add(FAILURE, NO_TASK, error.to_string().as_bytes());
    }

    /// The messages so far, after their length.
    pub(super) fn take(&mut self) -> Vec<u8> {
        [&self.0.len().to_ne_bytes()[..], &mem::take(&mut self.0)].concat()
    }

    fn add(&mut self, kind: u8, task: TaskId, payload: &[u8]) {
        self.0.push(kind);
        self.0.extend_from_slice(&encode_task(task));
        self.0.extend_from_slice(&(payload.len() as u32).to_ne_bytes());
        self.0.extend_from_slice(payload);
    }
}

impl Sink for Reply {
    fn task(&mut self, event: &Task<'_>) {
        match *event {
            Task::Start { task, parent } => self.add(START, task, &encode_task(parent)),
            Task::Name(task, name) => self.add(NAME, task, name),
            Task::Exec(task, name) => self.add(EXEC, task, name),
            Task::End(task) => self.add(END, task, &[]),
            _ => {}
        }
    }

    fn counter(&mut self, counter: &Counter) {
        let task = if let Owner::Task(task) = counter.owner { task } else { NO_TASK };
        let mut payload = counter.series.0.to_ne_bytes().to_vec();
        for word in [Some(counter.value), counter.enabled, counter.running].into_iter().flatten() {
            payload.extend_from_slice(&word.to_ne_bytes());
        }
        self.add(COUNTER, task, &payload);
    }
}

/// What replies hold besides the sink's events.
pub(super) struct Findings {
    pub(super) outcome: Outcome,
    /// The counted processes that outlive the recording.
    pub(super) still_running: Vec<i32>,
}

pub(super) fn replay(
    mut reply: &[u8],
    sink: &mut dyn Sink,
    findings: &mut Findings,
) -> Result<(), Error> {
    while !reply.is_empty() {
        let [kind] = next(&mut reply);
        let task = decode_task(&mut reply);
        let length = u32::from_ne_bytes(next(&mut reply));
        let (mut payload, rest) = reply.split_at(length as usize);
        reply = rest;
        match kind {
            START => sink.task(&Task::Start { task, parent: decode_task(&mut payload) }),
            NAME => sink.task(&Task::Name(task, payload)),
            EXEC => sink.task(&Task::Exec(task, payload)),
            END => sink.task(&Task::End(task)),
            COUNTER => sink.counter(&decode_counter(task, payload)),
            WARNING => findings.outcome.warnings.push(String::from_utf8_lossy(payload).into()),
            PARTIAL => findings.outcome.is_partial = true,
            STILL_RUNNING => findings.still_running.push(task.pid),
            _ => return Err(Error::Unavailable(String::from_utf8_lossy(payload).into())),
        }
    }
    Ok(())
}

fn decode_counter(task: TaskId, mut payload: &[u8]) -> Counter {
    let owner = if task == NO_TASK { Owner::Unknown } else { Owner::Task(task) };
    let series = SeriesId(u32::from_ne_bytes(next(&mut payload)));
    let mut counter = Counter::new(series, owner, u64::from_ne_bytes(next(&mut payload)));
    if !payload.is_empty() {
        counter.enabled = Some(u64::from_ne_bytes(next(&mut payload)));
        counter.running = Some(u64::from_ne_bytes(next(&mut payload)));
    }
    counter
}

fn encode_task(task: TaskId) -> Vec<u8> {
    [task.pid.to_ne_bytes(), task.tid.to_ne_bytes()].concat()
}

fn decode_task(bytes: &mut &[u8]) -> TaskId {
    TaskId { pid: i32::from_ne_bytes(next(bytes)), tid: i32::from_ne_bytes(next(bytes)) }
}

fn next<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (first, rest) = bytes.split_first_chunk().expect("a reply holds whole messages");
    *bytes = rest;
    *first
}

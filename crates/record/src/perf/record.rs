//! A record that was copied out of its ring, so that it can wait for its turn.

use proftally_capture::perf_decoder::{self, Content, Decoder};
use proftally_capture::{Chain, Dump, InterpretedStack, Map, Sink, Task, TaskId};

use super::descriptor::{Reading, attributes, dummy, layout};
use crate::outside::look::Look;

pub(super) struct Record {
    /// Nanoseconds on `CLOCK_MONOTONIC`.
    pub(super) time: u64,
    pub(super) task: TaskId,
    /// The index of the ring that it came through.
    pub(super) ring: usize,
    pub(super) body: Body,
}

pub(super) enum Body {
    /// Recording starts or stops. The session adds these among the kernel's records.
    Window {
        open: bool,
    },
    /// The sink is about to get a checkpoint. The session adds these too.
    Checkpoint,
    /// What the session's lookout found, and the end of one of its rounds.
    Look(Box<Look>),
    Round,
    Start {
        parent: TaskId,
    },
    Name {
        name: Vec<u8>,
        exec: bool,
    },
    End,
    Map(Box<Mapping>),
    Sample(Box<Sample>),
    /// Its tracer had it stopped, and not for a sample.
    #[cfg_attr(not(feature = "preload"), allow(dead_code, reason = "it is never traced"))]
    Stopped,
    /// What a thread had counted when it ended.
    Read(Reading),
    Switch {
        out: bool,
        /// It leaves although it could run on.
        is_preempted: bool,
    },
    Lost(u64),
    Throttled,
}

pub(super) struct Mapping {
    range: std::ops::Range<u64>,
    offset: u64,
    inode: u64,
    build_id: Vec<u8>,
    pub(super) path: Vec<u8>,
}

pub(super) struct Sample {
    /// The event's index in the decoder.
    pub(super) event: usize,
    /// The id of the descriptor that took it, or that its event was inherited from.
    pub(super) id: u64,
    /// `None` for an event with a fixed period.
    pub(super) period: Option<u64>,
    /// The foreign, kernel and user addresses, the frame pointers' chain and the registers.
    words: Vec<u64>,
    /// How many of them each of the first four parts has.
    lengths: [usize; 4],
    /// The dump without its registers and its stack, if there is one.
    dump: Option<Dump<'static>>,
    pub(super) stack: Vec<u8>,
    pub(super) interpreted: Option<InterpretedStack>,
}

/// A decoder for the records of every event that [`attributes`] describes and that takes no samples.
pub(super) fn decoder() -> Decoder {
    Decoder::new(layout(&attributes(&dummy())))
}

impl Record {
    /// In place of a ring, for a sample that was taken in a stop.
    pub(super) const NO_RING: usize = usize::MAX;

    /// `None` for a kind of record that we have no use for.
    pub(super) fn decode(bytes: &[u8], ring: usize, decoder: &mut Decoder) -> Option<Self> {
        use perf_decoder::Body as Decoded;
        let decoded = decoder.decode(bytes)?;
        let writer = decoded.task;
        let (task, body) = match decoded.content {
            Content::Sample { event, period, chain } => {
                // `PERF_SAMPLE_IDENTIFIER` comes right after the header.
                let id = u64::from_ne_bytes(*bytes.get(8..)?.first_chunk()?);
                (writer, Body::Sample(Box::new(Sample::copy(event, id, period, &chain))))
            }
            Content::Other(body) => match body {
                Decoded::Task(Task::Start { task, parent }) => (task, Body::Start { parent }),
                Decoded::Task(Task::Name(task, name)) => {
                    (task, Body::Name { name: name.to_vec(), exec: false })
                }
                Decoded::Task(Task::Exec(task, name)) => {
                    (task, Body::Name { name: name.to_vec(), exec: true })
                }
                Decoded::Task(Task::End(task)) => (task, Body::End),
                Decoded::Map(Map { range, offset, inode, build_id, path, .. }) => {
                    let (build_id, path) = (build_id.to_vec(), path.to_vec());
                    (writer, Body::Map(Box::new(Mapping { range, offset, inode, build_id, path })))
                }
                Decoded::Read(read) => {
                    let totals = read.first()?;
                    let (enabled, running) = (totals.enabled?, totals.running?);
                    (read.task, Body::Read(Reading { value: totals.value, enabled, running }))
                }
                Decoded::Switch { out, is_preempted, .. } => {
                    (writer, Body::Switch { out, is_preempted })
                }
                Decoded::Lost { count, .. } => (writer, Body::Lost(count)),
                Decoded::Throttle => (writer, Body::Throttled),
                _ => return None,
            },
        };
        Some(Self { time: decoded.time, task, ring, body })
    }

    /// A record that belongs to no task.
    pub(super) fn ours(time: u64, body: Body) -> Self {
        Self { time, task: TaskId { pid: -1, tid: -1 }, ring: 0, body }
    }

    /// Passes on a record about a task or an address space, and ignores any other.
    pub(super) fn describe(&self, sink: &mut dyn Sink) {
        let task = self.task;
        match &self.body {
            &Body::Start { parent } => sink.task(&Task::Start { task, parent }),
            Body::Name { name, exec: true } => sink.task(&Task::Exec(task, name)),
            Body::Name { name, exec: false } => sink.task(&Task::Name(task, name)),
            Body::End => sink.task(&Task::End(task)),
            Body::Map(mapping) => {
                let range = mapping.range.clone();
                let mut map = Map::new(Some(task.pid), range, mapping.offset, &mapping.path);
                map.build_id = &mapping.build_id;
                map.inode = mapping.inode;
                sink.map(&map);
            }
            _ => {}
        }
    }
}

impl Sample {
    pub(super) fn copy<'a>(event: usize, id: u64, period: Option<u64>, chain: &Chain<'a>) -> Self {
        let parts = |dump: Dump<'a>| (dump.frame_pointer_chain, dump.registers, dump.stack);
        let (by_pointers, registers, stack) = chain.dump.map(parts).unwrap_or_default();
        Self {
            event,
            id,
            period,
            words: [chain.foreign, chain.kernel, chain.user, by_pointers, registers].concat(),
            lengths: [chain.foreign.len(), chain.kernel.len(), chain.user.len(), by_pointers.len()],
            dump: chain.dump.map(|dump| {
                let mut bare = Dump::new(dump.arch, dump.mask, &[], &[]);
                bare.ends_at_absent_page = dump.ends_at_absent_page;
                bare
            }),
            stack: stack.to_vec(),
            interpreted: None,
        }
    }

    pub(super) fn chain(&self) -> Chain<'_> {
        let mut chain = Chain::default();
        let mut rest = &self.words[..];
        (chain.foreign, rest) = rest.split_at(self.lengths[0]);
        (chain.kernel, rest) = rest.split_at(self.lengths[1]);
        (chain.user, rest) = rest.split_at(self.lengths[2]);
        (chain.dump, chain.interpreted) = (self.dump, self.interpreted.as_ref());
        if let Some(dump) = &mut chain.dump {
            (dump.frame_pointer_chain, dump.registers) = rest.split_at(self.lengths[3]);
            dump.stack = &self.stack;
        }
        chain
    }
}

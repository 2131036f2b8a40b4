//! Whole-file gzip and zstd.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use flate2::bufread::MultiGzDecoder;

const CHUNK: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// Tells the compression from the first bytes, and returns those bytes too.
    pub(super) fn sniff(stream: &mut impl Read) -> io::Result<(Option<Self>, Cursor<Vec<u8>>)> {
        let mut magic = Vec::new();
        stream.take(4).read_to_end(&mut magic)?;
        let compression = match magic[..] {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Some(Self::Zstd),
            _ => None,
        };
        Ok((compression, Cursor::new(magic)))
    }

    pub(super) fn inflate<'a>(self, stream: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        let stream = BufReader::with_capacity(CHUNK / 4, stream);
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(stream)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(stream)?),
        })
    }

    /// Inflates on a second thread, where there is a processor for one and it can start.
    pub(super) fn inflate_ahead(
        self,
        stream: impl Read + Send + 'static,
    ) -> io::Result<Box<dyn Read>> {
        if thread::available_parallelism().map_or(true, |processors| processors.get() == 1) {
            return self.inflate(stream);
        }
        let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
        // The stream is handed over only once the thread has started.
        let (hand_over, handed) = mpsc::channel();
        let worker = thread::Builder::new().name("inflate".into()).spawn(move || {
            let Ok(stream) = handed.recv() else { return };
            if let Err(error) = self.inflate(stream).and_then(|from| send_chunks(from, &sender)) {
                // Nobody listens if the reader has stopped early.
                sender.send(Err(error)).ok();
            }
        });
        if worker.is_err() {
            return self.inflate(stream);
        }
        hand_over.send(stream).expect("the thread waits for it");
        Ok(Box::new(Ahead { chunks, current: Cursor::default() }))
    }
}

fn send_chunks(mut from: impl Read, to: &SyncSender<io::Result<Vec<u8>>>) -> io::Result<()> {
    loop {
        let mut chunk = Vec::with_capacity(CHUNK);
        let result = from.by_ref().take(CHUNK as u64).read_to_end(&mut chunk);
        // The bytes before an error count too.
        if chunk.is_empty() || to.send(Ok(chunk)).is_err() {
            return result.map(drop);
        }
        result?;
    }
}

/// The receiving end of [`send_chunks`].
struct Ahead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Ahead {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(chunk) = self.chunks.recv()
        {
            self.current = Cursor::new(chunk?);
        }
        self.current.read(into)
    }
}

//! The bytes of a capture. Only this module knows of pipes, compression and files that shrink.

mod inflate;
mod mapped;
mod shrink_guard;

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use inflate::Compression;
pub(crate) use mapped::{Mapped, read_ahead};
use rustix::fs::{MemfdFlags, memfd_create};
pub use shrink_guard::install_shrink_guard;

use crate::{Damage, Error, Outcome};

/// What the formats without a magic number are recognized by.
pub(crate) const HEAD_LENGTH: usize = 64 << 10;
/// The longest line of a text format.
pub(crate) const MAX_LINE: usize = 16 << 20;
/// Small enough to stay in the processor's cache between the kernel's copy and our parsing.
const WINDOW: usize = 256 << 10;
/// The most that Linux grants by default. With its usual 64 KiB, writer and reader mostly take turns.
const PIPE_SIZE: usize = 1 << 20;
/// The most that is copied to a temporary file.
const MAX_SPOOL: u64 = 64 << 30;
/// A compressed file is copied up to this multiple of its size, or [`ALWAYS_SPOOLED`] if more.
const MAX_INFLATION: u64 = 1000;
const ALWAYS_SPOOLED: u64 = 1 << 30;

/// A capture's content, inflated if need be, and a cursor in it.
pub(crate) struct Input<'a> {
    source: Box<dyn Read + 'a>,
    /// The regular file behind `source`, with its length when it was opened.
    file: Option<(File, u64)>,
    is_compressed: bool,
    buffer: Vec<u8>,
    /// The unread bytes are `buffer[start..end]`.
    start: usize,
    end: usize,
    /// The offset of `buffer[0]` in the content.
    base: u64,
    is_drained: bool,
    /// Why a compressed stream ended early.
    cut: Option<Damage>,
    mapped: Option<Mapped>,
}

impl<'a> Input<'a> {
    /// Opens a file or a FIFO.
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        // Standard input cannot be opened by name if it is a socket, or another user's pipe.
        let mut file = match path == Path::new("/dev/stdin") {
            true => File::from(io::stdin().as_fd().try_clone_to_owned()?),
            false => File::open(path)?,
        };
        let metadata = file.metadata()?;
        if metadata.file_type().is_fifo() {
            // A refusal costs only time.
            rustix::pipe::fcntl_setpipe_size(&file, PIPE_SIZE).ok();
        }
        let is_whole_file = metadata.is_file() && file.stream_position()? == 0;
        let regular = if is_whole_file { Some((file.try_clone()?, metadata.len())) } else { None };
        let (compression, magic) = Compression::sniff(&mut file)?;
        let whole = magic.chain(file);
        let source = match compression {
            Some(compression) => compression.inflate_ahead(whole)?,
            None => Box::new(whole),
        };
        Ok(Self::new(source, regular, compression.is_some()))
    }

    /// Reads from a stream that belongs to the caller.
    pub(crate) fn from_stream(mut stream: impl Read + 'a) -> io::Result<Self> {
        let (compression, magic) = Compression::sniff(&mut stream)?;
        let whole = magic.chain(stream);
        let source = match compression {
            Some(compression) => compression.inflate(whole)?,
            None => Box::new(whole),
        };
        Ok(Self::new(source, None, compression.is_some()))
    }

    fn new(source: Box<dyn Read + 'a>, file: Option<(File, u64)>, is_compressed: bool) -> Self {
        Self {
            source,
            file,
            is_compressed,
            buffer: vec![0; WINDOW],
            start: 0,
            end: 0,
            base: 0,
            is_drained: false,
            cut: None,
            mapped: None,
        }
    }

    /// The cursor's offset in the content.
    pub(crate) fn offset(&self) -> u64 {
        self.base + self.start as u64
    }

    /// Lends at least `wanted` bytes from the cursor on, or fewer at the end. It waits for no more.
    #[inline]
    pub(crate) fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        if self.end - self.start < wanted {
            self.refill(wanted)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Moves the cursor over bytes that were lent.
    #[inline]
    pub(crate) fn advance(&mut self, length: usize) {
        self.start = (self.start + length).min(self.end);
    }

    /// Takes the next line with its `\n`, which only the last line can lack.
    #[inline]
    pub(crate) fn line(&mut self) -> Result<Option<&[u8]>, Error> {
        let length = self.line_length()?;
        self.start += length;
        Ok((length > 0).then(|| &self.buffer[self.start - length..self.start]))
    }

    /// Lends the whole content for reading in any order. The cursor must not have moved, and
    /// is of no use afterwards.
    ///
    /// Only a plain file under the shrink guard is mapped in place. Anything else is copied first.
    pub(crate) fn map(&mut self) -> Result<&Mapped, Error> {
        let mapped = match (self.mapped.take(), &self.file) {
            (Some(mapped), _) => mapped,
            (None, Some((file, _))) if !self.is_compressed => {
                if shrink_guard::is_installed() {
                    Mapped::guarded(file)?
                } else {
                    Mapped::unlinked(&private_copy(file)?)?
                }
            }
            (None, _) => Mapped::unlinked(&self.spool()?)?,
        };
        // A directory has an input for each processor, so keep nothing that is of no more use.
        (self.buffer, self.start, self.end, self.is_drained) = (Vec::new(), 0, 0, true);
        self.source = Box::new(io::empty());
        Ok(self.mapped.insert(mapped))
    }

    /// Adds to a reader's result what only the input knows: that it shrank or was cut.
    pub(crate) fn finish(self, result: Result<Outcome, Error>) -> Result<Outcome, Error> {
        let is_shorter = match &self.file {
            Some((file, length)) => file.metadata()?.len() < *length,
            None => false,
        };
        if is_shorter || self.mapped.as_ref().is_some_and(Mapped::lost_pages) {
            return Err(Error::Invalid("the file shrank while it was being read".into()));
        }
        match (result, self.cut) {
            (Ok(mut outcome), Some(cut)) => {
                let offset = outcome.damage.map_or(cut.offset, |damage| damage.offset);
                outcome.damage = Some(Damage::new(offset, cut.cause));
                Ok(outcome)
            }
            (Err(Error::Empty | Error::UnknownFormat), Some(cut)) => Err(Error::Invalid(cut.cause)),
            (Err(Error::Invalid(cause)), Some(cut)) => {
                Err(Error::Invalid(format!("{cause} ({})", cut.cause)))
            }
            (result, _) => result,
        }
    }

    #[inline]
    fn line_length(&mut self) -> Result<usize, Error> {
        let mut searched = 0;
        loop {
            let window = self.peek(searched + 1)?;
            match memchr::memchr(b'\n', &window[searched..]) {
                Some(at) if searched + at <= MAX_LINE => return Ok(searched + at + 1),
                None if window.len() == searched => return Ok(searched),
                None if window.len() <= MAX_LINE => searched = window.len(),
                _ => {
                    let (offset, limit) = (self.offset(), MAX_LINE >> 20);
                    let cause = format!("the line at offset {offset} is longer than {limit} MiB");
                    return Err(Error::Invalid(cause));
                }
            }
        }
    }

    /// The buffer grows only with bytes that really arrive, since `wanted` may come from the file.
    fn refill(&mut self, wanted: usize) -> io::Result<()> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.base += self.start as u64;
            self.end -= self.start;
            self.start = 0;
        }
        while self.end < wanted && !self.is_drained {
            if self.end == self.buffer.len() {
                self.buffer.resize(self.end * 2, 0);
            }
            // A buffer that has grown once would otherwise never fit in the cache again.
            let limit = self.buffer.len().min(self.end + WINDOW);
            match self.source.read(&mut self.buffer[self.end..limit]) {
                Ok(0) => self.is_drained = true,
                Ok(length) => self.end += length,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if self.is_compressed && error.raw_os_error().is_none() => {
                    let cause = format!("the compressed stream is cut or damaged: {error}");
                    self.cut = Some(Damage::new(self.base + self.end as u64, cause));
                    self.is_drained = true;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn spool(&mut self) -> Result<File, Error> {
        let limit = self.file.as_ref().map_or(MAX_SPOOL, |(_, length)| {
            length.saturating_mul(MAX_INFLATION).clamp(ALWAYS_SPOOLED, MAX_SPOOL)
        });
        let no_room = |error: io::Error| {
            let directory = std::env::temp_dir();
            let place = directory.display();
            io::Error::new(error.kind(), format!("cannot keep a copy in {place} (TMPDIR): {error}"))
        };
        let mut copy = tempfile::tempfile().map_err(no_room)?;
        while self.offset() <= limit {
            let window = self.peek(WINDOW / 2)?;
            if window.is_empty() {
                return Ok(copy);
            }
            copy.write_all(window).map_err(no_room)?;
            self.start = self.end;
        }
        let limit = limit >> 30;
        Err(Error::Invalid(format!("it holds over {limit} GiB; give it as an uncompressed file")))
    }
}

/// A copy that nobody can truncate. A plain file must be readable without a usable `TMPDIR`, so
/// the copy is then kept in memory.
fn private_copy(mut file: &File) -> io::Result<File> {
    let mut fill = |mut copy: File| {
        file.rewind()?;
        io::copy(&mut file, &mut copy)?;
        Ok(copy)
    };
    match tempfile::tempfile().and_then(&mut fill) {
        Ok(copy) => Ok(copy),
        Err(_) => fill(memfd_create("capture", MemfdFlags::CLOEXEC)?.into()),
    }
}

impl Read for Input<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.peek(1)?.read(into)?;
        self.advance(length);
        Ok(length)
    }
}

impl BufRead for Input<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1)
    }

    fn consume(&mut self, length: usize) {
        self.advance(length);
    }
}

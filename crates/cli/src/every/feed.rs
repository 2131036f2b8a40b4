//! Writes to a pipe or a terminal from a thread of its own, so that a slow reader does not hold up
//! the recorder.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::view::{View, Window};

/// A reader that is further behind than this misses reports.
const BACKLOG_BYTES: usize = 16 << 20;
/// How often a view looks whether its window has changed.
const WINDOW_CHECK: Duration = Duration::from_millis(100);

pub(crate) enum Message {
    Write(Vec<u8>),
    /// A report to show in place of the one before.
    Show(Vec<u8>),
    /// The report that stays on the screen, and whether the one before it stays too.
    ShowLast(Vec<u8>, bool),
}

pub(crate) struct Feed {
    target: Target,
    shared: Arc<Shared>,
    /// It starts with the first message, since a recorder forks before that.
    writer: RefCell<Option<(Sender<Message>, JoinHandle<()>)>>,
}

#[derive(Clone)]
enum Target {
    Stdout,
    Stderr,
    Path(PathBuf),
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    has_no_reader: AtomicBool,
    failure: Mutex<Option<io::Error>>,
}

impl Feed {
    pub(super) fn to_stdout() -> Self {
        Self::new(Target::Stdout)
    }

    pub(super) fn to_stderr() -> Self {
        Self::new(Target::Stderr)
    }

    pub(super) fn to_path(path: &Path) -> Self {
        Self::new(Target::Path(path.to_owned()))
    }

    fn new(target: Target) -> Self {
        Self { target, shared: Arc::default(), writer: RefCell::default() }
    }

    /// Queues a line, unless the reader is too far behind.
    pub(crate) fn say(&self, line: String) {
        let _ = self.send(Message::Write(line.into_bytes()));
    }

    pub(super) fn send(&self, message: Message) -> io::Result<()> {
        if self.shared.backlog.load(Relaxed) > BACKLOG_BYTES {
            return Err(io::Error::other("its reader is too slow, so reports are left out"));
        }
        let mut writer = self.writer.borrow_mut();
        let (sender, _) = match &mut *writer {
            Some(started) => started,
            None => writer.insert(self.start()?),
        };
        self.shared.backlog.fetch_add(message.size(), Relaxed);
        sender.send(message).map_err(|_| io::Error::other("the thread that writes has ended"))
    }

    /// The latest failure to write. A reader that has gone away is none.
    pub(super) fn take_failure(&self) -> io::Result<()> {
        let mut failure = self.shared.failure.lock().unwrap_or_else(PoisonError::into_inner);
        failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn has_no_reader(&self) -> bool {
        self.shared.has_no_reader.load(Relaxed)
    }

    /// The terminal's window, if a view can be drawn in it now.
    pub(super) fn window(&self) -> Option<Window> {
        match self.target {
            Target::Stdout => Window::of(io::stdout().as_fd()),
            Target::Stderr => Window::of(io::stderr().as_fd()),
            Target::Path(_) => None,
        }
    }

    /// Waits until all that was sent is written.
    pub(super) fn close(&self) -> io::Result<()> {
        if let Some((sender, thread)) = self.writer.take() {
            drop(sender);
            thread.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause));
        }
        self.take_failure()
    }

    fn start(&self) -> io::Result<(Sender<Message>, JoinHandle<()>)> {
        let (sender, receiver) = mpsc::channel();
        let (target, shared) = (self.target.clone(), Arc::clone(&self.shared));
        let write = move || match target.open() {
            Ok(file) => write_messages(&file, &receiver, &shared),
            Err(cause) => shared.note(Err(cause)),
        };
        Ok((sender, thread::Builder::new().name("reports".into()).spawn(write)?))
    }
}

impl Target {
    /// Opening a FIFO waits for its reader.
    fn open(&self) -> io::Result<File> {
        match self {
            Self::Stdout => Ok(io::stdout().as_fd().try_clone_to_owned()?.into()),
            Self::Stderr => Ok(io::stderr().as_fd().try_clone_to_owned()?.into()),
            Self::Path(path) => File::options().append(true).open(path),
        }
    }
}

impl Message {
    fn size(&self) -> usize {
        let (Self::Write(bytes) | Self::Show(bytes) | Self::ShowLast(bytes, _)) = self;
        bytes.len()
    }
}

impl Shared {
    fn note(&self, written: io::Result<()>) {
        match written {
            Ok(()) => {}
            Err(cause) if cause.kind() == ErrorKind::BrokenPipe => {
                self.has_no_reader.store(true, Relaxed);
            }
            Err(cause) => {
                *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = Some(cause)
            }
        }
    }
}

fn write_messages(file: &File, messages: &Receiver<Message>, shared: &Shared) {
    let mut view = View::new(file.as_fd());
    loop {
        let patience = if view.has_report() { WINDOW_CHECK } else { Duration::MAX };
        let bytes = match messages.recv_timeout(patience) {
            Ok(message) => {
                shared.backlog.fetch_sub(message.size(), Relaxed);
                match message {
                    Message::Write(bytes) => bytes,
                    Message::Show(report) => view.show(&report),
                    Message::ShowLast(report, keeps_earlier) => {
                        view.end_with(&report, keeps_earlier)
                    }
                }
            }
            Err(RecvTimeoutError::Timeout) => view.refresh(),
            Err(RecvTimeoutError::Disconnected) => break,
        };
        shared.note(write_all(file, &bytes));
    }
    // After an error there is no last report, and the terminal must still be given back.
    shared.note(write_all(file, &view.end_with(b"", true)));
}

/// The command shares the descriptor, and may have made it non-blocking.
fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(length) => bytes = &bytes[length..],
            Err(cause)
                if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                let _ = poll(&mut [PollFd::new(&file, PollFlags::OUT)], None);
            }
            Err(cause) => return Err(cause),
        }
    }
    Ok(())
}

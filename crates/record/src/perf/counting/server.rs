//! The helper process's main loop: it attends to tracees and rings, and answers the tool.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::mem;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use proftally_capture::{Counter, Outcome, Owner, SeriesId, Sink, TaskId};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::counters::Begin;
use super::helper::child_signals;
use super::inherited::Families;
use super::messages::{Reply, Request};
use super::plan::Plan;
use super::traced::{Context, Tracer};
use crate::perf::session::has_ended;
use crate::perf::{access, system};
use crate::target::{Target, processes};
use crate::{Error, Run};

/// Rings are emptied this often. A new thread gets counters of its own about this late.
const RING_INTERVAL: Duration = Duration::from_millis(5);

pub(super) fn serve(socket: UnixStream, plan: &Plan, run: &Run, target: &Target) {
    let mut connection = Connection { socket, unsent: Vec::new() };
    let result = Server::start(plan, run, target).and_then(|server| server.run(&mut connection));
    let last_reply = result.unwrap_or_else(|error| {
        let mut reply = Reply::default();
        reply.failure(&error);
        reply.take()
    });
    connection.close_with(last_reply);
}

struct Server<'a> {
    context: Context<'a>,
    tracer: Tracer,
    child_signals: File,
    pid: i32,
}

impl<'a> Server<'a> {
    fn start(plan: &'a Plan, run: &'a Run, target: &Target) -> Result<Self, Error> {
        let (pid, attached) = (target.pid(), target.attached());
        let child_signals = child_signals().map_err(Error::during("wait for threads"))?;
        let mut context = Context {
            plan,
            run,
            is_counting: run.delay.is_none(),
            families: Families::new(run.no_inherit),
            reply: Reply::default(),
            outcome: Outcome::default(),
        };
        let mut tracer = Tracer::default();
        let mut is_first_pass = true;
        let mut attach = |threads: &[TaskId]| {
            if run.is_attached() {
                system::describe_threads(threads, &mut context.reply);
            }
            if mem::take(&mut is_first_pass) {
                announce(threads, plan, &mut context.reply);
            }
            begin_counting(threads, &mut tracer, &mut context)
        };
        match attached {
            Some(attached) => attached.sweep(attach),
            None => attach(&[TaskId { pid, tid: pid }]),
        }
        .map_err(|cause| explain_refusal(cause, run, pid))?;
        Ok(Self { context, tracer, child_signals, pid })
    }

    /// Returns the last reply.
    fn run(mut self, connection: &mut Connection) -> Result<Vec<u8>, Error> {
        let failed = Error::during::<io::Error>("read the counters");
        loop {
            let has_more = self.tracer.handle_events(&mut self.context).map_err(&failed)?;
            let Context { plan, families, reply, .. } = &mut self.context;
            families.drain(plan, reply).map_err(&failed)?;
            let timeout = match (has_more, families.is_empty()) {
                (true, _) => Some(Duration::ZERO),
                (false, false) => Some(RING_INTERVAL),
                (false, true) => None,
            };
            let request = connection.wait(&self.child_signals, timeout);
            match request {
                None => continue,
                Some(Request::Collect) => self.tracer.find_untraced_threads(&mut self.context),
                Some(Request::ReadAll) => self.read_all(),
                Some(Request::OpenWindow) => self.set_counting(true),
                Some(Request::CloseWindow) => self.set_counting(false),
                Some(Request::Finish { status }) => return self.finish(status).map_err(failed),
            }
            .map_err(&failed)?;
            connection.send(self.context.reply.take());
        }
    }

    fn read_all(&mut self) -> io::Result<()> {
        self.tracer.find_untraced_threads(&mut self.context)?;
        self.tracer.read_all(&mut self.context)?;
        self.context.families.read_all(self.context.plan, &mut self.context.reply)
    }

    fn set_counting(&mut self, is_counting: bool) -> io::Result<()> {
        self.context.families.set_enabled(is_counting)?;
        // Traced threads count all the time, and what they count outside the window is dropped.
        self.read_all()?;
        self.context.is_counting = is_counting;
        Ok(())
    }

    fn finish(mut self, status: Option<u8>) -> io::Result<Vec<u8>> {
        self.tracer.settle(&mut self.context)?;
        self.set_counting(false)?;
        let Context { plan, run, families, mut reply, mut outcome, .. } = self.context;
        let pids: BTreeSet<i32> = self.tracer.pids().chain(families.pids()).collect();
        for pid in pids {
            if pid != self.pid && !run.no_inherit && processes::is_running(pid) {
                reply.still_running(pid);
            }
        }
        self.tracer.report(&mut outcome);
        families.finish(plan, status.map(|status| (self.pid, status)), &mut reply, &mut outcome)?;
        reply.outcome(&outcome);
        Ok(reply.take())
    }
}

/// perf's table is in the order of first readings, which would otherwise be left to chance.
fn announce(threads: &[TaskId], plan: &Plan, reply: &mut Reply) {
    for &task in threads {
        for (id, series) in (0..).map(SeriesId).zip(&plan.series) {
            if !series.unsupported {
                reply.counter(&Counter::new(id, Owner::Task(task), 0));
            }
        }
    }
}

/// Traces each process of these threads, or else gives them counters that new threads inherit.
fn begin_counting(
    threads: &[TaskId],
    tracer: &mut Tracer,
    context: &mut Context<'_>,
) -> io::Result<()> {
    // A thread whose start a family has seen is counted there.
    context.families.drain(context.plan, &mut context.reply)?;
    let mut untraced = Vec::new();
    for of_process in threads.chunk_by(|one, other| one.pid == other.pid) {
        let pid = of_process[0].pid;
        let may_trace = !context.run.no_ptrace && !context.families.has_process(pid);
        if !may_trace || !tracer.seize(pid, context)? {
            untraced.extend(of_process.iter().filter(|it| !context.families.has_thread(it.tid)));
        }
    }
    if untraced.is_empty() {
        return Ok(());
    }
    let begin = match (context.is_counting, context.run.is_attached()) {
        (false, _) => Begin::WhenEnabled,
        (true, false) => Begin::AtExec,
        (true, true) => Begin::Now,
    };
    match context.families.add(context.plan, &untraced, begin) {
        Err(cause) if has_ended(&cause) && context.run.is_attached() => Ok(()),
        added => added,
    }
}

/// Explains why an event that works on ourselves could not be opened on the target.
fn explain_refusal(cause: io::Error, run: &Run, pid: i32) -> Error {
    Error::Unavailable(match cause.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) if run.is_attached() => return access::refusal(pid),
        Some(libc::EINVAL) if run.no_inherit => "--no-inherit needs Linux 5.13".into(),
        Some(libc::EMFILE) => "too many threads, CPUs and events: raise `ulimit -Hn`".into(),
        Some(libc::ESRCH) => "the process has ended".into(),
        _ => return Error::during("set up perf events")(cause),
    })
}

/// The helper's end of the socket. It never blocks while threads are traced, since the tool may be
/// stopped in the middle of a reply.
struct Connection {
    socket: UnixStream,
    unsent: Vec<u8>,
}

impl Connection {
    /// Sleeps until a tracee needs attention, the time is up or there is a request.
    fn wait(&mut self, mut child_signals: &File, timeout: Option<Duration>) -> Option<Request> {
        let wanted = if self.unsent.is_empty() { PollFlags::IN } else { PollFlags::OUT };
        let mut fds =
            [PollFd::new(&self.socket, wanted), PollFd::new(child_signals, PollFlags::IN)];
        let _ = poll(&mut fds, timeout.and_then(|time| Timespec::try_from(time).ok()).as_ref());
        let [has_socket_event, has_child_signal] = fds.map(|fd| !fd.revents().is_empty());
        if has_child_signal {
            let _ = child_signals.read(&mut [0; size_of::<libc::signalfd_siginfo>()]);
        }
        if !has_socket_event {
            return None;
        }
        if !self.unsent.is_empty() {
            self.write_some();
            return None;
        }
        let mut request = [0; 2];
        Some(match self.socket.read_exact(&mut request) {
            Ok(()) => Request::decode(request),
            // The tool is gone.
            Err(_) => Request::Finish { status: None },
        })
    }

    fn send(&mut self, reply: Vec<u8>) {
        self.unsent = reply;
        self.write_some();
    }

    fn write_some(&mut self) {
        let written =
            self.socket.set_nonblocking(true).and_then(|()| self.socket.write(&self.unsent));
        match written {
            Ok(length) => _ = self.unsent.drain(..length),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
            Err(_) => self.unsent.clear(),
        }
    }

    /// The socket stays open until the tool has read the reply and closed its end.
    fn close_with(mut self, reply: Vec<u8>) {
        self.unsent.extend(reply);
        let _ = self.socket.set_nonblocking(false);
        let _ = self.socket.write_all(&self.unsent);
        let _ = io::copy(&mut self.socket, &mut io::sink());
    }
}

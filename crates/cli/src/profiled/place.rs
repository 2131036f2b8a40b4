//! Says in words what a thread did, and where.

use std::sync::Arc;

use proftally_capture::ThreadState;
use proftally_profile::{Entry, Frame, Location, Profile, Site, Sites, Stack, Thread};
use proftally_table::{Screen, file_name, printable, shorten};

/// Stands for calls that are not shown.
const GAP: &str = "…";
/// The callers that a file or a pipe is given. A terminal gets those that fit.
const MOST_CALLERS: usize = 6;
/// A name is never cut below this many columns.
const NARROWEST_NAME: usize = 24;
/// The columns that a file or a pipe gives a line. Generic functions have very long names.
const WIDEST_LINE: usize = 240;
/// Where the C library starts a program or a thread.
const STARTS: [&str; 4] = ["start", "start_thread", "clone", "clone3"];
/// Functions of the C library that block in a system call of another name.
const WRAPPERS: [&str; 21] = [
    "do_futex_wait",
    "do_system",
    "fflush",
    "fgets",
    "fread",
    "fwrite",
    "getline",
    "lockf",
    "nanosleep",
    "open",
    "open64",
    "pread",
    "pwrite",
    "recv",
    "select",
    "sem_wait",
    "send",
    "sleep",
    "system",
    "usleep",
    "waitpid",
];

/// Finds the functions that tell a person where a stack is.
pub struct Callers<'a> {
    profile: &'a Profile,
    sites: Sites<'a>,
}

impl<'a> Callers<'a> {
    /// For the stacks of `profile`.
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, sites: Sites::new(profile, None) }
    }

    /// The function that ran or that called for the wait, and its callers up to `main`. Libraries
    /// are left out, but for the ends of the way through them to the wait.
    pub fn of(&mut self, entry: Entry<'a>) -> Vec<String> {
        let stack = entry.stack();
        let mut own = self.own_frames(stack);
        let is_running = matches!(entry.state(), Some(ThreadState::Running));
        if !is_running {
            let syscall = entry.text("syscall").map(|name| &**name);
            let wrappers = own.iter().take_while(|&&(_, frame)| is_wrapper(frame, syscall)).count();
            own.drain(..wrappers);
        }
        let innermost = entry.locations().next().map(|it| (it, it.frames.last()));
        let mut names = Vec::new();
        if let Some(innermost) = innermost
            && (own.is_empty() || is_running && !std::ptr::eq(own[0].0, innermost.0))
        {
            let site = if is_running { Some(innermost) } else { self.sites.find(stack) };
            names.extend(site.map(|site| self.name(site, !is_running)));
        }
        let mut named = Vec::new();
        for (depth, &(location, frame)) in own.iter().enumerate() {
            match frame {
                Some(frame) => named.push((location, frame)),
                None if depth == 0 => names.push(self.name((location, None), !is_running)),
                None => {}
            }
        }
        let in_libraries = named.iter().take_while(|it| self.is_borrowed(it.0, it.1)).count();
        for (depth, &(location, frame)) in named.iter().enumerate() {
            let is_at_an_end = depth == 0 || depth + 1 == in_libraries;
            if !is_at_an_end && in_libraries < named.len() && self.is_borrowed(location, frame) {
                names.push(GAP.to_owned());
                continue;
            }
            let has_line = !is_running && depth == in_libraries;
            names.push(self.name((location, Some(frame)), has_line));
            if &*frame.function == "main" {
                break;
            }
        }
        names.dedup();
        names.pop_if(|name| name == GAP);
        names
    }

    /// The outermost of the program's own functions in a stack, where its thread began.
    pub fn start(&mut self, stack: Stack) -> Option<Arc<str>> {
        let (_, frame) = self.own_frames(stack).pop()?;
        Some(frame?.function.clone())
    }

    /// In a static program, only their names set the C library's functions apart.
    fn own_frames(&mut self, stack: Stack) -> Vec<Site<'a>> {
        let is_start = |frame: &Frame| STARTS.contains(&frame.function.trim_start_matches('_'));
        let mut own = self.sites.all(stack);
        while own.last().is_some_and(|(_, frame)| frame.is_some_and(is_start)) {
            own.pop();
        }
        // An interpreter's library starts every thread in the same way.
        if let Some(last) = own.iter().rposition(|it| !self.sites.is_borrowed_script(it.0, it.1)) {
            own.truncate(last + 1);
        }
        own
    }

    /// `is_exact` adds the line, or the offset of code that has no name.
    fn name(&self, (location, frame): Site<'_>, is_exact: bool) -> String {
        match frame {
            Some(Frame { function, file: Some(file), line: Some(line), .. }) if is_exact => {
                format!("{function} ({}:{line})", file_name(file))
            }
            Some(frame) => frame.function.to_string(),
            None => {
                let image = self.profile.image(location).map_or("", |it| file_name(&it.path));
                match location.file_offset() {
                    Some(offset) if is_exact => format!("{image}+{offset:#x}"),
                    _ if image.is_empty() => "[unknown]".to_owned(),
                    _ => format!("[{}]", image.trim_matches(['[', ']'])),
                }
            }
        }
    }

    /// Whether a function is of a shared library or of a package that the program depends on.
    fn is_borrowed(&self, location: &Location, frame: &Frame) -> bool {
        let image = self.profile.image(location).map_or("", |image| file_name(&image.path));
        let file = frame.file.as_deref().unwrap_or_default();
        image.contains(".so")
            || self.sites.is_borrowed_script(location, Some(frame))
            || ["/registry/src/", "/go/src/", "/pkg/mod/"].iter().any(|part| file.contains(part))
    }
}

/// Whether a function that leads straight to a system call is of a C library that was linked in.
fn is_wrapper(frame: Option<&Frame>, syscall: Option<&str>) -> bool {
    let Some(Frame { function, .. }) = frame else { return false };
    let is_reserved = function.starts_with("__") && !function.starts_with("__pyx_");
    let is_known = WRAPPERS.contains(&&**function) || syscall == Some(function);
    is_reserved || is_known || function.starts_with("_IO_")
}

/// Such as `blocked in fsync on /var/db`.
pub fn activity(entry: Entry<'_>, resource: Option<&str>) -> String {
    let mut text = match entry.state() {
        Some(ThreadState::Runnable) => "runnable, waiting for a CPU",
        Some(state) => state.name(),
        None if entry.text("kind").is_some() => "blocked",
        None => "running",
    }
    .to_owned();
    match entry.text("syscall").map(|name| &**name) {
        Some("page-fault") => text += " in a page-fault",
        Some(syscall) => text += &format!(" in {syscall}"),
        None => {}
    }
    let kind = entry.text("kind").map(|kind| &**kind).filter(|&kind| kind != "futex");
    match (kind, resource) {
        (Some("join"), _) => text += " to join a thread",
        (Some(kind), Some(resource)) => text += &format!(" on {kind} {resource}"),
        (Some(name), None) | (None, Some(name)) => text += &format!(" on {name}"),
        (None, None) => {}
    }
    text
}

/// A thread's name, with its process's where that is another.
pub fn thread_label(thread: &Thread, name: &str, has_other_programs: bool) -> String {
    match thread.process.as_deref() {
        Some(process) if has_other_programs && process != name => format!("{process}/{name}"),
        _ => name.to_owned(),
    }
}

/// A line such as `at write_page (db.c:12) < commit < main`, after `indent` spaces.
pub fn callers_line(callers: &[String], indent: usize, screen: Screen) -> String {
    let room = screen.width.unwrap_or(WIDEST_LINE).saturating_sub(indent + 1);
    let Some((first, rest)) = callers.split_first() else {
        return format!("{:indent$}at a place that is not known", "");
    };
    let mut line = format!("at {}", shorten(&printable(first), room.max(NARROWEST_NAME) - 3));
    for name in rest.iter().take(MOST_CALLERS - 1) {
        let left = room.saturating_sub(line.chars().count() + 3);
        if left < NARROWEST_NAME.min(name.chars().count()) {
            break;
        }
        line += &format!(" < {}", shorten(&printable(name), left));
    }
    format!("{:indent$}{line}", "")
}

//! Where a report goes. A file is replaced whole or not at all, and never if it is an input.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, bail};
#[cfg(feature = "profile")]
use proftally_profile::{Location, Profile};
use proftally_table::Screen;

use crate::draft::{Draft, Readers};
use crate::every::{Numbering, Stream};
use crate::{Options, Session};

const STDOUT: &str = "/dev/stdout";

/// A place to write to, checked before any work is done.
#[derive(Clone, Debug)]
pub struct Output(Place);

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Stdout,
    Stderr,
    /// In a live run the path may still hold `%p`.
    File(PathBuf),
    /// A file for each period of `--every`.
    Numbered(PathBuf, Numbering),
    /// One place for the reports of all periods.
    Stream(Rc<Stream>),
}

impl Session {
    /// Where the report goes: `-o`, else standard output, or standard error beside a command.
    pub fn report_output(&mut self, options: &Options) -> anyhow::Result<Output> {
        match &options.output {
            Some(path) => self.claim(path, options),
            None if options.program().is_some() => Ok(Output(Place::Stderr)),
            None => self.claim(Path::new(STDOUT), options),
        }
    }

    /// Where a file beside the report goes. Under `--every` there must be one for each period.
    pub fn output(&mut self, path: &Path, options: &Options) -> anyhow::Result<Output> {
        let output = self.claim(path, options)?;
        output.check_keeps_periods(options)?;
        Ok(output)
    }

    /// Checks that `path` can be written, and is neither an input nor another output.
    fn claim(&mut self, path: &Path, options: &Options) -> anyhow::Result<Output> {
        self.set_live(options.is_live());
        if path.as_os_str() == "-" || path == Path::new(STDOUT) {
            if self.takes_stdout() {
                bail!("only one output can go to standard output; give the report a file with -o");
            }
            self.outputs.push(STDOUT.into());
            return Ok(Output(Place::Stdout));
        }
        let path = match options.program_name() {
            Some(name) => substitute(path, "%e", name.as_bytes()),
            None => path.to_owned(),
        };
        if is_stream(&path) {
            return Ok(Output(Place::File(path)));
        }
        let lists = [&options.captures, &options.baselines, &self.protected, &self.outputs];
        let words = options.words().filter(|word| word.exists());
        check_replaceable(&path, lists.into_iter().flatten().map(PathBuf::as_path).chain(words))?;
        let output = Output(match self.numbering(&path, options)? {
            Some(numbering) => Place::Numbered(path.clone(), numbering),
            None => Place::File(path.clone()),
        });
        output.draft_for(Readers::AsUsual)?;
        self.outputs.push(path);
        Ok(output)
    }

    pub(crate) fn takes_stdout(&self) -> bool {
        self.outputs.iter().any(|it| it == Path::new(STDOUT))
    }

    /// Refuses an output that has turned out to be an input.
    pub(crate) fn check_outputs(&self) -> anyhow::Result<()> {
        let inputs = || self.protected.iter().map(PathBuf::as_path);
        let mut files = self.outputs.iter().filter(|it| *it != Path::new(STDOUT));
        files.try_for_each(|output| check_unused(output, inputs()))
    }
}

impl Output {
    pub(crate) fn of_stream(stream: Rc<Stream>) -> Self {
        Self(Place::Stream(stream))
    }

    pub(crate) fn place(&self) -> &Place {
        &self.0
    }

    /// The file, unless it is a standard stream.
    pub fn path(&self) -> Option<&Path> {
        if let Place::File(path) | Place::Numbered(path, _) = &self.0 { Some(path) } else { None }
    }

    /// Whether a person sees what is written.
    pub fn is_terminal(&self) -> bool {
        self.screen().width.is_some()
    }

    /// Writes everything or nothing. `pid` is the recorded process, for `%p`.
    pub fn write(
        &self,
        pid: Option<u32>,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        self.write_for(Readers::AsUsual, pid, content)
    }

    /// Writes a new recording in a form that has its addresses. If some are the kernel's, only the
    /// file's owner may read it.
    #[cfg(feature = "profile")]
    pub fn write_recording(
        &self,
        pid: Option<u32>,
        profile: &Profile,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        // The kernel's frames are a stack's innermost.
        let mut leaves = profile.entries().filter_map(|entry| entry.locations().next());
        let readers =
            if leaves.any(Location::is_kernel) { Readers::Owner } else { Readers::AsUsual };
        self.write_for(readers, pid, content)
    }

    fn write_for(
        &self,
        readers: Readers,
        pid: Option<u32>,
        content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let buffered = |stream: &mut dyn Write| {
            let mut stream = BufWriter::with_capacity(1 << 16, stream);
            unless_closed(content(&mut stream).and_then(|()| stream.flush()))
        };
        match &self.0 {
            Place::Stdout => buffered(&mut io::stdout().lock()).context("cannot write the report"),
            Place::Stderr => buffered(&mut io::stderr().lock()).context("cannot write the report"),
            Place::File(path) if is_stream(path) => {
                let stream = File::options().append(true).open(path);
                stream.and_then(|mut it| buffered(&mut it)).with_context(|| cannot_write(path))
            }
            Place::Stream(stream) => {
                let mut report = Vec::new();
                buffered(&mut report).context("cannot write the report")?;
                stream.add(pid, report)
            }
            Place::File(_) | Place::Numbered(..) => {
                let draft = self.draft_for(readers)?;
                let written = draft.file().and_then(|mut file| buffered(&mut file));
                draft.commit(written, pid)
            }
        }
    }

    /// Starts a perf.data file, which takes the output's place when it is committed. Only its owner
    /// may read it, as with perf, since it holds the addresses of the kernel and of programs.
    pub(crate) fn draft(&self) -> anyhow::Result<Draft> {
        self.draft_for(Readers::Owner)
    }

    fn draft_for(&self, readers: Readers) -> anyhow::Result<Draft> {
        match &self.0 {
            Place::File(path) if !is_stream(path) => Draft::new(path, readers),
            Place::Numbered(pattern, numbering) => Draft::numbered(pattern, numbering, readers),
            _ => bail!("a perf.data recording can be saved only to a regular file"),
        }
    }

    pub fn screen(&self) -> Screen {
        match &self.0 {
            Place::Stdout => screen(io::stdout().as_fd()),
            Place::Stderr => screen(io::stderr().as_fd()),
            Place::Stream(stream) => stream.screen(),
            Place::File(_) | Place::Numbered(..) => Screen::default(),
        }
    }
}

/// A reader that has gone away is no error: `tool | head` ends quietly.
pub(crate) fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// The file behind any symbolic link, which is what the user means to replace.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

/// A device, a FIFO or an open descriptor, which is written in place.
pub(crate) fn is_stream(path: &Path) -> bool {
    ["/dev/stderr", "/dev/fd"].iter().any(|it| path.starts_with(it))
        || fs::metadata(path).is_ok_and(|it| !it.is_file() && !it.is_dir())
}

/// Refuses to replace a program, or one of the files that are `used`.
pub(crate) fn check_replaceable<'a>(
    output: &Path,
    used: impl Iterator<Item = &'a Path>,
) -> anyhow::Result<()> {
    check_unused(output, used)?;
    // Which binaries a capture names is known only once it is read.
    if is_program(output) {
        bail!("{}: that is a program or a library, so it is not replaced", output.display());
    }
    Ok(())
}

fn check_unused<'a>(output: &Path, mut used: impl Iterator<Item = &'a Path>) -> anyhow::Result<()> {
    if used.any(|input| is_same_file(input, output)) {
        bail!("{}: this run also uses that file, so it is not replaced", output.display());
    }
    Ok(())
}

fn is_program(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && &magic == b"\x7fELF"
}

fn is_same_file(input: &Path, output: &Path) -> bool {
    let input = if input.as_os_str() == "-" { Path::new("/dev/stdin") } else { input };
    let identity = |path: &Path| fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    if output.exists() {
        identity(output) == identity(input)
    } else {
        resolved(input) == resolved(output)
    }
}

pub(crate) fn substitute(path: &Path, placeholder: &str, value: &[u8]) -> PathBuf {
    let placeholder = regex::bytes::Regex::new(placeholder).expect("a literal pattern");
    let bytes = placeholder.replace_all(path.as_os_str().as_bytes(), regex::bytes::NoExpand(value));
    OsString::from_vec(bytes.into_owned()).into()
}

pub(crate) fn cannot_write(path: &Path) -> String {
    format!("{}: cannot write", path.display())
}

fn screen(stream: BorrowedFd<'_>) -> Screen {
    let mut screen = Screen::default();
    if stream.is_terminal() {
        let size = rustix::termios::tcgetwinsize(stream);
        let (columns, lines) = size.map_or((0, 0), |size| (size.ws_col, size.ws_row));
        screen.height = Some(if lines == 0 { 24 } else { lines.into() });
        screen.width = Some(if columns == 0 { 80 } else { columns.into() });
        screen.colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|name| name != "dumb");
    }
    screen
}

//! A `--save` file in perf.data, which is written while the command runs.

use std::cell::RefCell;
use std::io;

use proftally_record::{PerfFile, Recording};

use crate::Output;
use crate::draft::Draft;

/// One perf.data file, or under `--every` one after another.
pub struct PerfSave<'a> {
    pub(crate) output: &'a Output,
    /// There is none between the end of one file and the start of the next.
    draft: RefCell<Option<anyhow::Result<Draft>>>,
    /// Takes the events.
    pub sink: RefCell<PerfFile>,
}

impl<'a> PerfSave<'a> {
    /// Starts the first file.
    pub fn start(output: &'a Output, has_periods: bool) -> anyhow::Result<Self> {
        let draft = output.draft()?;
        let file = draft.file()?;
        let sink = if has_periods { PerfFile::with_periods(file) } else { PerfFile::new(file) };
        Ok(Self { output, draft: RefCell::new(Some(Ok(draft))), sink: RefCell::new(sink) })
    }

    /// Completes the file, and puts it in its place.
    pub fn finish(&self, recording: &Recording) -> anyhow::Result<()> {
        let written = self.sink.borrow_mut().finish(recording);
        let draft = self.draft.take().expect("each file is finished once");
        draft?.commit(written, Some(recording.pid))
    }

    /// Starts the file of the period after the one that was finished.
    pub fn start_next(&self, finished: &Recording) {
        let draft = self.output.draft();
        let file = draft.as_ref().map_or(Err(io::ErrorKind::NotFound.into()), Draft::file);
        self.sink.borrow_mut().continue_in(file, &finished.outcome);
        self.draft.replace(Some(draft));
    }
}

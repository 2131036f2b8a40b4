//! Reads the runs of a comparison: those in a capture or in a folder.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;

use anyhow::{Context, bail};
use proftally_capture::{self as capture, CommandCost};

use crate::{Loader, Session};

/// One run's data, and what its command cost.
pub(crate) type SavedRun<Data> = (Data, Option<CommandCost>);

impl Session {
    /// The run in a capture, or one for each capture in a folder.
    pub(crate) fn read_runs<L: Loader>(
        &mut self,
        path: &Path,
        loader: &L,
    ) -> anyhow::Result<Vec<SavedRun<L::Data>>> {
        let read = |file: PathBuf, session: &mut Self| -> anyhow::Result<SavedRun<L::Data>> {
            Ok((loader.read(slice::from_ref(&file), session)?, session.cost))
        };
        if !holds_runs(path) {
            return Ok(vec![read(path.to_owned(), self)?]);
        }
        let mut runs = Vec::new();
        for file in visible_files(path).with_context(|| path.display().to_string())? {
            if holds_runs(&file) {
                self.warn(format!("{} is a folder, and is left out", file.display()));
                continue;
            }
            match read(file.clone(), self) {
                Ok(run) => {
                    self.protect(&file);
                    runs.push(run);
                }
                Err(error) if is_no_capture(&error) => {
                    self.warn(format!("{} is no capture, and is left out", file.display()));
                }
                Err(error) => return Err(error),
            }
        }
        if runs.is_empty() {
            let path = path.display();
            bail!(
                "{path}: the folder has no capture; `--repeat 10 --save {path}/%p.pb.gz` fills it"
            );
        }
        self.check_outputs()?;
        Ok(runs)
    }
}

/// `perf record --threads` writes a folder that is one capture.
pub(crate) fn holds_runs(path: &Path) -> bool {
    path.is_dir() && !path.join("data").is_file()
}

fn visible_files(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_bytes().starts_with(b".") {
            files.push(entry.path());
        }
    }
    files.sort();
    Ok(files)
}

fn is_no_capture(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(capture::Error::UnknownFormat))
}

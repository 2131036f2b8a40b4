//! Gives each period's file its name, by `%n` and `%t`.

use std::cell::Cell;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;

use super::Period;
use crate::output::{cannot_write, check_replaceable, substitute};
use crate::{Options, Session, usage};

/// What the files of one output need for their names.
#[derive(Clone, Debug)]
pub(crate) struct Numbering {
    period: Rc<Cell<Option<Period>>>,
    /// Files that no period may replace.
    inputs: Rc<[PathBuf]>,
}

pub(crate) fn has_placeholder(path: &Path) -> bool {
    contains(path, b"%n") || contains(path, b"%t")
}

fn contains(path: &Path, placeholder: &[u8; 2]) -> bool {
    path.as_os_str().as_bytes().windows(2).any(|pair| pair == placeholder)
}

impl Session {
    /// How the files at `pattern` are named, if there is to be one for each period.
    pub(crate) fn numbering(
        &mut self,
        pattern: &Path,
        options: &Options,
    ) -> anyhow::Result<Option<Numbering>> {
        let Some(length) = options.every.filter(|_| has_placeholder(pattern)) else {
            return Ok(None);
        };
        if length < Duration::from_secs(1) && !contains(pattern, b"%n") {
            let path = pattern.display();
            return Err(usage(format!("{path}: %t has only seconds, so shorter periods need %n")));
        }
        let first = substitute(pattern, "%n", b"1");
        if first.exists() {
            self.warn(format!(
                "{} exists, and the files of an earlier run are replaced one by one; \
                 %t in the path keeps runs apart",
                first.display()
            ));
        }
        let words = options.words().filter(|word| word.exists()).map(Path::to_owned);
        let inputs = words.chain(self.protected.iter().cloned()).collect();
        Ok(Some(Numbering { period: Rc::clone(&self.periods.current), inputs }))
    }
}

impl Numbering {
    /// A path in the last directory of `pattern` that all periods share.
    pub(crate) fn shared_part(pattern: &Path) -> &Path {
        pattern.ancestors().take_while(|it| has_placeholder(it)).last().unwrap_or(pattern)
    }

    /// The current period's path. Its directory is made if that depends on the period.
    pub(crate) fn prepare(&self, pattern: &Path) -> anyhow::Result<PathBuf> {
        let period = self.period.get().expect("a period has ended before it is written");
        let path = substitute(pattern, "%n", period.number.to_string().as_bytes());
        let path = substitute(&path, "%t", period.stamp().as_bytes());
        check_replaceable(&path, self.inputs.iter().map(PathBuf::as_path))?;
        if pattern.parent().is_some_and(has_placeholder)
            && let Some(directory) = path.parent()
        {
            fs::create_dir_all(directory).with_context(|| cannot_write(&path))?;
        }
        Ok(path)
    }
}

//! Fetches files by build id from debuginfod servers, into the cache that GDB and perf share.

mod http;

use std::env;
use std::fmt;
use std::fs::{self, DirBuilder};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use foldhash::HashSet;

use self::http::{Failure, Http};
use crate::Warning;
use crate::build_id::{hex, same_build};
use crate::elf::ElfFile;

/// As in elfutils' client.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;

/// The servers in `DEBUGINFOD_URLS`, which are asked in turn.
pub struct Debuginfod {
    servers: Vec<String>,
    /// It is set up for the first request, since it reads the system's certificates.
    http: OnceLock<Http>,
    on_download: fn(&str),
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The paths that no server has.
    absent: HashSet<String>,
    /// The servers that did not answer. They are not waited for again.
    unreachable: HashSet<String>,
    warnings: Vec<Warning>,
}

impl Debuginfod {
    /// `on_download` gets the address of each file as its download starts.
    pub fn from_environment(on_download: fn(&str)) -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        // Words such as `ima:ignore` are settings of elfutils' client.
        let urls = urls.split_whitespace().filter(|word| !word.starts_with("ima:"));
        let servers: Vec<String> = urls.map(base_url).collect();
        let mut state = State::default();
        if servers.is_empty() {
            let cause = "DEBUGINFOD_URLS names no server".to_owned();
            state.warnings.push(Warning::NotFetched { what: "debug files".to_owned(), cause });
        }
        Self { servers, http: OnceLock::new(), on_download, state: Mutex::new(state) }
    }

    /// The `executable` or the `debuginfo` with this build id, once it lies in `cache`.
    pub(crate) fn fetch(&self, cache: &Path, build_id: &[u8], kind: &str) -> Option<ElfFile> {
        let path = format!("/buildid/{}/{kind}", hex(build_id));
        if self.state().absent.contains(&path) {
            return None;
        }
        let destination = cache.join(hex(build_id)).join(kind);
        for server in &self.servers {
            if self.state().unreachable.contains(server) {
                continue;
            }
            let url = format!("{server}{path}");
            let (what, cause) = match self.download(&url, build_id, &destination) {
                Ok(file) => return Some(file),
                Err(Failure::NotFound) => continue,
                Err(Failure::Unusable(cause)) => (without_password(&url), cause),
                Err(Failure::Unreachable(cause)) => {
                    self.state().unreachable.insert(server.clone());
                    (format!("debug files from {}", without_password(server)), cause)
                }
            };
            self.state().warnings.push(Warning::NotFetched { what, cause });
        }
        self.state().absent.insert(path);
        None
    }

    /// What went wrong since the last call, in an order that does not depend on threads.
    pub(crate) fn take_warnings(&self) -> Vec<Warning> {
        let mut warnings = std::mem::take(&mut self.state().warnings);
        warnings.sort_by_cached_key(ToString::to_string);
        warnings
    }

    fn download(&self, url: &str, build_id: &[u8], destination: &Path) -> Result<ElfFile, Failure> {
        let http = self.http.get_or_init(|| {
            let silence = limit("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS);
            let total = limit("DEBUGINFOD_MAXTIME", 0);
            Http::new(silence.map(Duration::from_secs), total.map(Duration::from_secs))
        });
        let body = http.get(url, limit("DEBUGINFOD_MAXSIZE", 0))?;
        (self.on_download)(&without_password(url));
        let stored = store(body, build_id, destination);
        if let (Err(_), Some(directory)) = (&stored, destination.parent()) {
            // It stays if it holds another file of this build.
            let _ = fs::remove_dir(directory);
        }
        stored
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The addresses may hold passwords.
impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Debuginfod").finish_non_exhaustive()
    }
}

/// Only a whole file of the right build gets its name in the cache, which others trust.
fn store(mut body: impl Read, build_id: &[u8], destination: &Path) -> Result<ElfFile, Failure> {
    let directory = destination.parent().unwrap_or(destination);
    let cannot_write = |error: io::Error| {
        Failure::Unusable(format!("cannot write to {}: {error}", directory.display()))
    };
    DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(cannot_write)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory).map_err(cannot_write)?;
    io::copy(&mut body, draft.as_file_mut()).map_err(Failure::of_transfer)?;
    let open = |path: &Path| {
        ElfFile::open(path).map_err(|_| Failure::Unusable("it is no sound ELF file".to_owned()))
    };
    if !same_build(build_id, &open(draft.path())?.build_id) {
        return Err(Failure::Unusable("the server's file has another build id".to_owned()));
    }
    draft.persist(destination).map_err(|error| cannot_write(error.error))?;
    open(destination)
}

/// A limit from the environment, where 0 or less stands for none.
fn limit(variable: &str, default: u64) -> Option<u64> {
    let given = env::var(variable).ok().and_then(|text| text.trim().parse::<i64>().ok());
    let limit = given.map_or(default, |number| number.max(0).unsigned_abs());
    (limit > 0).then_some(limit)
}

/// elfutils' client also takes a server without a scheme, or with `/buildid` at its end.
fn base_url(url: &str) -> String {
    let url = url.trim_end_matches('/');
    let url = url.strip_suffix("/buildid").unwrap_or(url);
    if url.contains("://") { url.to_owned() } else { format!("http://{url}") }
}

fn without_password(url: &str) -> String {
    match url.split_once("://").zip(url.rsplit_once('@')) {
        Some(((scheme, _), (_, host_and_path))) => format!("{scheme}://{host_and_path}"),
        None => url.to_owned(),
    }
}

//! What `--jit` does before and after a recording.

use proftally_record::{JitFiles, Run};

use super::Plan;
use super::save::Save;
use crate::Session;

/// Passes the flag on to the recorder. The result must outlive the naming.
pub(super) fn prepare(plan: &Plan<'_>, run: &mut Run, session: &mut Session) -> Option<JitFiles> {
    let is_given = plan.stack_options.jit;
    if is_given && run.is_attached() {
        session.warn("--jit sets a runtime up as it starts, which is too late under --attach");
    }
    run.jit = is_given && !run.is_attached();
    run.jit.then(|| JitFiles::new(run))
}

/// Removes the runtimes' files, and tells of those that stay.
pub(super) fn finish(files: Option<&JitFiles>, save: &Save<'_>, session: &mut Session) {
    const MOST_LISTED: usize = 4;
    for warning in files.iter().flat_map(|files| files.warnings()) {
        session.warn(warning);
    }
    let is_perf_data = matches!(save, Save::PerfData(_));
    let left = files.map(|files| files.remove(session.pid(), is_perf_data)).unwrap_or_default();
    if left.is_empty() {
        return;
    }
    let mut list: Vec<_> =
        left.iter().take(MOST_LISTED).map(|it| it.display().to_string()).collect();
    if left.len() > MOST_LISTED {
        list.push(format!("{} more", left.len() - MOST_LISTED));
    }
    let why = if is_perf_data {
        "the saved perf.data has no names without them; a .pb.gz would"
    } else {
        "they are still in use, or their process ended too soon to tell who asked for them"
    };
    session.say(format_args!("--jit leaves {}: {why}", list.join(", ")));
}

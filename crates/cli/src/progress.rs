//! Shows on a terminal that long work is still going on.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// Does `work`, with a spinner on standard error once it has taken a second.
pub(crate) fn while_showing<T>(message: &str, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (working, done) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Where no thread can start, the work goes on without a spinner.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}");
            let spinner = ProgressBar::new_spinner().with_style(style.expect("a valid template"));
            let mut wait = PATIENCE;
            while done.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
                spinner.set_message(proftally_table::printable(message).into_owned());
                spinner.tick();
                wait = TICK;
            }
            spinner.finish_and_clear();
        });
        let _ends_the_spinner = working;
        work()
    })
}

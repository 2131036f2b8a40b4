//! The command line that the proftally tools share.
//!
//! A tool passes its arguments to [`main`], has its [`Session`] load captures or record a command
//! through a [`Loader`], and publishes the result through a [`Reporter`].
//!
//! It is internal to the proftally tools, and its interface changes with them.

#![doc(hidden)]

#[cfg(feature = "profile")]
mod advice;
mod baselines;
mod budget;
mod compare;
mod draft;
mod entry;
mod every;
mod filter;
#[allow(unsafe_code)]
mod limits;
mod load;
mod markdown;
mod options;
mod output;
mod page;
mod perf_save;
mod preference;
#[cfg(feature = "profile")]
pub mod profiled;
mod progress;
mod publish;
mod ranking;
mod report;
mod rewind;
mod session;
#[allow(unsafe_code)]
mod signals;
mod suite;
pub mod time;

pub use budget::Budget;
pub use entry::{main, usage};
pub use every::{Every, Form};
pub use filter::{Filter, Task, event_matches, unrestricted};
pub use load::{Loader, Runs};
pub use options::{Format, Options, TableOptions};
pub use output::Output;
pub use perf_save::PerfSave;
pub use preference::format_from_environment;
pub use publish::Reporter;
pub use report::{Report, Sampling, Section, View};
pub use session::Session;
pub use suite::Suite;

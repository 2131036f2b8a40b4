//! Reads a profiler's capture or records a command, and gives named stacks, groups and tables.
//!
//! A [`Profiler`] says what is wanted, and makes a [`Profile`]. That has a [`Series`] for each
//! thing that was measured. Go through a series' [entries](Entry), which have threads and named
//! stacks, or group them by some [`Key`]s. A [`Table`] prints the result.
//!
//! ```no_run
//! use proftally::{Column, Format, Key, Kind, Profiler, Table};
//!
//! let profile = Profiler::new(Kind::Samples).read(["perf.data"])?;
//! for warning in profile.warnings() {
//!     eprintln!("warning: {warning}");
//! }
//! for series in profile.series() {
//!     let mut table = Table::new([Column::number("hits"), Column::function("function")]);
//!     for group in series.group_by(&[Key::Function]).take(10) {
//!         table.push([group.series().count().into(), group.key()[0].clone()]);
//!     }
//!     table.write(Format::Text, std::io::stdout())?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The example `recursion` is a whole tool. No call installs a signal handler, prints anything or
//! uses the network.

mod entry;
mod error;
mod group;
mod profile;
mod profiler;
mod series;
mod table;

pub use entry::{Entry, Frame, State, Thread};
pub use error::Error;
pub use group::{Group, Key};
pub use profile::Profile;
pub use profiler::{Kind, Profiler};
pub use series::{Series, Unit};
pub use table::{Column, Format, Table, Value};

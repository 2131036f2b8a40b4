//! Recording through `perf_event_open`.

mod access;
mod counting;
#[allow(unsafe_code)]
mod descriptor;
mod duplicates;
mod escapes;
mod exits;
mod ignored_signals;
mod introduction;
#[allow(unsafe_code)]
mod last_losses;
mod lookout;
mod pump;
mod record;
#[allow(unsafe_code)]
mod ring;
mod sampler;
mod sampling;
mod session;
#[cfg_attr(not(feature = "preload"), path = "stops/absent.rs")]
mod stops;
mod system;
#[allow(unsafe_code)]
mod vdso;
mod watching;

pub(crate) use counting::{Counting, count};
pub(crate) use sampling::sample;
pub(crate) use watching::watch;

/// What [`proftally_capture::Outcome::format`] says of a live run.
const FORMAT: &str = "perf events";

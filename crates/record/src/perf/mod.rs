//! Recording through `perf_event_open`.

mod access;
mod counting;
#[allow(unsafe_code)]
mod descriptor;
mod duplicates;
mod escapes;
mod exits;
#[allow(unsafe_code)]
mod last_losses;
mod pump;
mod record;
#[allow(unsafe_code)]
mod ring;
mod sampler;
mod sampling;
mod session;
mod system;
#[allow(unsafe_code)]
mod vdso;

pub(crate) use counting::count;
pub(crate) use sampling::sample;

/// What [`proftally_capture::Outcome::format`] says of a live run.
const FORMAT: &str = "perf events";

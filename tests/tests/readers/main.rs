//! The readers: on the real producers' files through the tools, and on files from small writers for
//! the layouts that this machine cannot record.

mod bytes;
mod collect;
mod every_format;
mod expansion;
mod other_tools;
mod perf_counters;
mod perf_damage;
mod perf_futex;
mod perf_large;
mod perf_layouts;
mod perf_newer;
mod perf_public;
mod perf_recorded;
mod perf_sink;
mod perf_wall;
mod perf_writer;
mod pprof_agents;
mod pprof_writer;
mod reported;
mod shrink_guard;
mod syscap_layouts;
mod syscap_recorded;
mod text_profiles;
mod transport;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

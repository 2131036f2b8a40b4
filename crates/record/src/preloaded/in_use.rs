//! Tells the sink of the programs' files while they run, since a reading may come too late to open
//! them.

use foldhash::HashMap;
use proftally_capture::{Map, Sink, Symbols};
use proftally_preload::layout::Module;

use super::programs::Program;
use super::replay::maps_of;
use crate::outside::ticks::cpu_time;
use crate::target::now;

/// The pause after a look is so many times its CPU time. By the wall clock, one look that was
/// preempted would blind us for seconds.
const PAUSE_FACTOR: u64 = 100;

#[derive(Default)]
pub(super) struct FilesInUse {
    /// How many modules of each program the sink has heard of, by the program's number.
    told: HashMap<u64, usize>,
    next_look: u64,
}

impl FilesInUse {
    pub(super) fn is_due(&self) -> bool {
        now() >= self.next_look
    }

    /// `cpu_before` is the [`cpu_time`] from before the search for `programs`.
    pub(super) fn tell(&mut self, programs: &[Program<'_>], cpu_before: u64, sink: &mut dyn Sink) {
        let mut told = HashMap::default();
        for program in programs {
            let outer_pid = program.outer_pid();
            let mut send = |map| sink.symbols(&Symbols::InUse { map, outer_pid });
            let mut count = self.told.get(&program.number).copied().unwrap_or_else(|| {
                send(Map::new(Some(program.process.pid), 0..1, 0, b"//anon"));
                0
            });
            for module in program.entries_after::<Module>(count) {
                maps_of(program, module).take(1).for_each(&mut send);
                count += 1;
            }
            told.insert(program.number, count);
        }
        self.told = told;
        self.next_look = now() + (cpu_time() - cpu_before) * PAUSE_FACTOR;
    }
}

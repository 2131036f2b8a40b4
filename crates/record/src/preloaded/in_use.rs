//! Tells the sink of the programs' files while they run, since a reading may come too late to open
//! them.

use std::time::Instant;

use foldhash::HashMap;
use proftally_capture::{Map, Sink, Symbols};
use proftally_preload::layout::Module;

use super::programs::Program;
use super::replay::maps_of;

/// The pause after a look is so many times as long as the look.
const PAUSE_FACTOR: u32 = 100;

#[derive(Default)]
pub(super) struct FilesInUse {
    /// How many modules of each program the sink has heard of, by the program's number.
    told: HashMap<u64, usize>,
    next_look: Option<Instant>,
}

impl FilesInUse {
    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.next_look.is_none_or(|due| now >= due)
    }

    /// `began` is when the search for `programs` did.
    pub(super) fn tell(&mut self, programs: &[Program<'_>], began: Instant, sink: &mut dyn Sink) {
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
        self.next_look = Some(began + began.elapsed() * PAUSE_FACTOR);
    }
}

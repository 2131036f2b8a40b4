//! The span of time that a recording covers.

#[derive(Default)]
pub(super) struct Clock {
    pub(super) start: Option<u64>,
    pub(super) end: u64,
    /// Once a time has been sent, the start stays where it is.
    pub(super) is_started: bool,
    /// What turns a time into nanoseconds since 1970.
    pub(super) wall_offset: Option<i128>,
    /// `perf stat` tells the elapsed time, but times no record.
    pub(super) stat_elapsed: Option<u64>,
}

impl Clock {
    /// perf gives its summaries of off-CPU time a time beyond any clock's, to sort them last.
    #[inline]
    pub(super) fn note(&mut self, time: u64) {
        if time < 1 << 63 {
            self.end = self.end.max(time);
            if !self.is_started {
                self.start = Some(self.start.map_or(time, |start| start.min(time)));
            }
        }
    }

    #[inline]
    pub(super) fn since_start(&mut self, time: u64) -> u64 {
        self.is_started |= self.start.is_some();
        time.min(self.end).saturating_sub(self.start.unwrap_or(0))
    }
}

//! What the sink asks of a read that is under way: a checkpoint, or an end.

use super::session::Session;

/// The sink is asked again after so many records.
const RECORDS_BETWEEN_QUESTIONS: u32 = 64;

/// The sink's last answers.
#[derive(Default)]
pub(super) struct Requests {
    records_left: u32,
    next_checkpoint: u64,
    pub(super) is_done: bool,
}

impl Session<'_> {
    /// Gives a checkpoint if one is due before a record of this time, and tells whether the sink
    /// still wants that record.
    #[inline]
    pub(super) fn sink_wants(&mut self, time: Option<u64>) -> bool {
        let time = time.unwrap_or(0);
        if self.requests.records_left == 0 || time >= self.requests.next_checkpoint {
            self.serve_requests(time);
        }
        self.requests.records_left -= 1;
        !self.requests.is_done
    }

    #[cold]
    fn serve_requests(&mut self, time: u64) {
        self.ask_sink();
        if !self.requests.is_done && time > 0 && time >= self.requests.next_checkpoint {
            self.announce_multiplexing();
            self.settle_wall(time);
            self.sink.checkpoint(time);
            self.ask_sink();
        }
    }

    pub(super) fn ask_sink(&mut self) {
        self.requests = Requests {
            records_left: RECORDS_BETWEEN_QUESTIONS,
            next_checkpoint: self.sink.next_checkpoint().unwrap_or(u64::MAX),
            is_done: self.requests.is_done || self.sink.is_done(),
        };
    }
}

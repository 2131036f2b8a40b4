//! Runs the middle one of a reader's three steps on a second thread.
//!
//! The first step has the input and the last has the sink, and neither can leave its thread.

use std::sync::mpsc;
use std::thread;

use crate::Error;

/// Enough that neither thread waits when the other is held up briefly.
const BATCHES_AHEAD: usize = 4;

/// Passes batches through `fill`, `work` and `deliver`, each of which sees them in the same order.
///
/// `fill` gets a new or a used batch. It and `deliver` return whether to go on. What `fill` has put
/// into a batch before an error is delivered too.
pub(crate) fn overlap<Batch: Default + Send>(
    mut fill: impl FnMut(&mut Batch) -> Result<bool, Error>,
    mut work: impl FnMut(&mut Batch) + Send,
    mut deliver: impl FnMut(&Batch) -> bool,
) -> Result<(), Error> {
    let mut batch = Batch::default();
    let mut may_start_thread = true;
    loop {
        let filled = fill(&mut batch);
        work(&mut batch);
        if !deliver(&batch) || !filled? {
            return Ok(());
        }
        // A file of one batch is not worth a thread.
        if may_start_thread
            && thread::available_parallelism().is_ok_and(|processors| processors.get() > 1)
            && let Some(result) = with_thread(&mut fill, &mut work, &mut deliver)
        {
            return result;
        }
        may_start_thread = false;
    }
}

/// Returns `None`, with nothing done, if no thread can start.
fn with_thread<Batch: Default + Send>(
    mut fill: impl FnMut(&mut Batch) -> Result<bool, Error>,
    mut work: impl FnMut(&mut Batch) + Send,
    mut deliver: impl FnMut(&Batch) -> bool,
) -> Option<Result<(), Error>> {
    thread::scope(|scope| {
        let (to_worker, filled_batches) = mpsc::channel();
        let (to_reader, worked_batches) = mpsc::channel();
        let worker = move || {
            for mut batch in filled_batches {
                work(&mut batch);
                // Nobody listens if the reader has stopped early.
                to_reader.send(batch).ok();
            }
        };
        thread::Builder::new().name("read".into()).spawn_scoped(scope, worker).ok()?;
        let mut spare: Vec<Batch> = (0..BATCHES_AHEAD).map(|_| Batch::default()).collect();
        let mut filled = Ok(true);
        loop {
            while matches!(filled, Ok(true))
                && let Some(mut batch) = spare.pop()
            {
                filled = fill(&mut batch);
                to_worker.send(batch).ok()?;
            }
            if spare.len() == BATCHES_AHEAD {
                return Some(filled.map(drop));
            }
            // The channels close only if the worker panics, which the scope passes on.
            let batch = worked_batches.recv().ok()?;
            if !deliver(&batch) {
                return Some(Ok(()));
            }
            spare.push(batch);
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Squares the numbers from 1 to `last`, where `fill` fails, and delivers at most `wanted`.
    fn squares(last: u64, wanted: usize) -> (Vec<u64>, Result<(), Error>) {
        let (mut next, mut delivered) = (0, Vec::new());
        let fill = |batch: &mut u64| {
            next += 1;
            *batch = next;
            if next < last { Ok(true) } else { Err(Error::Empty) }
        };
        let deliver = |batch: &u64| {
            delivered.push(*batch);
            delivered.len() < wanted
        };
        let result = overlap(fill, |batch| *batch *= *batch, deliver);
        (delivered, result)
    }

    #[test]
    fn everything_before_an_error_is_delivered_in_order() {
        for last in 1..30 {
            let (delivered, result) = squares(last, usize::MAX);
            assert_eq!(delivered, (1..=last).map(|it| it * it).collect::<Vec<_>>());
            assert!(matches!(result, Err(Error::Empty)));
        }
    }

    #[test]
    fn an_error_beyond_what_is_wanted_goes_unseen() {
        let (delivered, result) = squares(5, 3);
        assert_eq!(delivered, [1, 4, 9]);
        assert!(result.is_ok());
    }
}

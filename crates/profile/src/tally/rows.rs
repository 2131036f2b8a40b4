//! Adds each measure to the row of its key.

use crate::index::Index;
use crate::model::{Key, Row};
use crate::values::Values;

const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Rows {
    all: Vec<Row>,
    index: Index,
    pending: Vec<Pending>,
}

struct Pending {
    key: Key,
    count: u64,
    weight: u64,
    hash: u32,
    /// A row whose key has the same hash.
    likely_row: Option<u32>,
}

impl Rows {
    /// Adds to a row soon. Most lookups miss the processor's cache, and those of a batch overlap.
    #[inline]
    pub(super) fn add(&mut self, key: Key, count: u64, weight: u64) {
        let hash = self.index.hash(key);
        self.pending.push(Pending { key, count, weight, hash, likely_row: None });
        if self.pending.len() == BATCH {
            self.add_pending();
        }
    }

    /// A row's position and values. Rows stand in the order of their first measures.
    pub(super) fn get(&mut self, key: Key) -> (u32, &mut Values) {
        self.add_pending();
        let row = position(&mut self.all, &mut self.index, key);
        (row, &mut self.all[row as usize].values)
    }

    pub(super) fn finish(mut self) -> Vec<Row> {
        self.add_pending();
        self.all
    }

    fn add_pending(&mut self) {
        let Self { all, index, pending } = self;
        for measure in pending.iter_mut() {
            measure.likely_row = index.find(measure.hash, |_| true);
        }
        for Pending { key, count, weight, likely_row, .. } in pending.drain(..) {
            let row = likely_row.filter(|&row| all[row as usize].key == key);
            let row = row.unwrap_or_else(|| position(all, index, key));
            all[row as usize].values.add(count, weight, &[]);
        }
    }
}

fn position(rows: &mut Vec<Row>, index: &mut Index, key: Key) -> u32 {
    let hash = index.hash(key);
    index.find(hash, |row| rows[row as usize].key == key).unwrap_or_else(|| {
        let row = rows.len() as u32;
        rows.push(Row { key, values: Values::default() });
        index.insert(hash, row);
        row
    })
}

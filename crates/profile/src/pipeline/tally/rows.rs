//! Adds each measure to the row of its key.

use std::sync::Arc;

use crate::index::Index;
use crate::row::{Key, Row};
use crate::values::Values;

const BATCH: usize = 256;

/// Rows stand in the order of their first measures.
#[derive(Default)]
pub(super) struct Rows {
    all: Arc<Vec<Row>>,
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
    #[inline(always)]
    pub(super) fn add(&mut self, key: Key, count: u64, weight: u64) {
        let hash = self.index.hash(key);
        self.pending.push(Pending { key, count, weight, hash, likely_row: None });
        if self.pending.len() == BATCH {
            self.add_pending();
        }
    }

    /// A row's position and values.
    pub(super) fn get(&mut self, key: Key) -> (u32, &mut Values) {
        self.add_pending();
        let rows = Arc::make_mut(&mut self.all);
        let row = position(rows, &mut self.index, key);
        (row, &mut rows[row as usize].values)
    }

    /// Changes every key, joins the rows that become alike, and returns each row's new position.
    pub(super) fn change_keys(&mut self, change: impl Fn(Key) -> Key) -> Vec<u32> {
        let former = self.share();
        *self = Self::default();
        let mut positions = Vec::with_capacity(former.len());
        for row in former.iter() {
            let (position, values) = self.get(change(row.key));
            values.merge(&row.values);
            positions.push(position);
        }
        positions
    }

    /// Without the few that are pending.
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn share(&mut self) -> Arc<Vec<Row>> {
        self.add_pending();
        Arc::clone(&self.all)
    }

    fn add_pending(&mut self) {
        let Self { all, index, pending } = self;
        if pending.is_empty() {
            return;
        }
        let rows = Arc::make_mut(all);
        for measure in pending.iter_mut() {
            measure.likely_row = index.find(measure.hash, |_| true);
        }
        for Pending { key, count, weight, likely_row, .. } in pending.drain(..) {
            let row = match likely_row {
                Some(row) if rows[row as usize].key == key => row,
                _ => position(rows, index, key),
            };
            rows[row as usize].values.add(count, weight, &[]);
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

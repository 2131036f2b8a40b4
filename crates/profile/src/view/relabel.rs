//! The same profile under other names and labels.

use std::sync::Arc;

use crate::{LabelSet, LabelValue, Profile, Thread};

impl Profile {
    /// Each thread under the name that `alias` has for it, if any.
    pub fn with_thread_names(&self, mut alias: impl FnMut(&Thread) -> Option<Arc<str>>) -> Self {
        let mut renamed = self.clone();
        for thread in Arc::make_mut(&mut renamed.threads) {
            if let Some(name) = alias(thread) {
                thread.name = Some(name);
            }
        }
        renamed
    }

    /// The label `key` with the text that `alias` gives for its set, if any.
    pub fn with_label_texts(
        &self,
        key: &str,
        mut alias: impl FnMut(&LabelSet) -> Option<Arc<str>>,
    ) -> Self {
        let mut renamed = self.clone();
        for labels in Arc::make_mut(&mut renamed.label_sets) {
            if let Some(text) = alias(labels)
                && let Some((_, value)) = labels.iter_mut().find(|(known, _)| &**known == key)
            {
                *value = LabelValue::Text(text);
            }
        }
        renamed
    }

    /// Other labels altogether: `positions` has the place in `sets` of each of [`Self::entries`].
    ///
    /// The rows are copied only if another profile shares them.
    pub fn with_labels(mut self, sets: Vec<LabelSet>, positions: Vec<u32>) -> Self {
        let rows_of_standouts = self.rows_of_standouts();
        let mut positions = positions.into_iter();
        for row in Arc::make_mut(&mut self.rows) {
            let position = if row.values.was_emptied() { None } else { positions.next() };
            row.key.labels = position.unwrap_or(0);
        }
        for (standout, row) in self.standouts.iter_mut().zip(rows_of_standouts) {
            standout.activity.labels = row.map_or(0, |row| self.rows[row].key.labels);
        }
        self.label_sets = Arc::new(if sets.is_empty() { vec![LabelSet::new()] } else { sets });
        self.wait_facts = Arc::default();
        self
    }
}

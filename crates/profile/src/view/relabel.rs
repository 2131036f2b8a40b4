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
    pub fn with_labels(
        &self,
        sets: Vec<LabelSet>,
        positions: impl IntoIterator<Item = u32>,
    ) -> Self {
        let mut rows = self.rows.to_vec();
        for row in &mut rows {
            row.key.labels = 0;
        }
        let entries = rows.iter_mut().filter(|row| !row.values.was_emptied());
        for (row, position) in entries.zip(positions) {
            row.key.labels = position;
        }
        let mut relabeled = self.clone();
        relabeled.set_rows(Arc::new(rows));
        relabeled.label_sets = Arc::new(if sets.is_empty() { vec![LabelSet::new()] } else { sets });
        relabeled.wait_facts = Arc::default();
        relabeled
    }
}

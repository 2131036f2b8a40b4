//! Gives threads and objects the names that a user knows them by.

use std::sync::Arc;

use crate::{LabelValue, Profile, Thread};

impl Profile {
    /// Renames each thread for which `alias` has a name.
    pub fn rename_threads(&mut self, mut alias: impl FnMut(&Thread) -> Option<Arc<str>>) {
        for thread in &mut self.threads {
            thread.name = alias(thread).or(thread.name.take());
        }
    }

    /// Renames each object for which `alias` has a name, given its address or else its name.
    pub fn rename_objects(&mut self, mut alias: impl FnMut(&str) -> Option<Arc<str>>) {
        for labels in &mut self.label_sets {
            let name = ["address", "object"].iter().find_map(|key| {
                match labels.iter().find(|label| &*label.0 == *key)? {
                    (_, LabelValue::Text(text)) => alias(text),
                    _ => None,
                }
            });
            if let Some((name, label)) = name.zip(labels.iter_mut().find(|it| &*it.0 == "object")) {
                label.1 = LabelValue::Text(name);
            }
        }
    }
}

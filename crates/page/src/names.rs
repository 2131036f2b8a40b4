//! The spellings of functions that the script chooses among, so that it parses no names.

use proftally_names::{brief_names, own_name};
use serde_derive::Serialize;

use crate::json::all_visible;

/// Three spellings of each function. An empty one is the same as the one before it.
#[derive(Debug, Serialize)]
pub struct Names<'a> {
    #[serde(serialize_with = "all_visible")]
    whole: Vec<&'a str>,
    #[serde(serialize_with = "all_visible")]
    brief: Vec<String>,
    #[serde(serialize_with = "all_visible")]
    bare: Vec<String>,
}

impl<'a> Names<'a> {
    /// The brief spellings of different names differ.
    pub fn new(whole: Vec<&'a str>) -> Self {
        let mut brief = brief_names(&whole);
        let mut bare = Vec::with_capacity(whole.len());
        for (name, brief) in whole.iter().zip(&mut brief) {
            let own = own_name(name);
            bare.push(if own == *brief { String::new() } else { own });
            if brief == name {
                *brief = String::new();
            }
        }
        Self { whole, brief, bare }
    }

    /// A function's spellings, the fullest first.
    pub fn spellings(&self, function: usize) -> impl Iterator<Item = &str> {
        let shorter = [&*self.brief[function], &*self.bare[function]];
        [self.whole[function]].into_iter().chain(shorter.into_iter().filter(|it| !it.is_empty()))
    }
}

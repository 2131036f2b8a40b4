//! `drop_frames` and `keep_frames`: the functions that a writer wants left out, with their callees.

use foldhash::HashMap;
use regex::bytes::Regex;

use super::tables::Tables;
use crate::pprof_schema::field;

/// For each location that has a function to drop, how many of its innermost functions go.
#[derive(Default)]
pub(super) struct Pruning(HashMap<u64, Dropped>);

#[derive(Clone, Copy)]
struct Dropped {
    lines: usize,
    is_whole: bool,
}

impl Pruning {
    /// The error is the warning for a pattern that cannot be used.
    pub(super) fn of(tables: &Tables<'_>) -> Result<Self, String> {
        let Some(drop) = pattern(tables, field::DROP_FRAMES)? else { return Ok(Self::default()) };
        let keep = pattern(tables, field::KEEP_FRAMES)?;
        let mut verdicts = HashMap::default();
        let mut is_dropped = |function_id: u64| {
            let Some(function) = tables.functions.get(&function_id) else { return false };
            *verdicts.entry(function.name).or_insert_with(|| {
                let name = without_arguments(tables.string(function.name).unwrap_or_default());
                !name.is_empty()
                    && drop.is_match(name)
                    && !keep.as_ref().is_some_and(|keep| keep.is_match(name))
            })
        };
        let mut all = HashMap::default();
        for (&id, location) in &tables.locations {
            if let Some(last) = location.line.iter().rposition(|line| is_dropped(line.function_id))
            {
                let lines = last + 1;
                all.insert(id, Dropped { lines, is_whole: lines == location.line.len() });
            }
        }
        Ok(Self(all))
    }

    /// What is left of a stack. As in pprof, nothing goes before the first frame that may stay.
    pub(super) fn stack<'a>(&self, locations: &'a [u64]) -> &'a [u64] {
        if self.0.is_empty() {
            return locations;
        }
        let first_kept = locations.iter().rposition(|id| !self.0.contains_key(id)).unwrap_or(0);
        match locations[..first_kept].iter().rposition(|id| self.0.contains_key(id)) {
            Some(cut) => &locations[cut + usize::from(self.0[&locations[cut]].is_whole)..],
            None => locations,
        }
    }

    /// How many inlined functions go from a location that stays.
    pub(super) fn inlined(&self, location: u64) -> usize {
        self.0.get(&location).filter(|dropped| !dropped.is_whole).map_or(0, |dropped| dropped.lines)
    }
}

fn pattern(tables: &Tables<'_>, field: u32) -> Result<Option<Regex>, String> {
    let text = tables.number(field).and_then(|index| tables.string(index).ok()).unwrap_or_default();
    if text.is_empty() {
        return Ok(None);
    }
    let warning = |_| "its patterns for frames to drop cannot be used, so all are kept".to_owned();
    Regex::new(&format!("^(?:{})$", String::from_utf8_lossy(text))).map(Some).map_err(warning)
}

/// The part of a name that pprof matches. PowerPC's first ABI starts names with a dot.
fn without_arguments(name: &[u8]) -> &[u8] {
    let name = name.strip_prefix(b".").unwrap_or(name);
    let starts_arguments = |&at: &usize| {
        let is_call_operator = name[..at].ends_with(b"operator") && name[at..].starts_with(b"()");
        !is_call_operator && !name[at..].starts_with(b"(anonymous namespace)")
    };
    &name[..memchr::memchr_iter(b'(', name).find(starts_arguments).unwrap_or(name.len())]
}

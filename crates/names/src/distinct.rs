//! Keeps shortened names from looking alike.

use std::collections::{HashMap, HashSet};

use unicode_width::UnicodeWidthStr;

/// Gives the label of the name at a position, leaving some columns free for a mark.
pub(crate) type Labeller<'a> = &'a dyn Fn(usize, usize) -> String;

/// A label for each name. Those that would look alike get a mark: a word that was left out and
/// that the others lack, as in `Vec::push ‹String›`, or else a number, as in `Vec::push #2`.
pub(crate) fn labels(names: &[&str], longest_mark: usize, label: Labeller<'_>) -> Vec<String> {
    let mut labels: Vec<String> = (0..names.len()).map(|index| label(index, 0)).collect();
    let mut by_label: Vec<(&String, &str)> = labels.iter().zip(names.iter().copied()).collect();
    by_label.sort_unstable();
    by_label.dedup();
    let mut marks: HashMap<&str, String> = HashMap::new();
    for alike in by_label.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
        let alike: Vec<&str> = alike.iter().map(|&(_, name)| name).collect();
        let words = telling_words(&alike);
        for (number, (index, word)) in (1..).zip(words.into_iter().enumerate()) {
            let mark = word.map(|word| format!(" ‹{word}›"));
            let mark = mark.filter(|mark| mark.width() <= longest_mark);
            let name = alike[index];
            marks.entry(name).or_insert(mark.unwrap_or_else(|| format!(" #{number}")));
        }
    }
    if marks.is_empty() {
        return labels;
    }
    // A mark takes room, and the shorter label may be another name's.
    let mut owners: HashMap<String, &str> = HashMap::new();
    let is_settled = |index: usize| !marks.contains_key(names[index]);
    for index in (0..names.len()).filter(|&index| is_settled(index)) {
        owners.insert(labels[index].clone(), names[index]);
    }
    let mut spare_number = 1;
    for index in (0..names.len()).filter(|&index| !is_settled(index)) {
        let mut mark = marks[names[index]].clone();
        loop {
            labels[index] = label(index, mark.width()) + &mark;
            if *owners.entry(labels[index].clone()).or_insert(names[index]) == names[index] {
                break;
            }
            spare_number += 1;
            mark = format!(" #{spare_number}");
        }
    }
    labels
}

/// For each name, its first word that none of the others has.
fn telling_words<'a>(names: &[&'a str]) -> Vec<Option<&'a str>> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    for name in names {
        for word in words(name).collect::<HashSet<_>>() {
            *uses.entry(word).or_default() += 1;
        }
    }
    let telling = |name: &&'a str| {
        let own = || words(name).filter(|word| uses[word] == 1);
        // The last word of a path says more than its modules.
        let is_module = |word: &str| name.contains(&format!("{word}::"));
        own().take(32).find(|word| !is_module(word)).or_else(|| own().next())
    };
    names.iter().map(telling).collect()
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

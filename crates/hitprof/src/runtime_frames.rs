//! Keeps the functions that start programs and threads from filling the top of `--inclusive`.

use std::collections::HashMap;

use proftally_cli::profiled::Totals;
use proftally_profile::{Field, Frame, Group, Location, OwnCode, Profile, UNKNOWN};
use proftally_table::counted;

use crate::source;

/// A function only leads to the user's code if that runs within it for most of its weight, and
/// calls it for no more than this share. For the rest it works alone, as a pool that seeks work.
const CALLED_SHARE: f64 = 0.1;
/// One that has this share of all the weight as its own is never left out.
const HOT_SHARE: f64 = 0.01;

/// Removes the rows of others' functions that only lead to the user's code, and says so.
pub(crate) fn leave_out(
    profile: &Profile,
    totals: &Totals<'_>,
    fields: &[Field],
    inline: bool,
    groups: &mut Vec<Group<'_>>,
) -> String {
    let weights = weights(profile, totals, inline);
    let before = groups.len();
    groups.retain(|group| {
        let [image, function] =
            [Field::Image, Field::Function].map(|field| source::value(group, fields, field));
        let key = (image.text().unwrap_or_default(), function.text().unwrap_or_default());
        let only_leads = weights.get(&key).is_some_and(|weights| {
            !weights.is_own
                && weights.leading > weights.all / 2
                && weights.called as f64 <= CALLED_SHARE * weights.all as f64
        });
        !only_leads || group.own.weight() as f64 >= HOT_SHARE * totals.weight as f64
    });
    match (before - groups.len()) as u64 {
        0 => String::new(),
        count => {
            let functions = counted(count, "function");
            format!("left out {functions} on the way to your code (--top 0 shows all)")
        }
    }
}

#[derive(Default)]
struct Weights {
    all: u64,
    /// That of the stacks in which the user's code is further in.
    leading: u64,
    /// That of the stacks in which it is only further out.
    called: u64,
    is_own: bool,
    /// The latest entry that was added, since a recursive stack has a function many times.
    latest: Option<usize>,
}

/// By image and function.
fn weights<'a>(
    profile: &'a Profile,
    totals: &Totals<'a>,
    inline: bool,
) -> HashMap<(&'a str, &'a str), Weights> {
    let own = OwnCode::new(profile);
    let mut own_frames_at = HashMap::new();
    let mut all: HashMap<_, Weights> = HashMap::new();
    for (number, entry) in totals.selection.entries().enumerate() {
        let own_frames = |location| {
            let frames = frames_of(location);
            frames.map(|frame| own.is_own(location, frame)).collect::<Vec<bool>>()
        };
        // Outermost first, so that a function that recurs counts where it first leads in.
        let mut frames = Vec::new();
        for location in entry.locations().rev().filter(|location| !location.is_placeholder()) {
            let are_own: &Vec<bool> = own_frames_at
                .entry(std::ptr::from_ref(location))
                .or_insert_with(|| own_frames(location));
            let image = profile.image(location).map_or(UNKNOWN, |image| &*image.path);
            for (depth, (frame, &is_own)) in frames_of(location).zip(are_own).enumerate() {
                let name = frame.map_or(UNKNOWN, |frame| &*frame.function);
                frames.push(((inline || depth == 0).then_some((image, name)), is_own));
            }
        }
        let innermost_own = frames.iter().rposition(|&(_, is_own)| is_own);
        for (position, (key, is_own)) in frames.into_iter().enumerate() {
            let Some(key) = key else { continue };
            let weights = all.entry(key).or_default();
            weights.is_own |= is_own;
            if weights.latest.replace(number) != Some(number) {
                weights.all += entry.weight();
                match innermost_own {
                    Some(innermost) if position < innermost => weights.leading += entry.weight(),
                    Some(_) => weights.called += entry.weight(),
                    None => {}
                }
            }
        }
    }
    all
}

/// Outermost first. A location without a name has one frame, which is `None`.
fn frames_of(location: &Location) -> impl Iterator<Item = Option<&Frame>> {
    location.frames.iter().rev().map(Some).chain(location.frames.is_empty().then_some(None))
}

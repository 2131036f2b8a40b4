//! Gives the page each stack of a profile, whole and as `--only-own` has it.

use foldhash::HashMap;
use proftally_page::{Function, Place, Stacks};

use crate::export::{View, spell_for_people, stand_in};
use crate::{Entry, Frame, OwnCode, Profile, Stack, UNKNOWN};

pub(super) struct StackNumbers<'a> {
    whole: &'a Profile,
    own: Profile,
    own_code: OwnCode<'a>,
    view: View,
    /// The places at each location of `whole` and of `own`, outermost first.
    places: [Vec<Option<Vec<u32>>>; 2],
    /// Without a stack, the labels tell what was waited on.
    known: HashMap<(Stack, Option<u32>), u32>,
}

impl<'a> StackNumbers<'a> {
    pub(super) fn new(whole: &'a Profile, inline: bool) -> Self {
        let own = whole.with_only_own_code();
        Self {
            places: [whole, &own].map(|profile| vec![None; profile.locations.len()]),
            own_code: OwnCode::new(whole),
            view: View { inline, ..View::default() },
            known: HashMap::default(),
            whole,
            own,
        }
    }

    /// The number in `stacks` of a row's stack, which is added if it is new.
    pub(super) fn of(&mut self, row: u32, stacks: &mut Stacks) -> u32 {
        let entry = Entry::new(self.whole, &self.whole.rows[row as usize]);
        let outermost = entry.locations().next_back();
        let key = (entry.stack(), outermost.is_none().then_some(entry.label_set()));
        if let Some(&number) = self.known.get(&key) {
            return number;
        }
        let number = if outermost.is_some() {
            let [whole, own] = [false, true].map(|only_own| self.path(row, only_own, stacks));
            stacks.push(&whole, &own)
        } else {
            let function =
                Function { name: stand_in(entry.labels()).into(), image: UNKNOWN.into() };
            let place = stacks.place(Place { function, line: None }, false);
            stacks.push(&[place], &[place])
        };
        self.known.insert(key, number);
        number
    }

    fn path(&mut self, row: u32, only_own: bool, stacks: &mut Stacks) -> Vec<u32> {
        let profile = if only_own { &self.own } else { self.whole };
        let mut path = Vec::new();
        for index in profile.stacks.locations(profile.rows[row as usize].key.stack).rev() {
            let location = &profile.locations[index as usize];
            let image = profile.image(location).map(|image| &image.path);
            let mut place = |frame: Option<&Frame>| {
                let name = spell_for_people(frame.map(|it| &*it.function), image.map(|it| &**it));
                let image = image.cloned().unwrap_or_else(|| UNKNOWN.into());
                let line = frame.and_then(|frame| frame.file.clone().zip(frame.line));
                let place = Place { function: Function { name: name.into(), image }, line };
                stacks.place(place, self.own_code.is_own(location, frame))
            };
            let known = &mut self.places[usize::from(only_own)][index as usize];
            path.extend_from_slice(known.get_or_insert_with(|| match self.view.frames(location) {
                [] => vec![place(None)],
                frames => frames.iter().rev().map(Some).map(place).collect(),
            }));
        }
        path
    }
}

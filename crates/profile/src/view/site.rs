//! Finds the site of an allocation or a wait: the first frame that is the user's own code.

use super::library::{is_library, is_library_image, is_waiting_code};
use super::own::OwnCode;
use crate::{Frame, Location, NameTest, Profile, Stack};

/// A location and the function in it, if that has a name.
pub type Site<'a> = (&'a Location, Option<&'a Frame>);

/// Finds sites, judging each location once.
pub struct Sites<'a> {
    profile: &'a Profile,
    skip: Option<NameTest<'a>>,
    is_from_outside: bool,
    judged: Vec<Option<Option<Site<'a>>>>,
    /// It has the first say where the user has said what is theirs, or an interpreter ran.
    own: Option<OwnCode<'a>>,
}

impl<'a> Sites<'a> {
    /// The functions that `skip` accepts are never a site.
    pub fn new(profile: &'a Profile, skip: Option<NameTest<'a>>) -> Self {
        let is_from_outside = profile.has_waits_from_outside();
        let own = (profile.own.is_some() || profile.has_interpreted_frames())
            .then(|| OwnCode::skipping(profile, skip));
        Self { profile, skip, is_from_outside, judged: vec![None; profile.locations.len()], own }
    }

    /// The site in a stack. Where a library works on its own behalf, it is its innermost function.
    pub fn find(&mut self, stack: Stack) -> Option<Site<'a>> {
        if let Some(own) = &mut self.own
            && (self.profile.own.is_some() || self.profile.is_interpreted(stack))
            && let Some(site) = own.site(stack)
        {
            return Some(site);
        }
        for location in self.profile.stacks.locations(stack) {
            if let Some(site) = self.own_code(location) {
                return Some(site);
            }
        }
        for location in self.profile.locations(stack).filter(|it| !it.is_placeholder()) {
            let mut frames = location.frames.iter().filter(|frame| !frame.is_stand_in());
            if let Some(frame) = frames.find(|frame| !self.is_skipped(frame)) {
                return Some((location, Some(frame)));
            }
        }
        self.profile.locations(stack).next().map(|location| (location, location.stand_in()))
    }

    /// Every frame of the user's own code in a stack, innermost first. Where an interpreter ran,
    /// those are all of its frames.
    pub fn all(&mut self, stack: Stack) -> Vec<Site<'a>> {
        if self.own.is_some() && self.profile.is_interpreted(stack) {
            let scripts = self.profile.locations(stack).filter(|it| self.profile.is_script(it));
            return scripts.map(|location| (location, location.frames.first())).collect();
        }
        let mut sites = Vec::new();
        for index in self.profile.stacks.locations(stack) {
            let Some(innermost @ (location, frame)) = self.own_code(index) else { continue };
            sites.push(innermost);
            let is_inner = |other: &&Frame| frame.is_some_and(|frame| !std::ptr::eq(*other, frame));
            let outer = location.frames.iter().skip_while(is_inner).skip(1);
            sites.extend(
                outer.filter(|it| !self.is_library(it)).map(|frame| (location, Some(frame))),
            );
        }
        sites
    }

    /// Whether a frame is interpreted, and of the standard library or a package.
    pub fn is_borrowed_script(&self, location: &Location, frame: Option<&Frame>) -> bool {
        self.profile.is_script(location)
            && self.own.as_ref().is_some_and(|own| !own.is_own(location, frame))
    }

    /// Whether the user's code has left no frame, though it must have run: Rust's library starts a
    /// thread in this function, which calls nothing but the thread's closure or `main`.
    pub fn is_inlined_away(&mut self, stack: Stack) -> bool {
        for index in self.profile.stacks.locations(stack) {
            if self.own_code(index).is_some() {
                return false;
            }
            let frames = &self.profile.locations[index as usize].frames;
            if frames.iter().any(|frame| frame.function.contains("__rust_begin_short_backtrace")) {
                return true;
            }
        }
        false
    }

    /// The innermost frame of the user's own code at a location.
    pub(crate) fn own_code(&mut self, index: u32) -> Option<Site<'a>> {
        if let Some(site) = self.judged[index as usize] {
            return site;
        }
        let site = self.judge(&self.profile.locations[index as usize]);
        self.judged[index as usize] = Some(site);
        site
    }

    fn judge(&self, location: &'a Location) -> Option<Site<'a>> {
        let path = self.profile.image(location).map_or("", |image| &image.path);
        // `g_mutex_lock` jumps to a function that has no name in a stripped GLib.
        let is_within_glib = location.is_unnamed() && path.contains("/libglib-2.0.");
        let waits = self.is_from_outside && is_waiting_code(location, path);
        if is_library_image(path) || is_within_glib || waits || location.is_placeholder() {
            return None;
        }
        if location.is_unnamed() {
            return Some((location, location.stand_in()));
        }
        let mut frames = location.frames.iter();
        let own = frames.find(|frame| !self.is_library(frame) && !self.is_skipped(frame))?;
        Some((location, Some(own)))
    }

    fn is_library(&self, frame: &Frame) -> bool {
        is_library(frame, self.profile.untagged(&frame.function))
    }

    fn is_skipped(&self, frame: &Frame) -> bool {
        self.skip.is_some_and(|skip| skip(self.profile.untagged(&frame.function)))
    }
}

//! Tells the user's own code from the system's, the runtime's and that of packages.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::foreign::{
    is_c_library, is_foreign_frame, is_foreign_image, is_foreign_script, is_installed,
};
use super::library::{is_library, is_library_image};
use super::script::holds_scripts;
use crate::{Frame, Location, NameTest, Profile, Selection, Site, Stack};

/// Accepts the functions, images and source files that the user calls their own.
#[derive(Clone)]
pub(crate) struct OwnTest(Arc<dyn Fn(&str) -> bool + Send + Sync + std::panic::RefUnwindSafe>);

impl fmt::Debug for OwnTest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("OwnTest")
    }
}

impl Profile {
    /// The same, in which only the functions, images and files that `test` accepts are the user's.
    pub fn with_own_code(
        mut self,
        test: impl Fn(&str) -> bool + Send + Sync + std::panic::RefUnwindSafe + 'static,
    ) -> Self {
        self.own = Some(OwnTest(Arc::new(test)));
        self
    }
}

/// What is known of a location once it has been judged.
#[derive(Clone, Copy)]
struct Verdict<'a> {
    /// Its innermost frame of the user's own.
    site: Option<Site<'a>>,
    is_script: bool,
}

/// An image that the user could build with source lines, and has not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WithoutLines {
    /// Its path.
    pub image: Arc<str>,
    /// The weight that is in it, or in the libraries that it calls.
    pub weight: u64,
    /// Its functions have the symbols of Rust.
    pub is_rust: bool,
}

/// Finds the user's own code, judging each location once.
pub struct OwnCode<'a> {
    profile: &'a Profile,
    skip: Option<NameTest<'a>>,
    is_foreign: Vec<bool>,
    has_scripts: bool,
    verdicts: Vec<Option<Verdict<'a>>>,
}

impl<'a> OwnCode<'a> {
    /// For the stacks of `profile`.
    pub fn new(profile: &'a Profile) -> Self {
        Self::skipping(profile, None)
    }

    /// The functions that `skip` accepts are never a site.
    pub fn skipping(profile: &'a Profile, skip: Option<NameTest<'a>>) -> Self {
        Self {
            profile,
            skip,
            is_foreign: profile.images.iter().map(|image| is_foreign_image(&image.path)).collect(),
            has_scripts: profile.images.iter().any(|image| holds_scripts(&image.path)),
            verdicts: vec![None; profile.locations.len()],
        }
    }

    /// Whether a function at a location is the user's. `None` is code that has no name.
    pub fn is_own(&self, location: &Location, frame: Option<&Frame>) -> bool {
        if location.is_placeholder() {
            return false;
        }
        if let Some(OwnTest(test)) = &self.profile.own {
            return self.is_chosen(location, frame, &**test);
        }
        let is_in_foreign_image =
            location.is_kernel || location.image.is_some_and(|it| self.is_foreign[it as usize]);
        match frame.filter(|frame| !frame.is_stand_in()) {
            Some(frame) if self.profile.is_script(location) => !is_foreign_script(frame),
            _ if is_in_foreign_image => false,
            Some(frame) => !is_foreign_frame(frame, self.profile.untagged(&frame.function)),
            None => self.profile.image(location).is_some_and(|image| {
                !image.path.is_empty()
                    && !image.path.starts_with('[')
                    && !holds_scripts(&image.path)
            }),
        }
    }

    /// The innermost frame of the user's own code in a stack. A script comes before the runtime
    /// that runs it, even a script of a library.
    pub fn site(&mut self, stack: Stack) -> Option<Site<'a>> {
        let runtime = self.runtime_of(stack);
        // The line that calls an extension is charged for it, whoever built the extension.
        let is_interpreted = runtime.is_some() && self.profile.is_interpreted(stack);
        let mut first_script = None;
        for index in self.profile.stacks.locations(stack) {
            let location = &self.profile.locations[index as usize];
            let Verdict { site, is_script } = self.verdict(index);
            if is_script && runtime.is_some() {
                first_script.get_or_insert((location, location.frames.first()));
            }
            if site.is_some() && (is_script || !is_interpreted && runtime != Some(location.image)) {
                return site;
            }
        }
        first_script
    }

    /// The images that lack the lines to say more about these entries, the heaviest first.
    pub fn without_lines(&self, selection: &Selection<'a>) -> Vec<WithoutLines> {
        let profile = self.profile;
        let can_rebuild = |(image, is_foreign): (&crate::Image, &bool)| {
            image.path.starts_with('/')
                && !(*is_foreign || is_installed(&image.path) || holds_scripts(&image.path))
        };
        let can_rebuild: Vec<_> =
            profile.images.iter().zip(&self.is_foreign).map(can_rebuild).collect();
        let mut found: BTreeMap<u32, WithoutLines> = BTreeMap::new();
        for entry in selection.entries() {
            let first = entry.locations().find_map(|location| {
                let image = location.image.filter(|&image| can_rebuild[image as usize])?;
                // Names that came with the capture say nothing of what the image has.
                location.file_offset()?;
                let frame = location.frames.last().filter(|frame| !frame.is_stand_in())?;
                let has_line = location.frames.iter().any(|frame| frame.line.is_some());
                // A standard library brings its own lines, and a C library and stubs have none.
                let is_telling = if has_line {
                    location.frames.iter().any(|frame| self.is_own(location, Some(frame)))
                } else {
                    !is_c_library(&frame.function) && !frame.function.ends_with("@plt")
                };
                is_telling.then_some((image, frame, has_line))
            });
            if let Some((image, frame, false)) = first {
                let lacking = found.entry(image).or_insert_with(|| WithoutLines {
                    image: profile.images[image as usize].path.clone(),
                    weight: 0,
                    is_rust: false,
                });
                lacking.weight += entry.weight();
                lacking.is_rust |= is_rust_symbol(&frame.system_name);
            }
        }
        let mut found: Vec<_> = found.into_values().collect();
        found.sort_by_key(|lacking| std::cmp::Reverse(lacking.weight));
        found
    }

    /// Whether a function at a location is the user's, and not one to skip.
    pub(super) fn can_be_site(&self, location: &Location, frame: Option<&Frame>) -> bool {
        let is_skipped =
            |(skip, frame): (NameTest<'_>, &Frame)| self.profile.is_match(skip, &frame.function);
        self.is_own(location, frame) && !self.skip.zip(frame).is_some_and(is_skipped)
    }

    /// The innermost frame of the user's own code at a location.
    pub(super) fn at(&mut self, index: u32) -> Option<Site<'a>> {
        self.verdict(index).site
    }

    /// If a stack has scripts, the image of the native code that called the innermost, if any.
    fn runtime_of(&mut self, stack: Stack) -> Option<Option<u32>> {
        if !self.has_scripts || self.profile.own.is_some() {
            return None;
        }
        let mut has_script = false;
        for index in self.profile.stacks.locations(stack) {
            let location = &self.profile.locations[index as usize];
            if self.verdict(index).is_script {
                has_script = true;
            } else if has_script && self.profile.image(location).is_some_and(is_file) {
                return Some(location.image);
            }
        }
        has_script.then_some(None)
    }

    fn verdict(&mut self, index: u32) -> Verdict<'a> {
        if let Some(verdict) = self.verdicts[index as usize] {
            return verdict;
        }
        let location = &self.profile.locations[index as usize];
        let is_site = |frame: &&Frame| self.can_be_site(location, Some(frame));
        let site = if location.frames.is_empty() {
            self.is_own(location, None).then_some((location, None))
        } else {
            location.frames.iter().find(is_site).map(|frame| (location, Some(frame)))
        };
        let verdict = Verdict { site, is_script: self.profile.is_script(location) };
        self.verdicts[index as usize] = Some(verdict);
        verdict
    }

    /// What a standard library has put into an image that the user names is still not theirs.
    fn is_chosen(&self, location: &Location, frame: Option<&Frame>, test: NameTest<'_>) -> bool {
        let image = self.profile.image(location).map(|image| &*image.path).filter(|it| test(it));
        let Some(frame) = frame.filter(|frame| !frame.is_stand_in()) else {
            // The digits of a stripped function's offset may spell a word by chance.
            let is_named = |name: &str| test(name) && !name.rsplit("0x").take(1).any(test);
            return image.is_some() || frame.is_some_and(|frame| is_named(&frame.function));
        };
        let name = self.profile.untagged(&frame.function);
        self.profile.is_match(test, &frame.function)
            || frame.file.as_deref().is_some_and(test)
            || image.is_some_and(|image| is_library_image(image) || !is_library(frame, name))
    }
}

fn is_file(image: &crate::Image) -> bool {
    !holds_scripts(&image.path)
}

/// Rust's older symbols look like those of C++, but end in a hash.
fn is_rust_symbol(symbol: &str) -> bool {
    let has_hash = |(_, hash): (&str, &str)| hash.as_bytes().get(16) == Some(&b'E');
    symbol.starts_with("_R") || symbol.rsplit_once("17h").is_some_and(has_hash)
}

//! Tells interpreted and generated functions from native ones.

use proftally_names::file_name;

use crate::{Location, Profile, Stack};

/// The image of the frames that were read from an interpreter.
const INTERPRETED: &str = "[python]";
const SCRIPT_EXTENSIONS: [&str; 7] = [".py", ".js", ".mjs", ".cjs", ".ts", ".java", ".rb"];

impl Profile {
    /// Whether a location is in a named function that was interpreted or generated.
    pub(super) fn is_script(&self, location: &Location) -> bool {
        let Some(frame) = location.frames.last().filter(|it| !it.is_stand_in()) else {
            return false;
        };
        let file = frame.file.as_deref().unwrap_or_default();
        self.image(location).is_some_and(|image| holds_scripts(&image.path))
            || SCRIPT_EXTENSIONS.iter().any(|extension| file.ends_with(extension))
    }

    /// Whether any frame was read from an interpreter.
    pub fn has_interpreted_frames(&self) -> bool {
        self.images.iter().any(|image| &*image.path == INTERPRETED)
    }

    /// How many locations of a stack lie within its innermost interpreted frame, if it has one.
    pub(crate) fn depth_below_interpreted(&self, stack: Stack) -> Option<usize> {
        let mut images = self.locations(stack).map(|location| self.image(location));
        images.position(|image| image.is_some_and(|image| &*image.path == INTERPRETED))
    }

    /// Whether a stack has frames that were read from an interpreter.
    pub(super) fn is_interpreted(&self, stack: Stack) -> bool {
        self.depth_below_interpreted(stack).is_some()
    }
}

/// Whether an image stands for an interpreter's frames or for generated code, and not for a file.
pub(super) fn holds_scripts(path: &str) -> bool {
    let name = file_name(path);
    let is_named = |start: &str, end: &str| name.starts_with(start) && name.ends_with(end);
    [INTERPRETED, "[JIT", "[jit", "//anon", "[anon"].iter().any(|start| path.starts_with(start))
        || is_named("perf-", ".map")
        || is_named("jit-", ".dump")
        || is_named("jitted-", ".so")
}

//! What the frames say of a wait that was recognized from outside, by the layout of glibc's types.

use proftally_profile::{Location, Profile, Stack};

/// The label of such a wait.
pub(crate) const BY_LAYOUT: &str = "by_layout";
/// The labels that tell who owns its lock all start like this.
pub(crate) const OWNER_LABELS: &str = "holder";

/// Where glibc sleeps on its own locks, which have no owner.
const PRIVATE_LOCK: &str = "__lll_lock_wait_private";
/// The functions in which glibc sleeps, by parts of their names.
const SLEEPS: [&str; 8] = [
    "__lll_",
    "__futex_",
    "pthread_",
    "do_futex_wait",
    "sem_wait",
    "sem_timedwait",
    "sem_clockwait",
    "syscall_cancel",
];
const ALLOCATOR: [&str; 9] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "memalign",
    "aligned_alloc",
    "posix_memalign",
    "malloc_trim",
];

/// How much of what the layout suggests the frames bear out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Belief {
    All,
    /// It is a lock of glibc's own, so the bytes after it belong to something else.
    KindOnly,
    /// A static program made the call itself, on bytes that only look like glibc's.
    Nothing,
}

pub(crate) fn belief(profile: &Profile, stack: Stack) -> Belief {
    let Some(location) = profile.locations(stack).next() else { return Belief::All };
    let Some(frame) = location.frames.last() else { return Belief::All };
    if frame.function.contains(PRIVATE_LOCK) {
        Belief::KindOnly
    } else if is_in_glibc(profile, location) || SLEEPS.iter().any(|it| frame.function.contains(it))
    {
        Belief::All
    } else {
        Belief::Nothing
    }
}

/// The name of the lock that this stack waits for, if it is one of glibc's own.
pub(crate) fn name_of_own_lock(profile: &Profile, stack: Stack) -> Option<String> {
    let is_shared_library = is_in_glibc(profile, profile.locations(stack).next()?);
    // Nothing tells where glibc's frames end in a static program, but they are few.
    let within = profile
        .locations(stack)
        .take(6)
        .take_while(|location| !is_shared_library || is_in_glibc(profile, location));
    let functions: Vec<&str> =
        within.filter_map(|location| Some(plain_name(&location.frames.last()?.function))).collect();
    if functions.iter().any(|name| name.contains("pthread_mutex") || name.contains("pthread_cond"))
    {
        None
    } else if functions.iter().any(|name| ALLOCATOR.contains(name) || name.starts_with("int_free"))
    {
        Some("malloc arena".to_owned())
    } else if is_shared_library && belief(profile, stack) == Belief::KindOnly {
        Some(format!("glibc's lock in {}", functions[1..].last()?))
    } else {
        None
    }
}

/// Without the prefixes of glibc's internal aliases.
fn plain_name(function: &str) -> &str {
    let name = function.trim_start_matches("__GI_").trim_start_matches('_');
    name.trim_start_matches("libc_")
}

fn is_in_glibc(profile: &Profile, location: &Location) -> bool {
    let path = profile.image(location).map_or("", |image| &image.path);
    let name = path.rsplit('/').next().unwrap_or(path);
    ["libc.so", "libc-2.", "libpthread"].iter().any(|start| name.starts_with(start))
}

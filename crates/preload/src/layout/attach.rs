//! What the tool and the library say to each other when the library enters a running process.

/// The values of a variable in the library, which tells how it came into the process.
#[derive(Debug)]
pub struct Stage;

impl Stage {
    /// The variable's name.
    pub const VARIABLE: &str = "proftally_stage";
    /// As it is built: it is loaded with the program.
    pub const PRELOADED: u64 = 1;
    /// The tool writes this into the copy that it has a running process load.
    pub const LATE: u64 = 2;
    /// That copy's constructor has run, so it takes requests.
    pub const READY: u64 = 3;
}

/// The argument of the library's function for requests.
#[derive(Debug)]
#[repr(C)]
pub struct Request {
    /// [`Self::ATTACH`] or [`Self::DETACH`].
    pub what: u64,
    /// The descriptor of the shared memory.
    pub file: u64,
    /// The process's id in the tool's pid namespace.
    pub outer_pid: u64,
    /// It stays 0 if another request came between.
    pub answer: u64,
}

impl Request {
    /// The function's name.
    pub const FUNCTION: &str = "proftally_request";

    /// Redirect the program's calls, and record them.
    pub const ATTACH: u64 = 1;
    /// Give the program its own functions back, unless another recording has begun.
    pub const DETACH: u64 = 2;

    /// It was done.
    pub const DONE: u64 = 1;
    /// Another tool is recording the process.
    pub const BUSY: u64 = 2;
    /// The tables that hold the functions' addresses may not be changed.
    pub const NO_MPROTECT: u64 = 3;
    /// The shared memory or the process's state could not be mapped.
    pub const NO_MEMORY: u64 = 4;
}

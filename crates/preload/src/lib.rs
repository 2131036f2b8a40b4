//! The library that proftally loads into a recorded program.

//! Writes a profile in the formats that other viewers open.

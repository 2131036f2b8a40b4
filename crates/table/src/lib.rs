//! Writes typed rows as text, CSV and JSON.

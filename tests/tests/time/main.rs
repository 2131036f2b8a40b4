//! `--by time`, times of day, and profiles that keep their times.

mod captures;
mod commands;

//! The one way in which amounts are written for a person.

use std::time::Duration;

/// Such as `1.50 MiB`.
pub fn show_bytes(bytes: i128) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Such as `20.4 ms`.
pub fn show_time(nanoseconds: i128) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

/// The same for a duration.
pub fn show_duration(duration: Duration) -> String {
    show_time(duration.as_nanos() as i128)
}

/// Such as `1,024`.
pub fn show_count(number: i128) -> String {
    match number.abs() {
        ..1000 => number.to_string(),
        size => format!("{},{:03}", show_count(number / 1000), size % 1000),
    }
}

/// Three significant digits in the largest unit that fits; exact in the smallest.
fn scaled(number: i128, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (number as f64, 0);
    while value.abs() >= step && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value.abs() {
        _ if unit == 0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

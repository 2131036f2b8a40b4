//! The CSV of sysprof's `allocs-by-size`.

use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_profile::{Field, Grouper, Grouping, Profile, Value};

/// The `top` heaviest sizes above 0, ascending by their total and then by size.
pub(crate) fn write(profile: &Profile, top: usize, output: &mut dyn Write) -> io::Result<()> {
    let mut rows: Vec<(u64, u64, u64)> = Vec::new();
    for totals in Totals::of(profile) {
        for group in Grouper::new(profile, Grouping::by(&[Field::Size])).ranked(&totals.selection) {
            let (count, bytes) = (group.own.count(), group.own.weight());
            if let Value::Number(size @ 1..) = group.key[0]
                && (count > 0 || bytes > 0)
                && rows.len() < top
            {
                rows.push((bytes, size as u64, count));
            }
        }
    }
    rows.sort_unstable();
    writeln!(output, "alloc_size,total_alloc,n_allocs")?;
    for (bytes, size, count) in rows {
        writeln!(output, "{size},{bytes},{count}")?;
    }
    Ok(())
}

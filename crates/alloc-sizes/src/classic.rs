//! The CSV of sysprof's `allocs-by-size`.

use std::io::{self, Write};

use proftally_cli::profiled::Totals;
use proftally_profile::{Field, Grouper, Grouping, Profile, Value};

/// The `top` heaviest sizes above 0, ascending by their total and then by size.
pub(crate) fn write(profile: &Profile, top: usize, output: &mut dyn Write) -> io::Result<()> {
    let mut rows: Vec<(u64, i128, u64)> = Vec::new();
    for totals in Totals::of(profile) {
        for group in Grouper::new(profile, Grouping::by(&[Field::Size])).group(&totals.selection) {
            if let (Value::Number(size @ 1..), count @ 1..) = (&group.key[0], group.own.count()) {
                rows.push((group.own.weight(), *size, count));
            }
        }
    }
    rows.truncate(top);
    rows.sort_unstable();
    writeln!(output, "alloc_size,total_alloc,n_allocs")?;
    rows.iter().try_for_each(|(total, size, count)| writeln!(output, "{size},{total},{count}"))
}

//! `alloc-sizes --growth` and `--value`.

mod captures;
mod comparing;
mod recordings;

use proftally_tests::Row;

#[track_caller]
fn site<'a>(rows: &'a [Row], name: &str) -> &'a Row {
    let row = rows.iter().find(|row| row.text("site") == name);
    row.unwrap_or_else(|| panic!("no site {name} in {rows:?}"))
}

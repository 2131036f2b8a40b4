//! Time in a report: the window of `--time`, the rows of `--by time`, and their chart.

mod axis;
mod chart;
mod rows;
mod time_of_day;
mod window;

pub use axis::Axis;
pub(crate) use chart::write_chart;
pub(crate) use rows::is_by_time;
pub use rows::{TimeRows, columns};
pub(crate) use window::Window;

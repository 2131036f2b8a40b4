//! What the tools that tally stacks have in common.

mod drill;
mod keys;
mod loader;
mod narrow;
mod options;
mod plan;
mod save;
mod serve;
mod steps;
mod timeline;
mod totals;
mod wall;

pub use drill::TreeLayout;
pub use keys::{Key, Keys};
pub use options::{DrillOptions, SamplingOptions, StackOptions};
pub use plan::{Plan, Recorder, Stacks};
pub use timeline::{Moment, Timeline, TraceEvent};
pub use totals::Totals;

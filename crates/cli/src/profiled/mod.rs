//! What the tools that tally stacks have in common.

mod drill;
mod keys;
mod loader;
mod options;
mod serve;
mod timeline;
mod totals;

pub use drill::TreeLayout;
pub use keys::{Key, Keys};
pub use loader::{Plan, Recorder, Stacks};
pub use options::{DrillOptions, SamplingOptions, StackOptions};
pub use totals::Totals;

//! What the tools that tally stacks have in common.

mod deeper;
mod drill;
mod early_end;
mod jit;
mod keys;
mod loader;
mod narrow;
mod options;
mod page;
mod pattern;
mod place;
mod plan;
mod reshape;
mod save;
mod serve;
mod source_file;
mod standouts;
mod steps;
mod timeline;
mod totals;
mod unwatched;
mod wall;

pub(crate) use deeper::Deeper;
pub use drill::TreeLayout;
pub use early_end::EarlyEnd;
pub use keys::{Key, Keys};
pub use options::{DrillOptions, SamplingOptions, StackOptions};
pub use page::{PageRequest, counterpart};
pub use place::{Callers, activity, callers_line, thread_label};
pub use plan::{Plan, Recorder, Stacks};
pub use source_file::read_source;
pub use standouts::{Screening, Standouts};
pub use timeline::{Moment, Timeline, TraceEvent};
pub use totals::Totals;

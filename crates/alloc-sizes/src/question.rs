//! The flags that ask what the heap holds, rather than what was allocated.

use clap::Args;
use proftally_cli::{Options, usage};
use proftally_profile::Profile;

use crate::growth;
use crate::value::Value;

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct LiveOptions {
    /// Find leaks: rank sites by how fast their live bytes still rise in the later half of the run
    #[arg(long, help_heading = "Report")]
    growth: bool,
    /// The column that ranks rows, and that trees and comparisons weigh by [default: total_alloc]
    #[arg(long, value_name = "COLUMN", help_heading = "Report")]
    value: Option<Value>,
}

/// What those flags come to in one report.
#[derive(Clone, Copy)]
pub(crate) struct Question {
    /// The table has the columns of growth.
    pub(crate) growth: bool,
    pub(crate) value: Option<Value>,
}

impl LiveOptions {
    pub(crate) fn asks_growth(&self) -> bool {
        self.growth
    }

    /// A comparison or a tree has one value, which for `--growth` is the live bytes.
    pub(crate) fn question(&self, options: &Options, is_tree: bool) -> anyhow::Result<Question> {
        if self.growth && (is_tree || !options.baselines.is_empty()) {
            return Ok(Question { growth: false, value: self.value.or(Some(Value::LiveBytes)) });
        }
        if self.growth && options.runs() > 1 {
            return Err(usage("--growth follows one run; --repeat takes --value live_bytes"));
        }
        Ok(Question { growth: self.growth, value: self.value })
    }
}

impl Question {
    pub(crate) fn needs_frees(self) -> bool {
        self.growth || self.value.is_some_and(Value::needs_frees)
    }

    /// Whether blocks from before `--delay` count.
    pub(crate) fn follows_earlier(self) -> bool {
        self.growth || self.value.is_some_and(Value::is_live)
    }

    /// Refuses a capture that cannot answer.
    pub(crate) fn check(self, profile: &Profile) -> anyhow::Result<()> {
        if self.growth {
            growth::check(profile)?;
        }
        self.value.map_or(Ok(()), |value| value.check(profile))
    }

    /// Refuses the values that a part of the time does not have.
    pub(crate) fn check_times(self, has_window: bool, is_by_time: bool) -> anyhow::Result<()> {
        let Some(value) = self.value else { return Ok(()) };
        let name = value.name();
        if value.quantity().is_of_whole_run() && (has_window || is_by_time) {
            return Err(usage(format!(
                "{name} describes the whole run; --growth has the live bytes at any time"
            )));
        }
        if value.is_live() && is_by_time && !self.growth {
            return Err(usage(format!("{name} by time needs --growth, and no --baseline")));
        }
        Ok(())
    }
}

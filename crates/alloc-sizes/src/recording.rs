//! The flags that say how allocations are recorded.

use std::env;
use std::num::NonZeroU64;

use clap::Args;
use proftally_cli::{Options, usage};
use proftally_record::HeapOptions;

const SEED_VARIABLE: &str = "PROFTALLY_SEED";

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(crate) struct RecordingOptions {
    /// Record one allocation in about so many bytes, as in 512KiB, and scale the numbers up
    #[arg(long, value_name = "BYTES", value_parser = parse_interval, help_heading = "Recording")]
    pub(crate) sample: Option<NonZeroU64>,
    /// Also count the anonymous memory that the program maps itself
    #[arg(long, help_heading = "Recording")]
    pub(crate) mappings: bool,
}

impl RecordingOptions {
    pub(crate) fn heap(&self, options: &Options) -> anyhow::Result<HeapOptions> {
        for (flag, is_given) in [("--sample", self.sample.is_some()), ("--mappings", self.mappings)]
        {
            if is_given && !options.is_live() {
                return Err(usage(format!("{flag} is for recording a command, after `--`")));
            }
        }
        let mut heap = HeapOptions::default();
        (heap.sample, heap.mappings) = (self.sample, self.mappings);
        if let Some(seed) = env::var_os(SEED_VARIABLE).filter(|_| self.sample.is_some()) {
            let number = seed.to_str().and_then(|seed| seed.parse().ok());
            let wrong = || usage(format!("{SEED_VARIABLE} must be a whole number"));
            heap.seed = Some(number.ok_or_else(wrong)?);
        }
        Ok(heap)
    }
}

fn parse_interval(text: &str) -> Result<NonZeroU64, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = bytes.map_err(|_| "expected bytes, as in 4096 or 512KiB")?;
    let bytes = NonZeroU64::new(bytes).filter(|it| it.get() <= HeapOptions::MOST_SAMPLE_BYTES);
    bytes.ok_or_else(|| format!("expected 1 byte to {} GiB", HeapOptions::MOST_SAMPLE_BYTES >> 30))
}

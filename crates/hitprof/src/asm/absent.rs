//! Stands in for `--asm` in a build without the feature `disassembly`.

use proftally_cli::Reporter;
use proftally_profile::Profile;
use regex::Regex;

use crate::Arguments;

pub(crate) fn reporter<'a>(
    _: &'a Arguments,
    _: &'a Regex,
    _: &'a dyn Reporter<Profile>,
) -> anyhow::Result<Box<dyn Reporter<Profile> + 'a>> {
    anyhow::bail!("--asm needs the feature `disassembly`, which this program was built without")
}

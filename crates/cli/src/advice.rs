//! Turns the facts about missing names and cut stacks into advice, which names the tools' flags.

use proftally_profile::{CutStacks, Findings, SymbolWarning, UnknownShare, Unnamed};
use proftally_table::Content;

use crate::profiled::Deeper;

const WHERE_TO_POINT: &str = "pass --sysroot or --debug-dir with the recorded file in it";

/// How much of a report has no names in one image, why, and what would help.
pub(crate) fn unknown_share(share: &UnknownShare) -> String {
    with_remedy(share.to_string(), share.why.as_ref().and_then(remedy))
}

/// A line for each finding.
pub(crate) fn findings(findings: &Findings, deeper: Deeper) -> Vec<String> {
    let mut lines = Vec::new();
    let cut = findings.cut_stacks.when_recorded;
    if is_notable(cut, findings.cut_stacks.measures) {
        lines.push(format!(
            "stacks that were cut short when they were recorded: {cut}; \
            one ends in generated code, at a coroutine's start and at {}",
            deeper.frame_limit()
        ));
    }
    lines.extend(findings.symbols.iter().map(symbol_warning));
    lines.extend(cut_stacks(&findings.cut_stacks, deeper));
    lines
}

/// The warning, and what would help.
fn symbol_warning(warning: &SymbolWarning) -> String {
    let remedy = match warning {
        SymbolWarning::MissingDwarf { .. } => Some("pass --debug-dir with that file in it".into()),
        _ => None,
    };
    with_remedy(warning.to_string(), remedy)
}

/// A line for each cause for which stack dumps were not unwound to their end.
fn cut_stacks(stacks: &CutStacks, deeper: Deeper) -> Vec<String> {
    let too_short: &str = &format!("they are deeper than the stack dump; {}", deeper.than_dump());
    let absent_page = &format!(
        "the kernel could not copy a page of the stack that was not in memory, as under a large \
         buffer that is untouched; {}",
        deeper.than_absent_page()
    );
    let no_unwind_info = "they reach code with no unwind tables here; \
        supply its files, or build with frame pointers and use `perf record -g`";
    let other_arch = "only x86-64 and aarch64 dumps can be unwound; \
        build with frame pointers and use `perf record -g`";
    let mut lines = Vec::new();
    for (count, why) in [
        (stacks.too_short, too_short),
        (stacks.absent_page, absent_page),
        (stacks.no_unwind_info, no_unwind_info),
        (stacks.other_arch, other_arch),
        (stacks.too_deep, "they are deeper than --depth"),
    ] {
        if is_notable(count, stacks.all) {
            let [count, all] = [count, stacks.all].map(|number| Content::Count.show(number));
            lines.push(format!("{count} of {all} stacks are cut short: {why}"));
        }
    }
    lines
}

/// Whether enough stacks are cut to act on. Fewer are only a figure in the summary.
fn is_notable(cut: u64, all: u64) -> bool {
    // In a short run, a few at a program's start and end make up a large share.
    const FEW: u64 = 10;
    cut > all / 2 || cut > FEW && cut >= all / 20
}

fn with_remedy(fact: String, remedy: Option<String>) -> String {
    match remedy {
        Some(remedy) => format!("{fact}; {remedy}"),
        None => fact,
    }
}

fn remedy(why: &Unnamed) -> Option<String> {
    let remedy = match why {
        Unnamed::CannotOpen { .. } | Unnamed::Damaged { .. } | Unnamed::OtherBuild { .. } => {
            WHERE_TO_POINT
        }
        Unnamed::Replaced => {
            &format!("{WHERE_TO_POINT}, or `--sysroot /` if this one is an exact copy")
        }
        Unnamed::OnlyInMemory { build_id } => {
            let build = if build_id.is_empty() { "" } else { &format!(" (build id {build_id})") };
            &format!("record as root, or pass --debug-dir with the old file{build} in it")
        }
        Unnamed::WrongDebugFile { .. } => "pass --debug-dir with this build's debug file in it",
        Unnamed::Stripped { is_rust: true, .. } => "build it with CARGO_PROFILE_RELEASE_STRIP=none",
        Unnamed::Stripped { build_id, .. } if !build_id.is_empty() => &format!(
            "install its debug package (-dbgsym, -dbg or -debuginfo), pass --debuginfod, \
             or pass --debug-dir with its debug file (build id {build_id}) in it"
        ),
        Unnamed::Stripped { build_id, .. } | Unnamed::NotOnServers { build_id } => {
            let build = if build_id.is_empty() { "" } else { &format!(" (build id {build_id})") };
            &format!(
                "install its debug package (-dbgsym, -dbg or -debuginfo), \
                 or pass --debug-dir with its debug file{build} in it"
            )
        }
        Unnamed::NoJitMap { .. } => {
            "record node or a JVM with --jit; a running JVM writes one when \
             `jcmd PID Compiler.perfmap` asks, and .NET under DOTNET_PerfMapEnabled=1"
        }
        Unnamed::KernelNotPlaced
        | Unnamed::KernelNotIdentified
        | Unnamed::OtherKernel
        | Unnamed::ModuleMoved
        | Unnamed::ModuleNotListed => {
            "pass --kallsyms with a copy of the recorded system's /proc/kallsyms"
        }
        Unnamed::NoFile
        | Unnamed::NoPath
        | Unnamed::UnreadableDebugFile { .. }
        | Unnamed::NoSymbol
        | Unnamed::NoVdso
        | Unnamed::No32BitVdso
        | Unnamed::UnreadableJitMap { .. }
        | Unnamed::JitMapOfLaterProcess { .. }
        | Unnamed::NotInJitMap { .. }
        | Unnamed::RunningKallsyms { .. }
        | Unnamed::EmbeddedKallsyms { .. }
        | Unnamed::NotInKallsyms => return None,
    };
    Some(remedy.to_owned())
}

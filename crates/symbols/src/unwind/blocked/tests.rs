//! Compares the sizes that come from machine code with those that the compiler put in the tables.

use std::path::Path;
use std::{env, fs};

use gimli::UnwindContext;

use super::text::Text;
use crate::unwind::rule::{Formula, Frame, Rule};
use crate::unwind::rules::Rules;
use crate::unwind::tables;
use crate::{Arch, Machine, Search};

/// How many calls in the file have the right size, a wrong one, and none.
fn compare(path: &str, arch: Arch) -> [u64; 3] {
    let mut machine = Machine::new(&Search::default()).unwrap();
    let image = machine.place_in(path.as_bytes(), &[], 0).image().unwrap();
    let code = Rules::default().code(&machine.sources, arch, image).unwrap();
    let mut text = Text::new(arch, image, code.clone());
    let mut context = UnwindContext::new();
    let mut counts = [0; 3];
    let offsets = code.segments.code_offsets().remove(0);
    let mut next = code.segments.address_of(offsets.start).unwrap();
    let end = next + (offsets.end - offsets.start);
    while next < end {
        let Some(range) = code.tables.function(next) else {
            next += 4;
            continue;
        };
        next = range.end;
        let Some(function) = text.function(&machine.sources, range.start) else { continue };
        for call in
            function.calls.iter().map(|(after, _)| after - 1).filter(|at| range.contains(at))
        {
            if let Some(Rule::Frame(Frame { cfa: Formula::Register(register, size), .. })) =
                tables::rule(&code.tables, call, &mut context)
            {
                let position = function.layout(call).unwrap().stack_pointer;
                let ours = match position.below_frame_pointer.and_then(|span| span.exact()) {
                    _ if register == arch.stack_pointer() => position.depth.exact(),
                    below => below.zip(position.depth.exact()).map(|(below, depth)| depth - below),
                };
                if ours != Some(size) && env::var_os("SHOW").is_some() {
                    eprintln!("{call:x} {register} {size} {position:?}");
                } //TEMP
                counts[ours.map_or(2, |ours| usize::from(ours != size))] += 1;
            }
        }
    }
    counts
}

#[test]
fn the_sizes_of_frames_agree_with_the_tables_of_the_c_library() {
    let host = if cfg!(target_arch = "aarch64") { Arch::Aarch64 } else { Arch::X86_64 };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
    let mut files = vec![(libc, host), ("/usr/aarch64-linux-gnu/lib/libc.so.6", Arch::Aarch64)];
    files.retain(|(path, _)| Path::new(path).exists());
    let more = env::var("MORE").unwrap_or_default();
    for path in more.split_whitespace() {
        eprintln!(
            "{path} {:?}",
            compare(path, if path.contains("aarch64") { Arch::Aarch64 } else { host })
        );
    } //TEMP
    for (path, arch) in files {
        let [right, wrong, open] = compare(path, arch);
        eprintln!("{path} {right} {wrong} {open}"); //TEMP
        // Those that stay open have used `alloca`. The wrong ones are written in assembly.
        assert!(wrong * 1000 < right && open * 5 < right, "{path}: {right}, {wrong}, {open}");
    }
}

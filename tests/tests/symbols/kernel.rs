//! The kernel, its modules and the vDSO.

use std::fs;
use std::path::PathBuf;

use proftally_symbols::{CodeAddress, Detail, Machine, Search};
use proftally_tests::{scratch, skip, tool};

use crate::damage::resaved;
use crate::probes::hex;
use crate::system::{Space, System};
use crate::{PROCESS, UNKNOWN, function, function_at, system, system_with, why_unknown};

pub(crate) const KALLSYMS: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _text
ffffffff81000000 T _stext
ffffffff81000000 T startup_64
ffffffff81000100 t do_work
ffffffff810001f0 W __pfx_arch_idle
ffffffff81000200 W arch_idle
ffffffff81000300 t do_work.cold
ffffffff81000400 T _etext
ffffffff82000000 D jiffies
ffffffffc0001000 t snd_open\t[snd_hda]
ffffffffc0001080 t snd_close\t[snd_hda]
";
const TEXT: u64 = 0xffff_ffff_8100_0000;
const MODULE: u64 = 0xffff_ffff_c000_1000;
const OFFSETS: [u64; 6] = [0, 0x1ef, 0x1ff, 0x310, 0x400, 0x100_0000];
const TRUTH: [&str; 6] = ["startup_64", "do_work", "arch_idle", "do_work", UNKNOWN, UNKNOWN];

fn functions_from(system: &mut System, text: u64) -> [String; 6] {
    OFFSETS.map(|offset| function_at(system, Space::Kernel, text + offset))
}

fn map_kernel(system: &mut System, text: u64, build_id: &[u8]) {
    system.map(
        Space::Kernel,
        text..text + 0x200_0000,
        text,
        b"[kernel.kallsyms]_text",
        build_id,
        0,
    );
}

#[test]
fn embedded_symbols_need_no_map_and_read_the_same_however_saved() {
    for text in resaved(KALLSYMS) {
        let mut system = system();
        system.machine.set_kallsyms(&text);
        assert_eq!(functions_from(&mut system, TEXT), TRUTH, "{}", String::from_utf8_lossy(&text));
        assert_eq!(function_at(&mut system, Space::Kernel, MODULE + 0x90), "snd_close");
        assert_eq!(function_at(&mut system, Space::Kernel, MODULE + 0x9000), UNKNOWN);
        assert_eq!(system.take_warnings(), [""; 0]);
    }
}

#[test]
fn a_copy_from_another_boot_is_moved_but_its_modules_are_not_guessed() {
    let directory = scratch();
    let path = directory.path().join("kallsyms");
    fs::write(&path, KALLSYMS).unwrap();
    let mut system = system_with(|search| search.kallsyms = Some(path));
    map_kernel(&mut system, TEXT + 0x1560_0000, &[]);
    assert_eq!(functions_from(&mut system, TEXT + 0x1560_0000), TRUTH);
    let mut map_module = |start, path: &[u8]| {
        system.map(Space::Kernel, start..start + 0x4000, 0, path, &[], 0);
        function_at(&mut system, Space::Kernel, MODULE + 8)
    };
    assert_eq!(map_module(MODULE, b"/lib/modules/6.1/snd-hda.ko.xz"), "snd_open");
    assert_eq!(map_module(MODULE - 0x1000, b"[snd_hda]"), UNKNOWN);
    assert_eq!(map_module(MODULE, b"[btrfs]"), UNKNOWN);
}

#[test]
fn a_module_whose_size_reaches_over_others_does_not_hide_them() {
    let modules = [("a", MODULE), ("b", MODULE + 0x2000), ("c", MODULE + 0x3000)];
    let symbols = modules.map(|(name, start)| format!("{start:x} t in_{name}\t[{name}]\n"));
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut system = system();
        system.machine.set_kallsyms(symbols.concat().as_bytes());
        for (name, start) in order.map(|index| modules[index]) {
            system.map(
                Space::Kernel,
                start..start + 0x8000,
                0,
                format!("[{name}]").as_bytes(),
                &[],
                0,
            );
        }
        let names = modules.map(|(_, start)| function_at(&mut system, Space::Kernel, start + 8));
        assert_eq!(names, ["in_a", "in_b", "in_c"], "{order:?}");
    }
}

#[test]
fn zeroed_symbols_are_refused() {
    let zeroed: String =
        KALLSYMS.lines().map(|line| format!("{:016}{}\n", 0, &line[16..])).collect();
    let mut system = system();
    system.machine.set_kallsyms(zeroed.as_bytes());
    assert!(why_unknown(&mut system, Space::Kernel, TEXT).to_string().contains("kptr_restrict"));
    assert_eq!(system.take_warnings().len(), 1);

    let directory = scratch();
    let mut search = Search::default();
    fs::write(search.kallsyms.insert(directory.path().join("zeros")), zeroed).unwrap();
    let error = Machine::new(&search).err().unwrap().to_string();
    assert!(error.contains("zeros: every address in it is 0"), "{error}");
}

#[test]
fn a_damaged_line_is_reported_and_its_code_goes_to_no_neighbour() {
    let mut system = system();
    system.machine.set_kallsyms(KALLSYMS.replace("810001f0 W", "8100?1f0 W").as_bytes());
    assert_eq!(function_at(&mut system, Space::Kernel, TEXT + 0x1f8), UNKNOWN);
    assert_eq!(function_at(&mut system, Space::Kernel, TEXT), "startup_64");
    assert!(system.take_warnings().concat().contains("line 6 is not understood"));
}

#[test]
fn the_running_kernel_names_only_its_own_captures() {
    let running = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let address =
        |name| running.lines().find(|line| line.ends_with(name)).map(|line| hex(&line[..16]));
    let (Some(text @ 1..), Some(end), Some(schedule)) =
        (address(" _text"), address(" _etext"), address(" T schedule"))
    else {
        return skip("the kernel hides its addresses");
    };
    let function_with = |prepare: &dyn Fn(&mut System)| {
        let mut system = system();
        prepare(&mut system);
        function_at(&mut system, Space::Kernel, schedule + 1)
    };
    let exact =
        |m: &mut System| m.map(Space::Kernel, text..end, text, b"[kernel.kallsyms]_text", &[], 0);
    assert_eq!(function_with(&exact), "schedule");
    assert_eq!(function_with(&|system| system.machine.assume_this_machine()), "schedule");
    assert_eq!(function_with(&|_| {}), UNKNOWN);
    assert_eq!(function_with(&|system| map_kernel(system, text, &[])), UNKNOWN);
    assert_eq!(function_with(&|system| map_kernel(system, text, &[0x5a; 20])), UNKNOWN);
}

#[test]
fn our_vdso_names_only_this_machines_captures() {
    const START: u64 = 0x7fff_0000_0000;
    for is_ours in [true, false] {
        let mut system = system();
        if is_ours {
            system.machine.assume_this_machine();
        }
        system.map(PROCESS, START..START + 0x2000, 0, b"[vdso]", &[], 0);
        let locate = |address| system.locate(PROCESS, CodeAddress::Instruction(address));
        let places: Vec<_> = (START..START + 0x2000).map(locate).collect();
        let names = system.name(&places, Detail::Functions);
        assert_eq!(names.iter().any(|named| function(named).ends_with("clock_gettime")), is_ours);
    }
}

#[test]
fn the_cache_gives_the_names_that_kallsyms_gives() {
    let directory = scratch();
    let hitprof = || tool("hitprof").dir(&directory).env("XDG_CACHE_HOME", directory.path());
    let record = hitprof().args("-e cpu-clock --save perf.data --");
    let recorded = record.args("dd if=/dev/urandom of=/dev/null bs=512 count=40000").output();
    let is_cache = |path: &PathBuf| path.to_string_lossy().contains("-kernel_");
    let files = fs::read_dir(directory.path().join("proftally")).into_iter().flatten();
    let cache = files.map(|file| file.unwrap().path()).find(is_cache);
    if !recorded.stderr.contains("[kernel.kallsyms]") || recorded.stderr.contains("ordinary users")
    {
        return skip("the kernel cannot be sampled or hides its addresses");
    }
    let cache = cache.expect("the recording leaves a cache");
    let report = |options| hitprof().args("--format csv --inclusive perf.data").args(options).ok();
    let truth = report("--kallsyms /proc/kallsyms").stdout;
    assert_eq!(report("").stdout, truth);
    // A cache that ends early names nothing beyond its end.
    let text = fs::read(&cache).unwrap();
    fs::write(&cache, &text[..text.len() / 5]).unwrap();
    assert_eq!(report("").stdout, truth);
}

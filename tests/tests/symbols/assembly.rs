//! `hitprof --asm`, against `perf annotate`, `objdump` and `addr2line`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proftally_tests::{Row, Run, fixture, optional_fixture, peer, scratch, skip, tool};
use regex::Regex;

use crate::probes::hex;

/// Where the captures of these tests have their program.
const BASE: u64 = 0x5500_0000_0000;

/// A gperftools CPU profile of `program`, from counts and stacks of file offsets.
pub(crate) fn write_capture(path: &Path, program: &Path, samples: &[(u64, &[u64])]) {
    let mut words = vec![0, 3, 0, 1000, 0];
    for (count, stack) in samples {
        words.extend([*count, stack.len() as u64]);
        words.extend(stack.iter().map(|offset| BASE + offset));
    }
    words.extend([0, 1, 0]);
    let mut bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let map =
        format!("{BASE:x}-{:x} r-xp 00000000 00:00 0 {}\n", BASE + (1 << 20), program.display());
    bytes.extend(map.as_bytes());
    fs::write(path, bytes).unwrap();
}

/// The text of each instruction of a function, by address, as a disassembler prints it.
fn listed(objdump: Run, option: &str, program: &Path) -> BTreeMap<u64, String> {
    let text = objdump.args("--no-show-raw-insn").arg(option).arg(program).ok().stdout;
    let line = Regex::new(r"(?m)^ +([0-9a-f]+):\s+(.*)$").unwrap();
    line.captures_iter(&text).map(|it| (hex(&it[1]), it[2].to_owned())).collect()
}

fn hexadecimal(row: &Row, column: &str) -> u64 {
    hex(row.text(column).strip_prefix("0x").unwrap())
}

/// Asserts the same addresses, mnemonics and targets of jumps.
#[track_caller]
fn assert_same_code(rows: &[Row], theirs: &BTreeMap<u64, String>) {
    let addresses: Vec<u64> = rows.iter().map(|row| hexadecimal(row, "address")).collect();
    assert_eq!(addresses, Vec::from_iter(theirs.keys().copied()));
    let jump = Regex::new(r"\s(?:0x)?([0-9a-f]+) <").unwrap();
    for (row, theirs) in rows.iter().zip(theirs.values()) {
        let ours = row.text("instruction");
        let mnemonic = |text: &str| text.split_whitespace().next().unwrap().to_owned();
        if !theirs.contains("nop") && !theirs.contains("xchg") {
            assert_eq!(mnemonic(ours), mnemonic(theirs), "{ours} / {theirs}");
        }
        if let Some(target) = jump.captures(theirs).filter(|_| !theirs.contains("# ")) {
            assert!(ours.contains(&format!("0x{}", &target[1])), "{ours} / {theirs}");
        }
    }
}

#[test]
fn hits_instructions_and_lines_are_those_of_perf_and_binutils() {
    let (Some(_), Some(_)) = (peer("perf"), peer("objdump")) else { return };
    if Run::new(fixture("tasks/may-perf")).output().status != Some(0) {
        return skip("perf events are forbidden here");
    }
    let line = Regex::new(r"(?m)^ *(\d+) +: +([0-9a-f]+):").unwrap();
    for program in [fixture("cpu/split"), fixture("cpu/split-fixed")] {
        let directory = scratch();
        let perf = |arguments| Run::new("perf").dir(&directory).args(arguments);
        perf("record -o perf.data -q -N -e cpu-clock:u --").arg(&program).arg("60").ok();
        let annotated = perf("annotate -i perf.data --stdio -n --no-source -s sixty").ok().stdout;
        let theirs: BTreeMap<u64, u64> = line
            .captures_iter(&annotated)
            .map(|it| (hex(&it[2]), it[1].parse().unwrap()))
            .collect();
        assert!(theirs.values().sum::<u64>() > 10, "{annotated}");

        let hitprof = tool("hitprof").dir(&directory).args("--format csv --asm ^sixty$ perf.data");
        let rows = hitprof.ok().rows();
        let hits = rows.iter().map(|row| (hexadecimal(row, "address"), row.number("hits")));
        assert_eq!(BTreeMap::from_iter(hits), theirs);
        assert_same_code(&rows, &listed(Run::new("objdump"), "--disassemble=sixty", &program));
    }
}

#[test]
fn namesakes_are_listed_apart_with_their_cold_parts_lines_and_calls() {
    let (program, directory) = (fixture("code/namesakes"), scratch());
    let Some(objdump) = peer("objdump") else { return };
    let symbols = crate::starts::functions(&program);
    let starts = |name: &str| {
        let mut starts: Vec<u64> =
            symbols.iter().filter(|it| it.0 == name).map(|it| it.1).collect();
        starts.sort_unstable();
        starts
    };
    let (helpers, cold) = (starts("helper"), starts("helper.cold"));
    let second = listed(objdump, "--disassemble=second", &program);
    let mut from_call = second.iter().skip_while(|(_, text)| !text.contains("<helper>"));
    let (call, after_call) = (*from_call.next().unwrap().0, *from_call.next().unwrap().0);
    let capture = directory.path().join("cpu.prof");
    let samples: [(u64, &[u64]); 3] =
        [(3, &[helpers[0]]), (5, &[helpers[1], after_call, after_call]), (2, &[cold[1]])];
    write_capture(&capture, &program, &samples);
    let asm = |arguments| tool("hitprof").args(arguments).arg(&capture).ok();

    let output = asm("--format csv --asm ^helper$");
    let expected = [(format!("{:#x}", helpers[0]), 3), (format!("{:#x}", helpers[1]), 7)];
    assert_eq!(output.sums("start", "hits"), expected.into());
    let rows = output.rows();
    assert_eq!(hexadecimal(&rows[0], "offset"), cold[1], "the hotter one comes first");
    let addresses = rows.iter().map(|row| row.text("address")).collect::<Vec<_>>().join(" ");
    let lines = Run::new("addr2line").arg("-e").arg(&program).args(&addresses).ok().stdout;
    for (row, theirs) in rows.iter().zip(lines.lines()) {
        let ours = format!("{}:{}", row.text("file"), row.text("line"));
        assert_eq!(Some(ours.as_str()), theirs.split(" (").next(), "{row:?}");
    }

    let rows = asm("--format csv --asm ^second$").rows();
    assert_same_code(&rows, &second);
    for row in rows {
        let is_call = hexadecimal(&row, "address") == call;
        assert_eq!(row.number("inclusive_hits"), if is_call { 5 } else { 0 }, "{row:?}");
        assert_eq!(row.text("instruction").ends_with("<helper>"), is_call, "{row:?}");
    }

    let text = asm("--asm ^helper$").stdout;
    assert!(text.contains("helper in namesakes: 7 hits, 70.0% of all"), "{text}");
    assert!(text.contains("x = x * x + i;") && text.contains("71.4%"), "{text}");
    assert_eq!(asm("--format csv --asm ^helper$ --top 1").rows()[0].number("hits"), 5);
    assert!(asm("--asm nothing").stderr.contains("no sample is in a function that matches"));
}

#[test]
fn a_stripped_function_is_listed_by_its_offset() {
    let (whole, directory) = (fixture("code/namesakes"), scratch());
    let Some(objdump) = peer("objdump") else { return };
    let second = listed(objdump, "--disassemble=second", &whole);
    let (start, last) = (second.keys().next().unwrap(), *second.keys().last().unwrap());
    let capture = directory.path().join("cpu.prof");
    write_capture(&capture, &fixture("code/namesakes-stripped"), &[(4, &[last])]);
    let pattern = format!(r"^namesakes-stripped\+{start:#x}$");
    let rows = tool("hitprof").args("--format csv --asm").arg(pattern).arg(capture).ok().rows();
    assert_same_code(&rows, &second);
    assert_eq!(rows.last().unwrap().number("hits"), 4);
}

#[test]
fn aarch64_is_listed_as_llvm_lists_it() {
    let Some(program) = optional_fixture("code/split-aarch64") else { return };
    for function in ["sixty", "recurse", "main"] {
        let Some(objdump) = peer("llvm-objdump") else { return };
        let theirs = listed(objdump, &format!("--disassemble-symbols={function}"), &program);
        // lld puts the code one page of 64 KiB above its offset.
        let offset = theirs.keys().nth(2).unwrap() - 0x10000;
        let directory = scratch();
        let capture = directory.path().join("cpu.prof");
        write_capture(&capture, &program, &[(9, &[offset])]);
        let rows = tool("hitprof").args("--format csv --asm .").arg(capture).ok().rows();
        assert_same_code(&rows, &theirs);
        assert_eq!((hexadecimal(&rows[2], "offset"), rows[2].number("hits")), (offset, 9));
        assert!(rows[0].text("file").ends_with("split.c") && rows[0].number("line") > 0);
    }
}

#[test]
fn a_saved_profile_keeps_its_hits_and_refuses_the_code_of_another_build() {
    let directory = scratch();
    let install = |name| fs::copy(fixture(name), directory.path().join("app")).unwrap();
    let hitprof = || tool("hitprof").dir(&directory).args("--format csv -o - --asm ^helper$");
    install("code/namesakes");
    let live = hitprof().args("--save cpu.pb.gz -- ./app 150").ok();
    assert_eq!(live.sums("start", "hits").len(), 2, "{live:?}");
    assert_eq!(hitprof().arg("cpu.pb.gz").ok().stdout, live.stdout);

    install("cpu/split");
    let later = hitprof().arg("cpu.pb.gz").ok();
    assert!(later.stderr.contains("has changed since the recording"), "{later:?}");
    assert_eq!(later.sums("start", "hits"), live.sums("start", "hits"));
    assert!(later.rows().iter().all(|row| row.text("instruction").is_empty()));
}

#[test]
fn a_capture_without_addresses_says_so_and_keeps_its_hits() {
    let directory = scratch();
    fs::write(directory.path().join("stacks"), "main;work 5\nmain 2\n").unwrap();
    let output = tool("hitprof").dir(&directory).args("--format csv --asm work stacks").ok();
    assert!(output.stderr.contains("does not say where in a file"), "{output:?}");
    assert_eq!(output.sums("function", "hits"), [("work".to_owned(), 5)].into());
}

#[test]
fn a_file_without_a_build_id_must_be_older_than_the_recording() {
    let directory = scratch();
    let strip_id = Run::new("objcopy").dir(&directory).args("-R .note.gnu.build-id");
    strip_id.arg(fixture("code/namesakes")).arg("app").ok();
    let hitprof = || tool("hitprof").dir(&directory).args("--format csv -o - --asm ^helper$");
    let live = hitprof().args("--save cpu.pb.gz -- ./app 100").ok();
    assert!(live.stdout.contains("ret") && !live.stderr.contains("build id"), "{live:?}");
    assert_eq!(hitprof().arg("cpu.pb.gz").ok().stdout, live.stdout);

    let app = fs::File::open(directory.path().join("app")).unwrap();
    app.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let later = hitprof().arg("cpu.pb.gz").ok();
    assert!(later.stderr.contains("is newer than the recording"), "{later:?}");
    assert!(later.rows().iter().all(|row| row.text("instruction").is_empty()));
    assert_eq!(hitprof().args("--sysroot / cpu.pb.gz").ok().stdout, live.stdout);
    hitprof().args("--hide main cpu.pb.gz").exits(2);
}

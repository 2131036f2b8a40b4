//! Reads what a build of `probes.c` printed about itself.

use std::fs;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use proftally_symbols::{Arch, CodeAddress, Detail, Registers, StackEnd};
use proftally_tests::{Run, optional_fixture};

use crate::system::System;
use crate::{PID, PROCESS, chain, name};

pub(crate) struct Probes {
    pub(crate) program: PathBuf,
    text: String,
}

pub(crate) struct Map<'a> {
    pub(crate) range: Range<u64>,
    pub(crate) offset: u64,
    pub(crate) is_code: bool,
    pub(crate) path: &'a Path,
}

impl Probes {
    pub(crate) fn of(variant: &str) -> Option<Self> {
        Self::printed_in(&format!("symbols/{variant}.txt"))
    }

    /// Any fixture that prints its maps in the same way.
    pub(crate) fn printed_in(fixture: &str) -> Option<Self> {
        let output = optional_fixture(fixture)?;
        let text = fs::read_to_string(&output).unwrap();
        Some(Self { program: output.with_extension("").canonicalize().unwrap(), text })
    }

    /// The lines of one kind: each one's first field as a number, and the rest.
    pub(crate) fn facts(&self, kind: &str) -> Vec<(u64, &str)> {
        let fields = self.lines(kind).map(|line| line.split_once(' ').unwrap());
        let facts: Vec<_> = fields.map(|(first, rest)| (hex(first), rest)).collect();
        assert!(!facts.is_empty(), "the program printed no {kind}");
        facts
    }

    pub(crate) fn maps(&self) -> impl Iterator<Item = Map<'_>> {
        self.lines("map").map(|line| {
            let fields: Vec<_> = line.splitn(6, ' ').collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            Map {
                range: hex(start)..hex(end),
                offset: hex(fields[2]),
                is_code: fields[1].contains('x'),
                path: Path::new(fields.get(5).map_or("", |path| path.trim())),
            }
        })
    }

    /// Maps the code, as a recorder would report it.
    pub(crate) fn map(&self, system: &mut System) {
        self.map_as(system, &self.program, &[], 0);
    }

    /// The same, with another identity for the program.
    pub(crate) fn map_as(&self, system: &mut System, path: &Path, build_id: &[u8], inode: u64) {
        for map in self.maps().filter(|map| map.is_code) {
            let is_program = map.path.file_name() == self.program.file_name();
            let (path, id, inode) =
                if is_program { (path, build_id, inode) } else { (map.path, &[][..], 0) };
            system.map(PROCESS, map.range, map.offset, path.as_os_str().as_bytes(), id, inode);
        }
    }

    pub(crate) fn build_id(&self) -> Vec<u8> {
        let notes = Run::new("readelf").arg("-n").arg(&self.program).env("LC_ALL", "C").ok().stdout;
        let digits = notes.split("Build ID: ").nth(1).unwrap().lines().next().unwrap();
        bytes(digits)
    }

    /// A return address in `exported`.
    pub(crate) fn an_address(&self) -> u64 {
        self.facts("return")[0].0
    }

    #[track_caller]
    pub(crate) fn assert_functions(&self, system: &mut System) {
        for (address, truth) in self.facts("return") {
            let named = name(system, PROCESS, CodeAddress::Return(address), Detail::Functions);
            let holder = truth.rsplit([' ', ':']).nth(1).unwrap();
            assert_eq!(chain(&named), format!("{holder}:0"), "{}", self.program.display());
            assert!(!named.has_aliases, "{holder}");
        }
    }

    #[track_caller]
    pub(crate) fn assert_lines(&self, system: &mut System) {
        for (address, truth) in self.facts("return") {
            let named = name(system, PROCESS, CodeAddress::Return(address), Detail::Lines);
            assert_eq!(chain(&named), truth, "{}", self.program.display());
            assert!(named.frames.iter().all(|f| f.file.as_ref().unwrap().ends_with("probes.c")));
        }
        assert_eq!(system.take_warnings(), [""; 0]);
    }

    pub(crate) fn stack(&self) -> Vec<u8> {
        bytes(self.lines("stack").next().unwrap())
    }

    pub(crate) fn unwind(&self, system: &mut System, stack: &[u8]) -> (Vec<CodeAddress>, StackEnd) {
        system.unwind(PID, self.registers(), stack)
    }

    pub(crate) fn registers(&self) -> Registers {
        let (mask, values) = self.facts("registers")[0];
        let registers: Vec<_> = values.split(' ').map(hex).collect();
        let arch = if registers.len() == 33 { Arch::Aarch64 } else { Arch::X86_64 };
        Registers::from_perf(arch, mask, &registers)
    }

    pub(crate) fn lines(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(move |line| line.strip_prefix(kind)?.strip_prefix(' '))
    }
}

pub(crate) fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

pub(crate) fn bytes(digits: &str) -> Vec<u8> {
    (0..digits.len()).step_by(2).map(|at| hex(&digits[at..at + 2]) as u8).collect()
}

//! Prints the frames at file offsets of a binary, to compare with other symbolizers.
//!
//! `name_offsets BINARY < OFFSETS` reads one hexadecimal offset a line. It answers each with a
//! line of tab-separated frames, `SYMBOL|FUNCTION|FILE|LINE`, the innermost first.

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::OsStrExt;

use proftally_symbols::{Detail, Machine, Namer, Search, SourceFrame};

fn main() -> Result<(), Box<dyn Error>> {
    let binary = std::env::args_os().nth(1).ok_or("usage: name_offsets BINARY < OFFSETS")?;
    let mut machine = Machine::new(&Search::default())?;
    let mut places = Vec::new();
    for line in io::stdin().lines() {
        let offset = u64::from_str_radix(line?.trim_start_matches("0x"), 16)?;
        places.push(machine.place_in(binary.as_bytes(), &[], offset));
    }
    let mut out = BufWriter::new(io::stdout().lock());
    let mut namer = Namer::new(Detail::Lines);
    for named in namer.name(&machine, &places) {
        writeln!(out, "{}", named.frames.iter().map(describe).collect::<Vec<_>>().join("\t"))?;
    }
    for warning in namer.take_warnings() {
        eprintln!("{warning}");
    }
    Ok(out.flush()?)
}

fn describe(frame: &SourceFrame) -> String {
    let (file, line) = (frame.file.as_deref().unwrap_or(""), frame.line.unwrap_or(0));
    format!("{}|{}|{file}|{line}", frame.system_name, frame.function)
}

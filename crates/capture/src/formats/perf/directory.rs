//! The directories of `perf record --threads` and `--kcore`.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::{fs, iter};

use super::session::Session;
use super::{PIPE_HEADER_SIZE, endian, file, recognizes};
use crate::input::Input;
use crate::{Error, Needs, Outcome, Sink, Symbols};

/// Reads the header in `data` with the records in `data.0`, `data.1` and so on.
pub(crate) fn read(path: &Path, needs: &Needs, sink: &mut dyn Sink) -> Result<Outcome, Error> {
    let not_perf = || Error::Invalid("this is a directory, and not one that perf recorded".into());
    let mut main = match Input::open(&path.join("data")) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Err(not_perf()),
        opened => opened?,
    };
    let head = main.peek(PIPE_HEADER_SIZE)?;
    if !recognizes(head) {
        return Err(not_perf());
    }
    let endian = endian(head);
    match fs::read(path.join("kcore_dir/kallsyms")) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        kallsyms => sink.symbols(&Symbols::Kallsyms(&kallsyms?)),
    }

    let numbers = part_numbers(path)?;
    let mut parts = Vec::new();
    for number in &numbers {
        let mut part = Input::open(&path.join(format!("data.{number}")))?;
        part.map()?;
        parts.push(part);
    }
    let mapped = parts.iter_mut().map(Input::map).collect::<Result<Vec<_>, _>>()?;
    let numbered: Vec<_> = numbers.into_iter().zip(mapped).collect();
    let result = file::read(main.map()?, &numbered, Session::new(endian, needs, sink));
    iter::once(main).chain(parts).fold(result, |result, input| input.finish(result))
}

fn part_numbers(directory: &Path) -> io::Result<Vec<usize>> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        numbers.extend(
            name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<usize>().ok()),
        );
    }
    numbers.sort_unstable();
    Ok(numbers)
}

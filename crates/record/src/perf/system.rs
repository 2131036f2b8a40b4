//! What was there before the first record: CPUs, the kernel, attached threads' names and maps.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};

use proftally_capture::{Map, Sink, Task, TaskId, proc_maps};

use crate::event;

/// The CPUs that a program can run on.
///
/// In a container, lxcfs replaces the `online` file with a list that can leave out some of them.
pub(super) fn online_cpus() -> io::Result<Vec<i32>> {
    let (Ok(mut cpus), Ok(offline)) = (cpu_list("present"), cpu_list("offline")) else {
        return cpu_list("online");
    };
    cpus.retain(|cpu| offline.binary_search(cpu).is_err());
    Ok(cpus)
}

fn cpu_list(name: &str) -> io::Result<Vec<i32>> {
    let list = fs::read_to_string(format!("/sys/devices/system/cpu/{name}"))?;
    let cpus = event::numbers(&list).ok_or(io::ErrorKind::InvalidData)?;
    Ok(cpus.into_iter().map(i32::from).collect())
}

pub(super) fn name(TaskId { pid, tid }: TaskId) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

pub(super) fn describe_threads(threads: &[TaskId], sink: &mut dyn Sink) {
    for &task in threads {
        if let Some(name) = name(task) {
            sink.task(&Task::Name(task, &name));
        }
    }
}

/// Sends the executable parts of a process's address space.
pub(super) fn describe_maps(threads: &[TaskId], sink: &mut dyn Sink) {
    // A thread that has ended shows no maps, though the others still run.
    let listing = threads.iter().find_map(|&TaskId { pid, tid }| {
        let text = fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok()?;
        (!text.is_empty()).then_some((pid, text))
    });
    let Some((pid, text)) = listing else { return };
    for region in proc_maps::regions(&text).filter(|region| region.is_executable) {
        sink.map(&region.to_map(pid));
    }
}

/// Sends the maps of the kernel and its modules, named as perf names them.
pub(super) fn describe_kernel(sink: &mut dyn Sink) {
    // Where addresses are hidden they read as 0, and the map still says whose a sample is.
    let (symbol, text) = kernel_text().unwrap_or(("_text", 0));
    let path = format!("[kernel.kallsyms]{symbol}");
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    let mut map = Map::new(None, text..u64::MAX, text, path.as_bytes());
    map.build_id = build_id(&notes).unwrap_or_default();
    sink.map(&map);

    for line in fs::read_to_string("/proc/modules").unwrap_or_default().lines() {
        if let [name, size, _, _, _, address, ..] = line.split(' ').collect::<Vec<_>>()[..]
            && let (Ok(size), Some(start @ 1..)) = (size.parse(), hex(address))
        {
            let range = start..start.saturating_add(size);
            sink.map(&Map::new(None, range, 0, format!("[{name}]").as_bytes()));
        }
    }
}

/// The symbol at which the kernel's code starts, and its address. aarch64 may list only `_stext`.
fn kernel_text() -> Option<(&'static str, u64)> {
    let lines = BufReader::new(File::open("/proc/kallsyms").ok()?).lines();
    let mut found: Option<(&str, u64)> = None;
    for line in lines.map_while(Result::ok) {
        let [address, _kind, name, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let address = hex(address)?;
        match (name, found) {
            ("_text", _) => return Some(("_text", address)),
            ("_stext", _) => found = Some(("_stext", address)),
            // The list ascends, and `_text` is never above `_stext`.
            (_, Some((_, start))) if address > start => break,
            _ => {}
        }
    }
    found
}

/// The `NT_GNU_BUILD_ID` among ELF notes.
pub(super) fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let mut word = || Some(u32::from_ne_bytes(notes.split_off(..4)?.try_into().ok()?) as usize);
        let (name_size, size, kind) = (word()?, word()?, word()?);
        let name = notes.split_off(..name_size.next_multiple_of(4))?;
        let content = notes.split_off(..size.next_multiple_of(4))?;
        if (name, kind) == (b"GNU\0", 3) {
            return content.get(..size);
        }
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

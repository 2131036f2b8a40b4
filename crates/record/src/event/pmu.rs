//! Performance monitoring units, as sysfs describes them. See the kernel's
//! `Documentation/ABI/testing/sysfs-bus-event_source-devices-*`.

use std::fs;
use std::path::{Path, PathBuf};

/// The attribute's fields that a term can set, in the order of [`super::Event::configs`].
pub(super) const CONFIGS: [&str; 4] = ["config", "config1", "config2", "config3"];

#[derive(Clone, Debug)]
pub(super) struct Pmu {
    pub(super) name: String,
    /// The `type` of its events' attributes.
    pub(super) number: u32,
    /// The CPUs of one type of core, on a processor that has several.
    pub(super) hybrid_cpus: Option<Vec<i32>>,
    /// It counts the generic hardware events.
    pub(super) is_core: bool,
    directory: PathBuf,
}

impl Pmu {
    /// Those in `devices`, by name.
    pub(super) fn all(devices: &Path) -> Vec<Self> {
        let entries = fs::read_dir(devices).into_iter().flatten().flatten();
        let mut all: Vec<Self> = entries.filter_map(|entry| Self::read(entry.path())).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        // Arm lists a core PMU's CPUs even when there is only one type.
        if all.iter().filter(|pmu| pmu.hybrid_cpus.is_some()).count() < 2 {
            for pmu in &mut all {
                pmu.hybrid_cpus = None;
            }
        }
        all
    }

    fn read(directory: PathBuf) -> Option<Self> {
        let name = directory.file_name()?.to_str()?.to_owned();
        let cpus = line(&directory.join("cpus")).and_then(|list| numbers(&list));
        Some(Self {
            number: line(&directory.join("type"))?.parse().ok()?,
            is_core: name == "cpu" || cpus.is_some(),
            hybrid_cpus: cpus.map(|cpus| cpus.into_iter().map(i32::from).collect()),
            name,
            directory,
        })
    }

    /// Whether it counts for a whole socket or device, like a memory controller's.
    pub(super) fn is_uncore(&self) -> bool {
        !self.is_core && self.directory.join("cpumask").exists()
    }

    /// The terms that the event of this name stands for.
    pub(super) fn event(&self, name: &str) -> Option<String> {
        line(&self.event_file(name)?)
    }

    /// Whether the event's count must be multiplied by a factor to mean what its name says.
    pub(super) fn has_scale(&self, event: &str) -> bool {
        let scale = self.event_file(event).and_then(|file| line(&file.with_extension("scale")));
        scale.is_some_and(|scale| scale.parse() != Ok(1.0))
    }

    /// Which of [`CONFIGS`] holds the term, and in which bits, the value's lowest bit first.
    pub(super) fn format(&self, term: &str) -> Option<(usize, Vec<u16>)> {
        let format = line(&self.directory.join("format").join(term))?;
        let (config, bits) = format.split_once(':')?;
        let mut bits = numbers(bits).filter(|bits| bits.iter().all(|&bit| bit < 64))?;
        bits.sort_unstable();
        Some((CONFIGS.iter().position(|&known| known == config)?, bits))
    }

    /// The names in its folder `events` or `format`.
    pub(super) fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.directory.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        // Files such as `NAME.scale` and `NAME.unit` describe an event.
        let mut names: Vec<String> = names.filter(|name| !name.contains('.')).collect();
        names.sort();
        names
    }

    fn event_file(&self, name: &str) -> Option<PathBuf> {
        let name =
            self.list("events").into_iter().find(|known| known.eq_ignore_ascii_case(name))?;
        Some(self.directory.join("events").join(name))
    }
}

fn line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The numbers in a list of the kernel's, such as `0-7,32`.
pub(crate) fn numbers(list: &str) -> Option<Vec<u16>> {
    let mut numbers = Vec::new();
    for range in list.trim().split_terminator(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        numbers.extend(first.parse::<u16>().ok()?..=last.parse().ok()?);
    }
    Some(numbers)
}

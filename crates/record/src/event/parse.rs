//! perf's grammar for one event: `NAME:MODIFIERS`, `NAME/TERMS/MODIFIERS` or `PMU/TERMS/MODIFIERS`.

use std::cell::LazyCell;
use std::path::Path;

use super::pmu::{CONFIGS, Pmu};
use super::{Event, Modifiers, Source, names};

/// `W` loosens a group, and so changes nothing for an event on its own.
const MODIFIERS: &str = "ukhIGHpPDeW";

/// At least one event. `devices` is the folder of PMUs in sysfs.
pub(super) fn events(name: &str, devices: &Path) -> Result<Vec<Event>, String> {
    resolve(name, devices).map_err(|failure| match failure {
        Failure::Invalid(cause) => format!("cannot record {name}: {cause}"),
        Failure::Tracepoint(cause) => {
            format!("cannot find the tracepoint {name} in tracefs: {cause}")
        }
        Failure::Unknown(unknown) if super::TIMES.contains(&&*unknown) => {
            format!("{unknown} can only be counted, and takes no modifier; --wall shows where it goes")
        }
        Failure::Unknown(unknown) => format!(
            "unknown event {unknown:?}; there are {}, cache events such as LLC-load-misses, raw \
             events (rHEX), tracepoints (SYSTEM:NAME), PMU/TERM=VALUE/ and the names in {}/*/events",
            names::list(),
            devices.display()
        ),
    })
}

enum Failure {
    Invalid(String),
    Tracepoint(std::io::Error),
    Unknown(String),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

/// The parts of a name.
struct Spelling<'a> {
    /// An event or a PMU.
    head: &'a str,
    terms: Option<&'a str>,
    modifiers: &'a str,
}

fn resolve(name: &str, devices: &Path) -> Result<Vec<Event>, Failure> {
    let pmus = LazyCell::new(|| Pmu::all(devices));
    let is_event = |head: &str| {
        names::generic(head).is_some() || pmus.iter().any(|pmu| pmu.event(head).is_some())
    };
    let spelling = Spelling::split(name, is_event)?;
    let Spelling { head, terms, .. } = spelling;
    if let Some((system, tracepoint)) = head.split_once(':') {
        let id = names::tracepoint(system, tracepoint).map_err(Failure::Tracepoint)?;
        return Ok(vec![spelling.finish(Event::new(name, Source::Tracepoint, id), None)?]);
    }
    let on_pmus: Vec<&Pmu> = if let Some((source, config)) = names::generic(head) {
        let event = Event::new(name, source, config);
        if !event.needs_counter() {
            return Ok(vec![spelling.finish(event, None)?]);
        }
        if pmus.iter().all(|pmu| pmu.hybrid_cpus.is_none()) {
            return Ok(vec![spelling.finish(event, pmus.iter().find(|pmu| pmu.is_core))?]);
        }
        pmus.iter().filter(|pmu| pmu.hybrid_cpus.is_some()).collect()
    } else if let Some(pmu) = pmus.iter().find(|pmu| pmu.name == head && terms.is_some()) {
        return Ok(vec![spelling.finish(on_pmu(name, pmu)?, Some(pmu))?]);
    } else {
        pmus.iter().filter(|pmu| pmu.event(head).is_some()).collect()
    };

    let mut events = Vec::new();
    for &pmu in &on_pmus {
        let all_terms = terms.filter(|terms| !terms.is_empty());
        let all_terms = all_terms.map_or(head.to_owned(), |terms| format!("{head},{terms}"));
        let mut event = on_pmu(name, pmu)?;
        if pmu.hybrid_cpus.is_some() || on_pmus.len() > 1 {
            event.name = format!("{}/{all_terms}/{}", pmu.name, spelling.modifiers);
        }
        let spelling = Spelling { terms: Some(&all_terms), ..spelling };
        let mut event = spelling.finish(event, Some(pmu))?;
        // A name of the user's own must still tell the PMUs apart.
        if on_pmus.len() > 1 && !event.name.contains('/') {
            event.name = format!("{}/{}/", pmu.name, event.name);
        }
        events.push(event);
    }
    if events.is_empty() { Err(Failure::Unknown(head.to_owned())) } else { Ok(events) }
}

/// An event of this PMU that no term has described yet.
fn on_pmu(name: &str, pmu: &Pmu) -> Result<Event, String> {
    if pmu.is_uncore() {
        return Err(format!("{} counts for the whole machine, not for one program", pmu.name));
    }
    let event = Event::new(name, Source::from_number(pmu.number), 0);
    Ok(Event { cpus: pmu.hybrid_cpus.clone(), ..event })
}

impl<'a> Spelling<'a> {
    fn split(name: &'a str, is_event: impl Fn(&str) -> bool) -> Result<Self, String> {
        if name.contains(['{', '}']) {
            return Err("events cannot be grouped; list them without braces".into());
        }
        let (head, terms, modifiers) = match name.split('/').collect::<Vec<_>>()[..] {
            [head, terms, modifiers] => (head, Some(terms), modifiers.trim_start_matches(':')),
            [_] => match name.rsplit_once(':') {
                Some((head, modifiers)) if head.contains(':') || is_event(head) => {
                    (head, None, modifiers)
                }
                // A misspelled event is likelier than a tracepoint named like modifiers.
                Some((head, modifiers)) if modifiers.chars().all(|c| MODIFIERS.contains(c)) => {
                    (head, None, modifiers)
                }
                _ => (name, None, ""),
            },
            _ => return Err("settings stand between two slashes, as in NAME/period=1000/".into()),
        };
        match modifiers.chars().find(|&letter| !MODIFIERS.contains(letter)) {
            Some(letter) => Err(format!("the modifier {letter:?} is not one of {MODIFIERS}")),
            None => Ok(Self { head, terms, modifiers }),
        }
    }

    /// Applies the terms and the modifiers.
    fn finish(&self, mut event: Event, pmu: Option<&Pmu>) -> Result<Event, String> {
        let terms = split_terms(self.terms.unwrap_or(""));
        // A setting overrides the named event's, whichever of them comes first.
        let mut settings = Vec::new();
        let mut has_event = false;
        for &(key, value) in &terms {
            let names_event = |pmu: &&Pmu| {
                let is_generic = pmu.is_core && generic_on_core(key).is_some();
                value.is_none()
                    && pmu.format(key).is_none()
                    && (is_generic || pmu.event(key).is_some())
            };
            match pmu.filter(names_event) {
                Some(_) if has_event => {
                    return Err(format!("{key} is a second event between the slashes"));
                }
                Some(pmu) => {
                    select_event(&mut event, pmu, key, &terms)?;
                    has_event = true;
                }
                None => settings.push((key, value)),
            }
        }
        for (key, value) in settings {
            set(&mut event, pmu, key, value)?;
        }

        let has = |letter| self.modifiers.contains(letter);
        if has('u') || has('k') || has('h') {
            (event.in_user, event.in_kernel) = (has('u'), has('k'));
        }
        event.modifiers = Modifiers {
            in_hypervisor: has('h'),
            exclude_idle: has('I'),
            exclude_host: has('G') && !has('H'),
            exclude_guest: has('H') && !has('G'),
            pinned: has('D'),
            exclusive: has('e'),
            precision: self.modifiers.matches('p').count().min(3) as u64,
            max_precision: has('P'),
        };
        Ok(event)
    }
}

fn split_terms(terms: &str) -> Vec<(&str, Option<&str>)> {
    let terms = terms.split(',').map(str::trim).filter(|term| !term.is_empty());
    terms
        .map(|term| match term.split_once('=') {
            Some((key, value)) => (key.trim(), Some(value.trim())),
            None => (term, None),
        })
        .collect()
}

/// The generic event of this name, if a core PMU counts it.
fn generic_on_core(name: &str) -> Option<(Source, u64)> {
    names::generic(name).filter(|&(source, _)| source != Source::Software)
}

/// Makes `event` the PMU's event of this name. `terms` are all that the user gave.
fn select_event(
    event: &mut Event,
    pmu: &Pmu,
    name: &str,
    terms: &[(&str, Option<&str>)],
) -> Result<(), String> {
    let generic = generic_on_core(name).filter(|_| pmu.is_core);
    // Before Linux 6.6 a generic event cannot name one of Arm's PMUs, so its own event stands in.
    let on_arm = match generic {
        Some((Source::Hardware, config)) => names::on_arm(config).and_then(|name| pmu.event(name)),
        _ => None,
    };
    if let Some(definition) = pmu.event(name).or(on_arm) {
        if pmu.has_scale(name) {
            return Err(format!(
                "the count of {name} needs a scale; ask for {}/{definition}/",
                pmu.name
            ));
        }
        for (key, value) in split_terms(&definition) {
            if value != Some("?") {
                set(event, Some(pmu), key, value)?;
            } else if terms.iter().all(|&(given, _)| given != key) {
                return Err(format!("{name} needs {key}=VALUE"));
            }
        }
    } else if let Some((Source::Raw, config)) = generic {
        event.configs[0] = config;
    } else if let Some((source, config)) = generic {
        let core_type = if pmu.hybrid_cpus.is_some() { u64::from(pmu.number) } else { 0 };
        (event.source, event.configs[0]) = (source, core_type << 32 | config);
    }
    Ok(())
}

/// Applies one term. Without a value it is 1.
fn set(event: &mut Event, pmu: Option<&Pmu>, key: &str, value: Option<&str>) -> Result<(), String> {
    let number = || {
        let text = value.unwrap_or("1");
        let hex = text.strip_prefix("0x").or(text.strip_prefix("0X"));
        let number = hex.map_or(text.parse(), |digits| u64::from_str_radix(digits, 16));
        number.map_err(|_| format!("{key} takes a number, not {text:?}"))
    };
    // The kernel refuses a period with its top bit set.
    let rate = || match number()? {
        rate if (1..1 << 63).contains(&rate) && value.is_some() => Ok(Some(rate)),
        _ => Err(format!("{key} takes a number from 1 to 2^63 - 1")),
    };
    if key == "period" {
        (event.period, event.frequency) = (rate()?, None);
    } else if key == "freq" {
        (event.period, event.frequency) = (None, rate()?);
    } else if key == "name" {
        let name = value.map(|name| name.trim_matches('\'')).filter(|name| !name.is_empty());
        event.name = name.ok_or("name takes a text")?.to_owned();
    } else if let Some(config) = CONFIGS.iter().position(|&config| config == key) {
        event.configs[config] = number()?;
    } else if let Some((config, bits)) = pmu.and_then(|pmu| pmu.format(key)) {
        // A generic event's `config` is an index, in which the PMU's bits mean nothing.
        if config == 0 && matches!(event.source, Source::Hardware | Source::Cache) {
            return Err(format!(
                "{key} applies only to the PMU's own events, not to a generic one"
            ));
        }
        let mut rest = number()?;
        for &bit in &bits {
            event.configs[config] = event.configs[config] & !(1 << bit) | (rest & 1) << bit;
            rest >>= 1;
        }
        if rest != 0 {
            return Err(format!("the value of {key} does not fit in its {} bit(s)", bits.len()));
        }
    } else {
        let mut known = pmu.map_or(Vec::new(), |pmu| pmu.list("format"));
        known.extend(["period", "freq", "name", "config"].map(String::from));
        return Err(format!("{key} is neither an event here nor one of {}", known.join(", ")));
    }
    Ok(())
}

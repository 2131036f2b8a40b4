//! Reads the lines of a file, each of which changes the current place or adds costs there.

use super::costs::{Creator, Function, Part, Profile, Site, WrongTotals};
use crate::pprof_schema::{CALLGRIND_STACK_PREFIX, Description};
use crate::text;

/// One bit each must fit in a word. valgrind has about 20.
const MAX_EVENTS: usize = 64;
const UNREADABLE: &str = "cannot read this line";

type Parsed = Result<(), &'static str>;

#[derive(Default)]
pub(super) struct Parser {
    profile: Profile,
    keeps_lines: bool,
    /// How many numbers come before the costs, and which of them is the source line.
    positions: usize,
    line_position: Option<usize>,
    part: Part,
    /// The position of `part` in the profile, once a function has needed it.
    part_position: Option<u32>,
    image: u32,
    /// The file of the next function, and that of the next cost line.
    function_file: u32,
    file: u32,
    function: Option<u32>,
    line: u64,
    callee: Callee,
    /// The function that the next cost line is a call of.
    call: Option<u32>,
    /// Those of the line in hand.
    costs: Vec<u64>,
    /// The costs since the latest totals.
    sums: Vec<u64>,
    has_ended: bool,
}

/// What was said of the next call. The rest is as in the caller.
#[derive(Default)]
struct Callee {
    image: Option<u32>,
    file: Option<u32>,
    name: u32,
}

impl Parser {
    pub(super) fn new(keeps_lines: bool) -> Self {
        Self { keeps_lines, positions: 1, line_position: Some(0), ..Self::default() }
    }

    pub(super) fn finish(self) -> Profile {
        self.profile
    }

    /// Whether the file's writer would have put totals after what was read.
    pub(super) fn lacks_end_marker(&self) -> bool {
        !self.has_ended
            && match self.profile.creator {
                Creator::Unnamed => self.profile.events.is_empty(),
                creator => creator != Creator::Other,
            }
    }

    pub(super) fn is_end_marker(&self, line: &[u8]) -> bool {
        line.starts_with(b"totals:")
            || line.starts_with(b"summary:") && self.profile.creator == Creator::Cachegrind
    }

    #[inline]
    pub(super) fn add_line(&mut self, line: &[u8]) -> Parsed {
        match line[0] {
            b'0'..=b'9' | b'+' | b'-' | b'*' => self.add_costs(line),
            b'#' => self.add_comment(line.trim_ascii()),
            _ => {
                let key_length = line.iter().take_while(|it| it.is_ascii_alphabetic()).count();
                match line.split_at(key_length) {
                    (key, [b'=', value @ ..]) => self.set_place(key, value),
                    (key @ [_, ..], [b':', value @ ..]) => self.set_header(key, value.trim_ascii()),
                    // Xdebug starts each run that it appends with a line of these.
                    ([], rest) if rest.starts_with(b"====") => Ok(()),
                    _ if line.trim_ascii().is_empty() => Ok(()),
                    _ => Err(UNREADABLE),
                }
            }
        }
    }

    #[inline]
    fn add_costs(&mut self, line: &[u8]) -> Parsed {
        let mut words = text::words(line);
        for position in 0..self.positions {
            let word = words.next().ok_or(UNREADABLE)?;
            if Some(position) == self.line_position {
                self.line = moved(self.line, word).ok_or(UNREADABLE)?;
            }
        }
        let events = self.profile.events.len();
        self.costs.clear();
        for (event, word) in words.enumerate() {
            if event == events {
                return Err("there are more costs than events");
            }
            self.costs.push(match number(word) {
                Some(value) => value,
                None if word == b"." => 0,
                None if word.strip_prefix(b"-").and_then(number).is_some() => {
                    self.profile.negative_events |= 1 << event;
                    0
                }
                None => return Err(UNREADABLE),
            });
        }
        let function = self.function.ok_or("these costs come before any function")?;
        let row = match self.call.take() {
            Some(callee) => self.profile.calls.row((function, callee), events),
            None if self.costs.is_empty() => return Ok(()),
            None => {
                add(&mut self.sums, &self.costs);
                let site = match self.keeps_lines {
                    true => Site { function, file: self.file, line: self.line as u32 },
                    false => Site { function, file: 0, line: 0 },
                };
                self.profile.own.row(site, events)
            }
        };
        add(row, &self.costs);
        Ok(())
    }

    fn set_place(&mut self, key: &[u8], value: &[u8]) -> Parsed {
        let Profile { images, files, names, .. } = &mut self.profile;
        match key {
            b"ob" => self.image = images.resolve(value)?,
            b"fl" => {
                self.function_file = files.resolve(value)?;
                self.file = self.function_file;
            }
            b"fi" | b"fe" => self.file = files.resolve(value)?,
            b"fn" => {
                let name = names.resolve(value)?;
                if self.profile.events.is_empty() {
                    return Err("this function comes before the events are named");
                }
                self.file = self.function_file;
                let function = self.function(self.image, self.file, name);
                if self.profile.creator == Creator::Proftally {
                    self.profile.stacks.list_function(function);
                }
                (self.function, self.has_ended) = (Some(function), false);
            }
            b"cob" => self.callee.image = Some(images.resolve(value)?),
            b"cfi" | b"cfl" => self.callee.file = Some(files.resolve(value)?),
            b"cfn" => self.callee.name = names.resolve(value)?,
            b"calls" => {
                let image = self.callee.image.take().unwrap_or(self.image);
                let file = self.callee.file.take().unwrap_or(self.file);
                self.call = Some(self.function(image, file, self.callee.name));
            }
            // Jumps cost nothing, but may bring a name that later lines use.
            b"jfi" | b"frfi" => drop(files.resolve(value)?),
            b"jfn" | b"frfn" => drop(names.resolve(value)?),
            b"jump" | b"jcnd" | b"rec" => {}
            _ => return Err(UNREADABLE),
        }
        Ok(())
    }

    fn set_header(&mut self, key: &[u8], value: &[u8]) -> Parsed {
        let id = || text::decimal(value).and_then(|id| i32::try_from(id).ok());
        let creator = &mut self.profile.creator;
        match key {
            b"creator" if value.starts_with(b"callgrind") => *creator = Creator::Callgrind,
            b"creator" if value.starts_with(b"proftally") => *creator = Creator::Proftally,
            b"creator" => *creator = Creator::Other,
            b"version" | b"positions" if *creator == Creator::Unnamed => *creator = Creator::Other,
            b"cmd" if *creator == Creator::Unnamed => *creator = Creator::Cachegrind,
            _ => {}
        }
        match key {
            b"pid" => self.part.pid = id(),
            b"thread" => self.part.thread = id(),
            b"cmd" if *creator == Creator::Proftally => self.part.program = value.into(),
            b"cmd" => {
                let path = text::words(value).next().unwrap_or_default();
                self.part.program = path.rsplit(|&byte| byte == b'/').next().unwrap_or(path).into();
            }
            b"positions" => {
                self.positions = text::words(value).count();
                self.line_position = text::words(value).position(|word| word == b"line");
            }
            b"events" => self.set_events(value)?,
            b"totals" => self.check_totals(value)?,
            // Elsewhere a summary may count what no line has.
            b"summary" if *creator == Creator::Cachegrind => self.check_totals(value)?,
            _ => {}
        }
        self.part_position = None;
        Ok(())
    }

    fn set_events(&mut self, value: &[u8]) -> Parsed {
        let events: Vec<String> =
            text::words(value).map(|name| String::from_utf8_lossy(name).into()).collect();
        if events.len() > MAX_EVENTS {
            return Err("there are too many events");
        }
        if !self.profile.events.is_empty() && self.profile.events != events {
            return Err("this part has other events than the first");
        }
        self.sums = vec![0; events.len()];
        (self.profile.events, self.line, self.has_ended) = (events, 0, false);
        Ok(())
    }

    fn check_totals(&mut self, value: &[u8]) -> Parsed {
        for (event, (word, sum)) in text::words(value).zip(&mut self.sums).enumerate() {
            if self.profile.negative_events & 1 << event == 0 {
                let stated = number(word).ok_or(UNREADABLE)?;
                if stated != *sum {
                    self.profile.wrong_totals.get_or_insert(WrongTotals {
                        event,
                        stated,
                        sum: *sum,
                    });
                }
            }
        }
        self.sums.fill(0);
        self.has_ended = true;
        Ok(())
    }

    fn add_comment(&mut self, comment: &[u8]) -> Parsed {
        if self.profile.creator != Creator::Proftally {
            return Ok(());
        }
        if let Some(stack) = comment.strip_prefix(CALLGRIND_STACK_PREFIX.as_bytes()) {
            self.profile.stacks.add(stack).ok_or(UNREADABLE)?;
        } else if let Some(description) = Description::from_comment(comment) {
            self.profile.series = Some(description.series);
        }
        Ok(())
    }

    fn function(&mut self, image: u32, file: u32, name: u32) -> u32 {
        let parts = &mut self.profile.parts;
        let position = || parts.insert_full(self.part.clone()).0 as u32;
        let part = *self.part_position.get_or_insert_with(position);
        self.profile.functions.insert_full(Function { part, image, file, name }).0 as u32
    }
}

#[inline]
fn add(sums: &mut [u64], costs: &[u64]) {
    for (sum, cost) in sums.iter_mut().zip(costs) {
        *sum = sum.saturating_add(*cost);
    }
}

/// A position, which may be relative to the one before.
#[inline]
fn moved(previous: u64, word: &[u8]) -> Option<u64> {
    match word {
        b"*" => Some(previous),
        [b'+', step @ ..] => Some(previous.saturating_add(number(step)?)),
        [b'-', step @ ..] => Some(previous.saturating_sub(number(step)?)),
        _ => number(word),
    }
}

#[inline]
fn number(word: &[u8]) -> Option<u64> {
    if word.starts_with(b"0x") { text::hex(word) } else { text::decimal(word) }
}

//! A small writer of profile.proto, which puts its strings first.

use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Pprof {
    strings: Vec<String>,
    string_indexes: BTreeMap<String, u64>,
    locations: BTreeMap<String, u64>,
    functions: u64,
    fields: Vec<u8>,
}

impl Pprof {
    /// `types` are `NAME/UNIT`, with blanks between them.
    pub(crate) fn new(types: &str) -> Self {
        let mut profile = Self::default();
        profile.string("");
        for sample_type in types.split(' ') {
            profile.value_type(1, sample_type);
        }
        profile
    }

    pub(crate) fn period(mut self, period_type: &str, period: u64) -> Self {
        self.value_type(11, period_type);
        self.fields.extend(number(12, period));
        self
    }

    pub(crate) fn patterns(mut self, drop_frames: &str, keep_frames: &str) -> Self {
        let fields = [number(7, self.string(drop_frames)), number(8, self.string(keep_frames))];
        self.fields.extend(fields.concat());
        self
    }

    /// A sample of a folded stack. `outer<inner` is one location with an inlined function.
    pub(crate) fn sample(mut self, stack: &str, values: &[i64]) -> Self {
        let names = stack.rsplit(';').filter(|names| !names.is_empty());
        let locations: Vec<u64> = names.map(|names| self.location(names)).collect();
        let values = values.iter().map(|&value| value as u64);
        self.fields.extend(bytes(2, &[packed(1, locations), packed(2, values)].concat()));
        self
    }

    /// Adds locations that are all in one function, each with a sample.
    pub(crate) fn samples_in(mut self, function: &str, locations: u64) -> Self {
        let line = self.line(function);
        for id in (1 << 20..).take(locations as usize) {
            self.fields.extend(bytes(4, &[number(1, id), number(3, id), line.clone()].concat()));
            self.fields.extend(bytes(2, &[packed(1, [id]), packed(2, [1])].concat()));
        }
        self
    }

    pub(crate) fn file(&self) -> Vec<u8> {
        let strings = self.strings.iter().flat_map(|string| bytes(6, string.as_bytes()));
        strings.chain(self.fields.iter().copied()).collect()
    }

    fn location(&mut self, names: &str) -> u64 {
        if let Some(&id) = self.locations.get(names) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        let mut location = number(1, id);
        for name in names.rsplit('<') {
            location.extend(self.line(name));
        }
        self.fields.extend(bytes(4, &location));
        self.locations.insert(names.into(), id);
        id
    }

    fn line(&mut self, name: &str) -> Vec<u8> {
        self.functions += 1;
        let function = [number(1, self.functions), number(2, self.string(name))].concat();
        self.fields.extend(bytes(5, &function));
        bytes(4, &number(1, self.functions))
    }

    fn value_type(&mut self, field: u64, text: &str) {
        let (name, unit) = text.split_once('/').unwrap();
        let value_type = [number(1, self.string(name)), number(2, self.string(unit))].concat();
        self.fields.extend(bytes(field, &value_type));
    }

    fn string(&mut self, text: &str) -> u64 {
        *self.string_indexes.entry(text.into()).or_insert_with(|| {
            self.strings.push(text.into());
            self.strings.len() as u64 - 1
        })
    }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: u64, content: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(content.len() as u64), content].concat()
}

fn packed(field: u64, values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    bytes(field, &values.into_iter().flat_map(varint).collect::<Vec<_>>())
}

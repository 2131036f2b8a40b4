//! Writes a profile.proto as another producer would, by the field numbers of pprof's schema.

#[derive(Default)]
pub(crate) struct Profile {
    bytes: Vec<u8>,
    strings: Vec<String>,
    locations: u64,
}

impl Profile {
    /// A profile with these sample types and units.
    pub(crate) fn new(types: &[(&str, &str)]) -> Self {
        let mut profile = Self { strings: vec![String::new()], ..Self::default() };
        for (name, unit) in types {
            let message = numbers(&[(1, profile.string(name)), (2, profile.string(unit))]);
            profile.bytes.extend(nested(1, &message));
        }
        profile
    }

    /// An address in an image, at which the function is inlined into itself to make `frames`.
    pub(crate) fn location(&mut self, image: &str, function: &str, frames: usize) -> u64 {
        self.locations += 1;
        let (id, start) = (self.locations, self.locations << 20);
        let file = format!("{function}.c");
        let [image, name, file] = [image, function, &file].map(|text| self.string(text));
        let mapping = numbers(&[(1, id), (2, start), (3, start + 4096), (5, image), (7, 1)]);
        self.bytes.extend(nested(3, &mapping));
        self.bytes.extend(nested(5, &numbers(&[(1, id), (2, name), (4, file)])));
        let mut location = numbers(&[(1, id), (2, id), (3, start + 16)]);
        location.extend(nested(4, &numbers(&[(1, id), (2, 3)])).repeat(frames));
        self.bytes.extend(nested(4, &location));
        id
    }

    /// The stack starts with its innermost location.
    pub(crate) fn sample(&mut self, stack: &[u64], values: &[u64]) {
        self.labelled_sample(stack, values, &[]);
    }

    /// A label whose value is a number becomes a numeric one.
    pub(crate) fn labelled_sample(
        &mut self,
        stack: &[u64],
        values: &[u64],
        labels: &[(&str, &str)],
    ) {
        let packed = |list: &[u64]| list.iter().flat_map(|&it| varint(it)).collect::<Vec<u8>>();
        let mut message = [nested(1, &packed(stack)), nested(2, &packed(values))].concat();
        for (key, value) in labels {
            let value = value.parse().map_or_else(|_| (2, self.string(value)), |it| (3, it));
            message.extend(nested(3, &numbers(&[(1, self.string(key)), value])));
        }
        self.bytes.extend(nested(2, &message));
    }

    /// Marks it as one of ours, with this description of its series.
    pub(crate) fn ours(mut self, series: &str) -> Self {
        for comment in ["proftally labels v1".to_owned(), format!("#proftally series {series}")] {
            let comment = self.string(&comment);
            self.bytes.extend(numbers(&[(13, comment)]));
        }
        // The default sample type ends a whole file.
        self.bytes.extend(numbers(&[(14, 1)]));
        self
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        for string in &self.strings {
            self.bytes.extend(nested(6, string.as_bytes()));
        }
        self.bytes
    }

    fn string(&mut self, text: &str) -> u64 {
        self.strings.push(text.to_owned());
        self.strings.len() as u64 - 1
    }
}

fn numbers(fields: &[(u64, u64)]) -> Vec<u8> {
    fields
        .iter()
        .flat_map(|&(field, value)| [varint(field << 3), varint(value)])
        .flatten()
        .collect()
}

fn nested(field: u64, content: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(content.len() as u64), content].concat()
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

//! File mode: a header that points to the attributes, the records and the features behind them.

use std::ops::Range;

use super::attr::Attr;
use super::features::{DIR_FORMAT, HOSTNAME};
use super::scan::{Part, Scanner};
use super::session::Session;
use crate::fields::{Endian, Fields};
use crate::input::Mapped;
use crate::{Damage, Error, Outcome};

const HEADER_SIZE: u64 = 104;
/// The header of the first versions, which had no features.
const SHORT_HEADER_SIZE: u64 = 72;
const SECTION_SIZE: usize = 16;

struct Header {
    attr_size: usize,
    attrs: Range<usize>,
    data: Range<usize>,
    features: Vec<u64>,
}

/// Reads `main`, and with it the numbered `parts` of a directory.
pub(super) fn read(
    main: &Mapped,
    parts: &[(usize, &Mapped)],
    mut session: Session<'_>,
) -> Result<Outcome, Error> {
    let bytes = main.bytes();
    let header = Header::parse(bytes, session.endian)?;
    let has_attrs = match &header {
        Some(header) => header.read_attrs(bytes, &mut session)?,
        None => false,
    };
    let Some(header) = header.filter(|_| has_attrs) else {
        let damage = Damage::new(bytes.len() as u64, "the file ends inside its header");
        return Ok(session.finish(Some(damage)));
    };
    if header.features.contains(&DIR_FORMAT) && parts.is_empty() {
        let cause = "this is only the header of a `perf record --threads` recording; \
                     give the directory that holds it and its data.N files";
        return Err(Error::Invalid(cause.into()));
    }

    // perf fills in the size, and appends the features, only when it ends in good order.
    let was_killed = header.data.is_empty();
    let data_end = if was_killed { bytes.len() } else { header.data.end.min(bytes.len()) };
    let late_damage = if was_killed {
        Some(Damage::new(bytes.len() as u64, "the recording was never finished"))
    } else if data_end < header.data.end {
        Some(Damage::new(bytes.len() as u64, "the file ends before its last record"))
    } else {
        header.read_features(bytes, &mut session).or_else(|| missing_part(parts))
    };

    let mut scanner = Scanner::new(session);
    let mut sources = vec![Part::new(main, header.data.start..data_end, None)];
    sources.extend(
        parts.iter().map(|&(number, part)| Part::new(part, 0..part.bytes().len(), Some(number))),
    );
    let damage = scanner.scan_files(sources).or(late_damage);
    Ok(scanner.finish(damage))
}

fn missing_part(parts: &[(usize, &Mapped)]) -> Option<Damage> {
    let (missing, _) = parts.iter().enumerate().find(|(index, (number, _))| index != number)?;
    Some(Damage::new(0, format!("data.{missing} is missing")))
}

impl Header {
    /// `None` if the file is too short.
    fn parse(bytes: &[u8], endian: Endian) -> Result<Option<Self>, Error> {
        let mut fields = endian.fields(bytes).at(8);
        let Some(size) = fields.u64() else { return Ok(None) };
        if size != SHORT_HEADER_SIZE && !(HEADER_SIZE..=u16::MAX.into()).contains(&size) {
            return Err(Error::Invalid(format!("the perf.data header gives its size as {size}")));
        }
        let mut parse = || {
            let attr_size = usize::try_from(fields.u64()?).unwrap_or(usize::MAX);
            let (attrs, data) = (section(&mut fields)?, section(&mut fields)?);
            let _event_types = section(&mut fields)?;
            let bitmap = if size == SHORT_HEADER_SIZE { &[] } else { fields.bytes(32)? };
            Some(Self { attr_size, attrs, data, features: features(bitmap, endian) })
        };
        Ok(parse())
    }

    /// `false` if the file is too short.
    fn read_attrs(&self, bytes: &[u8], session: &mut Session<'_>) -> Result<bool, Error> {
        let invalid = || Error::Invalid("the perf.data header describes no valid events".into());
        let attr_size = self.attr_size.checked_sub(SECTION_SIZE).ok_or_else(invalid)?;
        let Some(entries) = bytes.get(self.attrs.clone()) else { return Ok(false) };
        if entries.len() < self.attr_size {
            return Err(invalid());
        }
        for entry in entries.chunks_exact(self.attr_size) {
            let (attr, ids) = entry.split_at(attr_size);
            let attr = Attr::parse(attr, session.endian).ok_or_else(invalid)?;
            let ids = section(&mut session.endian.fields(ids)).and_then(|ids| bytes.get(ids));
            let Some(ids) = ids else { return Ok(false) };
            session.add_event(attr, ids).map_err(|cause| Error::Invalid(cause.into()))?;
        }
        Ok(true)
    }

    /// Reads every feature that is whole, and returns the first damage.
    fn read_features(&self, bytes: &[u8], session: &mut Session<'_>) -> Option<Damage> {
        let mut table = session.endian.fields(bytes).at(self.data.end);
        let mut damage = None;
        for &feature in &self.features {
            let place = section(&mut table).filter(|place| place.end <= bytes.len());
            let problem = match place {
                None => (bytes.len(), "the file ends inside the descriptions after its records"),
                Some(place) => match session.feature(feature, &bytes[place.clone()]) {
                    Some(()) => continue,
                    None => (place.start, "a description after the records is malformed"),
                },
            };
            damage.get_or_insert(Damage::new(problem.0 as u64, problem.1));
        }
        damage
    }
}

fn section(fields: &mut Fields<'_>) -> Option<Range<usize>> {
    let mut next = || Some(usize::try_from(fields.u64()?).unwrap_or(usize::MAX));
    let start = next()?;
    Some(start..start.saturating_add(next()?))
}

/// The set bits of an array of `long`, whose width shows only in big-endian files: as in perf, it
/// is 32 bits if that finds the host name, which every recording has.
fn features(bitmap: &[u8], endian: Endian) -> Vec<u64> {
    let has_hostname = |word: u64| word & 1 << HOSTNAME != 0;
    let first = endian.words(bitmap).next().unwrap_or(0);
    let is_narrow = endian == Endian::Big && !has_hostname(first) && has_hostname(first >> 32);
    let words =
        endian.words(bitmap).map(|word| if is_narrow { word.rotate_left(32) } else { word });
    let bits = words.flat_map(|word| (0..64).map(move |bit| word >> bit & 1 != 0));
    (0..).zip(bits).filter_map(|(feature, is_set)| is_set.then_some(feature)).collect()
}

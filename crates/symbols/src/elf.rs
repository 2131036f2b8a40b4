use crate::named::{Named, Naming};
use object::{Object, ObjectSegment, ObjectSymbol};
use std::os::unix::ffi::OsStrExt;

pub(crate) fn name(path: &[u8], offsets: &[u64]) -> Option<Naming> {
    let path = std::path::Path::new(std::ffi::OsStr::from_bytes(path));
    let bytes = std::fs::read(Some(path).filter(|path| path.is_file())?).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let mut symbols: Vec<_> =
        file.symbols().chain(file.dynamic_symbols()).filter(|s| s.size() > 0).collect();
    symbols.sort_by_key(|s| s.address());
    let name = |offset: u64| {
        let segment =
            file.segments().find(|s| offset.wrapping_sub(s.file_range().0) < s.file_range().1)?;
        let address = offset - segment.file_range().0 + segment.address();
        let symbol = symbols[..symbols.partition_point(|s| s.address() <= address)].last()?;
        (address - symbol.address() < symbol.size())
            .then(|| Named::symbol(symbol.name_bytes().unwrap_or_default(), false))
    };
    let names = offsets.iter().map(|&offset| name(offset).unwrap_or_default()).collect();
    Some(Naming { names, ..Naming::unknown("it is stripped") })
}

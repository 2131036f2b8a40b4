//! Finds the function that a `.cold` part was split from.

use foldhash::HashMap;
use object::{ObjectSymbol, ObjectSymbolTable, SymbolKind};

use super::symbols::Table;

/// A symbol's address, and which object file's local symbols it is among.
#[derive(Clone, Copy)]
struct Definition {
    address: u64,
    /// `None` for a global symbol.
    object_file: Option<usize>,
}

/// `work` for `work.cold` and `work.cold.1`.
pub(super) fn hot_name(name: &[u8]) -> Option<&[u8]> {
    let digits = name.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let stem = name[..name.len() - digits].strip_suffix(b".").unwrap_or(name);
    stem.strip_suffix(b".cold")
}

/// The address of each part's function, by the part's address.
pub(super) fn owners(tables: &[Table<'_>]) -> HashMap<u64, u64> {
    let mut owners = HashMap::default();
    for table in tables {
        let mut parts = Vec::new();
        let mut namesakes: HashMap<&[u8], Vec<Definition>> = HashMap::default();
        // Names lie all over their table, so each is fetched once.
        let functions: Vec<_> = functions(table).collect();
        for &(name, definition) in &functions {
            if let Some(hot) = hot_name(name) {
                parts.push((hot, definition));
                namesakes.entry(hot).or_default();
            }
        }
        for (name, definition) in functions {
            if let Some(definitions) = namesakes.get_mut(name) {
                definitions.push(definition);
            }
        }
        for (hot, part) in parts {
            if let Some(owner) = owner_of(part, &namesakes[hot]) {
                owners.insert(part.address, owner.address);
            }
        }
    }
    owners
}

/// A static function in the part's own file comes before a global one.
fn owner_of(part: Definition, namesakes: &[Definition]) -> Option<&Definition> {
    if let [only] = namesakes {
        return Some(only);
    }
    let in_file = |file| namesakes.iter().find(|it| it.object_file == file);
    in_file(part.object_file).or_else(|| in_file(None))
}

fn functions<'file>(table: &Table<'file>) -> impl Iterator<Item = (&'file [u8], Definition)> {
    let mut files = 0;
    table.symbols.symbols().filter_map(move |symbol| {
        if symbol.kind() == SymbolKind::File {
            files += 1;
        }
        if symbol.kind() != SymbolKind::Text || symbol.is_undefined() {
            return None;
        }
        let object_file = symbol.is_local().then_some(files);
        Some((symbol.name_bytes().ok()?, Definition { address: symbol.address(), object_file }))
    })
}

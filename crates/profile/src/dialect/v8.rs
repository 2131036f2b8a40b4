//! V8's `JS:*fib /app/fib.js:1:13`: a kind, a tier's mark, the function, and where it starts.

use super::{Parts, split_number};

const KINDS: [&str; 6] =
    ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];
/// Interpreted, baseline, Maglev and TurboFan, and the marks of code that is specialised further.
const TIERS: [char; 5] = ['~', '^', '+', '*', '\''];
/// How a script's name starts. Both it and a function's name, such as `get size`, may have blanks.
const SCRIPT_STARTS: [&str; 3] = [" /", " file://", " node:"];

pub(super) fn parse(name: &str) -> Option<Parts<'_>> {
    let marked = KINDS.iter().find_map(|kind| name.strip_prefix(kind))?;
    let unmarked = marked.trim_start_matches(TIERS);
    let Some((rest, last_number)) = split_number(unmarked) else {
        // WebAssembly has no place, and its tier comes last.
        let function = unmarked.trim_end_matches("-liftoff").trim_end_matches("-turbofan");
        let parts = Parts { function, file: None, line: None, definition: None };
        return (!unmarked.trim().is_empty()).then_some(parts);
    };
    // Older versions give no column.
    let (rest, line, column) = match split_number(rest) {
        Some((rest, line)) => (rest, line, last_number),
        None => (rest, last_number, 0),
    };
    let script_start = SCRIPT_STARTS.iter().filter_map(|start| rest.find(start)).min();
    let blank = script_start.or_else(|| rest.rfind(' '))?;
    let script = &rest[blank + 1..];
    let file = Some(script.strip_prefix("file://").unwrap_or(script)).filter(|it| !it.is_empty());
    let definition = Some((line, column));
    Some(Parts { function: &rest[..blank], file, line: Some(line), definition })
}

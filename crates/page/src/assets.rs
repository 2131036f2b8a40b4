//! The script and the style sheets, joined for a file that needs nothing else.

macro_rules! files {
    ($($path:literal),+ $(,)?) => { [$(include_str!(concat!("../", $path))),+] };
}

/// Each module comes after those that it imports.
const SHARED: [&str; 9] = files![
    "script/shared/dom.js",
    "script/shared/format.js",
    "script/shared/address.js",
    "script/shared/names.js",
    "script/shared/tree.js",
    "script/shared/frames.js",
    "script/shared/boxes.js",
    "script/shared/flame.js",
    "script/shared/controls.js",
];
const PAGE: [&str; 14] = files![
    "script/page/data.js",
    "script/page/time.js",
    "script/page/selection.js",
    "script/page/lanes.js",
    "script/page/brush.js",
    "script/page/timeline.js",
    "script/page/table.js",
    "script/page/columns.js",
    "script/page/tables.js",
    "script/page/neighbours.js",
    "script/page/source.js",
    "script/page/summary.js",
    "script/page/details.js",
    "script/page/main.js",
];

/// The style sheets of a flame graph in an SVG file.
pub const SVG_STYLE: [&str; 3] = files!["style/flame.css", "style/boxes.css", "style/svg.css"];
pub(crate) const PAGE_STYLE: [&str; 5] = files![
    "style/flame.css",
    "style/boxes.css",
    "style/page.css",
    "style/timeline.css",
    "style/tables.css",
];

/// The script of a flame graph in an SVG file.
pub fn svg_script() -> String {
    join(SHARED.into_iter().chain(files!["script/svg/main.js"]))
}

pub(crate) fn page_script() -> String {
    join(SHARED.into_iter().chain(PAGE))
}

/// Modules become one script by losing their imports and their `export`s, so no bundler is needed.
/// They then share one block, in which a name that two of them declare is a syntax error.
fn join(modules: impl Iterator<Item = &'static str>) -> String {
    let mut script = String::from("\"use strict\";\n{\n");
    let mut is_in_import = false;
    for line in modules.flat_map(str::lines) {
        if is_in_import || line.starts_with("import ") {
            is_in_import = !line.ends_with(';');
        } else {
            script += line.strip_prefix("export ").unwrap_or(line);
            script.push('\n');
        }
    }
    script + "}\n"
}

//! Flame graphs, used in a real browser.

use std::fmt::Write;
use std::fs;

use proftally_tests::scratch;
use serde_json::{Value, json};

use super::*;

/// What a person can do and see. It uses the page as they do: through events and drawn shapes.
const HELPERS: &str = r##"
const $ = (id) => document.getElementById(id);
const groups = () => [...document.querySelectorAll("#boxes > g:not(.outer)")];
const box = (name) => groups().find((it) => it.querySelector("text")?.textContent === name);
const fire = (type, name) =>
  box(name).querySelector("rect").dispatchEvent(new MouseEvent(type, { bubbles: true }));
const hovered = (name) => (fire("mouseover", name), $("details").textContent);
const width = (name) => box(name).querySelector("rect").getBBox().width;
const percent = (name) => Math.round((100 * width(name)) / Math.max(...groups().map((it) => it.firstChild.getBBox().width)));
const colour = (name) => getComputedStyle(box(name).querySelector("rect")).fill.match(/\d+/g).map(Number);
const searched = (text) => {
  $("search").value = text;
  $("search").dispatchEvent(new Event("input"));
  return $("matched").textContent;
};
"##;

/// Opens the graph of `folded` and returns what the JavaScript `steps` do.
fn browse(folded: &str, baseline: Option<&str>, steps: &str) -> Option<Value> {
    let chromium = peer("chromium")?;
    let directory = scratch();
    let file = |name| directory.path().join(name);
    fs::write(file("after"), folded).unwrap();
    let mut run = tool("pprof-write").dir(&directory).args("after --format svg");
    if let Some(baseline) = baseline {
        fs::write(file("before"), baseline).unwrap();
        run = run.args("--baseline before");
    }
    let svg = run.ok().stdout;
    let report = "document.documentElement.replaceChildren(`RESULT${encodeURIComponent(JSON.stringify(result))}RESULT`)";
    let test = format!(
        "<script><![CDATA[{{ {HELPERS} const result = {steps}; {report} }}]]></script></svg>"
    );
    fs::write(file("graph.svg"), svg.trim_end().strip_suffix("</svg>").unwrap().to_owned() + &test)
        .unwrap();

    // Chromium refuses its sandbox to root. The page is our own, and no host name resolves.
    let chromium =
        chromium.args("--headless --no-sandbox --disable-gpu --disable-background-networking");
    let chromium =
        chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND").env("HOME", directory.path());
    let page = format!("file://{}", file("graph.svg").display());
    let dom = chromium.args("--window-size=1200,800 --dump-dom").arg(page).ok().stdout;
    assert!(
        !dom.contains("parsererror") && !dom.contains("<script"),
        "the page failed:\n{dom:.2000}"
    );
    let mut parts = dom.split("RESULT").nth(1).unwrap().split('%');
    let mut bytes = parts.next().unwrap().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(&part.as_bytes()[2..]);
    }
    Some(serde_json::from_slice(&bytes).unwrap())
}

#[test]
fn hover_zoom_search_and_invert() {
    let folded = "main;parse;copy 20\nmain;parse;parse;lex 30\nmain;draw;copy 40\nmain 10\n";
    let steps = r#"[
        hovered("parse"), percent("parse"),
        (fire("click", "parse"), percent("lex")), box("draw") === undefined,
        ($("reset").click(), percent("lex")),
        searched("parse|lex"), searched("copy("),
        ($("invert").click(), hovered("copy")),
    ]"#;
    let Some(seen) = browse(folded, None, steps) else { return };
    let expected = json!([
        "50 samples, 50.00%: parse",
        50,
        60,
        true,
        30,
        "matched 50 samples, 50.00%",
        "matched 0 samples, 0.00%",
        "60 samples, 60.00%: copy",
    ]);
    assert_eq!(seen, expected);
}

#[test]
fn names_stay_text() {
    let name = "]]></text><script>ran=1</script><img src=x onerror=\"ran=1\">&amp'\u{e9}";
    let steps = r#"(groups().forEach((it) => it.firstChild.dispatchEvent(new MouseEvent("mouseover", { bubbles: true }))),
        [$("details").textContent, typeof ran, document.querySelectorAll("img").length])"#;
    let Some(seen) = browse(&format!("main;{name}\u{1}\u{ffff} 1\n"), None, steps) else { return };
    let details = format!("1 samples, 100.00%: {name}\\u{{1}}\\u{{ffff}}");
    assert_eq!(seen, json!([details, "undefined", 0]));
}

#[test]
fn a_differential_graph_shows_what_grew_shrank_and_went() {
    let (after, before) =
        ("main;grew 75\nmain;shrank 25\n", "main;grew 25\nmain;shrank 50\nmain;went 25\n");
    let steps = r#"[
        hovered("grew"), colour("grew")[0] > colour("grew")[2], colour("shrank")[0] < colour("shrank")[2],
        ($("baseline").click(), percent("went")),
    ]"#;
    let Some(seen) = browse(after, Some(before), steps) else { return };
    assert_eq!(
        seen,
        json!(["75 samples, 75.00%; 25 samples in the baseline, +200.0%: grew", true, true, 25])
    );
}

#[test]
fn a_hundred_thousand_stacks_are_all_there_but_few_are_drawn() {
    let mut folded = String::new();
    for stack in 0..100_000 {
        writeln!(folded, "main;a{};b{};c{};leaf{stack} 1", stack % 10, stack % 100, stack % 1000)
            .unwrap();
    }
    let steps =
        r#"[groups().length, searched("^leaf99999$"), (fire("click", "a7"), hovered("b17"))]"#;
    let Some(seen) = browse(&folded, None, steps) else { return };
    assert_eq!(seen, json!([1112, "matched 1 samples, 0.00%", "1,000 samples, 1.00%: b17"]));
}

//! The flame graph of an SVG file. The page has the same one.

use std::fmt::Write;

use serde_json::json;

use super::*;

const FOLDED: &str = "main;parse;copy 20\nmain;parse;parse;lex 30\nmain;draw;copy 40\nmain 10\n";

impl Tab {
    fn hovered(&mut self, label: &str) -> String {
        self.hover(&format!("box({label:?})"));
        self.text("#readout")
    }
}

#[test]
fn hover_zoom_search_and_invert() {
    let capture = Capture::of_bytes("pprof-write", FOLDED);
    let Some(mut tab) = capture.open("graph.svg", "") else { return };
    assert_eq!(tab.hovered("parse"), "50 samples, 50.0% parse");
    tab.click("box('parse')");
    assert_eq!(tab.get("[percent('lex'), labels().includes('draw')]"), json!([60, false]));

    // The zoom stays, so what `draw` copies is left out.
    tab.click("$('#invert')");
    assert_eq!(tab.hovered("copy"), "20 samples, 20.0% copy");
    tab.click("$('#invert')");
    assert_eq!(tab.get("percent('lex')"), 60);
    tab.click("$('#reset')");
    assert_eq!(tab.get("percent('lex')"), 30);

    tab.click("$('#invert')");
    assert_eq!(tab.get("labels().slice(1, 4)"), json!(["copy", "lex", "main"]));
    assert_eq!(tab.hovered("copy"), "60 samples, 60.0% copy");
    assert_eq!(tab.search("/parse|lex/"), "matched 50 samples, 50.0%");
    assert_eq!(tab.search("/copy(/"), "not a valid pattern");
}

#[test]
fn a_search_is_for_its_text_and_its_answer_is_whole() {
    let folded = "main;Less::operator()(int) 25\nmain;operator new 65\nmain;work 438\n";
    let capture = Capture::of_bytes("pprof-write", folded);
    let title = format!("--title {}", "long".repeat(99));
    let Some(mut tab) = capture.open("graph.svg", &title) else { return };
    assert_eq!(tab.search("operator()"), "matched 25 samples, 4.7%");
    assert_eq!(tab.search("work"), "matched 438 samples, 83.0%");
    for width in [700, 360] {
        tab.resize(width, 500);
        let controls = "$$('.controls > :not([hidden]), h1').map(isSeen)";
        assert_eq!(tab.get(controls), json!([true, true, true, true, true]), "at {width}");
    }
}

#[test]
fn the_keyboard_reaches_every_frame() {
    let capture = Capture::of_bytes("pprof-write", FOLDED);
    let Some(mut tab) = capture.open("graph.svg", "") else { return };
    tab.tab_to("#flame");
    tab.press("ArrowUp ArrowUp ArrowUp ArrowUp", 0);
    assert_eq!(tab.text("#readout"), "30 samples, 30.0% lex");
    tab.press("ArrowDown ArrowDown ArrowLeft Enter", 0);
    assert_eq!(tab.get("labels()"), json!(["draw", "copy"]));
    tab.press("Escape", 0);
    assert_eq!(tab.get("percent('draw')"), 40);
}

#[test]
fn the_root_stays_in_view() {
    let deep: Vec<String> = (0..120).map(|depth| format!("f{depth}")).collect();
    let capture = Capture::of_bytes("pprof-write", format!("{} 1\n", deep.join(";")));
    let Some(mut tab) = capture.open("graph.svg", "") else { return };
    let root_is_seen = "isSeen(box('all'))";
    assert_eq!(tab.get(root_is_seen), true);
    tab.resize(700, 400);
    assert_eq!(tab.get(root_is_seen), true);
    tab.reload();
    assert_eq!(tab.get(root_is_seen), true);
    for _ in 0..2 {
        tab.click("$('#invert')");
        assert_eq!(tab.get(root_is_seen), true);
    }
}

#[test]
fn names_stay_text_and_on_the_page() {
    let name = "]]></text><script>ran=1</script><img src=x onerror=\"ran=1\">&amp'\u{e9}";
    let long = format!("std::vector<{}>::clear()", "std::pair<int, long>, ".repeat(50));
    let folded = format!("main;{name}\u{1}\u{ffff} 1\nmain;{long} 1\n");
    let capture = Capture::of_bytes("pprof-write", folded);
    let Some(mut tab) = capture.open("graph.svg", "") else { return };
    tab.hover("boxes()[2]");
    assert!(tab.text("#readout").contains(&format!("{name}\\u{{1}}\\u{{ffff}}")));
    assert_eq!(tab.get("[typeof ran, $$('img').length]"), json!(["undefined", 0]));
    assert!(tab.hovered("vector::clear").starts_with("1 sample, 50.0% vector::clear"));
    assert_eq!(tab.get("isSeen($('#readout .whole'))"), true);
}

#[test]
fn a_differential_graph_shows_what_grew_shrank_and_went() {
    let capture = Capture::of_bytes("pprof-write", "main;run;grew 75\nmain;run;shrank 25\n")
        .with("before", "main;run;grew 25\nmain;run;shrank 50\nmain;run;went 25\nmain 100\n");
    let Some(mut tab) = capture.open("graph.svg", "--baseline before") else { return };
    assert_eq!(tab.hovered("grew"), "75 samples, 75.0%; 25 samples in the baseline, +200.0% grew");
    let is_red = "['grew', 'shrank'].map((it) => colour(it)[0] > colour(it)[2])";
    assert_eq!(tab.get(is_red), json!([true, false]));
    assert!(tab.text("#gone").contains("1 frame, 25 samples"));
    let file = fs::read_to_string(capture.file("graph.svg")).unwrap();
    assert!(file.contains("Frames that had 25 samples in the baseline are gone."));
    tab.click("box('run')");
    tab.click("$('#baseline')");
    assert_eq!(tab.get("percent('went')"), 25);
}

#[test]
fn the_summary_has_units_and_tells_of_cut_stacks() {
    let capture = Capture::recorded("alloc-sizes", "--depth 1");
    let svg = tool("pprof-write").arg(capture.file("in")).args("--format svg").ok().stdout;
    let summary = svg.split("class=\"summary\"").nth(1).unwrap();
    assert!(summary.contains(" MiB. ") && summary.contains("stacks were cut short"), "{summary}");
    assert!(svg.contains("<title>[cut stack] ("));
}

#[test]
fn a_hundred_thousand_stacks_are_all_there() {
    let mut folded = String::new();
    for stack in 0..100_000 {
        let [a, b, c] = [10, 100, 1000].map(|count| stack % count);
        writeln!(folded, "main;a{a};b{b};c{c};leaf{} 1", stack / 50).unwrap();
    }
    let capture = Capture::of_bytes("pprof-write", folded);
    for file in ["graph.svg", "page.html"] {
        let Some(mut tab) = capture.open(file, "") else { return };
        assert_eq!(tab.search("/^leaf1999$/"), "matched 50 samples, <0.1%");
        tab.click("box('a7')");
        assert_eq!(tab.hovered("b17"), "1,000 samples, 1.0% b17");
        tab.click("$('#reset')");
        tab.click("$('#invert')");
        assert_eq!(
            tab.hovered("2,000 narrow frames"),
            "100,000 samples, 100.0% 2,000 narrow frames"
        );
    }
}

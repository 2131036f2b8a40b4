//! The page as a person uses it.

use serde_json::json;

use super::browser::SHIFT;
use super::*;

const FOLDED: &str = "main;parse;copy 20\nmain;parse;parse;lex 30\nmain;draw;copy 40\nmain 10\n";
const WAITS: &str = "time_us,thread,event,kind,object\n\
    0,A,wait,mutex,queue\n100000,A,wake,mutex,queue\n\
    900000,B,wait,mutex,cache\n1000000,B,wake,mutex,cache\n";
const NAMES: &str = "table().map((it) => it.function)";

#[test]
fn the_address_keeps_the_view() {
    let capture = Capture::of_bytes("pprof-write", FOLDED);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    tab.click("box('parse')");
    tab.click("$('#invert')");
    tab.click("$('[data-focus=\"sort function\"]')");
    assert_eq!(tab.search("a"), "matched 100 samples, 100.0%");
    let view = format!("[labels(), {NAMES}, $('#search').value, $('#details h2').textContent]");
    let boxes = ["all under parse", "lex", "copy", "parse", "parse", "parse", "main", "main"];
    let expected = json!([boxes, ["draw", "main", "parse"], "a", "parse"]);
    assert_eq!(tab.get(&view), expected);

    let address = tab.get("location.href");
    tab.visit(address.as_str().unwrap());
    assert_eq!(tab.get(&view), expected);
    tab.click("$('#reset')");
    assert_eq!(tab.get("labels()[0]"), "all");
    tab.get(
        "new Promise((done) => { addEventListener('popstate', () => done()); history.back(); })",
    );
    assert_eq!(tab.get(&view), expected);

    let file = capture.file("page.html");
    tab.visit(&format!("file://{}#zoom=x.y&function=%&time=9..x&value=&rows=-1", file.display()));
    assert_eq!(tab.get("[percent('main'), table().length]"), json!([100, 5]));
}

#[test]
fn the_keyboard_reaches_time_frames_and_rows() {
    let capture = Capture::of_bytes("contention", WAITS);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    tab.tab_to("#brush");
    tab.press("ArrowRight", 0);
    tab.press("ArrowRight ArrowRight", SHIFT);
    assert_eq!(tab.text(".chip span"), "0s..0.03s");
    assert_eq!(tab.get("table().map((it) => it.object)"), json!(["mutex queue"]));
    tab.press("Escape", 0);
    assert_eq!(tab.get("table().length"), 2);
    drop(tab);

    let capture = Capture::of_bytes("hitprof", FOLDED);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    tab.tab_to("#flame");
    tab.press("ArrowDown ArrowDown ArrowLeft Enter", 0);
    assert_eq!(tab.get("[labels(), list('callees')]"), json!([["draw", "copy"], {"copy": 40}]));
    tab.press("Escape", 0);
    tab.tab_to("[data-focus='sort total']");
    tab.press("Enter", 0);
    assert_eq!(tab.get(NAMES), json!(["main", "copy", "parse", "draw", "lex"]));
    tab.press("Enter", 0);
    assert_eq!(tab.get(NAMES), json!(["lex", "draw", "parse", "copy", "main"]));
    // The way into the table leads to the chosen function, which is `draw`.
    tab.tab_to("#tables tbody tr");
    tab.press("ArrowDown Enter ArrowDown Enter", 0);
    assert_eq!(tab.get("list('callers')"), json!({"draw": 40, "parse": 20}));
}

#[test]
fn it_fits_a_narrow_window_and_follows_the_theme() {
    let long = format!("main;{}<int>(long) 438\n", "outer::".repeat(200));
    let capture = Capture::of_bytes("hitprof", format!("{FOLDED}{long}"));
    let Some(mut tab) = capture.open("page.html", "") else { return };
    tab.click("row('outer')");
    assert_eq!(tab.search("outer"), "matched 438 samples, 81.4%");
    for width in [1400, 700, 400] {
        tab.resize(width, 800);
        let fits = "[document.documentElement.scrollWidth <= innerWidth, isSeen($('#matched'))]";
        assert_eq!(tab.get(fits), json!([true, true]), "at {width}");
    }
    let is_dark = "getComputedStyle($('.card')).backgroundColor.match(/\\d+/)[0] < 128";
    assert_eq!(tab.get(is_dark), false);
    tab.prefer("dark");
    assert_eq!(tab.get(is_dark), true);
    tab.click("$('#theme')");
    assert_eq!(tab.get(is_dark), false);
}

#[test]
fn names_and_source_stay_text() {
    let name = "</script><!--<script>ran=1</script><img src=x onerror=\"ran=1\">&amp'";
    let capture = Capture::of_bytes("pprof-write", format!("main;{name}\u{202e} 1\n"));
    capture.run("in -o page.html --title").arg(format!("</title>{name}")).ok();
    let Some(mut tab) = Tab::open(&capture.file("page.html")) else { return };
    tab.click("$('#tables td.name')");
    let seen = "[table()[0].function, document.title, typeof ran, $$('img').length]";
    let title = format!("</title>{name} · pprof-write");
    assert_eq!(tab.get(seen), json!([format!("{name}\\u{{202e}}"), title, "undefined", 0]));
    drop(tab);

    let source = format!("#include <stdlib.h>\nint main() {{ return !malloc(9); }} // {name}\n");
    let capture = Capture::of_bytes("alloc-sizes", "").with("app.c", source);
    Run::new("cc").dir(&capture.directory).args("-g -fno-builtin -o app app.c").ok();
    capture.run("--with-source -o page.html -- ./app").ok();
    let Some(mut tab) = Tab::open(&capture.file("page.html")) else { return };
    tab.click("box('main')");
    assert!(tab.text("#source").contains(name));
    assert_eq!(tab.get("[typeof ran, $$('img').length]"), json!(["undefined", 0]));
}

#[test]
fn a_time_in_the_address_has_units_and_open_ends() {
    let capture = Capture::of_bytes("contention", WAITS);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    let page = format!("file://{}", capture.file("page.html").display());
    for (time, shown) in
        [("100ms..200ms", "0.1s..0.2s"), ("..0.5", "0s..0.5s"), ("x..", "whole run")]
    {
        tab.visit(&format!("{page}#time={time}"));
        assert!(tab.text("#filters").contains(shown), "{time}");
    }
}

#[test]
fn a_stuck_program_opens_on_the_waits_that_never_ended() {
    let capture = Capture::of_bytes(
        "contention",
        format!(
            "{WAITS}1000000,A,wait,mutex,stuck\n\
        5000000,B,wait,join,\n5000001,B,wake,join,\n"
        ),
    );
    let Some(mut tab) = capture.open("page.html", "") else { return };
    assert_eq!(tab.text("#measures [aria-pressed=true]"), "Still waiting4.00 s");
    assert_eq!(
        tab.get("[table()[0].object, labels()]"),
        json!(["mutex stuck", ["all", "mutex stuck"]])
    );
}

#[test]
fn a_report_of_nothing_is_a_page_too() {
    let capture = Capture::of_bytes("hitprof", FOLDED);
    let Some(mut tab) = capture.open("page.html", "--focus absent") else { return };
    assert!(tab.text("#warnings").contains("the filters leave nothing"));
    assert_eq!(tab.get("table().length"), 0);
}

#[test]
fn what_a_page_cannot_do_is_refused() {
    let capture = Capture::of_bytes("hitprof", FOLDED);
    for (arguments, cause) in [
        ("in --with-source", "--with-source is for a page"),
        ("--every 1s -o page.html -- true", "could hold only one period"),
    ] {
        let said = capture.run(arguments).exits(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
    fs::create_dir(capture.file("runs")).unwrap();
    let capture = capture.with("runs/1.folded", FOLDED).with("runs/2.folded", FOLDED);
    let run = tool("pprof-write").dir(&capture.directory).args("in --baseline runs -o page.html");
    assert!(run.exits(2).stderr.contains("compares with one --baseline"));
}

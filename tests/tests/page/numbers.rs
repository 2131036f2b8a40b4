//! The page's numbers equal the CSV's for the same selection.

use proftally_tests::{Row, root};

use super::*;

/// Stripped functions and namesakes have names of their own on a page, as with `--by symbol`.
fn without_tag(name: &str) -> &str {
    if name.contains("+0x") || name.starts_with("[unknown]") {
        return "[unknown]";
    }
    name.split(" [").next().unwrap()
}

impl Tab {
    /// The sums of a column of the open table that are not 0, with all its rows shown.
    fn column(&mut self, key: &str, column: &str) -> Sums {
        while self.get("Boolean($('.table > .link'))") == true {
            self.click("$('.table > .link')");
        }
        let mut sums = Sums::new();
        for row in self.get("table()").as_array().unwrap() {
            let [name, value] = [key, column].map(|it| row[it].as_str().unwrap());
            let name = if key == "function" { without_tag(name) } else { name };
            *sums.entry(name.to_owned()).or_default() += value.parse::<i64>().unwrap();
        }
        sums.retain(|_, sum| *sum != 0);
        sums
    }

    /// The same in the table of a dimension.
    fn dimension(&mut self, key: &str, column: &str) -> Sums {
        self.click(&format!("$('#tab-{key}')"));
        self.column(key, column)
    }

    /// Drags over a part of the timeline, and gives the option that the page says it stands for.
    fn choose_time(&mut self, from: f64, to: f64) -> String {
        self.drag("$('#brush')", from, to);
        format!("--time {}", self.text(".chip span"))
    }

    fn entries(&mut self, list: &str) -> Sums {
        serde_json::from_value(self.get(&format!("list({list:?})"))).unwrap()
    }
}

#[track_caller]
fn assert_same(page: Sums, csv: Sums) {
    assert!(!csv.is_empty(), "there is nothing to compare");
    assert_eq!(page, csv);
}

fn thread(row: &Row) -> String {
    format!("{} ({})", row.text("thread"), row.text("tid"))
}

fn site(row: &Row) -> String {
    match row.text("file").rsplit('/').next() {
        Some(file) if !row.text("line").is_empty() => {
            format!("{} ({file}:{})", row.text("site"), row.text("line"))
        }
        _ => row.text("site").to_owned(),
    }
}

/// The sites in the fixture. Names of the system's functions may be shortened on a page.
fn in_shop(mut sums: Sums) -> Sums {
    sums.retain(|site, _| site.contains("shop.c"));
    sums
}

#[track_caller]
fn assert_same_functions(tab: &mut Tab, capture: &Capture, selection: &str) {
    let csv = capture.csv(&format!("--inclusive {selection}"));
    let mut totals = [tab.dimension("function", "total"), sums(&csv, "function", "inclusive_hits")];
    for sums in &mut totals {
        // These stand for several functions, or for none.
        sums.retain(|name, _| !name.starts_with('['));
    }
    let [page_totals, csv_totals] = totals;
    assert_same(page_totals, csv_totals);
    assert_same(tab.column("function", "self"), sums(&csv, "function", "hits"));
    let hits: i64 = sums(&csv, "event", "hits").values().sum();
    tab.hover("box('all')");
    let whole = tab.text("#readout b").replace(',', "");
    assert!(whole.starts_with(&format!("{hits} sample")), "{whole} is not {hits}");
}

#[test]
fn samples_by_time_thread_and_own_code() {
    let capture = Capture::recorded("hitprof", "-e cpu-clock --frequency 2000");
    let Some(mut tab) = capture.open("page.html", "") else { return };
    assert_same(tab.column("function", "self"), sums(&capture.csv(""), "function", "weight"));
    tab.click("$('#value-hits')");
    assert_same_functions(&mut tab, &capture, "");

    let time = tab.choose_time(0.1, 0.8);
    assert_same_functions(&mut tab, &capture, &time);
    let sites = capture.csv(&format!("{time} --by site"));
    assert_same(in_shop(tab.dimension("site", "hits")), in_shop(sums_by(&sites, site, "hits")));
    let threads = sums_by(&capture.csv(&format!("{time} --by thread")), thread, "hits");
    assert_same(tab.dimension("thread", "hits"), threads.clone());
    let lanes = "Object.fromEntries($$('.lane:not(.chart)').map((it) => \
                 [it.dataset.name, Number(it.lastChild.dataset.value)]).filter((it) => it[1]))";
    assert_same(serde_json::from_value(tab.get(lanes)).unwrap(), threads);

    tab.click("$('.chip')");
    tab.click("$('[data-name^=orders-2] button')");
    assert_same_functions(&mut tab, &capture, "--thread orders-2");
    tab.click("$('#own')");
    assert_same_functions(&mut tab, &capture, "--thread orders-2 --only-own");

    // The page of the recording itself says what that of the saved file does.
    tab.visit(&format!("file://{}#value=hits", capture.file("live.html").display()));
    assert_same_functions(&mut tab, &capture, "");
}

#[test]
fn callers_callees_and_lines_of_a_recursive_function() {
    let capture = Capture::recorded("hitprof", "-e cpu-clock --frequency 2000");
    let Some(mut tab) = capture.open("page.html", "--value hits --with-source") else { return };
    tab.search("apply_discounts");
    tab.click("row('apply_discounts')");
    for direction in ["callers", "callees"] {
        let csv = capture.csv(&format!("--top 0 --{direction} ^apply_discounts$"));
        let first_level = |row: &Row| match row.number("depth") {
            1 => row.text("function").to_owned(),
            _ => String::new(),
        };
        let (mut expected, mut shown) =
            (sums_by(&csv, first_level, "hits"), tab.entries(direction));
        // An interrupt can seem to be a callee too, and may be too light for the tree.
        for sums in [&mut expected, &mut shown] {
            sums.retain(|name, _| {
                ["apply_discounts", "take_orders", "checksum"].contains(&&**name)
            });
        }
        assert_same(shown, expected);
    }

    let line = |row: &Row| format!("{}:{}", row.text("function"), row.text("line"));
    let mut expected = sums_by(&capture.csv("--by line --inclusive"), line, "inclusive_hits");
    expected.retain(|name, _| name.starts_with("apply_discounts:"));
    let lines = "Object.fromEntries(table('#source').filter((it) => it.total > 0)\
                 .map((it) => [`apply_discounts:${it.line}`, Number(it.total)]))";
    assert_same(serde_json::from_value(tab.get(lines)).unwrap(), expected);

    let code = "unsigned price = checksum(name, 800);";
    assert!(tab.text("#source").contains(code));
    for (options, has_code) in [("", false), ("--source ^apply", true), ("--source ^sort", false)] {
        let page = capture.run("in --format html").args(options).ok().stdout;
        assert_eq!(page.contains(code), has_code, "{options}");
    }
}

#[test]
fn a_window_of_perf_data_in_hitprof_and_read_values() {
    let words = fs::read(root().join("docs/examples/captures/words.data")).unwrap();
    let capture = Capture::of_bytes("hitprof", &words);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    let time = tab.choose_time(0.7, 0.3);
    assert_eq!(time, "--time 0.85s..2s");
    assert_same(tab.column("function", "self"), sums(&capture.csv(&time), "function", "weight"));
    drop(tab);

    let capture = Capture::of_bytes("read-values", &words);
    let Some(mut tab) = capture.open("page.html", "") else { return };
    let time = tab.choose_time(0.3, 0.7);
    assert_same(
        tab.column("thread", "cpu-clock:u"),
        sums_by(&capture.csv(&time), thread, "scaled"),
    );
}

#[test]
fn counts_of_a_command() {
    let capture = Capture { tool: "read-values", directory: scratch() };
    let run = capture.run("-e page-faults --save in -o page.html --");
    run.arg(fixture("page/shop")).arg("4").ok();
    let Some(mut tab) = Tab::open(&capture.file("page.html")) else { return };
    let csv = capture.csv("");
    let event = csv.rows()[0].text("event").to_owned();
    assert_same(tab.column("thread", &event), sums_by(&csv, thread, "scaled"));
    assert_eq!(tab.get("isSeen($('#brush'))"), true);
    tab.click("$('#tab-report')");
    assert_same(tab.column("tid", "scaled"), sums(&csv, "tid", "scaled"));
}

#[test]
fn allocations_and_live_bytes() {
    let capture = Capture::recorded("alloc-sizes", "");
    let Some(mut tab) = capture.open("page.html", "") else { return };
    let csv = capture.csv("--by site --frees");
    for column in ["total_alloc", "n_allocs", "peak_bytes", "n_temporary"] {
        assert_same(in_shop(tab.column("site", column)), in_shop(sums_by(&csv, site, column)));
    }
    let mut live = in_shop(tab.column("site", "live_bytes"));
    live.retain(|site, _| !site.starts_with("main"));
    // Half of the products, and half of the three workers' 40 receipts.
    assert_eq!(Vec::from_iter(live.into_values()), [10_000 * 48, 3 * 20 * 2000]);

    for (from, to) in [(0.0, 0.6), (0.3, 0.95)] {
        let time = tab.choose_time(from + 0.001, to);
        let csv = capture.csv(&format!("{time} --growth --by site"));
        let page = ["total_alloc", "live_bytes"].map(|it| in_shop(tab.column("site", it)));
        assert_eq!(page, ["total_alloc", "live_bytes"].map(|it| in_shop(sums_by(&csv, site, it))));
        let all: i64 = sums(&csv, "site", "live_bytes").values().sum();
        let chart = "Number($('[data-name=live_bytes] .lane-total').dataset.value)";
        assert_eq!(tab.get(chart), all);
        assert_eq!(tab.text("#value-peak_bytes b"), "whole run only");
    }
}

#[test]
fn who_waited_and_who_held() {
    let capture = Capture::recorded("contention", "");
    let Some(mut tab) = capture.open("page.html", "") else { return };
    let object = |row: &Row| format!("{} {}", row.text("kind"), row.text("object"));
    for column in ["blocked_ns", "wait_ns", "waits"] {
        assert_same(tab.column("object", column), sums_by(&capture.csv(""), object, column));
    }
    tab.click("row('mutex stock_lock')");
    let time = tab.choose_time(0.001, 0.9);
    let of_stock = |label: fn(&Row) -> String, keys: &str| {
        let label = |row: &Row| (row.text("object") == "stock_lock").then(|| label(row));
        let csv = capture.csv(&format!("{time} --by object,{keys}"));
        let mut sums = sums_by(&csv, |row| label(row).unwrap_or_default(), "blocked_ns");
        sums.remove("");
        sums
    };
    assert_same(tab.dimension("thread", "blocked_ns"), of_stock(thread, "thread"));
    let holders = tab.entries("holder");
    assert_same(holders, of_stock(|row| row.text("holder").to_owned(), "holder"));
    assert_eq!(tab.get("Boolean($('.lane[data-name=reserve_stock] path'))"), true);
}

#[test]
fn wall_clock_time_by_state() {
    let capture = Capture::recorded("hitprof", "--wall");
    let Some(mut tab) = capture.open("page.html", "--wall") else { return };
    let time = tab.choose_time(0.2, 0.9);
    let csv = capture.csv(&format!("--wall {time} --by state"));
    assert_same(tab.dimension("state", "weight"), sums(&csv, "state", "weight"));
}

#[test]
fn each_event_has_its_own_numbers() {
    let capture = Capture::recorded("hitprof", "-e cpu-clock,page-faults --frequency 500");
    let Some(mut tab) = capture.open("page.html", "") else { return };
    assert_eq!(tab.get("[isSeen($('#event')), $('#event').length]"), serde_json::json!([true, 2]));
    for _ in 0..2 {
        let event = tab.get("$('#event').value");
        let csv = capture.csv(&format!("-e {}", event.as_str().unwrap()));
        assert_same(tab.column("function", "self"), sums(&csv, "function", "weight"));
        tab.get("$('#event').selectedIndex = 1; $('#event').dispatchEvent(new Event('change'))");
    }
}

#[test]
fn a_baseline_without_times_is_compared_with_the_whole_run_alone() {
    let [data, profile] = ["words.data", "words.pb.gz"]
        .map(|name| fs::read(root().join("docs/examples/captures").join(name)).unwrap());
    let capture = Capture::of_bytes("hitprof", data).with("before", profile);
    let Some(mut tab) = capture.open("page.html", "--baseline before") else { return };
    assert_eq!(tab.get("'change' in table()[0]"), true);
    let time = tab.choose_time(0.3, 0.7);
    assert_eq!(tab.get("'change' in table()[0]"), false);
    assert!(tab.text("#filters").contains("The baseline has no times"));
    assert_same(tab.column("function", "self"), sums(&capture.csv(&time), "function", "weight"));
}

#[test]
fn changes_since_a_baseline() {
    let capture = Capture::of_bytes("hitprof", "main;grew 75\nmain;shrank 25\nmain;came 5\n")
        .with("before", "main;grew 25\nmain;shrank 50\nmain;went 20\n");
    let Some(mut tab) = capture.open("page.html", "--baseline before") else { return };
    let expected = sums(&capture.csv("--baseline before"), "function", "change");
    assert_same(tab.column("function", "change"), expected.clone());
    assert!(tab.text("#gone").contains("1 frame, 20 samples"));
    tab.click("$('#tab-report')");
    assert_same(tab.column("function", "change"), expected);
}

//! Runs the commands in the manual's `console` blocks, in a copy of `docs/examples`.
//!
//! A report of a checked-in capture must be exactly what the manual shows. A report of a fresh
//! recording must have each line that is shown, with any numbers but those that are known.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use proftally_tests::{Run, peer, python_with, root, scratch, tool_path};
use regex::Regex;

/// The checked-in captures, and what the manual makes from them or spells out.
const FIXED_INPUTS: [&str; 4] = ["captures/", "sites.csv", "counts.csv", "waits.csv"];

/// What follows from the example programs' sources. Blanks between words do not count.
const KNOWN: [&str; 23] = [
    "word7 occurs 675 times",
    "words count",
    "24 while (table[slot].count && strcmp(table[slot].word, word) != 0)",
    "250 customers",
    "9.16 MiB 100,000 0 96 orders::parse orders.rs 16",
    "9.16 MiB 100,000 0 0 B 0 B 0 96 orders::parse orders.rs 16",
    "1.14 MiB 100,000 0 12 orders::parse orders.rs 17",
    "4.00 MiB 1 1 4,194,304 orders::orders orders.rs 9",
    "4,194,304 8,388,607 4.00 MiB 1",
    "from 20.1 MiB to 8.02 MiB (-60.1%);",
    "status 4",
    "the last record is 1393",
    "100.0% held by fill (cache.c:24)",
    "1 mutex checking",
    "1 mutex savings",
    "5 threads",
    "at ask_price (quotes.c:30) < main",
    "still rising: open_session at sessions.c:14,",
    "at renew_token (requests.c:8) < handle < main",
    "find words.c:24",
    "no find words.c",
    "transfer (transfer.c:12) main (transfer.c:25)",
    "transfer (transfer.c:12) refund (transfer.c:18)",
];

#[test]
fn guide() {
    run_page("docs/guide.md");
}

#[test]
fn reports() {
    run_page("docs/reports.md");
}

#[test]
fn budgets() {
    run_page("docs/budgets.md");
}

#[test]
fn hitprof() {
    run_page("docs/hitprof.md");
}

#[test]
fn alloc_sizes() {
    run_page("docs/alloc-sizes.md");
}

#[test]
fn contention() {
    run_page("docs/contention.md");
}

#[test]
fn read_values() {
    run_page("docs/read-values.md");
}

#[test]
fn services() {
    run_page("docs/services.md");
}

#[test]
fn the_manual_shows_all_that_is_known() {
    let manual: String = pages().iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let manual = with_single_blanks(&manual);
    for fact in KNOWN {
        assert!(manual.contains(&with_single_blanks(fact)), "no page shows {fact}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = match &found[1] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let leads_somewhere = match found.get(2) {
                Some(anchor) => fs::read_to_string(target)
                    .is_ok_and(|text| anchors(&text).any(|it| it == anchor.as_str())),
                None => target.exists(),
            };
            assert!(leads_somewhere, "{} has the broken link {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn a_wrong_number_name_unit_or_line_is_noticed() {
    let shown = "5 threads\n  12  3.5 ms  fill (cache.c:24)\n";
    let matches = |command: &str, right: &str, wrong: &str| {
        check(command, shown, &shown.replace(right, wrong)).is_ok()
    };
    assert!(matches("tool captures/a", "12", "12") && !matches("tool captures/a", "12", "13"));
    assert!(matches("tool -- app", "12  3.5 ms", "1,300  2 s"));
    for (right, wrong) in
        [("5 t", "15 t"), ("fill", "work"), (":24", ":25"), ("ms", "MiB"), ("12", "")]
    {
        assert!(!matches("tool -- app", right, wrong), "{wrong} passes for {right}");
    }
}

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|it| it == "md"));
    pages.chain([root().join("README.md")]).collect()
}

/// What a link calls each heading of a page.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    page.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    })
}

fn run_page(page: &str) {
    let directory = scratch();
    Run::new("cp").arg("-r").arg(root().join("docs/examples/.")).arg(directory.path()).ok();
    let tools = tool_path("hitprof").parent().unwrap().to_owned();
    let path = format!("{}:{}", tools.display(), env::var("PATH").unwrap());
    let commands = commands(&fs::read_to_string(root().join(page)).unwrap());
    assert!(!commands.is_empty(), "{page} has no commands");
    for (command, shown) in commands.into_iter().filter(|(command, _)| has_its_peer(command)) {
        let shell = Run::new("bash").args("-o pipefail -c").arg(format!("exec 2>&1; {command}"));
        let output = shell.dir(directory.path()).env("PATH", &path).output();
        let printed = output.stdout;
        assert_eq!(output.status, Some(0), "`{command}` printed:\n{printed}");
        if let Err(missing) = check(&command, &shown, &printed) {
            panic!("`{command}` does not print:\n{missing}\nIt printed:\n{printed}");
        }
    }
}

fn has_its_peer(command: &str) -> bool {
    let uses = |word: &str| command.contains(word);
    let programs = ["jq", "sqlite3"].into_iter().filter(|program| uses(program));
    let modules = [("pandas", "pandas"), ("query-fleet.py", "chdb")].into_iter();
    programs.map(peer).all(|found| found.is_some())
        && modules.filter(|(word, _)| uses(word)).all(|(_, module)| python_with(module).is_some())
}

/// Each command, and the output below it.
fn commands(page: &str) -> Vec<(String, String)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut commands: Vec<(String, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command.to_owned(), String::new())),
            None => commands.last_mut().unwrap().1 += &format!("{line}\n"),
        }
    }
    commands
}

/// Returns what is shown but was not printed.
fn check<'a>(command: &str, shown: &'a str, printed: &str) -> Result<(), &'a str> {
    if !command.contains(" -- ") && FIXED_INPUTS.iter().any(|input| command.contains(input)) {
        // A page cannot show blanks at the end of a line or of the output.
        let lines = |text| str::trim_end(text).lines().map(str::trim_end);
        return if lines(printed).eq(lines(shown)) { Ok(()) } else { Err(shown) };
    }
    for fact in KNOWN {
        let has_fact = |text: &str| with_single_blanks(text).contains(&with_single_blanks(fact));
        if has_fact(shown) && !has_fact(printed) {
            return Err(fact);
        }
    }
    // A machine with hardware counters samples cycles, which have other units and headings.
    let is_sampled = shown.contains("cpu-clock");
    if is_sampled && printed.contains("cycles") && !printed.contains("cpu-clock") {
        return Ok(());
    }
    let printed: Vec<Vec<&str>> = printed.lines().map(shape).collect();
    // Warnings depend on the machine.
    for line in shown.lines().filter(|line| !line.contains("warning:")) {
        let mut wanted = shape(line);
        let is_row = line.trim_start().starts_with(char::is_numeric) || line.contains('\t');
        if is_sampled && is_row {
            // Chance and the C library decide which functions and lines are listed.
            wanted.retain(|word| word.starts_with('<'));
        }
        if !wanted.is_empty() && !printed.iter().any(|line| has_in_order(line, &wanted)) {
            return Err(line);
        }
    }
    Ok(())
}

/// A line's names, with their line numbers, and for each other number what kind it is.
fn shape(line: &str) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"(?<name>[A-Za-z_][\w.]*(:\d+)?)";
        let number = r"(\d{1,3}(,\d{3})+\b|\d+(\.\d+)?)";
        let unit = r"( ?(?<time>ns|us|ms|s)\b| (?<bytes>B|KiB|MiB)\b|(?<percent>%))?";
        Regex::new(&format!("{name}|{number}{unit}")).unwrap()
    });
    let words = WORD.captures_iter(line).map(|word| match word.name("name") {
        Some(name) => name.as_str(),
        None if word.name("time").is_some() => "<time>",
        None if word.name("bytes").is_some() => "<bytes>",
        None if word.name("percent").is_some() => "<percent>",
        None => "<number>",
    });
    words.collect()
}

/// A report may say more than the manual's, such as how many samples are unknown.
fn has_in_order(line: &[&str], wanted: &[&str]) -> bool {
    let mut rest = line.iter();
    wanted.iter().all(|word| rest.any(|found| found == word))
}

/// With a blank at each end too, so that only whole words match.
fn with_single_blanks(text: &str) -> String {
    format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

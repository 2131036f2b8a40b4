//! `alloc-sizes` beyond exact counts of `malloc`: sampling, mappings, separate heaps and waste.

mod portable;
mod resident;
mod sampled;

use portable::{mappings_have_their_sites, record, row_with};
use proftally_tests::{fixture, optional_fixture, real_programs_run_unharmed, scratch, tool};

/// A program's name with glibc's allocator, and with each of the others that is installed.
fn with_each_allocator(program: &str) -> Vec<String> {
    let variants = ["", "-jemalloc", "-tcmalloc", "-mimalloc"].map(|it| format!("{program}{it}"));
    variants.into_iter().filter(|it| optional_fixture(&format!("heap/{it}")).is_some()).collect()
}

#[test]
fn mappings_have_their_sites_and_no_allocators_arena_is_among_them() {
    for program in with_each_allocator("maps") {
        mappings_have_their_sites("", &program);
    }
}

#[test]
fn mappings_stay_exact_in_a_sampled_recording() {
    mappings_have_their_sites("--sample 1MiB", "maps");
}

#[test]
fn mappings_count_only_on_request_and_keep_their_key_in_a_saved_profile() {
    let unasked = record("--by allocator", "maps").ok().sums("allocator", "n_allocs");
    assert_eq!(Vec::from_iter(unasked.keys()), ["malloc"]);
    let directory = scratch();
    record("--mappings --save maps.pb.gz", "maps").dir(&directory).ok();
    let read = tool("alloc-sizes").args("--format csv --by allocator maps.pb.gz");
    assert_eq!(read.dir(&directory).ok().sums("allocator", "n_allocs")["mmap"], 7);
}

#[test]
fn real_programs_run_unharmed_with_sampling_and_mappings() {
    let options = "--sample 16KiB --mappings --frees --rounding --by site -o report.csv";
    real_programs_run_unharmed("alloc-sizes", options);
}

#[test]
fn mimallocs_separate_heaps_are_followed_to_their_end() {
    for program in ["heaps-mimalloc", "heaps-beside-libc"] {
        if optional_fixture(&format!("heap/{program}")).is_none() {
            continue;
        }
        let output = record("--mappings --frees --by site", program).ok();
        let [calls, leaks] = ["n_allocs", "leaked_bytes"].map(|it| output.sums("site", it));
        for (site, leaked) in [("freed", 0), ("destroyed", 0), ("deleted", 100 * 1001)] {
            assert_eq!((calls[site], leaks[site]), (100, leaked), "{site} in {program}");
        }
    }
}

#[test]
fn rounding_is_what_the_allocator_tells_the_program() {
    for program in with_each_allocator("waste") {
        let by_size = record("--rounding", &program).ok();
        let by_site = record("--rounding --by site", &program).ok();
        for (output, key, rows) in [
            (by_size, "alloc_size", ["1001", "4097"]),
            (by_site, "site", ["odd", "just_over_a_page"]),
        ] {
            let [first, second] =
                rows.map(|row| row_with(&output, key, row).number("rounding_bytes"));
            assert_eq!(output.stderr.lines().next(), Some(&*format!("{first} {second}")));
            assert!(first > 0 && second > 0, "{program}");
        }
    }
}

#[test]
fn only_growth_in_small_steps_is_counted_as_steps() {
    for program in with_each_allocator("waste") {
        let steps = record("--realloc-steps --by site", &program).ok();
        let steps = steps.sums("site", "n_realloc_steps");
        let sites = ["appending", "doubling", "shrinking"];
        assert_eq!(sites.map(|site| steps[site]), [500, 0, 0], "{program}");
    }
}

#[test]
fn text_by_site_points_out_waste_unasked_and_csv_keeps_its_columns() {
    let run = tool("alloc-sizes").args("--format text -o - --by site --");
    let text = run.arg(fixture("heap/waste")).ok().stdout;
    let lines_with = |words| Vec::from_iter(text.lines().filter(|line| line.contains(words)));
    let [stepwise] = lines_with("step by step")[..] else { panic!("{text}") };
    assert!(stepwise.starts_with("appending (waste.c:20) "), "{text}");
    // glibc rounds 4,097 bytes up by 7, and jemalloc by 1,023.
    assert!(lines_with("rounding").is_empty(), "{text}");
    if let Some(program) = optional_fixture("heap/waste-jemalloc") {
        let run = tool("alloc-sizes").args("--format text -o - --by site --");
        let text = run.arg(program).ok().stdout;
        assert!(text.contains("most at just_over_a_page (waste.c:15): 4.88 MiB"), "{text}");
    }

    let csv = record("--by site", "waste").ok().stdout;
    assert_eq!(csv.lines().next(), Some("site,file,line,total_alloc,n_allocs,n_reallocs"));
}

#[test]
fn a_capture_without_usable_sizes_leaves_rounding_empty_and_says_why() {
    let directory = scratch();
    record("--save plain.pb.gz", "waste").dir(&directory).ok();
    let read = tool("alloc-sizes").args("--format csv --rounding plain.pb.gz").dir(&directory).ok();
    assert_eq!(row_with(&read, "alloc_size", "1001").text("rounding_bytes"), "");
    assert!(read.stderr.contains("record with --rounding"), "{}", read.stderr);
}

#[test]
fn wrong_uses_of_the_recording_flags_are_refused() {
    for (arguments, cause) in [
        ("--sample 0 -- true", "expected 1 byte to"),
        ("--sample 1TiB -- true", "expected 1 byte to"),
        ("--sample often -- true", "expected bytes"),
        ("--sample 4096 capture.pb.gz", "--sample is for recording"),
        ("--mappings capture.pb.gz", "--mappings is for recording"),
    ] {
        let said = tool("alloc-sizes").args(arguments).exits(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}

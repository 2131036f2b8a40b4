//! In every guest, each recorder gives a fixture's known values.

use std::{env, fs};

use proftally_tests::{Run, fixture};

use crate::csv;

fn sysctl(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap().trim().to_owned()
}

fn getconf(name: &str) -> String {
    Run::new("getconf").arg(name).ok().stdout.trim().to_owned()
}

/// The first two numbers of a version such as `6.1.0-50-amd64` or `glibc 2.36`.
fn version(text: &str) -> (u32, u32) {
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

fn may_use_perf_events() -> bool {
    sysctl("perf_event_paranoid") != "3"
}

#[test]
fn the_guest_is_what_its_name_says() {
    let kernel = version(&sysctl("osrelease"));
    let glibc = version(&getconf("GNU_LIBC_VERSION"));
    let name = env::var("PROFTALLY_GUEST").unwrap();
    match name.as_str() {
        "5.10" | "6.1" | "6.12" => assert_eq!(kernel, version(&name)),
        "newest" => assert!(kernel > (6, 12) && glibc > (2, 41), "{kernel:?} {glibc:?}"),
        "aarch64" => assert_eq!(Run::new(fixture("guests/signs")).ok().stdout, "signed\n"),
        "16k-pages" => assert_eq!(getconf("PAGESIZE"), "16384"),
        "64-cpus" => assert_eq!(getconf("_NPROCESSORS_ONLN"), "64"),
        "paranoid-3" => assert_eq!(sysctl("perf_event_paranoid"), "3"),
        "yama" => assert_eq!(sysctl("yama/ptrace_scope"), "1"),
        "glibc-2.28" | "glibc-2.28-aarch64" => assert_eq!(glibc, (2, 28)),
        _ => panic!("nothing is known of the guest {name}"),
    }
    assert_eq!(may_use_perf_events(), name != "paranoid-3");
    assert_ne!(Run::new("id").arg("-u").ok().stdout, "0\n");
}

#[test]
fn each_thread_has_its_page_faults_or_the_ban_is_named() {
    let run = csv("read-values").args("-e page-faults --").arg(fixture("guests/tasks"));
    if !may_use_perf_events() {
        let refused = run.exits(125);
        assert!(refused.stdout.is_empty(), "{refused:?}");
        assert!(refused.stderr.contains("perf_event_paranoid"), "{refused:?}");
        return;
    }
    let output = run.ok();
    let faults = output.sums("thread", "value");
    assert_eq!(faults.len(), 4, "{output:?}");
    // Starting a thread takes a few faults of its own, and starting a program some more.
    for (pages, slack) in [(1000, 50), (2000, 50), (3000, 50), (4000, 200)] {
        let counted = faults[&format!("touch-{pages}")];
        assert!((pages..pages + slack).contains(&counted), "{output:?}");
    }
}

#[test]
fn samples_have_the_programs_shares_and_stacks() {
    let output = csv("hitprof").args("--inclusive --").arg(fixture("guests/split")).arg("300").ok();
    assert_eq!(output.stderr.contains("CPU timers"), !may_use_perf_events(), "{output:?}");
    // Under emulation, the dynamic linker's work before `main` is a large and uneven part.
    let images = output.sums("image", "hits").into_iter();
    let outside_linker = images.filter(|(image, _)| !image.contains("/ld-"));
    let total = outside_linker.map(|(_, hits)| hits).sum::<u64>() as f64;
    assert!(total >= 50.0, "{output:?}");
    let hits = output.sums("function", "inclusive_hits");
    let shares = [
        ("main", 1.0),
        ("outer", 0.9),
        ("sixty", 0.6),
        ("thirty", 0.3),
        ("recurse", 0.1),
        ("ten", 0.1),
    ];
    for (function, share) in shares {
        let measured = hits.get(function).map_or(0.0, |&hits| hits as f64 / total);
        // Five standard errors, and the rest of the program's start and end.
        let margin = 0.05 + 5.0 * (share * (1.0 - share) / total).sqrt();
        assert!((measured - share).abs() <= margin, "{function}: {measured}\n{}", output.stdout);
    }
}

#[test]
fn allocations_have_their_size_count_and_site() {
    let run = csv("alloc-sizes").args("--by size,site --").arg(fixture("guests/workload"));
    let mut rows = run.ok().rows();
    rows.retain(|row| row.number("alloc_size") == 4321);
    let found: Vec<_> = rows.iter().map(|row| (row.text("site"), row.number("n_allocs"))).collect();
    assert_eq!(found, [("main", 1000)]);
}

#[test]
fn waits_have_their_lock_time_site_and_holder() {
    let output =
        csv("contention").args("--by object,site,holder --").arg(fixture("guests/waits")).ok();
    let mut rows = output.rows();
    rows.retain(|row| row.text("kind") == "mutex");
    let [row] = &rows[..] else { panic!("{output:?}") };
    let names = ["object", "site", "holder"].map(|column| row.text(column));
    assert_eq!(names, ["shared_lock", "wait_for_lock", "hold_lock"]);
    assert_eq!(row.number("waits"), 3);
    let measured = output.stderr.lines().find_map(|line| line.strip_prefix("waited "));
    let measured: u64 = measured.unwrap().parse().unwrap();
    assert!((90_000_000..=measured).contains(&row.number("wait_ns")), "{output:?}");
}

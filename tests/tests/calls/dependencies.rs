//! What the library brings into a user's program.

use proftally_tests::{Run, root};

/// A line for each package that `package` links, with its features.
fn linked(package: &str) -> Vec<String> {
    let tree = Run::new(env!("CARGO")).args("tree --offline --edges normal --prefix none");
    let tree = tree.args("--format {p}:{f} --package").arg(package).dir(root()).ok().stdout;
    tree.lines().map(str::to_owned).collect()
}

#[test]
fn it_links_no_readers_libzstd_or_thread_pool() {
    let is_heavy = |line: &&String| {
        let is_one_of = |names: [&str; 3]| names.iter().any(|name| line.starts_with(name));
        is_one_of(["zstd-sys ", "rayon ", "csv-core "])
            || line.starts_with("proftally-capture ")
                && line.rsplit(':').next().unwrap().contains("readers")
    };
    let (calls, hitprof) = (linked("proftally-calls"), linked("hitprof"));
    assert!(calls.iter().any(|line| line.starts_with("proftally-capture ")));
    assert_eq!(calls.iter().filter(is_heavy).collect::<Vec<_>>(), [""; 0]);
    // A tool links all four, so the test can see each of them.
    let mut names: Vec<_> =
        hitprof.iter().filter(is_heavy).map(|line| line.split(' ').next()).collect();
    names.sort_unstable();
    names.dedup();
    assert_eq!(names.len(), 4);
}

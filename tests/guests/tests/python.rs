//! An interpreter's frames, by timers, in stops and from outside.

use proftally_tests::fixture;

use crate::csv;

#[test]
fn an_interpreters_frames_are_read() {
    for (options, keys) in
        [("", "line"), ("-e cpu-clock", "line"), ("--wall --state blocked", "site")]
    {
        let hitprof = csv("hitprof").args(options).args("--interpreted --by").arg(keys);
        let output = hitprof.arg("--").arg(fixture("python/python3.10")).ok();
        let is_imitated = |row: &proftally_tests::Row| {
            (row.text("file"), row.text("line")) == ("imitated.py", "12") && row.number("hits") > 10
        };
        assert!(output.rows().iter().any(is_imitated), "{options}: {output:?}");
    }
}

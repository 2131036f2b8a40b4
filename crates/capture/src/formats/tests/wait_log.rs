use proptest::prelude::*;

use super::*;

const HEADER: &str = "time_us,thread,event,kind,object\n";

/// Each wait's thread, object, pause before it and length. Many rows share a time.
fn waits() -> impl Strategy<Value = Vec<(usize, u8, u64, u64)>> {
    prop::collection::vec((0..3usize, 0..3u8, 0..3u64, 0..4u64), 1..12)
}

/// The rows, and after each the totals so far.
fn write(waits: &[(usize, u8, u64, u64)]) -> (Vec<String>, Vec<Totals>) {
    let (mut rows, mut history, mut totals) = (Vec::new(), Vec::new(), Totals::new());
    let mut clocks = [1000; 3];
    for &(thread, object, pause, length) in waits {
        rows.push(format!("{},t{thread},wait,mutex,lock{object}\n", clocks[thread] + pause));
        history.push(totals.clone());
        clocks[thread] += pause + length;
        rows.push(format!("{},t{thread},wake,mutex,lock{object}\n", clocks[thread]));
        add(&mut totals, format!("t{thread}|mutex lock{object}"), 1, length * 1000);
        history.push(totals.clone());
    }
    (rows, history)
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn any_order_of_rows_gives_the_same_waits(
        (rows, expected) in waits().prop_flat_map(|waits| {
            let (rows, mut history) = write(&waits);
            (Just(rows).prop_shuffle(), Just(history.pop().unwrap()))
        })
    ) {
        let (found, outcome) = read([HEADER.into(), rows.concat()].concat().as_bytes()).unwrap();
        prop_assert_eq!(found.totals, expected);
        prop_assert_eq!(outcome.warnings, [""; 0]);
    }
}

proptest! {
    #![proptest_config(seeded(2))]

    #[test]
    fn a_cut_keeps_every_whole_row(waits in waits()) {
        let (rows, history) = write(&waits);
        let mut log = [HEADER, &rows[0]].concat();
        for (row, expected) in rows[1..].iter().zip(&history) {
            for length in 0..row.len() - 1 {
                let (found, outcome) = read([&log, &row[..length]].concat().as_bytes()).unwrap();
                // A row that is cut just before its object is a whole row without one.
                if !row[..length].ends_with("mutex,") {
                    prop_assert_eq!(&found.totals, expected);
                    let offset = outcome.damage.map(|damage| damage.offset);
                    prop_assert_eq!(offset, (length > 0).then_some(log.len() as u64));
                }
            }
            log += row;
        }
    }
}

#[test]
fn ordinary_mess_reads_the_same() {
    let expected = Totals::from([("w 1|cond-var a,b".into(), (1, 750_500))]);
    let plain = "time_us;thread;event;kind;object\n1000;w 1;wait;cond-var;a,b\n1750,5;w 1;wake;;\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let classic_mac = plain.replace('\n', "\r");
    let logs: [&[u8]; 6] = [
        classic_mac.as_bytes(),
        plain.as_bytes(),
        &utf16,
        b"\xef\xbb\xbfWaits of run 7\r\n\r\nObject\tKIND\tnote\tEvent\tThread\tTime (ns)\r\n\
          a,b\tCond_Var\t\tWAIT\tw 1\t1000000\r\n\t\t\t\t\t\r\na,b\tcondvar\tx\tWake\tw 1\t1750500",
        b"\"time_us\",\"thread\",\"event\",\"kind\",\"object\",\"note\"\n\
          1000,\"w 1\",wait,cond-var,\"a,b\",\"two\n\nlines\"\n\n# done\n1750.5, w 1 ,wake\n",
        b"time_us,thread,event,kind,object\n1.7505e+03,w 1,wake,cond-var,\"a,b\",\n\
          time_us,thread,event,kind,object\n1000,w 1,wait,cond-var,\"a,b\"\n",
    ];
    for log in logs {
        assert_eq!(read_whole(log).totals, expected, "{}", text(log));
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line() {
    let cases = [
        ("time,thread,event\n", "line 1: a wait log needs a column time_us or time_ns"),
        ("time_us,time_ns,thread,event\n", "line 1: the header has two time columns"),
        ("Log\ntime_us,thread,event,kind\r1,a,wait,join\r", "line 2: lines end in CR alone"),
        ("time_us;thread;event\n\n1.750;a;wait\n", "line 3: the time \"1.750\" could be thousands"),
        ("time_us,thread,event\n1,750,a,wait\n", "line 2: it has 4 cells where the header has 3"),
        ("time_us,thread,event\n1e3,a,wait\n", "line 2: the time \"1e3\" is not a plain number"),
        ("time_us,thread,event\n1.2E+11,a,wait\n", "line 2: the time \"1.2E+11\" is rounded"),
        ("time_us,thread,event\n#REF!,a,wait\n", "line 2: the time \"#REF!\" is not"),
        ("time_us,event,kind,object\n", "line 1: a wait log needs a column thread"),
        ("time_us,thread,event\n1,a,sleep\n", "line 2: the event \"sleep\" is neither"),
        ("time_us,thread,event,kind\n1,a,wait,mutx\n", "line 2: the kind \"mutx\" is none of"),
        ("time_us,thread,event\n1,\"a,wait\n2,a,wake\n", "line 2: a quote is never closed"),
    ];
    for (log, cause) in cases {
        assert!(refusal(log).starts_with(cause), "{}", refusal(log));
    }
}

#[test]
fn unmatched_doubled_and_open_waits_add_nothing() {
    let rows = "100,a,wake,mutex,m\n100,a,wait,mutex,m\n110,a,wake,mutex,m\n\
                120,a,wait,mutex,m\n130,a,wait,mutex,m\n135,a,wake,mutex,m\n\
                140,b,wait,join,\n150,b,wake,mutex,m\n";
    let (found, outcome) = read([HEADER, rows].concat().as_bytes()).unwrap();
    assert_eq!(found.totals, Totals::from([("a|mutex m".into(), (2, 15_000))]));
    assert_eq!((found.metrics[&Metric::OpenWaits], found.metrics[&Metric::OpenTime]), (1, 10_000));
    assert_eq!(outcome.elapsed, Some(50_000));
    assert!(outcome.warnings[0].starts_with("1 wait(s) began while"), "{outcome:?}");
    assert!(outcome.warnings[1].starts_with("2 wake(s) match no wait"), "{outcome:?}");
}

#[test]
fn a_log_too_long_for_memory_reads_forwards_and_backwards() {
    let (mut rows, history) = write(&[(0, 0, 1, 3), (1, 1, 0, 2)].repeat(10_000));
    for _ in 0..2 {
        assert_eq!(
            Some(&read_whole([HEADER.into(), rows.concat()].concat()).totals),
            history.last()
        );
        rows.reverse();
    }
}

#[test]
fn a_long_log_may_name_an_object_or_go_back_in_time_at_its_very_end() {
    let mut waits = [(0, 0, 1, 3)].repeat(5_000);
    waits.push((0, 1, 1, 7));
    let (mut rows, history) = write(&waits);
    // A wake that leaves out its object is compared with the wait's.
    rows[10_001] = rows[10_001].replace("mutex,lock1", ",");
    for _ in 0..2 {
        let log = [HEADER.into(), rows.concat()].concat();
        assert_eq!(Some(&read_whole(log).totals), history.last());
        rows.rotate_left(1);
    }
}

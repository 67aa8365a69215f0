mod gates;
mod order;

use super::{Diff, Outcome, Run};
use crate::analysis::{Job, Query};
use crate::table::{Cell, Table};
use crate::testing::import_bytes;

fn run(log: impl Into<Vec<u8>>) -> Run {
    Job::new(Query::new(&import_bytes(log)), Run::measure)
        .finish()
        .unwrap()
}

fn syncing(milliseconds: u32) -> Run {
    run(format!("1.000000 sync() = 0 <0.{milliseconds:03}000>\n"))
}

/// `make` waits for two compilers, and an assembler whose input has a temporary name.
fn build(pid: u32, slow_ms: u32) -> Run {
    let mut log = format!("{pid} 1.000000 execve(\"/bin/make\", [\"make\"], 0x1) = 0 <0.000000>\n");
    for (child, program, file, ms) in [
        (1, "cc", "a.c", 100),
        (2, "cc", "b.c", slow_ms),
        (3, "as", &format!("tmp{pid}"), 5),
    ] {
        let child = pid + child;
        log += &format!(
            "{pid} 1.000000 fork() = {child} <0.000000>\n\
             {child} 1.000000 execve(\"/bin/{program}\", [\"{program}\", \"{file}\"], 0x1) = 0 <0.000000>\n\
             {child} 1.000000 fsync(1) = 0 <0.{ms:03}000>\n"
        );
    }
    let driver = pid + 1;
    let compiler = pid + 4;
    log += &format!(
        "{driver} 1.100000 fork() = {compiler} <0.000000>\n\
         {compiler} 1.100000 execve(\"/bin/cc1\", [\"cc1\", \"tmp{pid}\"], 0x1) = 0 <0.000000>\n"
    );
    run(log + &format!("{pid} 1.000000 wait4(-1, NULL, 0, NULL) = 1 <0.{slow_ms:03}{pid:03}>\n"))
}

fn find(table: &Table, name: &str, metric: &str) -> usize {
    let is_it = |&row: &usize| {
        *table.cell(row, "name") == name.into() && *table.cell(row, "metric") == metric.into()
    };
    (0..table.rows.len()).find(is_it).unwrap()
}

#[test]
fn tasks_match_by_place_and_command_line_and_the_cause_comes_before_those_who_waited_for_it() {
    let diff = Diff::new(&[build(100, 200)], &[build(900, 260)]);
    let table = diff.table(None);

    let slow = find(&table, "make > cc b.c", "syscall_ns");
    let shown = diff.table_for_people(None);
    assert_eq!(find(&shown, "fsync", "total"), 0);
    assert_eq!(shown.cell(0, "in"), &"make > cc b.c".into());
    assert_eq!(find(&table, "fsync", "total_ns"), 0);
    assert_eq!(
        [table.cell(slow, "change"), table.cell(slow, "relative")],
        [&60_000_000.into(), &0.3.into()]
    );
    for same in ["make > cc a.c", "make > cc a.c > cc1", "make > as"] {
        assert_eq!(
            table.cell(find(&table, same, "syscall_ns"), "change"),
            &0.into()
        );
    }
}

#[test]
fn a_call_that_was_not_made_is_0_and_a_time_that_was_not_measured_is_unknown() {
    let table = Diff::new(&[run("getpid() = 1\n")], &[syncing(5)]).table(None);

    assert_eq!(
        table.cell(find(&table, "sync", "calls"), "before"),
        &0.into()
    );
    assert_eq!(
        table.cell(find(&table, "sync", "total_ns"), "before"),
        &Cell::Empty
    );
}

#[test]
fn a_gate_is_on_wall_time_or_a_named_metric_and_fails_if_that_is_missing() {
    let mut diff = Diff::new(&[syncing(100)], &[syncing(130)]);
    let mut is_over = |gate: &str| {
        let verdicts = diff.judge(&gate.parse().unwrap()).ok()?;
        Some(verdicts[0].outcome == Outcome::Over)
    };

    assert_eq!(
        ["10%", "30%", "sync=29%", "sync:calls=0%", "syscall=5%"].map(&mut is_over),
        [true, false, true, false, true].map(Some)
    );
    assert_eq!(is_over("synk=10%"), None);
    assert_eq!(
        diff.headline().unwrap(),
        "Wall time went from 100 ms to 130 ms (+30.0%)."
    );
}

#[test]
fn a_change_within_the_spread_of_the_runs_is_noise() {
    // By scipy, Welch's test of the logarithms gives p = 0.052 and 0.046.
    for (shift, is_noise) in [(23, true), (24, false)] {
        let [before, after] = [0, shift].map(|shift| [90, 100, 110].map(|ms| syncing(ms + shift)));

        let table = Diff::new(&before, &after).table(None);
        assert_eq!(
            table.cell(find(&table, "sync", "total_ns"), "within_noise"),
            &is_noise.into()
        );
        assert_eq!(
            table.cell(find(&table, "sync", "total_ns"), "after_stddev"),
            &10_000_000.into()
        );
    }
}

#[test]
fn schedstat_fields_match_by_name_across_versions() {
    let snapshot = |version, first: &str| {
        run(format!(
            "version {version}\ntimestamp 1\ncpu0 0 0 0 0 0 0 0 0 0\ndomain0 3 {first}{}\n",
            " 0".repeat(27)
        ))
    };

    let table = Diff::new(
        &[snapshot(15, "5 0 0 0 0 0 0 0 7")],
        &[snapshot(16, "7 0 0 0 0 0 0 0 6")],
    )
    .table(None);
    let changes = ["idle_count", "busy_count"].map(|metric| {
        table
            .cell(find(&table, "domain0", metric), "change")
            .as_i64()
    });
    assert_eq!(changes, [Some(1), Some(0)]);
}

#[test]
fn an_added_call_is_no_noise_however_much_its_time_varies() {
    let without = || run("1.000000 getpid() = 1 <0.000001>\n");
    // Welch's test of the plain values gives p = 0.3.
    let with = [10, 12, 900, 11, 13].map(syncing);
    for runs in [3, 5] {
        let before = vec![without(); runs];
        let mut diff = Diff::new(&before, &with[..runs]);

        let shown = diff.table_for_people(None);
        assert_eq!(find(&shown, "sync", "total"), 0);
        assert_eq!(shown.cell(0, "noise"), &Cell::Empty);
        let gate = "sync=10%".parse().unwrap();
        assert_eq!(diff.judge(&gate).unwrap()[0].outcome, Outcome::Over);
        let removed = Diff::new(&with[..runs], &before).judge(&gate);
        assert_eq!(removed.unwrap()[0].outcome, Outcome::Within);
    }
}

#[test]
fn a_counter_that_some_runs_lack_says_so_and_has_no_deviation() {
    let counting = |name: &str, value: u32| {
        run(format!(
            r#"[{{"ph":"C","pid":1,"ts":0,"name":"{name}","args":{{"value":{value}}}}}]"#
        ))
    };
    let before = [counting("a", 10), counting("a", 10), counting("b", 1)];
    let after = [counting("a", 20), counting("a", 20), counting("a", 20)];
    let diff = Diff::new(&before, &after);

    let shown = diff.table_for_people(None);
    assert_eq!(shown.cell(0, "before"), &"10 in 2 of 3 runs".into());
    assert_eq!(shown.cell(0, "after"), &"20 ± 0".into());
    let table = diff.table(None);
    assert_eq!(table.cell(0, "change"), &10.into());
    assert_eq!(table.cell(0, "before_stddev"), &Cell::Empty);
    assert_eq!(table.cell(0, "within_noise"), &Cell::Empty);
}

#[test]
fn a_gate_on_a_call_is_not_on_the_function_of_that_name() {
    let with_function = |milliseconds| {
        let mut run = syncing(milliseconds);
        run.profiles = self::run("main;sync 5\n").profiles;
        run
    };
    let mut diff = Diff::new(&[with_function(100)], &[with_function(90)]);

    let verdicts = diff.judge(&"sync=10%".parse().unwrap()).unwrap();
    let text = &verdicts[0].text;
    assert!(text.contains("sync total_ns went from 100 ms"), "{text}");
    let verdicts = diff.judge(&"sync:self_samples=10%".parse().unwrap());
    assert!(verdicts.unwrap()[0].text.contains("from 5 to 5"));
}

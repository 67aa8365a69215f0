//! Which rows people see, and in what order.

use super::super::measure::{CallTime, Kind, Measure};
use super::super::{Diff, Run};
use super::run;
use crate::table::{Column, Unit};

/// Makes a run from lines of `kind name metric milliseconds`. A line of `call task name milliseconds` is the time of a
/// task in a call. The sums are added as a trace would have them. The task `sh` is the parent of the others.
fn times(lines: &str) -> Run {
    let mut run = Run::default();
    for line in lines.split(';') {
        let [kind, name, metric, ms] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let ns = ms.parse::<f64>().unwrap() * 1e6;
        let mut add = |kind, name: &str, metric: &str| {
            let column = Column::new(metric, Unit::Duration);
            run.measures.push(Measure {
                is_echo: name == "sh" && metric == "sleeping_ns",
                ..Measure::new(kind, vec![name.to_owned()], &column, ns)
            });
        };
        match kind {
            "function" => add(Kind::Function, name, metric),
            "task" => {
                add(Kind::Run, "", metric);
                add(Kind::Task, name, metric);
            }
            _ => {
                add(Kind::Syscall, metric, "total_ns");
                add(Kind::Run, "", "syscall_ns");
                add(Kind::Task, name, "syscall_ns");
                run.call_times.push(CallTime {
                    measure: run.measures.len() - 1,
                    call: metric.to_owned(),
                    total_ns: ns,
                });
            }
        }
    }
    run
}

fn shown(before: Run, after: Run, kind: Option<Kind>) -> Vec<String> {
    let table = Diff::new(&[before], &[after]).table_for_people(kind);
    let words = |row| {
        let cells = ["name", "metric", "in"].map(|column| table.cell(row, column).as_str());
        let words: Vec<_> = cells.into_iter().flatten().collect();
        words.join(" ").trim().to_owned()
    };
    (0..table.rows.len()).map(words).collect()
}

#[test]
fn a_slower_function_comes_first_and_stands_for_its_task_and_the_sums() {
    let busy = |function_ms: u32, running_ms: u32, runnable_ms: u32| {
        times(&format!(
            "function checksum self_weight {function_ms}; task app running_ns {running_ms};\
             task app sum_exec_runtime_ns {running_ms}; task app runnable_ns {runnable_ms}; task sh running_ns 1"
        ))
    };
    let rows = |kind| shown(busy(28, 55, 200), busy(68, 97, 400), kind);

    assert_eq!(rows(None), ["checksum self_weight app", "app runnable"]);
    assert_eq!(rows(Some(Kind::Task)), ["app runnable", "app running"]);
    assert_eq!(rows(Some(Kind::Function)), ["checksum self_weight app"]);
}

#[test]
fn a_wait_for_a_cpu_comes_first_if_the_work_did_not_grow() {
    let before = times("task app running_ns 50; task app runnable_ns 5");
    let after = times("task app running_ns 53; task app runnable_ns 400");

    assert_eq!(shown(before, after, None), ["app runnable", "app running"]);
}

#[test]
fn added_syncs_are_one_row() {
    let syncing = |ms: u32| {
        times(&format!(
            "call app fsync {ms}; task app blocked_ns {}; task app running_ns 50; task sh running_ns 1",
            ms * 9 / 10
        ))
    };

    assert_eq!(shown(syncing(0), syncing(400), None), ["fsync total app"]);
}

/// `seq | gzip | wc`, in which `seq` and `wc` wait.
fn pipe(gzip_ms: u32, wait_ms: u32) -> Run {
    times(&format!(
        "task gzip running_ns {gzip_ms}; function [unknown] self_weight {gzip_ms};\
         call seq write {wait_ms}; task seq sleeping_ns {wait_ms};\
         call wc read {wait_ms}; task wc sleeping_ns {wait_ms}"
    ))
}

#[test]
fn those_who_wait_at_a_pipe_follow_the_task_that_got_slower_or_faster() {
    // The last row is the sum of the two waits.
    let expected = [
        "gzip running",
        "read total wc",
        "write total seq",
        "sleeping",
    ];

    assert_eq!(shown(pipe(150, 160), pipe(600, 700), None), expected);
    assert_eq!(shown(pipe(600, 700), pipe(150, 160), None), expected);
}

#[test]
fn a_wait_that_no_task_explains_is_the_cause() {
    let rows = shown(pipe(150, 160), pipe(190, 700), None);

    assert_eq!(
        rows[..3],
        ["read total wc", "write total seq", "gzip running"]
    );
}

#[test]
fn a_parent_waits_for_its_children_only_if_they_took_longer() {
    let family = |parent_ms: u32, child_ms: u32| {
        times(&format!(
            "task sh sleeping_ns {parent_ms}; task app running_ns {child_ms}"
        ))
    };

    assert_eq!(
        shown(family(50, 50), family(260, 250), None),
        ["app running", "sh sleeping"]
    );
    assert_eq!(
        shown(family(50, 50), family(260, 53), None),
        ["sh sleeping", "app running"]
    );
}

#[test]
fn cycles_rank_as_their_share_of_the_running_time() {
    let sampled = |cycles: u32, running_ms: u32| {
        let mut both = times(&format!(
            "task app running_ns {running_ms}; call app read {}",
            running_ms / 10
        ));
        let script = format!(
            "app 1 1.000000: {cycles} cycles: \n\t1000 checksum+0x1 (/bin/app)\n\n\
             app 1 1.001000: 1000 cycles: \n\t2000 parse+0x1 (/bin/app)\n\n"
        );
        both.profiles = run(script).profiles;
        both
    };

    let rows = shown(sampled(1000, 20), sampled(5000, 60), None);
    assert_eq!(rows[..2], ["checksum self_weight", "read total"]);
}

/// `main` calls `frame`, which calls `draw`, which calls each of the parts in turn.
fn nested(parts_us: &[u32]) -> Run {
    let slice = |name: &str, ts: u32, dur: u32| {
        format!(r#"{{"ph":"X","pid":1,"tid":1,"name":"{name}","ts":{ts},"dur":{dur}}}"#)
    };
    let all: u32 = parts_us.iter().sum();
    let mut slices = vec![
        slice("main", 0, all + 6),
        slice("frame", 1, all + 4),
        slice("draw", 2, all + 2),
    ];
    let mut ts = 3;
    for (index, &dur) in parts_us.iter().enumerate() {
        slices.push(slice(&format!("part{index}"), ts, dur));
        ts += dur;
    }
    run(format!("[{}]", slices.join(",")))
}

#[test]
fn a_slower_slice_is_not_repeated_by_its_callers() {
    assert_eq!(
        shown(nested(&[100, 100]), nested(&[100, 400]), None),
        ["part1 self"]
    );
}

#[test]
fn a_change_that_is_spread_over_many_slices_shows_in_their_innermost_caller() {
    let rows = shown(nested(&[100; 10]), nested(&[150; 10]), None);

    assert_eq!(rows[..2], ["draw total", "part0 self"]);
    assert_eq!(rows.len(), 11, "{rows:?}");
}

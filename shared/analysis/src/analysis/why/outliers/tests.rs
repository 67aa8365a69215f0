//! Each trace has twenty slices of one name, of which one is slow. Times are in milliseconds.

use crate::analysis::why::Kind;
use crate::analysis::why::flows::tests::{Events, MAIN, MS, findings};
use crate::build::{Leaving, Outcome, WakePhase};
use crate::model::{Actor, Args, ArgsWriter, Trace, TrackKind};
use crate::testing::build;

/// Calls `add` with the index, the start and the end of each slice. The slow one takes 200, and the others 10.
fn twenty(slow: u32, add: impl Fn(Events, u32, f64, f64) -> Events) -> Trace {
    let mut events = Events::default();
    let mut start = 0.0;
    for index in 0..20 {
        let end = start + if index == slow { 200.0 } else { 10.0 };
        events = add(events, index, start, end);
        start = end + 1.0;
    }
    events.trace()
}

fn outliers(trace: &Trace) -> Vec<String> {
    let mut ranked = findings(trace).ranked;
    ranked.retain(|finding| finding.kind == Kind::Outlier);
    ranked
        .iter()
        .map(|finding| finding.sentence(trace.catalog()))
        .collect()
}

#[test]
fn an_outlier_is_explained_by_the_innermost_child_that_has_its_extra_time() {
    let trace = twenty(7, |events, index, start, end| {
        let events =
            events
                .slice(MAIN, "frame", start, end)
                .slice(MAIN, "draw", start, start + 8.0);
        match index {
            7 => events
                .slice(MAIN, "heap", start + 9.0, end)
                .slice(MAIN, "gc", start + 10.0, end),
            _ => events,
        }
    });

    let expected = r#"One "frame" took 200 ms, where the median of 20 like it is 10.0 ms. It spent 190 ms in "gc", where a usual one spends none."#;
    assert_eq!(outliers(&trace), [expected]);
}

/// Slices named `handle`. Sixty take 1 ms, and then each of `slow` spends its time in a child of that name.
fn handlers(slow: &[(&str, f64)]) -> Events {
    let mut events = Events::default();
    let mut start = 0.0;
    for &(child, dur) in [("", 1.0); 60].iter().chain(slow) {
        events = events.slice(MAIN, "handle", start, start + dur);
        if !child.is_empty() {
            events = events.slice(MAIN, "begin", start, start + 0.5).slice(
                MAIN,
                child,
                start + 1.0,
                start + dur,
            );
        }
        start += dur;
    }
    events
}

#[test]
fn outliers_of_one_cause_do_not_hide_one_of_another() {
    let slow = [
        ("reload", 104.0),
        ("reload", 103.0),
        ("reload", 102.0),
        ("reload", 101.0),
        ("scan", 61.0),
    ];

    let found = outliers(&handlers(&slow).trace());

    assert_eq!(found.len(), 3, "{found:?}");
    assert!(found[0].contains(r#"103 ms in "reload""#), "{found:?}");
    assert!(found[2].contains(r#"60.0 ms in "scan""#), "{found:?}");
}

#[test]
fn a_longer_namesake_at_another_depth_does_not_hide_an_outlier() {
    let trace = handlers(&[("scan", 61.0)])
        .slice(MAIN, "shut down", 200.0, 400.0)
        .slice(MAIN, "handle", 201.0, 399.0)
        .trace();

    let found = outliers(&trace);
    assert!(
        found[0].starts_with(r#"One "handle" took 61.0 ms"#),
        "{found:?}"
    );
}

#[test]
fn the_first_slice_is_called_so_and_ids_and_counters_do_not_matter() {
    let trace = twenty(0, |events, index, start, end| {
        let args = format!(r#""url":"/home","requestId":"r{index}","number":{index}"#);
        events.slice_about("get", start, end, &args)
    });

    let found = outliers(&trace);
    assert!(
        found[0].starts_with(r#"The first "get" `/home` took 200 ms"#),
        "{found:?}"
    );
}

#[test]
fn slices_that_work_on_different_things_or_sizes_are_not_compared() {
    let with_args = |args_of: fn(u32) -> String| {
        outliers(&twenty(7, |events, index, start, end| {
            events.slice_about("load", start, end, &args_of(index))
        }))
    };

    assert_eq!(
        with_args(|_| r#""detail":"a.h","bytes":100"#.into()).len(),
        1
    );
    assert_eq!(
        with_args(|index| format!(r#""detail":"{index}.h""#)),
        [""; 0]
    );
    assert_eq!(
        with_args(|index| format!(r#""bytes":{}"#, if index == 7 { 2000 } else { 100 })),
        [""; 0]
    );
    assert_eq!(
        with_args(|index| format!(r#""dims":[{}]"#, if index == 7 { 64 } else { 32 })),
        [""; 0]
    );
}

#[test]
fn slices_that_run_different_tasks_or_serve_different_callers_are_not_compared() {
    let task_of = |index: u32| match index {
        7 => "script",
        _ => ["timer", "paint"][index as usize % 2],
    };
    let tasks = twenty(7, |events, index, start, end| {
        events
            .slice(MAIN, "RunTask", start, end)
            .slice(MAIN, task_of(index), start + 1.0, end)
    });
    let callers = twenty(7, |events, index, start, end| {
        events
            .slice(MAIN, task_of(index), start, end)
            .slice(MAIN, "subprocess", start + 1.0, end)
    });

    assert_eq!(outliers(&tasks), [""; 0]);
    assert_eq!(outliers(&callers), [""; 0]);
}

#[test]
fn waits_and_recursive_slices_have_no_outliers() {
    let named = |name: &str| {
        outliers(&twenty(7, |events, _, start, end| {
            events.slice(MAIN, name, start, end)
        }))
    };
    assert_eq!(named("HashJoin").len(), 1);
    for name in [
        "_thread.lock.acquire",
        "cudaStreamSynchronize",
        "WaitForWork",
        "(idle)",
    ] {
        assert_eq!(named(name), [""; 0], "{name}");
    }

    let recursive = twenty(7, |events, _, start, end| {
        events
            .slice(MAIN, "fib", start, end)
            .slice(MAIN, "fib", start + 1.0, end - 1.0)
    });
    assert_eq!(outliers(&recursive), [""; 0]);
}

#[test]
fn scheduling_events_tell_what_an_outlier_did() {
    let trace = build(|trace| {
        let task = trace.task(1);
        let name = trace.string("frame");
        let track = trace.task_track(task, TrackKind::Slices);
        trace.switch_in(0, Some(0), Actor::Task(task));
        for index in 0..20 {
            let dur_ms = if index == 19 { 200 } else { 10 };
            trace.slice(track, index * 10 * MS, dur_ms * MS, name.into(), Args::NONE);
        }
        trace.switch_out(195 * MS, None, task, Leaving::Sleeping);
        trace.wakeup(196 * MS, task, Actor::Other, WakePhase::Done);
        trace.switch_in(385 * MS, Some(0), Actor::Task(task));
        trace.switch_out(390 * MS, None, task, Leaving::Sleeping);
    });

    let found = outliers(&trace);
    assert!(
        found[0].ends_with("It spent 189 ms waiting for a CPU, where a usual one spends none."),
        "{found:?}"
    );
}

#[test]
fn system_calls_tell_what_an_outlier_did() {
    let trace = build(|trace| {
        let task = trace.task(1);
        let name = trace.string("commit");
        let fsync = trace.string("fsync");
        let track = trace.task_track(task, TrackKind::Slices);
        let mut args = ArgsWriter::default();
        args.text("file", "/data/log");
        for index in 0..20 {
            let start_ns = index * 10 * MS;
            let dur_ns = if index == 19 { 200 * MS } else { 10 * MS };
            trace.slice(track, start_ns, dur_ns, name.into(), Args::NONE);
            trace.syscall_enter(task, start_ns + 7 * MS, fsync, args.args());
            trace.syscall_exit(
                task,
                start_ns + dur_ns - MS,
                Outcome::Returned(0),
                Args::NONE,
            );
        }
    });

    let expected = "It spent 192 ms in fsync, where a usual one spends 2.00 ms. The longest call was on /data/log.";
    let found = outliers(&trace);
    assert!(found[0].ends_with(expected), "{found:?}");
}

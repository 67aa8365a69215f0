use super::*;
use crate::build::{Builder, Leaving, WakePhase};
use crate::model::{Actor, Args, TrackKind, clocks};
use tracewell_analysis::analysis::Info;
use tracewell_testing::{build, ints, table, warnings};

/// Thread 5 of process 4 has one slice, of 100 ns.
fn application(start_ns: i64, describe: impl FnOnce(&mut Builder)) -> Trace {
    build(|trace| {
        let task = trace.task(5);
        let name = trace.string("work");
        trace.set_pid(task, 4);
        let track = trace.task_track(task, TrackKind::Slices);
        trace.slice(track, start_ns, 100, name.into(), Args::NONE);
        describe(trace);
    })
}

/// Thread 5 runs 1000–1100, waits to 1900 and runs to 2000, on a monotonic clock 1,000,000 behind the wall clock.
fn recording(has_wakeup: bool) -> Trace {
    build(|trace| {
        let task = trace.task(5);
        trace.link_clock(clocks::MONOTONIC, 0);
        trace.link_clock(clocks::REALTIME, 1_000_000);
        trace.switch_in(1000, Some(0), Actor::Task(task));
        trace.switch_out(1100, Some(0), task, Leaving::Sleeping);
        if has_wakeup {
            trace.wakeup(1850, task, Actor::Interrupt, WakePhase::Done);
        }
        trace.switch_in(1900, Some(0), Actor::Task(task));
        trace.include_time(2000);
    })
}

fn merged<const N: usize>(traces: [Trace; N]) -> Trace {
    merge(
        &traces.map(|trace| Part {
            trace,
            offset_ns: 0,
        }),
        &Options::default(),
    )
    .unwrap()
}

fn slice_start_ns(trace: &Trace) -> i64 {
    trace
        .catalog()
        .tracks_of_kind(TrackKind::Slices)
        .next()
        .unwrap()
        .1
        .span()
        .unwrap()
        .start_ns
}

#[test]
fn one_thread_in_two_files_is_one_task_on_the_first_files_clock() {
    let trace = merged([
        recording(true),
        application(0, |trace| trace.link_clock(clocks::REALTIME, 1_001_200)),
    ]);

    assert_eq!(
        ints(
            &table(&trace, "tasks"),
            ("tid", 5),
            ["pid", "running_ns", "slice_ns"]
        ),
        [4, 200, 100].map(Some)
    );
    assert_eq!((slice_start_ns(&trace), warnings(&trace).len()), (1200, 0));
}

#[test]
fn a_file_that_names_no_clock_goes_where_it_fits_and_says_so() {
    let trace = merged([recording(true), application(1_001_300, |_| {})]);

    assert_eq!(slice_start_ns(&trace), 1300);
    assert!(warnings(&trace)[0].contains("realtime"));
}

#[test]
fn files_that_miss_each_other_are_reported_and_an_offset_joins_them() {
    let parts = |offset_ns| {
        [
            Part {
                trace: recording(true),
                offset_ns: 0,
            },
            Part {
                trace: application(9000, |_| {}),
                offset_ns,
            },
        ]
    };

    let [apart, joined] =
        [0, -7500].map(|offset_ns| merge(&parts(offset_ns), &Options::default()).unwrap());
    assert!(
        warnings(&apart)[0].contains("does not overlap input in time, but begins 7.00 µs after it")
    );
    assert_eq!(
        (slice_start_ns(&joined), warnings(&joined).len()),
        (1500, 0)
    );
}

#[test]
fn the_richer_of_two_descriptions_gives_a_tasks_states() {
    let tasks = table(&merged([recording(false), recording(true)]), "tasks");

    assert_eq!(
        ints(
            &tasks,
            ("tid", 5),
            ["running_ns", "sleeping_ns", "unsplit_ns"]
        ),
        [200, 750, 0].map(Some)
    );
}

#[test]
fn ranks_of_a_job_keep_their_colliding_ids_apart() {
    let rank = |rank| application(0, |trace| trace.source().rank = Some(rank));

    let [ranks, twice] = [[0, 1], [0, 0]].map(|ranks| Info::of(merged(ranks.map(rank)).catalog()));
    assert_eq!((ranks.processes, ranks.threads, ranks.slices), (2, 2, 2));
    assert_eq!((twice.processes, twice.threads, twice.slices), (1, 1, 2));
}

#[test]
fn an_intersection_clips_to_the_time_that_all_files_cover() {
    let parts = [recording(true), application(1050, |_| {})].map(|trace| Part {
        trace,
        offset_ns: 0,
    });
    let trace = merge(
        &parts,
        &Options {
            intersect: true,
            ..Options::default()
        },
    )
    .unwrap();

    assert_eq!(trace.catalog().span, Some(Span::new(1050, 1150)));
    assert_eq!(
        ints(
            &table(&trace, "tasks"),
            ("tid", 5),
            ["running_ns", "sleeping_ns"]
        ),
        [50, 50].map(Some)
    );
}

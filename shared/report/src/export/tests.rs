//! What we write and read again must come back the same.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::relational::{self, Datum};
use crate::analysis::Info;
use crate::build::{FlowPhase, Label, Leaving, WakePhase};
use crate::model::{Actor, Args, ArgsWriter, Number, Owner, Trace, TrackKind};
use crate::source::ScratchSpace;
use tracewell_testing::{build, import_bytes, ints, table, warnings};

const NAMES: [&str; 7] = [
    "draw",
    "a,b",
    "say \"hi\"",
    "two\nlines",
    "<b>]]>",
    "=1+1",
    "é\\",
];
/// Past what a double holds to the nanosecond.
const EPOCH_NS: i64 = 1_735_689_600_000_000_001;

#[derive(Debug, Clone)]
enum Fact {
    Slice { dur_ns: i64 },
    Async { dur_ns: i64 },
    Unfinished,
    Instant,
    Counter(Number),
    Flow { dur_ns: i64 },
}

/// Times are few, so that they often tie.
fn facts() -> impl Strategy<Value = Vec<(i64, usize, i64, Fact)>> {
    let fact = prop_oneof![
        6 => (0..20i64).prop_map(|dur_ns| Fact::Slice { dur_ns }),
        2 => (0..20i64).prop_map(|dur_ns| Fact::Async { dur_ns }),
        1 => Just(Fact::Unfinished),
        1 => Just(Fact::Instant),
        1 => any::<i64>().prop_map(|value| Fact::Counter(value.into())),
        1 => proptest::num::f64::NORMAL.prop_map(|value| Fact::Counter(value.into())),
        1 => (0..20i64).prop_map(|dur_ns| Fact::Flow { dur_ns }),
    ];
    proptest::collection::vec(
        (1..4i64, 0..NAMES.len(), EPOCH_NS..EPOCH_NS + 40, fact),
        1..40,
    )
}

fn trace_of(facts: &[(i64, usize, i64, Fact)]) -> Trace {
    build(|trace| {
        for (key, (tid, name, ts_ns, fact)) in (0..).zip(facts.iter().cloned()) {
            let task = trace.task(tid);
            let other = trace.task(tid % 3 + 1);
            let label = Label::from(trace.string(NAMES[name]));
            let slices = trace.task_track(task, TrackKind::Slices);
            let instants = trace.task_track(task, TrackKind::Instants);
            let mut args = ArgsWriter::default();
            args.text(NAMES[name], NAMES[0]).int("key", key as i64);
            match fact {
                Fact::Slice { dur_ns } => trace.slice(slices, ts_ns, dur_ns, label, args.args()),
                Fact::Async { dur_ns } => {
                    trace.async_begin(Owner::Global, key, ts_ns, label, Args::NONE);
                    trace.async_end(key, ts_ns + dur_ns, label.name, Args::NONE);
                }
                Fact::Unfinished => trace.unfinished_slice(slices, ts_ns, label, Args::NONE),
                Fact::Instant => trace.instant(instants, ts_ns, label, args.args()),
                Fact::Counter(value) => {
                    let track = trace.track(Owner::Task(task), TrackKind::Counter, NAMES[name]);
                    trace.counter(track, ts_ns, value);
                }
                Fact::Flow { dur_ns } => {
                    trace.flow(key, FlowPhase::Start, task, ts_ns, label.name);
                    trace.flow(key, FlowPhase::End, other, ts_ns + dur_ns, label.name);
                }
            }
        }
    })
}

fn written(trace: &Trace, format: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    (super::find(format).unwrap().write)(trace, &mut bytes, &ScratchSpace::default()).unwrap();
    bytes
}

/// Some columns of one of the SQL tables, sorted.
fn select(trace: &Trace, table: &str, columns: &[&str]) -> Vec<String> {
    let table = relational::TABLES
        .iter()
        .find(|known| known.name == table)
        .unwrap();
    let mut rows = Vec::new();
    let mut add = |row: &[Datum<'_>]| {
        assert_eq!(row.len(), table.columns.len());
        let wanted = table
            .columns
            .iter()
            .zip(row)
            .filter(|((name, _), _)| columns.contains(name));
        rows.push(format!(
            "{:?}",
            wanted.map(|(_, datum)| datum).collect::<Vec<_>>()
        ));
        Ok(())
    };
    (table.rows)(trace, &mut add).unwrap();
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_slice_counter_and_flow_comes_back_to_the_nanosecond(facts in facts()) {
        let trace = trace_of(&facts);
        for format in ["twl", "perfetto", "chrome", "btf"] {
            let back = import_bytes(written(&trace, format));
            let same = |table, columns: &[&str]| {
                assert_eq!(select(&back, table, columns), select(&trace, table, columns), "{table} through {format}");
            };
            assert_eq!(warnings(&back), [""; 0], "{format}");
            same("events", &["name", "ts_ns", "tid"]);
            same("counters", &["ts_ns", "value", "int_value"]);
            same("slices", &["name", "ts_ns", "dur_ns", "self_ns", "tid"]);
            same("counters", &["name", "ts_ns", "tid"]);
            same("flows", &["name", "ts_ns", "dur_ns", "tid", "to_tid"]);
            same("args", &["key", "value"]);
        }
    }
}

#[test]
fn thread_states_come_back_through_switches_and_wakeups() {
    let trace = build(|trace| {
        let [reader, writer] = [7, 8].map(|tid| Actor::Task(trace.task(tid)));
        trace.switch(1000, 0, Actor::Idle, Leaving::Preempted, reader);
        trace.switch(1010, 0, reader, Leaving::Sleeping, writer);
        trace.wakeup(1025, reader.task().unwrap(), writer, WakePhase::Begun);
        trace.switch(1030, 1, Actor::Idle, Leaving::Preempted, reader);
        trace.switch(1040, 0, writer, Leaving::Blocked, Actor::Idle);
        trace.wakeup(
            1060,
            writer.task().unwrap(),
            Actor::Interrupt,
            WakePhase::Begun,
        );
        trace.switch(1070, 1, reader, Leaving::Preempted, writer);
        trace.switch(1100, 1, writer, Leaving::Sleeping, reader);
    });
    let columns = [
        "running_ns",
        "runnable_ns",
        "sleeping_ns",
        "blocked_ns",
        "switches",
        "wakeups",
    ];

    for format in ["perfetto", "chrome", "btf"] {
        let tasks = table(&import_bytes(written(&trace, format)), "tasks");
        assert_eq!(
            ints(&tasks, ("tid", 7), columns),
            [10 + 40, 5 + 30, 15, 0, 2, 1].map(Some),
            "{format}"
        );
        assert_eq!(
            ints(&tasks, ("tid", 8), columns),
            [30 + 30, 10, 0, 20, 2, 1].map(Some),
            "{format}"
        );
    }
}

#[test]
fn a_recording_of_some_tasks_comes_back_with_its_own_switches_and_threads() {
    let trace = build(|trace| {
        let task = trace.task(7);
        for start_ns in [1000, 2000, 3000] {
            trace.wakeup(start_ns - 100, task, Actor::Other, WakePhase::Begun);
            trace.switch_in(start_ns, Some(0), Actor::Task(task));
            trace.switch(
                start_ns + 10,
                0,
                Actor::Task(task),
                Leaving::Preempted,
                Actor::Other,
            );
            trace.switch_in(start_ns + 20, Some(0), Actor::Task(task));
            trace.switch(
                start_ns + 30,
                0,
                Actor::Task(task),
                Leaving::Sleeping,
                Actor::Unknown,
            );
        }
    });

    for format in ["twl", "perfetto", "chrome", "btf"] {
        let info = Info::of(import_bytes(written(&trace, format)).catalog());
        assert_eq!((info.switches, info.threads), (Some(3 * 2), 1), "{format}");
    }
}

#[test]
fn samples_come_back_with_their_stacks() {
    let trace = import_bytes(
        r#"{"nodes":[{"id":1,"callFrame":{"functionName":"main","url":"a.js"},"children":[2]},
            {"id":2,"callFrame":{"functionName":"x;y"}}],"startTime":0,"samples":[2,1,2],"timeDeltas":[1,1,1]}"#,
    );

    for format in ["perfetto", "chrome", "btf"] {
        assert_eq!(
            table(&import_bytes(written(&trace, format)), "stacks"),
            table(&trace, "stacks"),
            "{format}"
        );
    }
    assert_eq!(
        written(&trace, "folded"),
        b"JavaScript;main 1000\nJavaScript;main;x:y 2000\n"
    );
}

#[test]
fn a_parent_id_names_the_enclosing_slice() {
    let slice = |start, dur_ns| (1, 0, start, Fact::Slice { dur_ns });
    let trace = trace_of(&[slice(0, 10), slice(10, 10), slice(10, 3), slice(15, 10)]);

    let expected = [
        "[Integer(1), Integer(0), Null]",
        "[Integer(2), Integer(10), Null]",
        "[Integer(3), Integer(10), Integer(2)]",
        "[Integer(4), Integer(15), Null]",
    ];
    assert_eq!(
        select(&trace, "slices", &["id", "ts_ns", "parent_id"]),
        expected
    );
}

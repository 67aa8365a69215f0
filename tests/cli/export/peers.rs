//! Perfetto's own engine reads our JSON and protobuf.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tracewell::compose;
use tracewell::export;
use tracewell::import::Options;
use tracewell::model::{Actor, Catalog, Row, State, Trace, TrackKind};
use tracewell::source::ScratchSpace;
use tracewell::time::Span;

use super::round_trip::{load, with_ranges};
use super::{SLICES_NS, SYSCALLS_NS, convert, fixtures};
use crate::support::{Run, Sandbox, fixture, reference};

/// Each question is an SQL expression that gives one value.
fn ask_perfetto(file: &Path, questions: &[&str]) -> Vec<Value> {
    let statements = questions
        .iter()
        .map(|question| format!("select ({question}) as answer"));
    let mut driver = Command::new("node");
    driver
        .arg(reference("peers/query.mjs"))
        .arg(file)
        .args(statements)
        .env("PEERS_HOME", env!("TEST_PEERS_HOME"));
    driver
        .text()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["answer"].clone())
        .collect()
}

#[test]
#[cfg_attr(
    not(all(has_peer_drivers, has_perfetto)),
    ignore = "needs ../shared/peers, then `tests/run install`"
)]
fn perfetto_finds_our_slices_counters_flows_and_states() {
    let state = |tid, state| {
        format!(
            "select sum(dur) from thread_state join thread using (utid) where tid = {tid} and state = '{state}' and dur > 0"
        )
    };
    let checks = [
        ("select count(*) from slice where dur > 0", json!(7 + 2)),
        ("select sum(dur) from slice", json!(SLICES_NS + SYSCALLS_NS)),
        ("select count(*) from slice where dur = 0", json!(1)),
        (
            "select cast(sum(value) * 10 as int) from counter",
            json!(105),
        ),
        ("select count(*) from flow", json!(1)),
        (
            "select count(*) from args where string_value = 'a<b>.png'",
            json!(1),
        ),
        (
            "select count(*) from stats where value > 0 and severity != 'info'",
            json!(0),
        ),
        // The engine reads the times of ftrace text as doubles, which can be a nanosecond off.
        (
            &format!("(({}) + 500) / 1000", state(10, "Running")),
            json!(1600 + 500 + 2000),
        ),
        (&format!("(({}) + 500) / 1000", state(11, "D")), json!(900)),
    ];
    let (questions, expected): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
    let sandbox = Sandbox::new();

    for name in ["trace.json", "trace.pftrace"] {
        let export = convert(&sandbox, &fixtures(), name);
        assert_eq!(ask_perfetto(&export, &questions), expected, "{name}");
    }
}

/// The total length of the rows of one kind for which `is_counted` holds, and their number.
fn total_ns(trace: &Trace, kind: TrackKind, is_counted: impl Fn(&Row) -> bool) -> (i64, i64) {
    let mut sum_ns = 0;
    let mut count = 0;
    for (id, track) in trace.catalog().tracks_of_kind(kind) {
        for lane in track.lane_ids(id) {
            let mut rows = trace.rows(lane, Span::ALL);
            while let Some(row) = rows.next_row().unwrap() {
                if is_counted(&row) {
                    sum_ns += row.dur_ns;
                    count += 1;
                }
            }
        }
    }
    (sum_ns, count)
}

#[test]
#[cfg_attr(
    not(all(has_peer_drivers, has_perfetto)),
    ignore = "needs ../shared/peers, then `tests/run install`"
)]
fn perfetto_finds_no_load_that_the_trace_lacks() {
    // The engine gives -1 for what is still open, and draws that to the end of the trace.
    let total = "select ifnull(sum(iif(dur < 0, trace_end() - ts, dur)), 0)";
    let questions = [
        &*format!("{total} from sched join thread using (utid) where tid != 0"),
        &*format!(
            "{total} from thread_state join thread using (utid) where tid != 0 and state in ('R', 'R+')"
        ),
        "select count(*) from sched join thread using (utid) where tid != 0",
        "select count(*) from stats where value > 0 and severity != 'info'",
    ];
    let sandbox = Sandbox::new();

    for (input, ranges) in [("export/gaps.txt", 2), ("kernel/task.data.zst", 1)] {
        for trace in with_ranges(load(&[fixture(input)]), ranges) {
            let is_load = |row: &Row| matches!(row.actor(), Actor::Task(_) | Actor::Other);
            let (busy_ns, runs) = total_ns(&trace, TrackKind::Cpu, is_load);
            let is_runnable = |row: &Row| row.state() == State::Runnable;
            let (runnable_ns, waits) = total_ns(&trace, TrackKind::States, is_runnable);
            for format in ["chrome", "perfetto"] {
                let mut bytes = Vec::new();
                let write = export::find(format).unwrap().write;
                write(&trace, &mut bytes, &ScratchSpace::default()).unwrap();
                let answers = ask_perfetto(&sandbox.write("export", bytes), &questions);

                let what = format!(
                    "{input} in {:?} as {format}: {answers:?}",
                    trace.catalog().span
                );
                let [its_busy_ns, its_runnable_ns, its_runs, errors] =
                    std::array::from_fn(|index| answers[index].as_i64().unwrap());
                // The engine reads the times of ftrace text as doubles, so each row can be a nanosecond off.
                assert!((its_busy_ns - busy_ns).abs() <= runs, "{what}: {busy_ns}");
                assert!(
                    its_runnable_ns <= runnable_ns + waits,
                    "{what}: {runnable_ns}"
                );
                assert!(its_runs <= runs, "{what}: {runs}");
                assert_eq!(errors, 0, "{what}");
            }
        }
    }
}

#[test]
#[cfg_attr(
    not(all(has_peer_drivers, has_perfetto)),
    ignore = "needs ../shared/peers, then `tests/run install`"
)]
fn perfetto_reads_thread_names_that_look_like_columns() {
    let names = [
        "x prev_pid=1",
        "n next_pid=7",
        "a-1 [001] d..",
        "#1",
        "Web Content",
    ];
    // Threads 11 to 15 run for a second each, one after another.
    let mut lines = vec!["# tracer: nop".to_owned()];
    for (index, pair) in [0, 11, 12, 13, 14, 15, 0].windows(2).enumerate() {
        lines.push(format!(
            "  t-{0} [000] d..2 1{index}.000000: sched_switch: prev_comm=t prev_pid={0} prev_prio=120 prev_state=S \
             ==> next_comm=t next_pid={1} next_prio=120",
            pair[0], pair[1]
        ));
    }
    let sandbox = Sandbox::new();
    let trace = load(&[sandbox.write("trace.txt", lines.join("\n") + "\n")]);
    let trace = compose::edit(&trace, Span::ALL, &Rename(&names), &Options::default()).unwrap();
    let mut bytes = Vec::new();
    (export::find("chrome").unwrap().write)(&trace, &mut bytes, &ScratchSpace::default()).unwrap();

    let runs = "select group_concat(run, ',') from (select tid || ' ' || name || ' ' || dur as run \
                from sched join thread using (utid) where tid != 0 order by ts)";
    let expected = (11..)
        .zip(names)
        .map(|(tid, name)| format!("{tid} {name} 1000000000"));
    let answers = ask_perfetto(&sandbox.write("trace.json", bytes), &[runs]);
    assert_eq!(answers, [json!(Vec::from_iter(expected).join(","))]);
}

/// Gives these names to the threads from 11 on.
struct Rename<'a>(&'a [&'a str]);

impl compose::Edit for Rename<'_> {
    fn catalog(&self, catalog: &mut Catalog) {
        for (tid, name) in (11..).zip(self.0) {
            let task = catalog.tasks.iter_mut().find(|task| task.tid == Some(tid));
            task.unwrap().name = Some((*name).to_owned());
        }
    }
}

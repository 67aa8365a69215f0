//! What the journal adds to system calls: the names of futexes, and the cost of recording.

use super::tests::{journal, start};
use super::{CALL_COST_FACT, PATH_CALL_COST_FACT, Record};
use crate::compose;
use crate::event::Fields;
use crate::import::Options;
use crate::model::{TaskId, TrackKind};
use crate::time::Span;
use tracewell_testing::import_bytes;

const FUTEX: i32 = 202;
const STAT: i32 = 4;
const ADDRESS: u64 = 0x4040;

/// A call of thread 7 that lasts a millisecond.
fn call(ms: i64, number: i32) -> [(i64, Record<'static>); 2] {
    let tid = 7;
    let enter = Record::Enter {
        tid,
        number,
        arguments: [ADDRESS, 0, 0],
    };
    let leave = Record::Return {
        tid,
        number,
        result: 0,
    };
    [(ms, enter), (ms + 1, leave)]
}

#[test]
fn a_late_futex_symbol_names_the_calls_of_its_own_program_only() {
    let exec = Record::Exec {
        pid: 7,
        name: "next",
    };
    let symbol = Record::FutexSymbol {
        pid: 7,
        address: ADDRESS,
        symbol: "cache_lock",
    };
    let trace = import_bytes(journal(&[
        &start(true),
        &call(1, FUTEX),
        &[(5, exec)],
        &call(7, FUTEX),
        &[(1, symbol)],
    ]));

    let mut tracks = trace.catalog().tracks_of_kind(TrackKind::Syscalls);
    let (id, track) = tracks.next().unwrap();
    let lane = track.lane_ids(id).next().unwrap();
    let mut rows = trace.rows(lane, Span::ALL).with_args();
    for expected in [Some("cache_lock"), None] {
        rows.next_row().unwrap().unwrap();
        assert_eq!(rows.args().text("symbol").as_deref(), expected);
    }
}

#[test]
fn a_task_has_the_mean_cost_of_its_calls_also_in_a_range() {
    let fact = |key, value| (0, Record::About { key, value });
    let costs = [
        fact(CALL_COST_FACT, "300"),
        fact(PATH_CALL_COST_FACT, "600"),
    ];
    let [enter, leave] = call(5, STAT);
    let stat = [enter, (5, Record::Path { tid: 7, path: "/a" }), leave];
    let calls = [call(1, FUTEX), call(3, FUTEX)].concat();

    let trace = import_bytes(journal(&[&start(true), &costs, &calls, &stat]));
    let range = compose::clip(&trace, Span::new(0, 2_000_000), &Options::default()).unwrap();
    for trace in [trace, range] {
        let cost_ns = trace.catalog().recording_cost_per_call_ns(TaskId(0));
        assert_eq!(cost_ns, Some((300 + 300 + 600) / 3));
    }
    let unmeasured = import_bytes(journal(&[&start(true), &calls]));
    let cost_ns = unmeasured.catalog().recording_cost_per_call_ns(TaskId(0));
    assert_eq!(cost_ns, None);
}

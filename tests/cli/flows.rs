//! Flows resolve to rows in any stored trace, and `why` follows them.

use std::path::Path;

use serde_json::{Value, json};
use tracewell::import::{self, Options};
use tracewell::model::{FlowEnd, LaneId, TaskRows, TrackKind};
use tracewell::source::Input;
use tracewell::time::Span;

use crate::agent;
use crate::support::{Run, Sandbox, repository};

const MS: u64 = 1_000_000;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn fixed64(field: u64, value: u64) -> Vec<u8> {
    [varint((field << 3) | 1), value.to_le_bytes().to_vec()].concat()
}

fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    [varint((field << 3) | 2), varint(body.len() as u64), body].concat()
}

// The numbers of the fields are those of Perfetto's `perfetto_trace.proto`.
const FLOW_IDS: u64 = 47;
const TERMINATING_FLOW_IDS: u64 = 48;

/// A `TrackDescriptor` for a thread, with the thread's id as the track's uuid.
fn thread(tid: u64, name: &str) -> Vec<u8> {
    let name = message(5, &[name.into()]);
    let thread = message(4, &[number(1, 1), number(2, tid), name]);
    message(1, &[message(60, &[number(1, tid), thread])])
}

/// The two `TrackEvent`s that begin and end a slice.
fn slice(tid: u64, name: &str, start_ms: u64, end_ms: u64, flows: Vec<u8>) -> Vec<u8> {
    let packet = |ms: u64, event| message(1, &[number(8, ms * MS), number(10, 1), event]);
    let name = message(23, &[name.into()]);
    let begin = message(11, &[number(9, 1), number(11, tid), name, flows]);
    let end = message(11, &[number(9, 2), number(11, tid)]);
    [packet(start_ms, begin), packet(end_ms, end)].concat()
}

fn path_of(file: &Path) -> Vec<Value> {
    let path = agent!["why", file, "--path"].json();
    let brief = |row: &Value| json!([row["name"], row["cause"], row["dur_ns"]]);
    path.as_array().unwrap().iter().map(brief).collect()
}

#[test]
fn the_path_of_a_perfetto_trace_goes_through_the_worker_that_the_last_slice_waited_for() {
    let handover = [fixed64(TERMINATING_FLOW_IDS, 1), fixed64(FLOW_IDS, 2)].concat();
    let packets = [
        thread(2, "ui"),
        thread(3, "decoder"),
        slice(2, "request", 100, 110, fixed64(FLOW_IDS, 1)),
        slice(3, "decode", 110, 180, handover),
        slice(2, "animate", 120, 150, Vec::new()),
        slice(2, "show", 181, 200, fixed64(TERMINATING_FLOW_IDS, 2)),
    ];
    let folder = Sandbox::new();
    let perfetto = folder.write("app.pftrace", packets.concat());
    let stored = folder.path("app.twl");
    agent!["convert", perfetto, "-o", stored].text();

    for file in [&perfetto, &stored] {
        let expected = [
            json!(["ui", "slice", 10 * MS]),
            json!(["decoder", "slice", 70 * MS]),
            json!(["ui", "flow", MS]),
            json!(["ui", "slice", 19 * MS]),
        ];
        assert_eq!(path_of(file), expected);

        let first = &agent!["why", file].json()[0];
        assert_eq!(first["kind"], "slice");
        assert_eq!(first["name"], "decoder");
        assert_eq!(first["cost_ns"], 70 * MS);
    }
}

/// `tests/samples/make` has the flow leave from `paint`, inside `frame`, and arrive as a `tick` begins.
#[test]
fn a_flow_in_a_file_of_the_first_release_resolves_to_its_slices() {
    let bytes = std::fs::read(repository().join("tests/samples/v1.twl")).unwrap();
    let inputs = vec![Input::from_bytes("v1.twl", bytes)];
    let trace = import::load(inputs, &Options::default()).unwrap();
    let kind = TrackKind::FlowsOut;
    let (track, flows) = trace.catalog().tracks_of_kind(kind).next().unwrap();
    let mut rows = trace.rows(LaneId { track, index: 0 }, Span::ALL);
    let row = rows.next_row().unwrap().unwrap();

    let sender = flows.owner.task().unwrap();
    let flow = TaskRows::new(&trace).flow(sender, kind, &row).unwrap();

    let name_at = |end: FlowEnd| {
        let slice = trace.row(end.row.unwrap()).unwrap().unwrap();
        trace.text(slice.as_slice().name()).unwrap().to_string()
    };
    assert_eq!(name_at(flow.from), "paint");
    assert_eq!(name_at(flow.to), "tick");
}

//! Perfetto traces and pprof profiles, built field by field from the numbers in their `.proto` files.

use std::path::PathBuf;

use serde_json::json;

use super::{assert_info, assert_row};
use crate::support::Sandbox;

/// A protobuf message under construction.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn new() -> Self {
        Self::default()
    }

    fn int(mut self, field: u64, value: u64) -> Self {
        self.push_varint(field << 3);
        self.push_varint(value);
        self
    }

    fn bytes(mut self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        self.push_varint((field << 3) | 2);
        self.push_varint(bytes.as_ref().len() as u64);
        self.0.extend(bytes.as_ref());
        self
    }

    fn message(self, field: u64, message: Self) -> Self {
        self.bytes(field, message.0)
    }

    fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}

/// One thread with a `draw` inside a `frame`, and one counter.
pub fn perfetto(sandbox: &Sandbox) -> PathBuf {
    const THREAD_TRACK: u64 = 1;
    const COUNTER_TRACK: u64 = 2;
    // TracePacket: 8 timestamp, 10 trusted_packet_sequence_id, 11 track_event, 60 track_descriptor.
    let descriptor = |track: Message| Message::new().int(10, 1).message(60, track);
    let event =
        |ts_ns: u64, event: Message| Message::new().int(8, ts_ns).int(10, 1).message(11, event);
    // TrackEvent: 9 type (1 begin, 2 end, 4 counter), 11 track_uuid, 23 name, 30 counter_value.
    let begin = |name: &str| {
        Message::new()
            .int(9, 1)
            .int(11, THREAD_TRACK)
            .bytes(23, name)
    };
    let end = || Message::new().int(9, 2).int(11, THREAD_TRACK);
    let counter = |value: u64| {
        Message::new()
            .int(9, 4)
            .int(11, COUNTER_TRACK)
            .int(30, value)
    };
    // ThreadDescriptor: 1 pid, 2 tid, 5 thread_name.
    let thread = Message::new().int(1, 10).int(2, 11).bytes(5, "painter");

    let packets = [
        // TrackDescriptor: 1 uuid, 2 name, 4 thread, 8 counter.
        descriptor(Message::new().int(1, THREAD_TRACK).message(4, thread)),
        descriptor(
            Message::new()
                .int(1, COUNTER_TRACK)
                .bytes(2, "queue")
                .message(8, Message::new()),
        ),
        event(1000, begin("frame")),
        event(1100, counter(9)),
        event(1200, begin("draw")),
        event(1500, end()),
        event(1600, counter(4)),
        event(2000, end()),
    ];
    let mut trace = Message::new();
    for packet in packets {
        trace = trace.message(1, packet);
    }
    let input = sandbox.write("trace.pftrace", trace.0);

    assert_info(&input, json!({"start_ns": 1000, "end_ns": 2000}));
    assert_row(
        "slices",
        &input,
        json!({"name": "frame"}),
        json!({"total_ns": 1000, "self_ns": 1000 - 300}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"tid": 11}),
        json!({"pid": 10, "name": "painter", "slices": 2}),
    );
    assert_row(
        "counters",
        &input,
        json!({"name": "queue"}),
        json!({"samples": 2, "max": 9, "last": 4}),
    );
    input
}

/// Seven samples in `draw`, which `main` called, and two in `main` itself. `profiles.rs` has profiles that Go wrote.
pub fn pprof(sandbox: &Sandbox) -> PathBuf {
    // Each function has one location, and both have as their id the index of the function's name in `strings`.
    const MAIN: u64 = 3;
    const DRAW: u64 = 4;
    let strings = ["", "samples", "count", "main", "draw"];

    // Profile: 1 sample_type, 2 sample, 4 location, 5 function, 6 string_table.
    let mut profile = Message::new().message(1, Message::new().int(1, 1).int(2, 2));
    // Sample: 1 location_id, innermost first, and 2 value.
    profile = profile.message(2, Message::new().int(1, DRAW).int(1, MAIN).int(2, 7));
    profile = profile.message(2, Message::new().int(1, MAIN).int(2, 2));
    for id in [MAIN, DRAW] {
        // Location: 1 id, 4 line. Line: 1 function_id. Function: 1 id, 2 name.
        profile = profile.message(
            4,
            Message::new()
                .int(1, id)
                .message(4, Message::new().int(1, id)),
        );
        profile = profile.message(5, Message::new().int(1, id).int(2, id));
    }
    for string in strings {
        profile = profile.bytes(6, string);
    }
    let input = sandbox.write("profile.pb", profile.0);

    assert_row(
        "stacks",
        &input,
        json!({"name": "main"}),
        json!({"self_samples": 2, "total_samples": 7 + 2}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "draw"}),
        json!({"self_samples": 7, "total_samples": 7}),
    );
    input
}

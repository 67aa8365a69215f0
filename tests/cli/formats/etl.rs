//! A 64-bit Windows kernel log, built from the layouts that Microsoft documents.

use std::path::PathBuf;

use serde_json::json;

use super::{assert_info, assert_row};
use crate::support::Sandbox;

/// The log's clock ticks once in a microsecond.
const TICK_NS: i64 = 1000;
/// The log starts at this time since 1970.
const START_S: i64 = 1_700_000_000;
const PID: u32 = 40;
const TID: u32 = 44;
const IDLE: u32 = 0;
// The states in which a thread leaves its CPU.
const READY: u8 = 1;
const TERMINATED: u8 = 4;
const WAITING: u8 = 5;

fn put(bytes: &mut [u8], offset: usize, value: &[u8]) {
    bytes[offset..offset + value.len()].copy_from_slice(value);
}

/// A record with a SYSTEM_TRACE_HEADER, padded to a multiple of eight bytes.
fn record(ticks: u64, group: u8, opcode: u8, payload: &[u8]) -> Vec<u8> {
    let mut bytes = vec![0; 32];
    // Version 2, then the marks of a 64-bit system header.
    put(&mut bytes, 0, &[2, 0, 2, 0xc0]);
    put(&mut bytes, 4, &(32 + payload.len() as u16).to_le_bytes());
    put(&mut bytes, 6, &[opcode, group]);
    put(&mut bytes, 16, &ticks.to_le_bytes());
    bytes.extend(payload);
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}

/// TRACE_LOGFILE_HEADER, the first record of every log.
fn log_header() -> Vec<u8> {
    const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;
    let mut payload = vec![0; 280];
    // PerfFreq, StartTime in units of 100 ns, and the choice of the performance counter as the clock.
    put(&mut payload, 256, &(1_000_000_000 / TICK_NS).to_le_bytes());
    put(
        &mut payload,
        264,
        &((SECONDS_FROM_1601_TO_1970 + START_S) * 10_000_000).to_le_bytes(),
    );
    put(&mut payload, 272, &1u32.to_le_bytes());
    record(0, 0, 0, &payload)
}

/// Thread/DCStart lists a thread that was there when the log started.
fn existing_thread() -> Vec<u8> {
    record(1, 5, 3, &[PID.to_le_bytes(), TID.to_le_bytes()].concat())
}

/// Thread/CSwitch.
fn switch(ticks: u64, old_tid: u32, old_state: u8, new_tid: u32) -> Vec<u8> {
    let mut payload = vec![0; 24];
    put(&mut payload, 0, &new_tid.to_le_bytes());
    put(&mut payload, 4, &old_tid.to_le_bytes());
    payload[14] = old_state;
    record(ticks, 5, 36, &payload)
}

/// Thread/ReadyThread.
fn wakeup(ticks: u64) -> Vec<u8> {
    record(ticks, 5, 50, &TID.to_le_bytes())
}

/// DiskIo/Read, which is logged when the read completes.
fn disk_read(ticks: u64, duration_ticks: u64) -> Vec<u8> {
    let mut payload = vec![0; 52];
    put(&mut payload, 40, &duration_ticks.to_le_bytes());
    put(&mut payload, 48, &TID.to_le_bytes());
    record(ticks, 1, 10, &payload)
}

/// The records of one CPU, after a WMI_BUFFER_HEADER.
fn buffer(cpu: u8, records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = vec![0; 72];
    bytes.extend(records.concat());
    let size = (bytes.len() as u32).to_le_bytes();
    // The size of the buffer, and how much of it is used.
    put(&mut bytes, 0, &size);
    put(&mut bytes, 48, &size);
    bytes[40] = cpu;
    bytes
}

/// A thread runs on CPU 0, waits for a read, and ends on CPU 1. As in real logs, the buffers are not in time order.
pub fn log(sandbox: &Sandbox) -> PathBuf {
    let buffers = [
        buffer(0, &[log_header(), existing_thread()]),
        buffer(
            1,
            &[
                wakeup(500),
                switch(530, IDLE, READY, TID),
                switch(600, TID, TERMINATED, IDLE),
            ],
        ),
        buffer(
            0,
            &[
                switch(100, IDLE, READY, TID),
                switch(300, TID, WAITING, IDLE),
                disk_read(490, 180),
            ],
        ),
    ];
    let input = sandbox.write("trace.etl", buffers.concat());

    let start_ns = START_S * 1_000_000_000;
    assert_info(
        &input,
        json!({"events": 8, "switches": 4, "start_ns": start_ns, "end_ns": start_ns + 600 * TICK_NS}),
    );
    let states = json!({"running_ns": (200 + 70) * TICK_NS, "sleeping_ns": 200 * TICK_NS, "runnable_ns": 30 * TICK_NS});
    assert_row("tasks", &input, json!({"pid": PID, "tid": TID}), states);
    assert_row(
        "slices",
        &input,
        json!({"name": "disk read"}),
        json!({"total_ns": 180 * TICK_NS}),
    );
    input
}

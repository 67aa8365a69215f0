//! What the outer object says of clocks, machines and losses, and the system trace that it may carry.

use super::scan;
use crate::build::Builder;
use crate::model::{Loss, clocks};
use crate::time::{MICROS, MILLIS, parse_decimal};
use crate::{Position, WarningKind};

pub fn report(key: &[u8], value: &[u8], trace: &mut Builder) {
    let mut starts_at = |since_1970: Option<&[u8]>, scale| {
        if let Some(offset_ns) =
            since_1970.and_then(|number| parse_decimal(scan::unquoted(number), scale))
        {
            trace.link_clock(clocks::REALTIME, offset_ns);
        }
    };
    match key {
        // PyTorch.
        b"baseTimeNanoseconds" => starts_at(Some(value), 0),
        // VizTracer.
        b"viztracer_metadata" => starts_at(scan::member(value, "baseTimeNanoseconds"), 0),
        // Clang.
        b"beginningOfTime" => starts_at(Some(value), MICROS),
        // Bazel.
        b"otherData" => starts_at(scan::member(value, "profile_start_ts"), MILLIS),
        b"metadata" => chromium_metadata(value, trace),
        b"distributedInfo" => {
            trace.source().rank = scan::member(value, "rank").and_then(scan::integer);
        }
        b"host_name" => trace.source().host = Some(scan::text(value).into_owned()),
        b"systemTraceEvents" if !scan::text(value).trim().is_empty() => {
            trace.attach(
                "systemTraceEvents",
                scan::text(value).into_owned().into_bytes(),
            );
        }
        _ => {}
    }
}

fn chromium_metadata(metadata: &[u8], trace: &mut Builder) {
    if scan::member(metadata, "clock-domain") == Some(b"\"LINUX_CLOCK_MONOTONIC\"") {
        trace.link_clock(clocks::MONOTONIC, 0);
    }
    let stats = scan::member(metadata, "trace_processor_stats");
    let Some(buffers) = stats.and_then(|stats| scan::member(stats, "traced_buf")) else {
        return;
    };
    let has_any = |counter| {
        scan::items(buffers)
            .any(|buffer| scan::member(buffer, counter).and_then(scan::integer) > Some(0))
    };
    if has_any("chunks_discarded") || has_any("chunks_overwritten") {
        report_full_buffer(trace);
    }
}

/// Chromium says that it dropped events, but not how many or when.
pub fn report_full_buffer(trace: &mut Builder) {
    let message = "a buffer was full, so the trace is incomplete";
    trace.warn(WarningKind::Lost, Position::Whole, message);
    trace.lost(Loss::default());
}

/// Links the trace's clock to a marker that another trace also has. The process that asked for the
/// marker knows only that it was written between `issue_ts` and this event, so the middle is used.
pub fn clock_sync(args: &[u8], ts_ns: i64, trace: &mut Builder) {
    let issued_ns = scan::member(args, "issue_ts").and_then(|micros| parse_decimal(micros, MICROS));
    if let Some(id) = scan::member(args, "sync_id") {
        trace.link_clock(
            &scan::text(id),
            ts_ns.midpoint(issued_ns.unwrap_or(ts_ns)).saturating_neg(),
        );
    }
}

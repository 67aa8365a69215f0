//! Text that programs write to `trace_marker`. Android's conventions make slices and counters of it:
//!
//! ```text
//! B|PID|NAME                 E                     begin and end a slice on the thread
//! S|PID|NAME|COOKIE          F|PID|NAME|COOKIE     begin and end an asynchronous slice
//! G|PID|TRACK|NAME|COOKIE    H|PID|TRACK|COOKIE    the same, on a named track
//! C|PID|NAME|VALUE                                 set a counter
//! I|PID|NAME                 N|PID|TRACK|NAME      an instant, on the thread or on a named track
//! ```

use super::Moment;
use crate::build::Builder;
use crate::model::{Args, Number, Owner, StringId, TrackKind, clocks};
use crate::table::Unit;
use crate::time::{MILLIS, SECONDS, parse_decimal};

pub(super) fn marker(at: Moment, trace: &mut Builder) -> Option<()> {
    let text = at
        .event
        .fields
        .text("buf")
        .or_else(|| at.event.fields.text("msg"))?;
    let text = text.trim_ascii_end();
    if structured(at, text, trace).is_none() {
        link_clock(at, text, trace);
        instant(at, at.owner(), "", text, trace);
    }
    Some(())
}

fn structured(at: Moment, text: &str, trace: &mut Builder) -> Option<()> {
    let (kind, rest) = text.split_once('|').unwrap_or((text, ""));
    if kind == "E" {
        let track = trace.task_track(at.actor.task()?, TrackKind::Slices);
        trace.end(track, at.ts_ns, StringId::EMPTY, Args::NONE);
        return Some(());
    }
    let (pid, rest) = rest.split_once('|')?;
    let pid: i64 = pid.parse().ok()?;
    let process = |trace: &mut Builder| {
        if pid > 0 {
            Owner::Process(trace.process(pid))
        } else {
            Owner::Global
        }
    };
    match kind {
        "B" => begin(at, pid, rest, trace)?,
        "C" => {
            let mut parts = rest.split('|');
            let name = parts.next()?;
            let value = parts.next()?.trim();
            let value = value
                .parse()
                .map(Number::Int)
                .or_else(|_| value.parse().map(Number::Float))
                .ok()?;
            let owner = process(trace);
            let track = trace.counter_track(owner, name, Unit::Number);
            trace.counter(track, at.ts_ns, value);
        }
        "S" | "G" => {
            let (name, cookie) = rest.rsplit_once('|')?;
            let (scope, name) = if kind == "G" {
                name.split_once('|')?
            } else {
                (name, name)
            };
            let owner = process(trace);
            let name = trace.string(name);
            trace.async_begin(
                owner,
                Builder::key((pid, scope, cookie)),
                at.ts_ns,
                name.into(),
                Args::NONE,
            );
        }
        "F" | "H" => {
            let (scope, cookie) = rest.rsplit_once('|')?;
            let scope = if kind == "H" {
                scope.split('|').next()?
            } else {
                scope
            };
            trace.async_end(
                Builder::key((pid, scope, cookie)),
                at.ts_ns,
                StringId::EMPTY,
                Args::NONE,
            );
        }
        "I" => instant(at, at.owner(), "", rest, trace),
        "N" => {
            let (track, name) = rest.split_once('|')?;
            instant(at, process(trace), track, name, trace);
        }
        _ => return None,
    }
    Some(())
}

fn begin(at: Moment, pid: i64, name: &str, trace: &mut Builder) -> Option<()> {
    let task = at.actor.task()?;
    if pid > 0 {
        trace.set_pid(task, pid);
    }
    let track = trace.task_track(task, TrackKind::Slices);
    let name = trace.string(name);
    trace.begin(track, at.ts_ns, name.into(), Args::NONE);
    Some(())
}

fn instant(at: Moment, owner: Owner, track: &str, name: &str, trace: &mut Builder) {
    let track = trace.track(owner, TrackKind::Instants, track);
    let name = trace.string(name);
    trace.instant(track, at.ts_ns, name.into(), Args::NONE);
}

/// Reads a marker with which a tool noted the time on another clock, so that traces can be aligned.
fn link_clock(at: Moment, text: &str, trace: &mut Builder) -> Option<()> {
    let time =
        |text: &str, scale| parse_decimal(text.as_bytes(), scale).filter(|&ts_ns| ts_ns != 0);
    let (clock, ts_ns) = match text.split_once(": ")? {
        ("IntelSEAPI_Time_Sync", value) => (clocks::MONOTONIC_RAW, time(value, 0)?),
        ("trace_event_clock_sync", pair) => match pair.split_once('=')? {
            ("parent_ts", value) => (clocks::MONOTONIC, time(value, SECONDS)?),
            ("realtime_ts", value) => (clocks::REALTIME, time(value, MILLIS)?),
            ("name", marker) => (marker, 0),
            _ => return None,
        },
        _ => return None,
    };
    trace.link_clock(clock, ts_ns.checked_sub(at.ts_ns)?);
    Some(())
}

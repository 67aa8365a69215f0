//! The tracepoints that the recorder itself uses, with their fields where this kernel has them.

use std::path::Path;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings::{self as sys, perf_event_attr};
use tracewell::import::journal::Left;
use tracewell::import::tracepoint::{ByteOrder, Field, Tracepoint};

use super::events;

pub struct Tracepoints {
    pub switch: Tracepoint,
    pub waking: Tracepoint,

    pub enter: Tracepoint,
    pub exit: Tracepoint,
    pub fields: Fields,
}

pub struct Fields {
    pub flags: Field,
    pub running_pid: Field,
    pub previous_state: Field,
    pub next_pid: Field,
    pub woken_pid: Field,

    pub entered: Field,
    pub arguments: Field,
    pub returned: Field,
    pub result: Field,
}

pub fn format_of(tracefs: &Path, subsystem: &str, event: &str) -> Result<String> {
    let path = tracefs
        .join("events")
        .join(subsystem)
        .join(event)
        .join("format");
    std::fs::read_to_string(path)
        .with_context(|| format!("could not read the tracepoint {subsystem}:{event}"))
}

pub fn load(tracefs: &Path, subsystem: &str, event: &str) -> Result<Tracepoint> {
    let order = if cfg!(target_endian = "big") {
        ByteOrder::Big
    } else {
        ByteOrder::Little
    };
    Tracepoint::parse(&format_of(tracefs, subsystem, event)?, order)
        .context("a tracepoint's format is unreadable")
}

pub fn field(event: &Tracepoint, name: &str) -> Result<Field> {
    event
        .field(name)
        .with_context(|| format!("{} lacks {name}", event.name))
}

/// Every firing gives a sample with the raw record.
pub fn attributes(id: u32) -> perf_event_attr {
    let mut attributes = events::attributes(sys::PERF_TYPE_TRACEPOINT, id.into());
    attributes.sample_type |= u64::from(sys::PERF_SAMPLE_RAW);
    attributes.sample_period = 1;
    attributes
}

impl Tracepoints {
    pub fn load(tracefs: &Path) -> Result<Self> {
        let load = |subsystem, event| load(tracefs, subsystem, event);
        let switch = load("sched", "sched_switch")?;
        let waking = load("sched", "sched_waking")?;

        let enter = load("raw_syscalls", "sys_enter")?;
        let exit = load("raw_syscalls", "sys_exit")?;
        let fields = Fields {
            flags: field(&waking, "common_flags")?,
            running_pid: field(&switch, "common_pid")?,
            previous_state: field(&switch, "prev_state")?,
            next_pid: field(&switch, "next_pid")?,
            woken_pid: field(&waking, "pid")?,

            entered: field(&enter, "id")?,
            arguments: field(&enter, "args")?,
            returned: field(&exit, "id")?,
            result: field(&exit, "ret")?,
        };
        Ok(Self {
            switch,
            waking,
            enter,
            exit,
            fields,
        })
    }

    pub fn how_left(&self, switch: &[u8]) -> Left {
        let letters = self
            .fields
            .previous_state
            .int(switch)
            .and_then(|state| self.switch.state_letters(state));
        match letters.and_then(|letters| letters.bytes().next()) {
            Some(b'R') => Left::Runnable,
            Some(b'D') => Left::Blocked,
            Some(b'X' | b'Z' | b'x') => Left::Dead,
            Some(_) => Left::Sleeping,
            None => Left::Waiting,
        }
    }
}

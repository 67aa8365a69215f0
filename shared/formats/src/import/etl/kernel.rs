//! The layouts of the kernel's events that mean something here, with the names that Microsoft gives their fields.

use self::Part::*;
use super::payload::{FieldList, Payload};
use super::record::Record;
use crate::event::Value;

#[derive(Clone, Copy)]
enum Part {
    Number(&'static str, usize),
    Pointer(&'static str),
    Text(&'static str),
    WideText(&'static str),
    /// Bytes and pointers to pass over.
    Skip(usize, usize),
    Since(u8, &'static Part),
    User,
    Frames,
}

const PROCESS: &[Part] = &[
    Skip(0, 1),
    Number("ProcessId", 4),
    Number("ParentId", 4),
    Number("SessionId", 4),
    Number("ExitStatus", 4),
    Since(3, &Skip(0, 1)),
    Since(4, &Skip(4, 0)),
    User,
    Text("ImageFileName"),
    WideText("CommandLine"),
];
const THREAD: &[Part] = &[
    Number("ProcessId", 4),
    Number("TThreadId", 4),
    Skip(8, 7),
    WideText("ThreadName"),
];
const THREAD_NAME: &[Part] = &[
    Number("ProcessId", 4),
    Number("TThreadId", 4),
    WideText("ThreadName"),
];
const SWITCH: &[Part] = &[
    Number("NewThreadId", 4),
    Number("OldThreadId", 4),
    Number("NewThreadPriority", 1),
    Number("OldThreadPriority", 1),
    Skip(2, 0),
    Number("OldThreadWaitReason", 1),
    Number("OldThreadWaitMode", 1),
    Number("OldThreadState", 1),
];
const SAMPLE: &[Part] = &[
    Pointer("InstructionPointer"),
    Number("ThreadId", 4),
    Number("Count", 2),
    Number("Flags", 1),
];
const STACK: &[Part] = &[
    Number("EventTimeStamp", 8),
    Number("StackProcess", 4),
    Number("StackThread", 4),
    Frames,
];
const STACK_BY_KEY: &[Part] = &[
    Number("EventTimeStamp", 8),
    Number("StackProcess", 4),
    Number("StackThread", 4),
    Pointer("StackKey"),
];
const IMAGE: &[Part] = &[
    Pointer("ImageBase"),
    Pointer("ImageSize"),
    Number("ProcessId", 4),
    Skip(28, 1),
    WideText("FileName"),
];
const TRANSFER: &[Part] = &[
    Number("DiskNumber", 4),
    Number("IrpFlags", 4),
    Number("TransferSize", 4),
    Skip(4, 0),
    Number("ByteOffset", 8),
    Skip(0, 2),
    Number("HighResResponseTime", 8),
    Number("IssuingThreadId", 4),
];
const FLUSH: &[Part] = &[
    Number("DiskNumber", 4),
    Number("IrpFlags", 4),
    Number("HighResResponseTime", 8),
    Skip(0, 1),
    Number("IssuingThreadId", 4),
];

/// Gives the event's name. Older versions of an event end sooner, and then lack their last fields.
pub(super) fn decode(group: u8, record: &Record, fields: &mut FieldList) -> Option<&'static str> {
    let (name, parts): (_, &[Part]) = match (group, record.opcode) {
        (0, 0) => ("EventTrace/Header", &[]),
        (1, 10) => ("DiskIo/Read", TRANSFER),
        (1, 11) => ("DiskIo/Write", TRANSFER),
        (1, 14) => ("DiskIo/FlushBuffers", FLUSH),
        (3, 1) => ("Process/Start", PROCESS),
        (3, 2) => ("Process/End", PROCESS),
        (3, 3) => ("Process/DCStart", PROCESS),
        (3, 4) => ("Process/DCEnd", PROCESS),
        (5, 1) => ("Thread/Start", THREAD),
        (5, 2) => ("Thread/End", THREAD),
        (5, 3) => ("Thread/DCStart", THREAD),
        (5, 4) => ("Thread/DCEnd", THREAD),
        (5, 36) => ("Thread/CSwitch", SWITCH),
        (5, 37) => ("Thread/CompactCSwitch", &[]),
        (5, 50) => ("Thread/ReadyThread", &[Number("TThreadId", 4)]),
        (5, 72) => ("Thread/SetName", THREAD_NAME),
        (15, 46) => ("PerfInfo/SampleProfile", SAMPLE),
        (3 | 20, 10) => ("Image/Load", IMAGE),
        (20, 2) => ("Image/Unload", IMAGE),
        (20, 3) => ("Image/DCStart", IMAGE),
        (20, 4) => ("Image/DCEnd", IMAGE),
        (24, 32) => ("StackWalk/Stack", STACK),
        (24, 35 | 36) => ("StackWalk/KeyDefinition", &[Pointer("StackKey"), Frames]),
        (24, 37 | 38) => ("StackWalk/Key", STACK_BY_KEY),
        _ => return None,
    };
    let mut payload = Payload(record.payload);
    parts
        .iter()
        .try_for_each(|&part| read(part, record, &mut payload, fields));
    Some(name)
}

fn read(part: Part, record: &Record, payload: &mut Payload, fields: &mut FieldList) -> Option<()> {
    let pointer_bytes = record.pointer_bytes;
    let (name, value) = match part {
        Number(name, bytes) => (name, Value::UInt(payload.unsigned(bytes)?)),
        Pointer(name) => (name, Value::UInt(payload.unsigned(pointer_bytes)?)),
        Text(name) => (name, payload.narrow_text()?.into()),
        WideText(name) => (name, payload.wide_text()?.into()),
        Skip(bytes, pointers) => return payload.take(bytes + pointers * pointer_bytes).map(drop),
        Since(version, &part) => {
            return if record.version >= version {
                read(part, record, payload, fields)
            } else {
                Some(())
            };
        }
        // A user is two pointers, which may be null too, and an id of revision 1. No user is four zero bytes.
        User if payload.0.starts_with(&[0; 4]) && payload.0.get(2 * pointer_bytes) != Some(&1) => {
            return payload.take(4).map(drop);
        }
        User => (
            "UserSID",
            payload
                .take(2 * pointer_bytes)
                .and_then(|_| payload.security_id())?
                .into(),
        ),
        Frames => (
            "Stack",
            Value::List(
                std::iter::from_fn(|| payload.unsigned(pointer_bytes))
                    .map(Value::UInt)
                    .collect(),
            ),
        ),
    };
    fields.push((name.into(), value));
    Some(())
}

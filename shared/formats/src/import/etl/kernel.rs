//! The layouts of the kernel's events that mean something here, with the names that Microsoft gives their fields.

use self::Part::*;
use super::payload::{FieldList, Payload};
use super::record::{Record, group};
use crate::event::Value;

#[derive(Clone, Copy)]
enum Part {
    Number(&'static str, usize),
    Pointer(&'static str),
    Text(&'static str),
    WideText(&'static str),
    /// Passes over this many bytes and this many pointers.
    Skip(usize, usize),
    /// A part that exists only from this version of the event on.
    Since(u8, &'static Part),
    /// The security id of a user.
    User,
    /// Addresses, up to the end of the payload.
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

/// Fills in the fields of a kernel event and returns its name, or `None` if the event is unknown.
/// Older versions of an event end sooner, and so lack its last fields.
pub(super) fn decode(group: u8, record: &Record, fields: &mut FieldList) -> Option<&'static str> {
    let (name, parts): (_, &[Part]) = match (group, record.opcode) {
        (group::EVENT_TRACE, 0) => ("EventTrace/Header", &[]),
        (group::DISK_IO, 10) => ("DiskIo/Read", TRANSFER),
        (group::DISK_IO, 11) => ("DiskIo/Write", TRANSFER),
        (group::DISK_IO, 14) => ("DiskIo/FlushBuffers", FLUSH),
        (group::PROCESS, 1) => ("Process/Start", PROCESS),
        (group::PROCESS, 2) => ("Process/End", PROCESS),
        (group::PROCESS, 3) => ("Process/DCStart", PROCESS),
        (group::PROCESS, 4) => ("Process/DCEnd", PROCESS),
        (group::THREAD, 1) => ("Thread/Start", THREAD),
        (group::THREAD, 2) => ("Thread/End", THREAD),
        (group::THREAD, 3) => ("Thread/DCStart", THREAD),
        (group::THREAD, 4) => ("Thread/DCEnd", THREAD),
        (group::THREAD, 36) => ("Thread/CSwitch", SWITCH),
        (group::THREAD, 37) => ("Thread/CompactCSwitch", &[]),
        (group::THREAD, 50) => ("Thread/ReadyThread", &[Number("TThreadId", 4)]),
        (group::THREAD, 72) => ("Thread/SetName", THREAD_NAME),
        (group::PERF_INFO, 46) => ("PerfInfo/SampleProfile", SAMPLE),
        (group::PROCESS | group::IMAGE, 10) => ("Image/Load", IMAGE),
        (group::IMAGE, 2) => ("Image/Unload", IMAGE),
        (group::IMAGE, 3) => ("Image/DCStart", IMAGE),
        (group::IMAGE, 4) => ("Image/DCEnd", IMAGE),
        (group::STACK_WALK, 32) => ("StackWalk/Stack", STACK),
        (group::STACK_WALK, 35 | 36) => ("StackWalk/KeyDefinition", &[Pointer("StackKey"), Frames]),
        (group::STACK_WALK, 37 | 38) => ("StackWalk/Key", STACK_BY_KEY),
        _ => return None,
    };
    let mut payload = Payload(record.payload);
    for &part in parts {
        if read(part, record, &mut payload, fields).is_none() {
            break;
        }
    }
    Some(name)
}

fn read(part: Part, record: &Record, payload: &mut Payload, fields: &mut FieldList) -> Option<()> {
    let pointer_bytes = record.pointer_bytes;
    let (name, value) = match part {
        Number(name, bytes) => (name, Value::UInt(payload.unsigned(bytes)?)),
        Pointer(name) => (name, Value::UInt(payload.unsigned(pointer_bytes)?)),
        Text(name) => (name, payload.narrow_text()?.into()),
        WideText(name) => (name, payload.wide_text()?.into()),
        Skip(bytes, pointers) => {
            payload.take(bytes + pointers * pointer_bytes)?;
            return Some(());
        }
        Since(version, &part) => {
            return if record.version >= version {
                read(part, record, payload, fields)
            } else {
                Some(())
            };
        }
        // A user is stored as two pointers and a security id, and a missing user as four zero bytes.
        // The pointers may be zero too, so the id's first byte, which is always 1, tells the two apart.
        User if payload.0.starts_with(&[0; 4]) && payload.0.get(2 * pointer_bytes) != Some(&1) => {
            payload.take(4)?;
            return Some(());
        }
        User => {
            payload.take(2 * pointer_bytes)?;
            ("UserSID", payload.security_id()?.into())
        }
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

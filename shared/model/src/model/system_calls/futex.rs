//! The arguments of `futex`: how importers store them, and how analyses read them back.

use std::fmt;

use crate::event::{Fields, Value};
use crate::model::{Args, ArgsWriter};

const PRIVATE_FLAG: u32 = 128;
const REALTIME_FLAG: u32 = 256;
const PRIVATE_SUFFIX: &str = "_PRIVATE";
const REALTIME_SUFFIX: &str = "|FUTEX_CLOCK_REALTIME";

/// What a `futex` call asks for. See futex(2).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FutexCommand {
    Wait,
    Wake,
    Fd,
    Requeue,
    CmpRequeue,
    WakeOp,
    LockPi,
    UnlockPi,
    TrylockPi,
    WaitBitset,
    WakeBitset,
    WaitRequeuePi,
    CmpRequeuePi,
    LockPi2,
    /// A number that Linux does not define. It is kept without the flags.
    Unknown(u32),
}

/// Each command with its name. Its index is its number in `linux/futex.h`.
const COMMANDS: [(FutexCommand, &str); 14] = [
    (FutexCommand::Wait, "FUTEX_WAIT"),
    (FutexCommand::Wake, "FUTEX_WAKE"),
    (FutexCommand::Fd, "FUTEX_FD"),
    (FutexCommand::Requeue, "FUTEX_REQUEUE"),
    (FutexCommand::CmpRequeue, "FUTEX_CMP_REQUEUE"),
    (FutexCommand::WakeOp, "FUTEX_WAKE_OP"),
    (FutexCommand::LockPi, "FUTEX_LOCK_PI"),
    (FutexCommand::UnlockPi, "FUTEX_UNLOCK_PI"),
    (FutexCommand::TrylockPi, "FUTEX_TRYLOCK_PI"),
    (FutexCommand::WaitBitset, "FUTEX_WAIT_BITSET"),
    (FutexCommand::WakeBitset, "FUTEX_WAKE_BITSET"),
    (FutexCommand::WaitRequeuePi, "FUTEX_WAIT_REQUEUE_PI"),
    (FutexCommand::CmpRequeuePi, "FUTEX_CMP_REQUEUE_PI"),
    (FutexCommand::LockPi2, "FUTEX_LOCK_PI2"),
];

impl FutexCommand {
    /// True if the caller may sleep until another task wakes it.
    pub fn is_wait(self) -> bool {
        self.expects_value() || matches!(self, Self::LockPi | Self::LockPi2)
    }

    /// True if the call wakes tasks that wait on its address.
    pub fn is_wake(self) -> bool {
        matches!(
            self,
            Self::Wake
                | Self::WakeBitset
                | Self::WakeOp
                | Self::Requeue
                | Self::CmpRequeue
                | Self::CmpRequeuePi
                | Self::UnlockPi
        )
    }

    /// True if the caller sleeps only while the futex holds the call's third argument.
    fn expects_value(self) -> bool {
        matches!(self, Self::Wait | Self::WaitBitset | Self::WaitRequeuePi)
    }
}

/// One `futex` call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FutexCall {
    pub address: u64,
    pub command: FutexCommand,
    /// True if only the threads of one process use the futex.
    pub is_private: bool,
    /// True if its timeout is on the wall clock.
    pub is_realtime: bool,
    /// For a wait, the value that the futex must hold for the caller to sleep.
    pub value: Option<u32>,
}

impl FutexCall {
    /// The call with these first three arguments. `op` and `value` have 32 bits, so the rest of their registers is ignored.
    pub fn from_registers(address: u64, op: u64, value: Option<u64>) -> Self {
        let op = op as u32;
        let number = op & !(PRIVATE_FLAG | REALTIME_FLAG);
        let command = COMMANDS
            .get(number as usize)
            .map_or(FutexCommand::Unknown(number), |&(command, _)| command);
        Self {
            address,
            command,
            is_private: op & PRIVATE_FLAG != 0,
            is_realtime: op & REALTIME_FLAG != 0,
            value: value
                .filter(|_| command.expects_value())
                .map(|value| value as u32),
        }
    }

    /// Reads the arguments as strace prints them, such as `0x7f10, FUTEX_WAIT_PRIVATE, 2, NULL`.
    pub fn from_text(text: &str) -> Option<Self> {
        let mut arguments = text.split(", ");
        let address = parse_number(arguments.next()?)?;
        let op = parse_op(arguments.next()?)?;
        let value = arguments.next().and_then(parse_number);
        Some(Self::from_registers(address, op, value))
    }

    /// Reads the arguments of a row that is a `futex` call. It gives `None` if they lack the address or the operation.
    ///
    /// Files of the first release hold integers, under the names that each format had for them.
    pub fn of(args: Args<'_>) -> Option<Self> {
        let mut address = None;
        let mut op = None;
        let mut value = None;
        let mut printed = None;
        args.visit(&mut |key, field| match key {
            "address" => address = number_in(&field, parse_number),
            "op" | "arg1" => op = number_in(&field, parse_op),
            "value" | "val" | "arg2" => value = number_in(&field, parse_number),
            "args" => printed = Some(field),
            _ => {}
        });
        match op {
            Some(op) => Some(Self::from_registers(address?, op, value)),
            None => Self::from_text(printed?.as_str()?),
        }
    }

    /// The address alone. A call such as `futex_wait` has one, but no operation.
    pub fn address_of(args: Args<'_>) -> Option<u64> {
        number_in(&args.get("address")?, parse_number)
    }

    /// Adds `address`, `op` and, for a wait, `value`.
    pub fn write(&self, args: &mut ArgsWriter) {
        Self::write_address(self.address, args);
        args.text("op", &Operation(self).to_string());
        if let Some(value) = self.value {
            args.int("value", value.into());
        }
    }

    /// Adds `address` alone, for a call whose operation is not known.
    pub fn write_address(address: u64, args: &mut ArgsWriter) {
        args.text("address", &format!("{address:#x}"));
    }
}

/// As [`Args::visit`], for showing a row named `name`. The integers of a futex call in a file of the first release become the
/// texts that newer files have.
pub fn visit_readably<'a>(name: &str, args: Args<'a>, visit: &mut dyn FnMut(&str, Value<'a>)) {
    let call = name.starts_with("futex").then(|| FutexCall::of(args));
    let Some(call) = call.flatten() else {
        return args.visit(visit);
    };
    args.visit(&mut |key, value| match key {
        "address" => visit(key, format!("{:#x}", call.address).into()),
        "op" | "arg1" => visit("op", Operation(&call).to_string().into()),
        _ => visit(key, value),
    });
}

/// Prints a call's operation as strace does.
struct Operation<'a>(&'a FutexCall);

impl fmt::Display for Operation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let call = self.0;
        if let FutexCommand::Unknown(number) = call.command {
            write!(out, "{number:#x}")?;
        } else if let Some((_, name)) = COMMANDS.iter().find(|(each, _)| *each == call.command) {
            out.write_str(name)?;
        }
        if call.is_private {
            out.write_str(PRIVATE_SUFFIX)?;
        }
        if call.is_realtime {
            out.write_str(REALTIME_SUFFIX)?;
        }
        Ok(())
    }
}

fn number_in(field: &Value<'_>, parse: fn(&str) -> Option<u64>) -> Option<u64> {
    match field.as_str() {
        Some(text) => parse(text),
        None => field.as_i64().map(|number| number as u64),
    }
}

/// Reads a decimal or hexadecimal number. A space ends it, since strace may add a comment.
fn parse_number(text: &str) -> Option<u64> {
    let text = text.split(' ').next()?;
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse::<i64>().ok().map(|number| number as u64),
    }
}

/// Reads an operation by name or by number, as in `FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME` or `0x189`.
fn parse_op(text: &str) -> Option<u64> {
    let mut text = text.split(' ').next()?;
    let mut flags = 0;
    for (suffix, flag) in [
        (REALTIME_SUFFIX, REALTIME_FLAG),
        (PRIVATE_SUFFIX, PRIVATE_FLAG),
    ] {
        if let Some(rest) = text.strip_suffix(suffix) {
            text = rest;
            flags |= u64::from(flag);
        }
    }
    let number = match COMMANDS.iter().position(|&(_, name)| name == text) {
        Some(index) => index as u64,
        None => parse_number(text)?,
    };
    Some(number | flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// glibc's `pthread_cond_wait`: 9 | 128 | 256 in `linux/futex.h`.
    const CONDITION_WAIT: FutexCall = FutexCall {
        address: 0x7f10,
        command: FutexCommand::WaitBitset,
        is_private: true,
        is_realtime: true,
        value: Some(2),
    };

    fn written(call: FutexCall) -> String {
        let mut args = ArgsWriter::default();
        call.write(&mut args);
        args.args().to_value().to_string()
    }

    #[test]
    fn a_futex_call_is_written_in_the_words_of_strace() {
        assert_eq!(
            written(FutexCall::from_registers(0x7f10, 393, Some(2))),
            r#"{"address":"0x7f10","op":"FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME","value":2}"#
        );
        assert_eq!(
            written(FutexCall::from_registers(0x10, 0xdead_0000_0001, Some(1))),
            r#"{"address":"0x10","op":"FUTEX_WAKE"}"#
        );
    }

    #[test]
    fn every_futex_operation_reads_back() {
        for op in 0..1024 {
            let call = FutexCall::from_registers(u64::MAX, op, Some(u32::MAX.into()));
            let mut args = ArgsWriter::default();
            call.write(&mut args);
            assert_eq!(FutexCall::of(args.args()), Some(call), "{op}");
        }
    }

    #[test]
    fn the_futex_calls_of_stored_files_are_read() {
        for (op, value) in [("op", "val"), ("arg1", "arg2")] {
            let mut args = ArgsWriter::default();
            args.int("address", 0x7f10).int(op, 393).int(value, 2);
            assert_eq!(FutexCall::of(args.args()), Some(CONDITION_WAIT));

            let mut shown = Vec::new();
            visit_readably("futex", args.args(), &mut |_, value| {
                shown.push(value.to_string());
            });
            let op = "FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME";
            assert_eq!(shown, ["0x7f10", op, "2"]);
        }
        for text in [
            "0x7f10, FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME, 2, NULL, FUTEX_BITSET_MATCH_ANY",
            "0x7f10, 0x189, 2, NULL, 0xffffffff",
            "0x7f10, 0x189 /* FUTEX_WAIT_BITSET_PRIVATE|FUTEX_CLOCK_REALTIME */, 2, NULL",
        ] {
            let mut args = ArgsWriter::default();
            args.int("address", 0x7f10).text("args", text);
            assert_eq!(FutexCall::of(args.args()), Some(CONDITION_WAIT), "{text}");
        }
    }
}

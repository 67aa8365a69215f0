//! Reads the timeout of a blocked call. A polled call has no result, so only its length can show that it timed out.

use nix::time::{ClockId, clock_gettime};
use tracewell::import::journal::Timeout;
use tracewell::model::system_calls::futex::{FutexCall, FutexCommand};

use super::look::Blocked;
use crate::record::{nanoseconds, now_ns};

const NS_PER_MS: i64 = 1_000_000;
const NS_PER_US: i64 = 1_000;

/// `None` if the call has no timeout, or it cannot be read.
pub fn of(blocked: &Blocked, call: &str, arguments: [u64; 6]) -> Option<Timeout> {
    // A negative number of milliseconds means for ever.
    let milliseconds = |index: usize| {
        let ms = u32::try_from(arguments[index] as i32).ok()?;
        Some(i64::from(ms) * NS_PER_MS)
    };
    let timespec = |index: usize| time_at(blocked, arguments[index], 1);
    let after_ns = match call {
        "poll" => milliseconds(2)?,
        "epoll_wait" | "epoll_pwait" => milliseconds(3)?,
        "ppoll" | "rt_sigtimedwait" => timespec(2)?,
        "epoll_pwait2" => timespec(3)?,
        "pselect6" => timespec(4)?,
        "select" => time_at(blocked, arguments[4], NS_PER_US)?,
        "futex" => {
            let futex = FutexCall::from_registers(arguments[0], arguments[1], None);
            match futex.command {
                FutexCommand::Wait => timespec(3)?,
                FutexCommand::WaitBitset => return deadline(timespec(3)?, futex.is_realtime),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Timeout::After(after_ns))
}

fn deadline(ts_ns: i64, is_realtime: bool) -> Option<Timeout> {
    if !is_realtime {
        return Some(Timeout::At(ts_ns));
    }
    let realtime_ns = nanoseconds(clock_gettime(ClockId::CLOCK_REALTIME).ok()?);
    Some(Timeout::At(ts_ns.checked_sub(realtime_ns - now_ns())?))
}

/// A `timespec` or a `timeval` of a 64-bit program: seconds, and then a fraction in units of `unit_ns`.
fn time_at(blocked: &Blocked, address: u64, unit_ns: i64) -> Option<i64> {
    if address == 0 || blocked.is_32_bit {
        return None;
    }
    let bytes = blocked.memory(address, 2 * size_of::<i64>())?;
    let (&[seconds, fraction], _) = bytes.as_chunks() else {
        return None;
    };
    let whole_ns = i64::from_ne_bytes(seconds).checked_mul(1_000_000_000)?;
    whole_ns.checked_add(i64::from_ne_bytes(fraction).checked_mul(unit_ns)?)
}

//! Says what the calls that are in progress are about, where the call's own records cannot: a call that began before the
//! recording or outlasts it, and any long call without BPF.

use tracewell::import::journal::{Detail, Record};
use tracewell::model::system_calls::sockets::Subject;

use super::Sockets;
use crate::record::log::Log;
use crate::record::{architecture, now_ns, procfs};

/// Looks at every thread that is being recorded.
pub fn report_blocked_calls(sockets: &mut Sockets, log: &mut Log) {
    for (pid, tid) in log.threads() {
        let path = format!("/proc/{pid}/task/{tid}/syscall");
        let Some(line) = procfs::is_ours().then(|| procfs::text(&path)).flatten() else {
            continue;
        };
        let Some((call, arguments)) = parse(&line) else {
            continue;
        };
        let ts_ns = now_ns();
        let subject = sockets.subject_of(tid, call, arguments);
        // The second reading shows that the thread was in this call at `ts_ns`.
        if subject != Subject::default()
            && procfs::text(&path) == Some(line)
            && !procfs::is_32_bit(pid)
        {
            let detail = Detail::Blocked(subject);
            log.add(ts_ns, &Record::Detail { tid, detail });
        }
    }
}

/// The line is the call's number, its six arguments and two pointers. For a thread in no call, it is shorter.
fn parse(line: &str) -> Option<(&'static str, [u64; 6])> {
    let mut words = line.split_whitespace();
    let call = architecture()?.syscall_name(words.next()?.parse().ok()?)?;
    let mut arguments = [0; 6];
    for argument in &mut arguments {
        *argument = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    Some((call, arguments))
}

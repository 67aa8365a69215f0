//! Says what the calls that are in progress are about, where the call's own records cannot: a call that began before the
//! recording or outlasts it, and any long call without BPF.

use tracewell::import::journal::{Detail, Record};
use tracewell::model::system_calls::sockets::Subject;

use super::Sockets;
use crate::record::log::Log;
use crate::record::procfs;
use crate::record::waits::Blocked;

/// Looks at every thread that is being recorded.
pub fn report_blocked_calls(sockets: &mut Sockets, log: &mut Log) {
    for (pid, tid) in log.threads() {
        if procfs::is_ours()
            && let Ok(blocked) = Blocked::find(pid, tid, None)
            && !blocked.is_32_bit
            && let Some(call) = blocked.call_name()
            && let Some((_, arguments)) = blocked.registers.call
        {
            let subject = sockets.subject_of(tid, call, arguments);
            if subject != Subject::default() && !blocked.has_run() {
                let detail = Detail::Blocked(subject);
                log.add(blocked.ts_ns, &Record::Detail { tid, detail });
            }
        }
    }
}

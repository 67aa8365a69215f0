//! Measures how much CPU time recording adds to one system call.
//!
//! The recorder times some calls of its own before it has opened anything. It then watches itself as it will watch the
//! command, and times them again.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use tracewell::import::journal::{CALL_COST_FACT, PATH_CALL_COST_FACT, Record};

use super::log::Log;
use super::perf::Perf;
use super::ptrace::{Stepping, Tracer};
use super::{nanoseconds, now_ns};

const CALLS_PER_BATCH: i64 = 32;
/// Under ptrace a call takes a hundred times as long.
const STEPPED_CALLS_PER_BATCH: i64 = 8;
const MAX_BATCHES: usize = 31;
/// No batch of one kind of call starts later than this after the first.
const BUDGET_NS: i64 = 1_000_000;

/// The CPU time of one call, or what recording adds to that.
#[derive(Clone, Copy)]
pub struct CallTimes {
    plain_ns: i64,
    /// A call that names a path costs more to record, since the path is copied too.
    with_path_ns: i64,
}

/// Times calls that nothing records yet.
pub fn time_unrecorded(is_stepped: bool) -> Result<CallTimes> {
    CallTimes::measure(is_stepped, || {})
}

/// What recording adds to the `unrecorded` times. Call it before the events start, while the recorder has one thread.
pub fn added_to(
    unrecorded: CallTimes,
    perf: Option<&mut Perf>,
    is_stepped: bool,
) -> Result<CallTimes> {
    let _tracer = is_stepped.then(trace_self).transpose()?;
    let recorded = match perf {
        Some(perf) => {
            let pinned = Pinned::to_this_cpu()?;
            let mut rehearsal = perf.rehearse(pinned.cpu)?;
            CallTimes::measure(is_stepped, || rehearsal.discard_records())?
        }
        None => CallTimes::measure(is_stepped, || {})?,
    };
    Ok(CallTimes {
        plain_ns: (recorded.plain_ns - unrecorded.plain_ns).max(0),
        with_path_ns: (recorded.with_path_ns - unrecorded.with_path_ns).max(0),
    })
}

impl CallTimes {
    fn measure(is_stepped: bool, mut after_batch: impl FnMut()) -> Result<Self> {
        let calls = if is_stepped {
            STEPPED_CALLS_PER_BATCH
        } else {
            CALLS_PER_BATCH
        };
        // These do some work, as real calls do. With an empty call such as `getppid`, recording keeps the caches to itself,
        // and seems cheaper than it is.
        let null = File::options().write(true).open("/dev/null");
        let null = null.context("/dev/null")?;
        let plain = || {
            let _ = (&null).write_all(&[0]);
        };
        let with_path = || {
            let _ = nix::sys::stat::stat(c"/dev/null/a/path/of/usual/length");
        };
        Ok(Self {
            plain_ns: median_ns(calls, plain, &mut after_batch),
            with_path_ns: median_ns(calls, with_path, &mut after_batch),
        })
    }

    pub fn log(self, log: &mut Log) {
        for (key, ns) in [
            (CALL_COST_FACT, self.plain_ns),
            (PATH_CALL_COST_FACT, self.with_path_ns),
        ] {
            let value = &ns.to_string();
            log.add_now(&Record::About { key, value });
        }
    }
}

/// The CPU time of one `call`, in the batch that is neither the luckiest nor one that was interrupted.
fn median_ns(calls: i64, call: impl Fn(), after_batch: &mut impl FnMut()) -> i64 {
    let cpu_ns = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(0, nanoseconds);
    let deadline_ns = now_ns() + BUDGET_NS;
    let mut batches_ns = Vec::with_capacity(MAX_BATCHES);
    while batches_ns.is_empty() || (batches_ns.len() < MAX_BATCHES && now_ns() < deadline_ns) {
        let start_ns = cpu_ns();
        for _ in 0..calls {
            call();
        }
        batches_ns.push(cpu_ns() - start_ns);
        after_batch();
    }
    batches_ns.sort_unstable();
    // Reading the clock is a system call too.
    batches_ns[(batches_ns.len() - 1) / 2] / (calls + 1)
}

/// Starts a tracer that stops the recorder at each call, until it is dropped.
fn trace_self() -> std::io::Result<Tracer> {
    let allow_tracing_by = |pid: u32| {
        // SAFETY: the call takes only numbers.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(pid)) };
    };
    // The Yama security module lets a child trace its parent only with permission.
    let pid = std::process::id();
    allow_tracing_by(pid);
    let tracer = Tracer::attach(&[(pid, pid)], Stepping::EveryCall, false);
    allow_tracing_by(0);
    tracer
}

/// Keeps the calling thread on one CPU, until it is dropped.
struct Pinned {
    cpu: u32,
    usual: CpuSet,
}

impl Pinned {
    const THIS_THREAD: Pid = Pid::from_raw(0);

    fn to_this_cpu() -> nix::Result<Self> {
        let usual = sched_getaffinity(Self::THIS_THREAD)?;
        let cpu = sched_getcpu()?;
        let mut only = CpuSet::new();
        only.set(cpu)?;
        sched_setaffinity(Self::THIS_THREAD, &only)?;
        Ok(Self {
            cpu: cpu as u32,
            usual,
        })
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(Self::THIS_THREAD, &self.usual);
    }
}

//! The members of `task_struct` that are copied when a task exits, and the records that they become.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use tracewell::import::journal::{Moment, Record, SchedTimes};

use super::btf::Btf;
use crate::record::log::Log;
use crate::record::machine;

/// Named as in `/proc/PID/sched`, which prints the first lists as milliseconds.
const SCHED_TIMES: &str = "se.exec_start se.vruntime se.sum_exec_runtime";
const SCHEDSTATS_TIMES: &str = "sum_sleep_runtime sum_block_runtime wait_start sleep_start block_start sleep_max \
    block_max exec_max slice_max wait_max wait_sum iowait_sum core_forceidle_sum";
const SCHED_COUNTS: &str = "se.nr_migrations se.load.weight se.avg.load_sum se.avg.runnable_sum se.avg.util_sum \
    se.avg.load_avg se.avg.runnable_avg se.avg.util_avg se.avg.last_update_time se.avg.util_est se.avg.util_est.ewma \
    policy prio numa_pages_migrated numa_preferred_nid total_numa_faults";
const SCHEDSTATS_COUNTS: &str = "wait_count iowait_count nr_migrations_cold nr_failed_migrations_affine \
    nr_failed_migrations_running nr_failed_migrations_hot nr_forced_migrations nr_wakeups nr_wakeups_sync \
    nr_wakeups_migrate nr_wakeups_local nr_wakeups_remote nr_wakeups_affine nr_wakeups_affine_attempts \
    nr_wakeups_passive nr_wakeups_idle";
const TOTALS: [(&str, &str); 8] = [
    ("minor_faults", "min_flt"),
    ("major_faults", "maj_flt"),
    ("nr_voluntary_switches", "nvcsw"),
    ("nr_involuntary_switches", "nivcsw"),
    ("read_bytes", "ioac.rchar"),
    ("written_bytes", "ioac.wchar"),
    ("disk_read_bytes", "ioac.read_bytes"),
    ("disk_written_bytes", "ioac.write_bytes"),
];
const OTHERS: &str = "exit_code sched_info.run_delay sched_info.pcount";
const OF_PROCESS: &str = "maxrss live.counter";
/// Pages of files, anonymous pages and shared ones.
const RESIDENT: &str = "rss_stat.0.count rss_stat.1.count rss_stat.3.count";

/// The structure that a member is in.
#[derive(Clone, Copy)]
pub enum Holder {
    Task,
    /// `signal_struct`.
    Process,
    /// `mm_struct`. Before Linux 6.16 a task has none left at its exit, and these read as 0.
    Memory,
}

pub struct Copied {
    name: &'static str,
    pub holder: Holder,
    pub offset: u32,
    pub bytes: u32,
}

pub struct Statistics {
    /// In the order of the copy. What this kernel lacks is left out.
    pub members: Vec<Copied>,
    /// A process's peak includes the programs that it was before `exec`, and so its parent's.
    peak_before_exec: FxHashMap<u32, i64>,
}

impl Statistics {
    pub fn locate(btf: &Btf) -> Option<Self> {
        let task = btf.structure("task_struct")?;
        let process = btf.structure("signal_struct")?;
        let schedstats = btf
            .member(task, "stats")
            .or_else(|| btf.member(task, "se.statistics"));
        let schedstats = schedstats.filter(|_| machine::has_schedstats() == Some(true));
        let totals = TOTALS.map(|(_, member)| member);
        let of_task = [SCHED_TIMES, SCHED_COUNTS, OTHERS]
            .into_iter()
            .chain(totals)
            .map(|names| (Some(task), Holder::Task, names));
        let memory = btf.structure("mm_struct");
        let others = [
            (schedstats, Holder::Task, SCHEDSTATS_TIMES),
            (schedstats, Holder::Task, SCHEDSTATS_COUNTS),
            (Some(process), Holder::Process, OF_PROCESS),
            (memory, Holder::Memory, "hiwater_rss"),
            (memory, Holder::Memory, RESIDENT),
        ];
        let mut members = Vec::new();
        for (outer, holder, names) in of_task.chain(others) {
            members.extend(names.split_whitespace().filter_map(|name| {
                let member = btf.member(outer?, name)?;
                let bytes = btf
                    .scalar_bytes(member)
                    .filter(|bytes| matches!(bytes, 4 | 8))?;
                Some(Copied {
                    name,
                    holder,
                    offset: member.offset,
                    bytes,
                })
            }));
        }
        Some(Self {
            members,
            peak_before_exec: FxHashMap::default(),
        })
    }

    fn values(&self, mut copy: &[u8]) -> FxHashMap<&'static str, i64> {
        let mut read = |member: &Copied| match copy.split_off(..member.bytes as usize)? {
            &[a, b, c, d] => Some(i32::from_ne_bytes([a, b, c, d]).into()),
            bytes => bytes.try_into().ok().map(i64::from_ne_bytes),
        };
        self.members
            .iter()
            .filter_map(|member| Some((member.name, read(member)?)))
            .collect()
    }

    pub fn at_exec(&mut self, pid: u32, copy: &[u8]) {
        self.peak_before_exec
            .insert(pid, self.values(copy).get("maxrss").copied().unwrap_or(0));
    }

    pub fn at_exit(&mut self, ts_ns: i64, pid: u32, tid: u32, copy: &[u8], log: &mut Log) {
        let values = self.values(copy);
        let moment = Moment::After;
        let value = |name: &str| values.get(name).copied();
        let totals = TOTALS
            .iter()
            .filter_map(|&(name, member)| Some((name, value(member)?)));
        let mut totals: Vec<_> = totals.collect();
        if value("live.counter") == Some(0) {
            let before = self.peak_before_exec.remove(&pid).unwrap_or(0);
            let resident: Option<i64> = RESIDENT
                .split(' ')
                .map(|name| Some(value(name)?.max(0)))
                .sum();
            let own_peak = resident
                .zip(value("hiwater_rss"))
                .map(|(now, earlier)| now.max(earlier));
            let peak = value("maxrss")
                .filter(|&pages| pages > before)
                .or(own_peak.filter(|&pages| pages > 0));
            totals.extend(peak.map(|pages| {
                (
                    "peak_rss_bytes",
                    pages * crate::record::procfs::page_bytes() as i64,
                )
            }));
            if let Some(wait_status) = value("exit_code") {
                log.add(
                    ts_ns,
                    &Record::Status {
                        pid,
                        wait_status: wait_status as i32,
                    },
                );
            }
        }
        if let [Some(running_ns), Some(runnable_ns), Some(runs)] = [
            "se.sum_exec_runtime",
            "sched_info.run_delay",
            "sched_info.pcount",
        ]
        .map(|name| Some(value(name)? as u64))
        {
            let times = Some(SchedTimes {
                running_ns,
                runnable_ns,
                runs,
            });
            log.add(
                ts_ns,
                &Record::Glimpse {
                    tid,
                    state: b'R',
                    times,
                },
            );
        }
        log.add(
            ts_ns,
            &Record::Totals {
                tid,
                moment,
                values: totals,
            },
        );
        let text = sched_text(log.name_of(tid).unwrap_or_default(), tid, &value);
        log.add(
            ts_ns,
            &Record::TaskSched {
                tid,
                moment,
                text: &text,
            },
        );
    }
}

/// What `/proc/PID/sched` would have said.
fn sched_text(name: &str, tid: u32, value: &dyn Fn(&str) -> Option<i64>) -> String {
    let mut text = format!("{name} ({tid}, #threads: 1)\n{:-<67}\n", "");
    let present = |names: &'static str| {
        names
            .split_whitespace()
            .filter_map(|name| Some((name, value(name)?)))
    };
    for (name, ns) in present(SCHED_TIMES).chain(present(SCHEDSTATS_TIMES)) {
        let sign = if ns < 0 { "-" } else { "" };
        let _ = writeln!(
            text,
            "{name} : {sign}{}.{:06}",
            ns.unsigned_abs() / 1_000_000,
            ns.unsigned_abs() % 1_000_000
        );
    }
    let switches =
        value("nvcsw")
            .zip(value("nivcsw"))
            .into_iter()
            .flat_map(|(voluntary, involuntary)| {
                [
                    ("nr_switches", voluntary + involuntary),
                    ("nr_voluntary_switches", voluntary),
                    ("nr_involuntary_switches", involuntary),
                ]
            });
    for (name, count) in present(SCHED_COUNTS)
        .chain(present(SCHEDSTATS_COUNTS))
        .chain(switches)
    {
        let _ = writeln!(text, "{name} : {count}");
    }
    text
}

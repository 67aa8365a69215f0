//! What holds a command back from outside: its cgroup's CPU quota, a hypervisor, and pressure on the machine.

use std::path::Path;

use tracewell::import::journal::Record;
use tracewell::model::{STOLEN_COUNTER, THROTTLED_COUNTER};
use tracewell::time::format_duration;

use super::log::Log;
use super::{now_ns, procfs};

const INTERVAL_NS: i64 = 40_000_000;
const RESOURCES: [&str; 3] = ["cpu", "io", "memory"];

/// The file that counts throttled time, its key, and the nanoseconds in its unit.
type Quota = (String, &'static str, u64);

pub struct Contention {
    quota: Option<Quota>,
    due_ns: i64,
    /// Throttled and stolen time: at the start, and as last recorded.
    first_ns: [Option<u64>; 2],
    recorded_ns: [u64; 2],
    pressure_before_ns: [Option<u64>; 3],
}

impl Contention {
    /// The command starts in the recorder's own cgroup.
    pub fn new(pid: Option<u32>) -> Self {
        let cgroups = procfs::text(&format!(
            "/proc/{}/cgroup",
            pid.map_or("self".to_owned(), |pid| pid.to_string())
        ));
        let quota = cgroups.and_then(|cgroups| cgroups.lines().find_map(quota_of));
        let first_ns = totals_ns(quota.as_ref());
        Self {
            quota,
            due_ns: 0,
            first_ns,
            recorded_ns: [0; 2],
            pressure_before_ns: RESOURCES.map(pressure_ns),
        }
    }

    pub fn poll_if_due(&mut self, log: &mut Log) {
        if now_ns() >= self.due_ns {
            self.poll(log);
        }
    }

    pub fn finish(&mut self, end_ns: i64, log: &mut Log) {
        let stalled = RESOURCES
            .into_iter()
            .zip(self.pressure_before_ns)
            .filter_map(|(resource, before_ns)| {
                Some(format!(
                    "{resource} {}",
                    format_duration(pressure_ns(resource)?.checked_sub(before_ns?)? as i64)
                ))
            });
        let stalled = stalled.collect::<Vec<_>>().join(", ");
        if !stalled.is_empty() {
            log.add(
                end_ns,
                &Record::About {
                    key: "pressure",
                    value: &format!("some task stalled for {stalled}"),
                },
            );
        }
    }

    /// Most runs suffer neither, so a track begins only when its total first grows.
    pub fn poll(&mut self, log: &mut Log) {
        self.due_ns = now_ns() + INTERVAL_NS;
        for (index, total_ns) in totals_ns(self.quota.as_ref()).into_iter().enumerate() {
            let ns = total_ns
                .zip(self.first_ns[index])
                .map_or(0, |(total_ns, first_ns)| total_ns.saturating_sub(first_ns));
            if std::mem::replace(&mut self.recorded_ns[index], ns) != ns {
                log.add_now(&Record::Withheld {
                    name: [THROTTLED_COUNTER, STOLEN_COUNTER][index],
                    ns,
                });
            }
        }
    }
}

/// The nearest cgroup, from a line of `/proc/PID/cgroup` upwards, that has a quota.
fn quota_of(line: &str) -> Option<Quota> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    let (mount, key, unit_ns) = match controllers {
        "" => ("/sys/fs/cgroup", "throttled_usec", 1000),
        _ if controllers.split(',').any(|name| name == "cpu") => {
            ("/sys/fs/cgroup/cpu", "throttled_time", 1)
        }
        _ => return None,
    };
    let mut files = Path::new(path)
        .ancestors()
        .map(|group| format!("{mount}{}/cpu.stat", group.display()));
    files
        .find(|file| value_in(file, "nr_periods").is_some_and(|periods| periods > 0))
        .map(|file| (file, key, unit_ns))
}

fn value_in(file: &str, key: &str) -> Option<u64> {
    procfs::text(file)?
        .lines()
        .find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
}

fn totals_ns(quota: Option<&Quota>) -> [Option<u64>; 2] {
    [
        quota.and_then(|(file, key, unit_ns)| Some(value_in(file, key)? * unit_ns)),
        stolen_ns(),
    ]
}

fn stolen_ns() -> Option<u64> {
    let ticks: u64 = procfs::text("/proc/stat")?
        .split_whitespace()
        .nth(8)?
        .parse()
        .ok()?;
    Some(ticks * procfs::tick_ns()?)
}

fn pressure_ns(resource: &str) -> Option<u64> {
    let text = procfs::text(&format!("/proc/pressure/{resource}"))?;
    Some(
        text.lines()
            .next()?
            .rsplit_once("total=")?
            .1
            .parse::<u64>()
            .ok()?
            * 1000,
    )
}

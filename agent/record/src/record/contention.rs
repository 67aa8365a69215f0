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
        let quota = cgroups.and_then(|cgroups| {
            cgroups
                .lines()
                .find_map(|line| quota_of(line, Path::new("/sys/fs/cgroup")))
        });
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
fn quota_of(line: &str, root: &Path) -> Option<Quota> {
    let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
    let (mount, limit_file, key, unit_ns) = match controllers {
        "" => (root.to_owned(), "cpu.max", "throttled_usec", 1000),
        _ if controllers.split(',').any(|name| name == "cpu") => {
            (root.join("cpu"), "cpu.cfs_quota_us", "throttled_time", 1)
        }
        _ => return None,
    };
    // Without a quota, the file begins with `max` or `-1`.
    let has_quota = |group: &String| {
        procfs::text(&format!("{group}/{limit_file}"))
            .is_some_and(|limit| limit.starts_with(|first: char| first.is_ascii_digit()))
    };
    let group = Path::new(path)
        .ancestors()
        .map(|group| format!("{}{}", mount.display(), group.display()))
        .find(has_quota)?;
    Some((format!("{group}/cpu.stat"), key, unit_ns))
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

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_nearest_quota_is_found_before_it_has_had_a_period() {
        let root = tempfile::tempdir().unwrap();
        for (file, content) in [
            ("outer/cpu.max", "50000 100000\n"),
            ("outer/cpu.stat", "nr_periods 0\nthrottled_usec 0\n"),
            ("outer/inner/cpu.max", "max 100000\n"),
            ("free/cpu.max", "max 100000\n"),
            ("free/cpu.stat", "nr_periods 7\nthrottled_usec 0\n"),
            ("cpu/old/cpu.cfs_quota_us", "20000\n"),
            ("cpu/old/inner/cpu.cfs_quota_us", "-1\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let found = |line| quota_of(line, root.path()).map(|quota| quota.0);
        let file = |name| Some(root.path().join(name).display().to_string());

        assert_eq!(found("0::/outer/inner"), file("outer/cpu.stat"));
        assert_eq!(found("4:cpu,cpuacct:/old/inner"), file("cpu/old/cpu.stat"));
        assert_eq!(found("0::/free"), None);
    }
}

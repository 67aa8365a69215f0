//! Facts about the machine that is being recorded.

use std::os::unix::fs::MetadataExt;

use nix::sys::utsname::uname;
use nix::time::{ClockId, clock_getres};

use super::{nanoseconds, procfs};

pub fn online_cpus() -> Vec<u32> {
    let list = procfs::text("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let cpus: Vec<u32> = list.trim().split(',').filter_map(range).flatten().collect();
    if cpus.is_empty() {
        (0..std::thread::available_parallelism().map_or(1, |count| count.get() as u32)).collect()
    } else {
        cpus
    }
}

/// Whether the recorder is in the first pid namespace, whose inode number is fixed.
pub fn has_host_ids() -> bool {
    std::fs::metadata("/proc/self/ns/pid").map_or_else(
        |_| procfs::is_ours(),
        |namespace| namespace.ino() == 0xEFFF_FFFC,
    )
}

pub fn setting(name: &str) -> Option<i64> {
    procfs::text(&format!("/proc/sys/kernel/{name}"))?
        .trim()
        .parse()
        .ok()
}

/// `None` if the kernel was built without them.
pub fn has_schedstats() -> Option<bool> {
    setting("sched_schedstats").map(|value| value != 0)
}

/// Why the columns of waits and wakeups from `/proc/PID/sched` are empty, if they are.
pub fn schedstats_advice() -> Option<&'static str> {
    match has_schedstats() {
        Some(true) => None,
        Some(false) => Some(
            "scheduler statistics such as wait_sum are off: `sudo sysctl kernel.sched_schedstats=1` turns them on",
        ),
        None => Some(
            "this kernel lacks scheduler statistics such as wait_sum: it was built without CONFIG_SCHEDSTATS",
        ),
    }
}

pub fn release() -> String {
    uname()
        .map(|names| names.release().to_string_lossy().into_owned())
        .unwrap_or_default()
}

/// `CONFIG_HZ`: the coarse clock moves once a tick.
pub fn ticks_per_second() -> Option<i64> {
    let tick_ns = nanoseconds(clock_getres(ClockId::CLOCK_MONOTONIC_COARSE).ok()?);
    (1_000_000_000 + tick_ns / 2).checked_div(tick_ns)
}

/// A line for each CPU: its package, its core, and the CPUs that share its core and its last cache.
pub fn topology() -> String {
    let describe = |cpu: u32| {
        let read = |file: &str| {
            Some(
                procfs::text(&format!("/sys/devices/system/cpu/cpu{cpu}/{file}"))?
                    .trim()
                    .to_owned(),
            )
        };
        let last_cache = (0..5)
            .rev()
            .find_map(|index| read(&format!("cache/index{index}/shared_cpu_list")));
        let facts = [
            ("package", read("topology/physical_package_id")),
            ("core", read("topology/core_id")),
            ("siblings", read("topology/thread_siblings_list")),
            ("cache", last_cache),
        ];
        facts
            .into_iter()
            .fold(format!("cpu{cpu}"), |line, (key, value)| match value {
                Some(value) => format!("{line} {key}={value}"),
                None => line,
            })
    };
    online_cpus()
        .into_iter()
        .map(describe)
        .collect::<Vec<_>>()
        .join("\n")
}

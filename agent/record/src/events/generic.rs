//! The events that every Linux kernel numbers alike, under our names and perf's.

use super::Kind;

// The `config` of some hardware events, which is their index in `HARDWARE`.
pub const CYCLES: u64 = 0;
pub const INSTRUCTIONS: u64 = 1;
pub const CACHE_REFERENCES: u64 = 2;
pub const CACHE_MISSES: u64 = 3;
pub const BRANCHES: u64 = 4;
pub const BRANCH_MISSES: u64 = 5;
pub const STALLED_FRONTEND: u64 = 7;
pub const STALLED_BACKEND: u64 = 8;

// The `config` of some software events, which is their index in `SOFTWARE`.
pub const CPU_CLOCK: u64 = 0;
pub const TASK_CLOCK: u64 = 1;
pub const CONTEXT_SWITCHES: u64 = 3;
pub const CPU_MIGRATIONS: u64 = 4;

/// The bit that turns the `config` of a cache's accesses into that of its misses.
pub const CACHE_RESULT_MISS: u64 = 1 << 16;

/// Each table is in the order of the kernel's numbers. A row is an event's name and then its aliases.
const HARDWARE: [&[&str]; 10] = [
    &["cpu-cycles", "cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branch-instructions", "branches"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: [&[&str]; 9] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
];
const CACHES: [&[&str]; 7] = [
    &["l1d", "l1-dcache", "l1-d", "l1-data"],
    &["l1i", "l1-icache", "l1-i", "l1-instruction"],
    &["ll", "llc"],
    &["dtlb", "d-tlb", "data-tlb"],
    &["itlb", "i-tlb", "instruction-tlb"],
    &["bpu", "branch", "btb", "bpc"],
    &["node"],
];
const OPERATIONS: [&[&str]; 3] = [
    &["read", "load", "loads"],
    &["write", "store", "stores"],
    &["prefetch", "prefetches"],
];
/// perf leaves the result out when it means accesses: `LLC-loads`.
const RESULTS: [&[&str]; 2] = [
    &["-accesses", "", "-access", "-refs"],
    &["-misses", "-miss"],
];

pub(super) struct Generic {
    pub kind: Kind,
    pub config: u64,
    /// Its names in lower case. The first is the one that `agent list` shows.
    pub names: Vec<String>,
}

pub(super) fn all() -> Vec<Generic> {
    let mut events = Vec::new();
    for (kind, table) in [
        (Kind::Hardware, HARDWARE.as_slice()),
        (Kind::Software, SOFTWARE.as_slice()),
    ] {
        for (config, names) in (0..).zip(table) {
            events.push(Generic {
                kind,
                config,
                names: names.iter().map(|&name| name.to_owned()).collect(),
            });
        }
    }
    for (cache, caches) in (0..).zip(CACHES) {
        for (operation, operations) in (0..).zip(OPERATIONS) {
            for (result, results) in (0..).zip(RESULTS) {
                let stems = caches
                    .iter()
                    .flat_map(|c| operations.iter().map(move |o| format!("{c}-{o}")));
                let names = stems
                    .flat_map(|stem| results.iter().map(move |r| format!("{stem}{r}")))
                    .collect();
                events.push(Generic {
                    kind: Kind::Cache,
                    config: cache | operation << 8 | result << 16,
                    names,
                });
            }
        }
    }
    events
}

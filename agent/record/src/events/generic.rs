//! The events that every Linux kernel numbers alike, under our names and perf's.

use super::Kind;

/// Each in the order of its `config`, with its aliases after it.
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
    /// In lower case; the first is the one that we list.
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

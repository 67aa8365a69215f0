//! Tables that a source gives ready-made, such as the summary of `strace -c`. An importer stores one under its name, and
//! an analysis shows it.

use crate::table::Unit;

/// The name of a table of counts that a source gives in place of the calls, or beside them.
pub const SYSCALL_SUMMARY: &str = "system call summary";

pub const MAP_TABLE: &str = "maps";
/// A row has a value, or the three numbers of `stats()`, or a bucket's count and bounds.
pub const MAP_COLUMNS: [(&str, Unit); 8] = [
    ("map", Unit::Text),
    ("key", Unit::Text),
    ("value", Unit::Number),
    ("count", Unit::Count),
    ("average", Unit::Number),
    ("total", Unit::Number),
    ("from", Unit::Number),
    ("below", Unit::Number),
];

pub const CPU_TABLE: &str = "schedstat cpus";
pub const DOMAIN_TABLE: &str = "schedstat domains";
pub const WAKER_TABLE: &str = "wakers";
pub const MIGRATION_TABLE: &str = "migrations";

pub const WAKER_COLUMNS: [(&str, Unit); 5] = [
    ("waker", Unit::Text),
    ("waker_tid", Unit::Id),
    ("name", Unit::Text),
    ("tid", Unit::Id),
    ("wakeups", Unit::Count),
];
pub const MIGRATION_COLUMNS: [(&str, Unit); 6] = [
    ("name", Unit::Text),
    ("tid", Unit::Id),
    ("from_cpu", Unit::Id),
    ("to_cpu", Unit::Id),
    ("on_wakeup", Unit::Text),
    ("migrations", Unit::Count),
];

/// Writes CPUs that are in order as `0-3,8`.
pub fn cpu_list(cpus: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect(),
    };
    cpus.chunk_by(|left, right| left + 1 == *right)
        .map(range)
        .collect::<Vec<_>>()
        .join(",")
}

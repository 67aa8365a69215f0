//! `/proc/schedstat`, versions 15 to 17: counts for each CPU and each of its scheduling domains.

use std::collections::BTreeMap;

use crate::build::Builder;
use crate::model::given::{CPU_TABLE, DOMAIN_TABLE, cpu_list};
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Table, Unit};
use crate::{Position, WarningKind, cells};

// The names of the counts, in the order in which the kernel prints them. `-` stands for a count
// that the kernel no longer keeps.
const CPU_FIELDS: &str =
    "yields - schedule_calls to_idle wakeups local_wakeups run_ns wait_ns time_slices";
const BALANCE_FIELDS: &str =
    "count balanced failed imbalance gained hot_gained no_busier_queue no_busier_group";
const SPLIT_IMBALANCE: &str = "imbalance_load imbalance_util imbalance_task imbalance_misfit";
const LAST_DOMAIN_FIELDS: &str = "active_count active_failed active_pushed - - - - - - remote_wakeups affine_moves passive_moves";

/// The counts to subtract when there is only one snapshot.
const SINCE_BOOT: Option<&[u64]> = Some(&[]);

#[derive(Default)]
struct Domain {
    name: Option<String>,
    cpus: Vec<u32>,
    counts: Vec<u64>,
}

struct Cpu {
    counts: Vec<u64>,
    /// By level.
    domains: BTreeMap<u32, Domain>,
}

#[derive(Default)]
struct Snapshot {
    version: u64,
    jiffies: u64,
    cpus: BTreeMap<u32, Cpu>,
}

/// Snapshots of `/proc/schedstat`. Only the earliest and the latest are used.
#[derive(Default)]
pub(crate) struct Schedstat {
    snapshots: Vec<Snapshot>,
    last_cpu: Option<u32>,
    /// For versions whose lines do not name their domains.
    pub(super) domain_names: BTreeMap<u32, String>,
}

pub(super) fn begins(mut lines: impl Iterator<Item = impl AsRef<str>>) -> bool {
    ["version ", "timestamp "].iter().all(|word| {
        lines
            .next()
            .is_some_and(|line| line.as_ref().starts_with(word))
    })
}

/// The names of the counts on a `domain` line, which depend on the version.
fn domain_fields(version: u64) -> Option<Vec<String>> {
    let (kinds, imbalance) = match version {
        15 => (["idle", "busy", "newly_idle"], "imbalance"),
        16 => (["busy", "idle", "newly_idle"], "imbalance"),
        17 => (["busy", "idle", "newly_idle"], SPLIT_IMBALANCE),
        _ => return None,
    };
    let balance = BALANCE_FIELDS.replace("imbalance", imbalance);
    let of_kinds = kinds.iter().flat_map(|kind| {
        balance
            .split(' ')
            .map(move |field| format!("{kind}_{field}"))
    });
    Some(
        of_kinds
            .chain(LAST_DOMAIN_FIELDS.split(' ').map(str::to_owned))
            .collect(),
    )
}

/// The CPUs in a mask such as `00000001,0000000f`, whose last word holds CPUs 0 to 31.
fn cpus_in(mask: &str) -> Option<Vec<u32>> {
    let mut cpus = Vec::new();
    for (word, first) in mask.rsplit(',').zip((0..1 << 16).step_by(32)) {
        let bits = u32::from_str_radix(word, 16).ok()?;
        cpus.extend(
            (0..32)
                .filter(|bit| bits >> bit & 1 == 1)
                .map(|bit| first + bit),
        );
    }
    Some(cpus)
}

impl Schedstat {
    pub fn add(&mut self, text: &str) {
        for line in text.lines() {
            _ = self.read(line);
        }
    }

    /// `None` for a line that is not whole, or not of this format.
    pub(super) fn read(&mut self, line: &str) -> Option<()> {
        let mut words = line.split_ascii_whitespace();
        let Some(first) = words.next() else {
            return Some(());
        };
        if first == "version" {
            self.snapshots.push(Snapshot {
                version: words.next()?.parse().ok()?,
                ..Snapshot::default()
            });
            return Some(());
        }
        let snapshot = self.snapshots.last_mut()?;
        let numbers = |words: std::str::SplitAsciiWhitespace<'_>, wanted: usize| {
            words
                .map(|word| word.parse().ok())
                .collect::<Option<Vec<u64>>>()
                .filter(|all| all.len() >= wanted)
        };
        if let Some(cpu) = first.strip_prefix("cpu") {
            self.last_cpu = None;
            let cpu = cpu.parse().ok()?;
            let counts = numbers(words, CPU_FIELDS.split(' ').count())?;
            snapshot.cpus.insert(
                cpu,
                Cpu {
                    counts,
                    domains: BTreeMap::new(),
                },
            );
            self.last_cpu = Some(cpu);
        } else if let Some(level) = first.strip_prefix("domain") {
            let Some(fields) = domain_fields(snapshot.version) else {
                return Some(());
            };
            let name = if snapshot.version >= 17 {
                words.next().map(str::to_owned)
            } else {
                None
            };
            let domain = Domain {
                name,
                cpus: cpus_in(words.next()?)?,
                counts: numbers(words, fields.len())?,
            };
            let cpu = snapshot.cpus.get_mut(&self.last_cpu?)?;
            cpu.domains.insert(level.parse().ok()?, domain);
        } else if first == "timestamp" {
            snapshot.jiffies = words.next()?.parse().ok()?;
        } else {
            return None;
        }
        Some(())
    }

    /// Reports the change between the snapshots, or the totals if there is only one. If the source
    /// has the fact `hz`, the jiffies between them are also given as a time.
    pub fn report(mut self, trace: &mut Builder) {
        self.snapshots.order_by_key(|snapshot| snapshot.jiffies);
        let Some((after, earlier)) = self.snapshots.split_last() else {
            return;
        };
        let before = earlier.first();
        if before.is_some_and(|before| before.version != after.version) {
            trace.warn(
                WarningKind::Damaged,
                Position::Whole,
                "the snapshots of schedstat are of different kernels, and are left out",
            );
            return;
        }
        let jiffies = before.map(|before| after.jiffies - before.jiffies);
        let hz = trace.source().fact("hz").and_then(|hz| hz.parse().ok());
        let elapsed_ns =
            jiffies.and_then(|jiffies| jiffies.checked_mul(1_000_000_000)?.checked_div(hz?));
        let cpu_fields: Vec<String> = CPU_FIELDS.split(' ').map(str::to_owned).collect();
        let domain_fields = domain_fields(after.version).unwrap_or_else(|| {
            let message = format!(
                "schedstat version {} is not 15, 16 or 17, so its domains are left out",
                after.version
            );
            trace.warn(WarningKind::Unsupported, Position::Whole, &message);
            Vec::new()
        });
        let mut cpus = table(&[], &cpu_fields);
        let mut domains = table(
            &[("domain", Unit::Text), ("cpus", Unit::Text)],
            &domain_fields,
        );
        let elapsed = cells![jiffies, elapsed_ns];
        for (&cpu, now) in &after.cpus {
            let then = before.and_then(|before| before.cpus.get(&cpu));
            let start = match before {
                Some(_) => then.map(|then| &then.counts[..]),
                None => SINCE_BOOT,
            };
            let counts = changes(&cpu_fields, &now.counts, start);
            cpus.push([cells![cpu], counts, elapsed.clone()].concat());

            for (level, domain) in &now.domains {
                // The kernel rebuilds its domains when CPUs come and go, and their counts start
                // again.
                let same_domain = then
                    .and_then(|then| then.domains.get(level))
                    .filter(|earlier| earlier.cpus == domain.cpus);
                let start = match before {
                    Some(_) => same_domain.map(|earlier| &earlier.counts[..]),
                    None => SINCE_BOOT,
                };
                let name = match domain.name.as_ref().or(self.domain_names.get(level)) {
                    Some(name) => name.clone(),
                    None => format!("domain{level}"),
                };
                let keys = cells![cpu, name, cpu_list(&domain.cpus)];
                let counts = changes(&domain_fields, &domain.counts, start);
                domains.push([keys, counts, elapsed.clone()].concat());
            }
        }
        if before.is_none() {
            for table in [&mut cpus, &mut domains] {
                table.notes.push(
                    "There is one snapshot of schedstat, so its counts are since boot.".to_owned(),
                );
            }
        }
        trace.count_events(self.snapshots.len() as u64);
        trace.table(CPU_TABLE, cpus);
        if !domains.rows.is_empty() {
            trace.table(DOMAIN_TABLE, domains);
        }
    }
}

fn table(keys: &[(&str, Unit)], fields: &[String]) -> Table {
    let mut table = Table::new(&[&[("cpu", Unit::Id)], keys].concat());
    let names = fields
        .iter()
        .map(String::as_str)
        .filter(|&name| name != "-")
        .chain(["jiffies", "elapsed_ns"]);
    let unit = |name: &str| {
        if name.ends_with("_ns") {
            Unit::Duration
        } else {
            Unit::Count
        }
    };
    table
        .columns
        .extend(names.map(|name| Column::new(name, unit(name))));
    table
}

/// How much each count grew. `before` is `None` for a CPU or a domain that appeared between the
/// snapshots, whose changes are unknown.
fn changes(fields: &[String], after: &[u64], before: Option<&[u64]>) -> Vec<Cell> {
    let change = |(index, field): (usize, &String)| {
        let before = before?.get(index).copied().unwrap_or(0);
        let after = *after.get(index)?;
        // The kernel keeps times in 64 bits, and other counts in 32.
        let can_wrap = !field.ends_with("_ns") && before <= u32::MAX.into();
        after
            .checked_sub(before)
            .or_else(|| can_wrap.then(|| after + (1 << 32) - before))
    };
    fields
        .iter()
        .enumerate()
        .filter(|(_, field)| *field != "-")
        .map(|field| change(field).into())
        .collect()
}

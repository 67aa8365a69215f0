//! The maps that bpftrace prints, apart from stacks: values, `stats()` and histograms.

use std::collections::{BTreeMap, BTreeSet};

use super::statistics::{Statistics, label_of};
use crate::build::Builder;
use crate::cells;
use crate::model::given::{MAP_COLUMNS, MAP_TABLE};
use crate::model::given::{MIGRATION_COLUMNS, MIGRATION_TABLE, WAKER_COLUMNS, WAKER_TABLE};
use crate::table::{Cell, Table};

#[derive(Default)]
pub(crate) struct Maps {
    entries: Vec<Entry>,
    /// The map and key of the histogram whose buckets follow.
    histogram: Option<(String, String)>,
}

struct Entry {
    map: String,
    key: String,
    value: Value,
}

impl Entry {
    /// Whether the map is `@comm`, or is named after one of the scheduler's statistics.
    fn is_schedulers(&self) -> bool {
        self.map == "comm" || label_of(&self.map).is_some()
    }

    /// The key and the value as numbers, if this could be a statistic or the name of a thread.
    fn by_id(&self) -> Option<(i64, Option<i64>)> {
        let Value::Plain(text) = &self.value else {
            return None;
        };
        let id = self.key.parse().ok()?;
        if self.map == "comm" {
            return Some((id, text.parse().ok()));
        }
        Some((id, Some(parse_integer(text)?)))
    }
}

enum Value {
    Plain(String),
    Stats {
        count: i64,
        average: i64,
        total: i64,
    },
    Bucket {
        from: Option<i64>,
        below: Option<i64>,
        count: i64,
    },
}

/// Splits `@map[key]: value` or `@map: value` into its three parts. Both the key and the value may
/// hold `]:`. If the text before the first one is a number, that is the key. Otherwise the key
/// reaches to the last one.
pub(crate) fn entry(line: &str) -> Option<(&str, &str, &str)> {
    let rest = line.strip_prefix('@')?;
    let (map, rest) =
        rest.split_at(rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?);
    let (key, value) = match rest.strip_prefix('[') {
        Some(keyed) => {
            let by_id = keyed
                .split_once("]:")
                .filter(|(key, _)| key.parse::<i64>().is_ok());
            by_id.or_else(|| keyed.rsplit_once("]:"))?
        }
        None => ("", rest.strip_prefix(':')?),
    };
    Some((map, key, value.strip_prefix(' ').unwrap_or(value)))
}

/// Reads a line of a histogram, such as `[2K, 4K)   7 |@@ |`. The range may also be `[0]`, `(...,
/// 0)` or `[8, ...)`.
fn bucket(line: &str) -> Option<Value> {
    let (range, count) = line
        .strip_prefix(['[', '('])?
        .split_once('|')?
        .0
        .split_once([']', ')'])?;
    let (from, below) = match range.split_once(", ") {
        Some((from, below)) => (bound(from), bound(below)),
        None => (bound(range), bound(range)?.checked_add(1)),
    };
    Some(Value::Bucket {
        from,
        below,
        count: count.trim().parse().ok()?,
    })
}

/// Reads a number such as `4K`. Each of the suffixes K, M, G, T, P and E is 1024 times the one
/// before.
fn bound(text: &str) -> Option<i64> {
    for (power, suffix) in (1..).zip("KMGTPE".chars()) {
        if let Some(number) = text.strip_suffix(suffix) {
            return number.parse::<i64>().ok()?.checked_mul(1024i64.pow(power));
        }
    }
    text.parse().ok()
}

/// Reads `count 96, average 223, total 21455`, or
/// `{ .count = 96, .average = 223, .total = 21455 }`.
fn stats(value: &str) -> Option<Value> {
    let mut words = value
        .split([' ', ',', '{', '}', '.', '='])
        .filter(|word| !word.is_empty());
    let mut after = |name| {
        if words.next()? != name {
            return None;
        }
        words.next()?.parse().ok()
    };
    Some(Value::Stats {
        count: after("count")?,
        average: after("average")?,
        total: after("total")?,
    })
}

impl Maps {
    /// False for a line that belongs to no map.
    pub fn read(&mut self, line: &str) -> bool {
        if let Some((map, key, text)) = entry(line) {
            let map = map.to_owned();
            let key = key.to_owned();
            if text.trim().is_empty() && map != "comm" {
                self.histogram = Some((map, key));
            } else {
                let value = stats(text).unwrap_or_else(|| Value::Plain(text.to_owned()));
                self.histogram = None;
                self.entries.push(Entry { map, key, value });
            }
            return true;
        }
        if let Some((map, key)) = &self.histogram
            && let Some(value) = bucket(line)
        {
            self.entries.push(Entry {
                map: map.clone(),
                key: key.clone(),
                value,
            });
            return true;
        }
        // bpftrace starts by printing `Attaching 3 probes...`.
        line.trim().is_empty() || line.starts_with("Attach")
    }

    /// Takes out the maps that are keyed by thread: the scheduler's, and any whose keys `@comm`
    /// names.
    pub(super) fn take_threads(&mut self) -> BTreeMap<i64, Statistics> {
        let mut tids = BTreeSet::new();
        for entry in &self.entries {
            if entry.is_schedulers()
                && let Some((tid, _)) = entry.by_id()
            {
                tids.insert(tid);
            }
        }
        // Any other map is by thread only if every one of its keys is such a thread.
        let mut other_maps = BTreeSet::new();
        for entry in &self.entries {
            let is_of_thread = entry.by_id().is_some_and(|(id, _)| tids.contains(&id));
            if !is_of_thread && !entry.is_schedulers() {
                other_maps.insert(entry.map.clone());
            }
        }

        let mut threads = BTreeMap::<i64, Statistics>::new();
        self.entries.retain(|entry| {
            if other_maps.contains(&entry.map) {
                return true;
            }
            let Some((tid, value)) = entry.by_id() else {
                return true;
            };
            let thread = threads.entry(tid).or_default();
            match (&entry.value, value) {
                (Value::Plain(name), _) if entry.map == "comm" => thread.name = Some(name.clone()),
                (_, Some(value)) => thread.set(&entry.map, value),
                (_, None) => {}
            }
            false
        });
        threads
    }

    pub fn report(mut self, trace: &mut Builder) {
        for (tid, thread) in self.take_threads() {
            super::report_thread(tid, None, Some(thread), trace);
        }
        trace.count_events(self.entries.len() as u64);
        let mut rest = Table::new(&MAP_COLUMNS);
        let mut wakers = Table::new(&WAKER_COLUMNS);
        let mut migrations = Table::new(&MIGRATION_COLUMNS);
        let mut names = BTreeMap::new();
        // bpftrace prints its maps in the order of their names. Going backwards reads
        // `@waking_graph`, which names threads, before `@migrations`, which needs those names.
        for Entry { map, key, value } in self.entries.into_iter().rev() {
            let count = if let Value::Plain(text) = &value {
                parse_integer(text)
            } else {
                None
            };
            if map == "waking_graph"
                && let Some([waker, waker_tid, wakee, tid]) = waking(&key)
            {
                let [waker_tid, tid] = [waker_tid, tid].map(parse_integer);
                names.insert(tid, wakee.to_owned());
                wakers.push(cells![waker, waker_tid, wakee, tid, count]);
            } else if map == "migrations"
                && let Some([tid, from, to, is_waking]) = numbers(&key)
            {
                let known = trace
                    .find_task(tid)
                    .and_then(|task| trace.task_mut(task).name.clone());
                let name = known.or_else(|| names.get(&Some(tid)).cloned());
                migrations.push(cells![name, tid, from, to, is_waking != 0, count]);
            } else {
                let mut cells = cells![map, Some(key).filter(|key| !key.is_empty())];
                cells.extend(match value {
                    Value::Plain(text) => vec![count.map_or(Cell::Text(text), Cell::Int)],
                    Value::Stats {
                        count,
                        average,
                        total,
                    } => {
                        cells![Cell::Empty, count, average, total]
                    }
                    Value::Bucket { from, below, count } => {
                        cells![Cell::Empty, count, Cell::Empty, Cell::Empty, from, below]
                    }
                });
                cells.resize(MAP_COLUMNS.len(), Cell::Empty);
                rest.push(cells);
            }
        }
        rest.rows.reverse();
        for (name, table) in [
            (MAP_TABLE, rest),
            (WAKER_TABLE, wakers),
            (MIGRATION_TABLE, migrations),
        ] {
            if !table.rows.is_empty() {
                trace.table(name, table);
            }
        }
    }
}

/// bpftrace prints an unsigned field that has gone below 0, such as a `vruntime`, as a huge number.
fn parse_integer(text: &str) -> Option<i64> {
    let text = text.trim();
    text.parse()
        .ok()
        .or_else(|| Some(text.parse::<u64>().ok()? as i64))
}

fn numbers(key: &str) -> Option<[i64; 4]> {
    key.split(',')
        .map(parse_integer)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

/// Splits a key of `@waking_graph`, `waker, tid, wakee, tid`, where a name may hold a comma.
fn waking(key: &str) -> Option<[&str; 4]> {
    let (rest, tid) = key.rsplit_once(", ")?;
    rest.match_indices(", ").find_map(|(at, _)| {
        let (waker_tid, wakee) = rest[at + 2..].split_once(", ")?;
        parse_integer(waker_tid).map(|_| [&rest[..at], waker_tid, wakee, tid])
    })
}

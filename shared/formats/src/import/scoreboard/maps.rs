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

enum Value {
    Plain(String),
    /// Count, average and total.
    Stats([i64; 3]),
    Bucket {
        from: Option<i64>,
        below: Option<i64>,
        count: i64,
    },
}

/// `@map[key]: value` or `@map: value`. Both the key and the value may hold `]: `; a key of digits cannot.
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

/// `[2K, 4K)   7 |@@ |`, `[0]`, `(..., 0)` or `[8, ...)`.
fn bucket(line: &str) -> Option<Value> {
    let bound = |text: &str| {
        let power = text
            .chars()
            .last()
            .and_then(|suffix| "KMGTPE".find(suffix))
            .map_or(0, |index| index as u32 + 1);
        text[..text.len() - power.min(1) as usize]
            .parse::<i64>()
            .ok()?
            .checked_mul(1024i64.pow(power))
    };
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

/// `count 96, average 223, total 21455`, or `{ .count = 96, .average = 223, .total = 21455 }`.
fn stats(value: &str) -> Option<Value> {
    let mut words = value
        .split([' ', ',', '{', '}', '.', '='])
        .filter(|word| !word.is_empty());
    let mut after = |name| {
        words
            .next()
            .filter(|&word| word == name)
            .and_then(|_| words.next()?.parse().ok())
    };
    Some(Value::Stats([
        after("count")?,
        after("average")?,
        after("total")?,
    ]))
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
        let found = self
            .histogram
            .clone()
            .zip(bucket(line))
            .map(|((map, key), value)| Entry { map, key, value });
        let is_known = found.is_some() || line.trim().is_empty() || line.starts_with("Attach");
        self.entries.extend(found);
        is_known
    }

    /// Takes out the maps that are keyed by thread: the scheduler's, and any whose keys `@comm` names.
    pub(super) fn take_threads(&mut self) -> BTreeMap<i64, Statistics> {
        let by_id = |entry: &Entry| match &entry.value {
            Value::Plain(text) if entry.map == "comm" => {
                Some((entry.key.parse::<i64>().ok()?, text.parse().ok()))
            }
            Value::Plain(text) => Some((entry.key.parse().ok()?, Some(parse_integer(text)?))),
            _ => None,
        };
        let is_theirs = |entry: &&Entry| entry.map == "comm" || label_of(&entry.map).is_some();
        let tids: BTreeSet<i64> = self
            .entries
            .iter()
            .filter(is_theirs)
            .filter_map(by_id)
            .map(|(tid, _)| tid)
            .collect();
        let strangers = self
            .entries
            .iter()
            .filter(|entry| by_id(entry).is_none_or(|(id, _)| !tids.contains(&id)));
        let others: BTreeSet<String> = strangers
            .filter(|entry| !is_theirs(entry))
            .map(|entry| entry.map.clone())
            .collect();
        let mut threads = BTreeMap::<i64, Statistics>::new();
        self.entries.retain(|entry| {
            let Some((tid, value)) = by_id(entry).filter(|_| !others.contains(&entry.map)) else {
                return true;
            };
            let thread = threads.entry(tid).or_default();
            match &entry.value {
                Value::Plain(name) if entry.map == "comm" => thread.name = Some(name.clone()),
                _ => _ = value.inspect(|&value| thread.set(&entry.map, value)),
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
        let [mut rest, mut wakers, mut migrations] =
            [&MAP_COLUMNS[..], &WAKER_COLUMNS, &MIGRATION_COLUMNS].map(Table::new);
        let mut names = BTreeMap::new();
        for Entry { map, key, value } in self.entries.into_iter().rev() {
            let count = if let Value::Plain(text) = &value {
                parse_integer(text)
            } else {
                None
            };
            if let Some([waker, waker_tid, wakee, tid]) =
                waking(&key).filter(|_| map == "waking_graph")
            {
                let [waker_tid, tid] = [waker_tid, tid].map(parse_integer);
                names.insert(tid, wakee.to_owned());
                wakers.push(cells![waker, waker_tid, wakee, tid, count]);
            } else if let Some([tid, from, to, is_waking]) =
                numbers(&key).filter(|_| map == "migrations")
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
                    Value::Stats([count, average, total]) => {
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

/// `waker, tid, wakee, tid`, where a name may hold a comma.
fn waking(key: &str) -> Option<[&str; 4]> {
    let (rest, tid) = key.rsplit_once(", ")?;
    rest.match_indices(", ").find_map(|(at, _)| {
        let (waker_tid, wakee) = rest[at + 2..].split_once(", ")?;
        parse_integer(waker_tid).map(|_| [&rest[..at], waker_tid, wakee, tid])
    })
}

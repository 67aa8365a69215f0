//! The time from one event to another.

mod keys;

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::keys::{Key, Side};
use super::{Analysis, Query, Setting, SettingKind};
use crate::event::{self, Event, Kind, NamePattern};
use crate::model::TrackKind;
use crate::sorting::Sorting;
use crate::table::{Table, Unit};
use crate::time::Span;
use crate::{Error, Result, cells};

const NEEDS_EVENTS: &str =
    "name the two events with --start and --stop, and what ties them together with --key";

pub const ANALYSIS: Analysis = Analysis {
    name: "latency",
    title: "Latency",
    about: "The time from one event to another",
    options: &[
        Setting {
            name: "start",
            help: "The event that starts the clock; * is any text [default: FutureSDR's tx]",
            kind: SettingKind::Text {
                placeholder: "EVENT",
            },
        },
        Setting {
            name: "stop",
            help: "The event that stops it [default: FutureSDR's rx]",
            kind: SettingKind::Text {
                placeholder: "EVENT",
            },
        },
        Setting {
            name: "key",
            help: "Fields that are equal in both, with commas between them; A=B joins the start's A with the stop's B",
            kind: SettingKind::List {
                placeholder: "FIELD",
            },
        },
        Setting {
            name: "rank",
            help: "A key whose values differ at the two ends: the k-th smallest at one goes with the k-th at the other",
            kind: SettingKind::List {
                placeholder: "FIELD",
            },
        },
        Setting {
            name: "repeats",
            help: "When a key starts again before it stops: keep only the latest start, or pair as a queue or a stack",
            kind: SettingKind::Choice(&["latest", "queue", "stack"]),
        },
        Setting {
            name: "pairs",
            help: "One row for each pair",
            kind: SettingKind::Switch,
        },
    ],
    applies: |catalog| catalog.span.is_some() && catalog.has(TrackKind::Instants),
    answer: |query| Box::pin(answer(query)),
};

async fn answer(query: Query) -> Result<Table> {
    let mut latency = Latency::new(&query.settings)?;
    let catalog = query.catalog();
    let tids: Option<rustc_hash::FxHashSet<_>> = query.tasks.as_ref().map(|tasks| {
        tasks
            .iter()
            .filter_map(|&task| catalog.task(task)?.tid)
            .collect()
    });
    while latency.next_pass()? {
        let mut events = event::from_tracks(query.trace.clone())?;
        while let Some(event) = events.next_event()? {
            let is_selected = tids
                .as_ref()
                .is_none_or(|tids| event.tid.is_some_and(|tid| tids.contains(&tid)));
            if is_selected && event.ts_ns.is_none_or(|ts_ns| query.span.contains(ts_ns)) {
                latency.add(&event);
            }
            query.pause(1).await;
        }
    }
    match latency.finish() {
        // The viewer's tab opens before anything has been typed into it.
        Err(Error::Usage(hint)) => Err(Error::Unanswerable(hint)),
        table => table,
    }
}

#[derive(Clone, Copy)]
struct Point {
    ts_ns: i64,
    tid: Option<i64>,
    cpu: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Repeats {
    Latest,
    Queue,
    Stack,
}

/// Pairs the events of any stream. Give it all of them for as long as [`next_pass`](Self::next_pass) says so.
pub struct Latency {
    names: [String; 2],
    patterns: [NamePattern; 2],
    is_default: bool,
    keys: Vec<Key>,
    repeats: Repeats,
    /// `None` before the first pass. A survey only learns the values of the keys that go by rank.
    is_surveying: Option<bool>,
    key_text: String,
    open: FxHashMap<Rc<str>, VecDeque<Point>>,
    latencies_ns: Vec<i64>,
    slowest: Option<Span>,
    pairs: Option<Vec<(Rc<str>, Point, Point)>>,
    /// Starts and stops.
    seen: [u64; 2],
    replaced: u64,
    untimed: u64,
}

impl Latency {
    /// Takes the names and values of the `latency` analysis's settings.
    pub fn new(settings: &[(String, String)]) -> Result<Self> {
        let values = |name| {
            settings
                .iter()
                .filter(move |(known, value)| known == name && !value.is_empty())
                .map(|(_, value)| value.as_str())
        };
        let list = |name| {
            values(name)
                .flat_map(|value| value.split(','))
                .map(str::trim)
                .collect::<Vec<_>>()
        };
        let (names, is_default) = match (values("start").next_back(), values("stop").next_back()) {
            (Some(start), Some(stop)) => ([start, stop], false),
            (None, None) => (["tx", "rx"], true),
            _ => return Err(Error::Usage(NEEDS_EVENTS.to_owned())),
        };
        let is_futuresdr = names.map(|name| name.rsplit(':').next()) == [Some("tx"), Some("rx")];
        let fields = Some(list("key"))
            .filter(|keys| !(is_default && keys.is_empty()))
            .unwrap_or(vec!["block", "samples"]);
        let ranked = list("rank");
        let plain = fields.into_iter().filter(|field| !ranked.contains(field));
        let keys = ranked
            .iter()
            .map(|field| Key::ranked(field, true))
            .chain(plain.map(|field| match field {
                "block" if is_futuresdr => Key::ranked(field, false),
                _ => Key::plain(field),
            }));
        Ok(Self {
            names: names.map(str::to_owned),
            patterns: names.map(NamePattern::from),
            is_default,
            keys: keys.collect(),
            repeats: match values("repeats").next_back() {
                Some("queue") => Repeats::Queue,
                Some("stack") => Repeats::Stack,
                _ => Repeats::Latest,
            },
            is_surveying: None,
            key_text: String::new(),
            open: FxHashMap::default(),
            latencies_ns: Vec::new(),
            slowest: None,
            pairs: settings
                .iter()
                .any(|(name, _)| name == "pairs")
                .then(Vec::new),
            seen: [0; 2],
            replaced: 0,
            untimed: 0,
        })
    }

    pub fn next_pass(&mut self) -> Result<bool> {
        self.is_surveying = match self.is_surveying {
            None => Some(self.keys.iter().any(Key::is_ranked)),
            Some(true) => self
                .keys
                .iter_mut()
                .try_for_each(Key::end_survey)
                .map(|()| Some(false))?,
            Some(false) => return Ok(false),
        };
        Ok(true)
    }

    pub fn add(&mut self, event: &Event) {
        // An event that is both stops one pair and starts the next, which measures a period.
        for side in [Side::Stop, Side::Start] {
            if event.kind == Kind::Event && self.patterns[side as usize].matches(event.name) {
                self.add_side(side, event);
            }
        }
    }

    fn add_side(&mut self, side: Side, event: &Event) -> Option<()> {
        if self.is_surveying == Some(true) {
            for key in self.keys.iter_mut() {
                key.survey(side, event);
            }
            return None;
        }
        self.seen[side as usize] += 1;
        self.untimed += u64::from(event.ts_ns.is_none());
        let point = Point {
            ts_ns: event.ts_ns?,
            tid: event.tid,
            cpu: event.cpu,
        };
        self.key_text.clear();
        self.keys
            .iter_mut()
            .try_for_each(|key| key.write(side, event, &mut self.key_text))?;
        if side == Side::Start {
            let starts = self.open.entry(self.key_text.as_str().into()).or_default();
            if self.repeats == Repeats::Latest && starts.pop_back().is_some() {
                self.replaced += 1;
            }
            starts.push_back(point);
            return Some(());
        }
        let (key, mut starts) = self.open.remove_entry(self.key_text.as_str())?;
        let start = if self.repeats == Repeats::Queue {
            starts.pop_front()
        } else {
            starts.pop_back()
        }?;
        let span = Span::new(start.ts_ns, point.ts_ns);
        self.latencies_ns.push(span.duration_ns());
        self.slowest = self
            .slowest
            .filter(|slowest| slowest.duration_ns() >= span.duration_ns())
            .or(Some(span));
        if let Some(pairs) = &mut self.pairs {
            pairs.push((key.clone(), start, point));
        }
        if !starts.is_empty() {
            self.open.insert(key, starts);
        }
        Some(())
    }

    pub fn finish(mut self) -> Result<Table> {
        if self.is_default && self.seen == [0; 2] {
            return Err(Error::Usage(NEEDS_EVENTS.to_owned()));
        }
        if self.untimed > 0 && self.latencies_ns.is_empty() {
            return Err(Error::Unanswerable(
                "these events have no times, so they have no latency".to_owned(),
            ));
        }
        let name = self.names.join(" → ");
        let mut table = self
            .pairs_table(&name)
            .unwrap_or_else(|| self.summary(&name));
        for (pattern, _) in self
            .names
            .iter()
            .zip(self.seen)
            .filter(|&(_, seen)| seen == 0)
        {
            table.notes.push(format!(
                "no event is named {pattern:?}; `agent events` lists them"
            ));
        }
        table.notes.extend(self.keys.iter().flat_map(Key::notes));
        if self.replaced > 0 {
            table.notes.push(format!(
                "{} starts were followed by another with the same key, and count as unmatched; if several can be \
                 under way at once, add a --key, or use --repeats queue or --repeats stack",
                self.replaced
            ));
        }
        Ok(table)
    }

    fn summary(&mut self, name: &str) -> Table {
        let mut columns = vec![
            ("name", Unit::Text),
            ("count", Unit::Count),
            ("unmatched", Unit::Count),
        ];
        let times = [
            "total_ns", "min_ns", "p50_ns", "p95_ns", "p99_ns", "max_ns", "mean_ns", "p5_ns",
        ];
        columns.extend(times.map(|column| (column, Unit::Duration)));
        let details = ["p5_ns", "unmatched_starts", "unmatched_stops"];
        columns.extend(details[1..].iter().map(|&column| (column, Unit::Count)));
        let mut table = Table::new(&columns).with_details(&details);

        self.latencies_ns.sort_unstable();
        let sorted = &self.latencies_ns;
        let count = self.latencies_ns.len() as u64;
        let [min, p5, p50, p95, p99, max] = [0, 5, 50, 95, 99, 100].map(|percent| {
            sorted
                .get((count * percent).div_ceil(100).max(1) as usize - 1)
                .copied()
        });
        let total = sorted.iter().copied().reduce(i64::saturating_add);
        let mean = total.map(|total| total / count as i64);
        let [starts, stops] = self.seen.map(|seen| seen - count);
        table
            .push(cells![
                name,
                count,
                starts + stops,
                total,
                min,
                p50,
                p95,
                p99,
                max,
                mean,
                p5,
                starts,
                stops
            ])
            .span = self.slowest;
        table
    }

    fn pairs_table(&mut self, name: &str) -> Option<Table> {
        let mut pairs = self.pairs.take()?;
        pairs.order_by_key(|(_, start, _)| start.ts_ns);
        let mut columns = vec![
            ("name", Unit::Text),
            ("start_ns", Unit::Time),
            ("stop_ns", Unit::Time),
        ];
        columns.extend([("latency_ns", Unit::Duration), ("key", Unit::Text)]);
        columns.extend(
            ["start_tid", "stop_tid", "start_cpu", "stop_cpu"].map(|column| (column, Unit::Id)),
        );
        let mut table = Table::new(&columns).with_details(&["name"]);
        for (key, start, stop) in pairs {
            let span = Span::new(start.ts_ns, stop.ts_ns);
            let [from, to] = [start, stop].map(|point| point.cpu.map(i64::from));
            let cells = cells![
                name,
                start.ts_ns,
                stop.ts_ns,
                span.duration_ns(),
                key.trim_end(),
                start.tid,
                stop.tid,
                from,
                to
            ];
            table.push(cells).span = Some(span);
        }
        Some(table)
    }
}

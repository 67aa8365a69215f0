//! The time from one event to another.

mod keys;

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use self::keys::{Key, Side};
use super::settings::{Choice, List, Switch, Text, choices};
use super::{Analysis, EventReader, Query};
use crate::event::{self, Event, Kind, NamePattern};
use crate::model::TrackKind;
use crate::sorting::Sorting;
use crate::table::{Column, Role, Table, Total, Unit};
use crate::time::Span;
use crate::{Error, Result, cells};

const NEEDS_EVENTS: &str =
    "name the two events with --start and --stop, and what ties them together with --key";

choices! {
    /// Which start a stop is paired with, when its key has started more than once.
    enum Repeats {
        Latest = "latest",
        Queue = "queue",
        Stack = "stack",
    }
}

const START: Text = Text::new(
    "start",
    "EVENT",
    "The event that starts the clock; * is any text [default: FutureSDR's tx]",
);
const STOP: Text = Text::new(
    "stop",
    "EVENT",
    "The event that stops it [default: FutureSDR's rx]",
);
const KEY: List = List::new(
    "key",
    "FIELD",
    "Fields that are equal in both, with commas between them; A=B joins the start's A with the stop's B",
);
const RANK: List = List::new(
    "rank",
    "FIELD",
    "A key whose values differ at the two ends: the k-th smallest at one goes with the k-th at the other",
);
const REPEATS: Choice<Repeats> = Choice::new(
    "repeats",
    "When a key starts again before it stops: keep only the latest start, or pair as a queue or a stack",
);
const PAIRS: Switch = Switch::new("pairs", "One row for each pair");

pub const ANALYSIS: Analysis = Analysis {
    name: "latency",
    title: "Latency",
    about: "The time from one event to another",
    examples: &["lttng-session/ --start request --stop reply --key id"],
    options: &[
        START.setting,
        STOP.setting,
        KEY.setting,
        RANK.setting,
        REPEATS.setting,
        PAIRS.setting,
    ],
    applies: |catalog| catalog.span.is_some() && catalog.has(TrackKind::Instants),
    answer: |query| Box::pin(answer(query)),
    event_reader: Some(|settings| Ok(Box::new(Latency::new(settings)?))),
    ..Analysis::DEFAULTS
};

impl EventReader for Latency {
    fn next_pass(&mut self) -> Result<bool> {
        Latency::next_pass(self)
    }

    fn add(&mut self, event: &Event) {
        Latency::add(self, event);
    }

    fn into_table(self: Box<Self>) -> Result<Table> {
        self.finish()
    }
}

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

struct Pair {
    key: Rc<str>,
    start: Point,
    stop: Point,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    NotStarted,
    /// Only learns the values of the keys that go by rank. It is skipped if there are none.
    Survey,
    Pairing,
}

/// Pairs the events of any stream. Give it all of them for as long as [`next_pass`](Self::next_pass) says so.
pub struct Latency {
    /// The names of the start and the stop event. Like the other arrays here, it is indexed by `Side`.
    names: [String; 2],
    patterns: [NamePattern; 2],
    /// True if the user named no events, so that FutureSDR's are looked for.
    is_default: bool,
    keys: Vec<Key>,
    repeats: Repeats,
    pass: Pass,
    /// The key of the current event. The buffer is reused from event to event.
    key_text: String,
    /// The starts that have not been stopped yet, by key.
    open: FxHashMap<Rc<str>, VecDeque<Point>>,
    latencies_ns: Vec<i64>,
    slowest: Option<Span>,
    /// `None` unless the user asked for a row for each pair.
    pairs: Option<Vec<Pair>>,
    /// How many starts and how many stops there were.
    seen: [u64; 2],
    /// How many starts were dropped because their key started again.
    replaced: u64,
    untimed: u64,
}

impl Latency {
    /// Takes the names and values of the `latency` analysis's settings.
    pub fn new(settings: &[(String, String)]) -> Result<Self> {
        let names = match (START.value(settings), STOP.value(settings)) {
            (Some(start), Some(stop)) => [start, stop],
            (None, None) => ["tx", "rx"],
            _ => return Err(Error::Usage(NEEDS_EVENTS.to_owned())),
        };
        let is_default = START.value(settings).is_none();
        let is_futuresdr = names.map(|name| name.rsplit(':').next()) == [Some("tx"), Some("rx")];
        let fields_of = |list: &List| -> Vec<&str> {
            let values = list.values(settings).into_iter();
            values
                .flat_map(|value| value.split(','))
                .map(str::trim)
                .collect()
        };
        let mut fields = fields_of(&KEY);
        if is_default && fields.is_empty() {
            fields = vec!["block", "samples"];
        }
        let ranked = fields_of(&RANK);
        let mut keys: Vec<Key> = ranked
            .iter()
            .map(|field| Key::ranked(field, true))
            .collect();
        for field in fields.into_iter().filter(|field| !ranked.contains(field)) {
            // FutureSDR gives the two ends of a pipeline different block ids, in the same order.
            if is_futuresdr && field == "block" {
                keys.push(Key::ranked(field, false));
            } else {
                keys.push(Key::plain(field));
            }
        }
        Ok(Self {
            names: names.map(str::to_owned),
            patterns: names.map(NamePattern::from),
            is_default,
            keys,
            repeats: REPEATS.value(settings)?,
            pass: Pass::NotStarted,
            key_text: String::new(),
            open: FxHashMap::default(),
            latencies_ns: Vec::new(),
            slowest: None,
            pairs: PAIRS.is_on(settings).then(Vec::new),
            seen: [0; 2],
            replaced: 0,
            untimed: 0,
        })
    }

    /// Returns true if the events must be given once more, from the first.
    pub fn next_pass(&mut self) -> Result<bool> {
        self.pass = match self.pass {
            Pass::NotStarted if self.keys.iter().any(Key::is_ranked) => Pass::Survey,
            Pass::NotStarted => Pass::Pairing,
            Pass::Survey => {
                for key in &mut self.keys {
                    key.end_survey()?;
                }
                Pass::Pairing
            }
            Pass::Pairing => return Ok(false),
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

    fn add_side(&mut self, side: Side, event: &Event) {
        if self.pass == Pass::Survey {
            for key in &mut self.keys {
                key.survey(side, event);
            }
            return;
        }
        self.seen[side as usize] += 1;
        let Some(ts_ns) = event.ts_ns else {
            self.untimed += 1;
            return;
        };
        self.key_text.clear();
        for key in &mut self.keys {
            if key.write(side, event, &mut self.key_text).is_none() {
                return;
            }
        }
        let point = Point {
            ts_ns,
            tid: event.tid,
            cpu: event.cpu,
        };
        match side {
            Side::Start => self.start(point),
            Side::Stop => self.stop(point),
        }
    }

    fn start(&mut self, start: Point) {
        let starts = self.open.entry(self.key_text.as_str().into()).or_default();
        if self.repeats == Repeats::Latest && starts.pop_back().is_some() {
            self.replaced += 1;
        }
        starts.push_back(start);
    }

    fn stop(&mut self, stop: Point) {
        let Some((key, mut starts)) = self.open.remove_entry(self.key_text.as_str()) else {
            return;
        };
        let start = match self.repeats {
            Repeats::Queue => starts.pop_front(),
            Repeats::Latest | Repeats::Stack => starts.pop_back(),
        };
        let Some(start) = start else {
            return;
        };
        let span = Span::new(start.ts_ns, stop.ts_ns);
        self.latencies_ns.push(span.duration_ns());
        if self
            .slowest
            .is_none_or(|slowest| span.duration_ns() > slowest.duration_ns())
        {
            self.slowest = Some(span);
        }
        if let Some(pairs) = &mut self.pairs {
            pairs.push(Pair {
                key: key.clone(),
                start,
                stop,
            });
        }
        if !starts.is_empty() {
            self.open.insert(key, starts);
        }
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
        let mut table = match self.pairs.take() {
            Some(pairs) => pairs_table(&name, pairs),
            None => self.summary(&name),
        };
        for (pattern, seen) in self.names.iter().zip(self.seen) {
            if seen == 0 {
                table.notes.push(format!(
                    "no event is named {pattern:?}; `agent events` lists them"
                ));
            }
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
        let statistic = |name| Column::new(name, Unit::Duration).totalled(Total::None);
        let mut table = Table::with_columns(vec![
            Column::new("name", Unit::Text),
            Column::new("count", Unit::Count),
            Column::new("unmatched", Unit::Count),
            Column::new("total_ns", Unit::Duration),
            Column::new("min_ns", Unit::Duration).totalled(Total::Min),
            statistic("p50_ns"),
            statistic("p95_ns"),
            statistic("p99_ns"),
            Column::new("max_ns", Unit::Duration).totalled(Total::Max),
            statistic("mean_ns"),
            statistic("p5_ns").detail(),
            Column::new("unmatched_starts", Unit::Count).detail(),
            Column::new("unmatched_stops", Unit::Count).detail(),
        ]);

        self.latencies_ns.sort_unstable();
        let sorted = &self.latencies_ns;
        let count = sorted.len() as u64;
        let percentile_ns = |percent: u64| {
            let nearest_rank = (count * percent).div_ceil(100).max(1);
            sorted.get(nearest_rank as usize - 1).copied()
        };
        let total_ns = sorted.iter().copied().reduce(i64::saturating_add);
        let mean_ns = total_ns.map(|total_ns| total_ns / count as i64);
        let [unmatched_starts, unmatched_stops] = self.seen.map(|seen| seen - count);
        let link = table.push(cells![
            name,
            count,
            unmatched_starts + unmatched_stops,
            total_ns,
            percentile_ns(0),
            percentile_ns(50),
            percentile_ns(95),
            percentile_ns(99),
            percentile_ns(100),
            mean_ns,
            percentile_ns(5),
            unmatched_starts,
            unmatched_stops
        ]);
        link.span = self.slowest;
        table
    }
}

fn pairs_table(name: &str, mut pairs: Vec<Pair>) -> Table {
    let mut table = Table::with_columns(vec![
        Column::new("name", Unit::Text).detail(),
        Column::new("start_ns", Unit::Time),
        Column::new("stop_ns", Unit::Time),
        Column::new("latency_ns", Unit::Duration).with_role(Role::EventDuration),
        Column::new("key", Unit::Text),
        Column::new("start_tid", Unit::Id).with_role(Role::StartThread),
        Column::new("stop_tid", Unit::Id).with_role(Role::StopThread),
        Column::new("start_cpu", Unit::Id),
        Column::new("stop_cpu", Unit::Id),
    ]);
    pairs.order_by_key(|pair| pair.start.ts_ns);
    for Pair { key, start, stop } in pairs {
        let span = Span::new(start.ts_ns, stop.ts_ns);
        let link = table.push(cells![
            name,
            start.ts_ns,
            stop.ts_ns,
            span.duration_ns(),
            key.trim_end(),
            start.tid,
            stop.tid,
            start.cpu,
            stop.cpu
        ]);
        link.span = Some(span);
    }
    table
}

//! What changed between two runs, or two sets of runs.

mod measure;
mod noise;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::str::FromStr;

pub use self::measure::Run;
use self::measure::{Kind, Measure};
use self::noise::Side;
use crate::sorting::Sorting;
use crate::table::{Cell, Link, Table, Total, Unit};
use crate::{Error, Result, cells};

type ByRun = Vec<Option<f64>>;

struct Change {
    kind: Kind,
    name: String,
    metric: String,
    unit: Unit,
    is_echo: bool,
    /// Into the last run.
    link: Link,
    /// `None` where a side's traces cannot tell.
    before: Option<Side>,
    after: Option<Side>,
}

impl Change {
    fn absolute(&self) -> Option<f64> {
        Some(self.after?.mean - self.before?.mean)
    }

    /// Infinite for what is new.
    fn relative(&self) -> Option<f64> {
        let absolute = self.absolute()?;
        Some(if absolute == 0.0 {
            0.0
        } else {
            absolute / self.before?.mean.abs()
        })
    }

    fn is_within_noise(&self) -> Option<bool> {
        self.before?.is_within_noise_of(self.after?)
    }

    /// Times come first, since they can be compared with each other; sums and echoes follow what caused them.
    fn rank(&self) -> ([bool; 4], f64) {
        let size = self.absolute().map_or(0.0, f64::abs);
        let is_indirect = self.is_echo || matches!(self.kind, Kind::Run | Kind::Cpu);
        let larger = self
            .before
            .into_iter()
            .chain(self.after)
            .map(|side| side.mean.abs())
            .fold(1.0, f64::max);
        let is_time = self.unit == Unit::Duration;
        // A count weighs by how many standard errors of a Poisson process it moved, so 1 to 2 is less than 900 to 1,200.
        let weight = if is_time { size } else { size / larger.sqrt() };
        (
            [
                size == 0.0,
                self.is_within_noise() == Some(true),
                !is_time,
                is_indirect,
            ],
            -weight,
        )
    }

    fn cell(&self, value: Option<f64>) -> Cell {
        match value {
            Some(value)
                if self.unit == Unit::Duration || value.fract() == 0.0 && value.abs() < 9e18 =>
            {
                Cell::Int(value.round() as i64)
            }
            value => value.into(),
        }
    }

    fn metric_for_people(&self) -> &str {
        self.metric.strip_suffix("_ns").unwrap_or(&self.metric)
    }

    /// Both sides with their spread, the change, and its percentage.
    fn for_people(&self) -> [String; 4] {
        let shown = |value| self.cell(value).for_people(self.unit);
        let [before, after] =
            [self.before, self.after].map(|side| match side.and_then(|side| side.deviation) {
                Some(deviation) => format!(
                    "{} ± {}",
                    shown(side.map(|side| side.mean)),
                    shown(Some(deviation))
                ),
                None => shown(side.map(|side| side.mean)),
            });
        let sign = if self.absolute() > Some(0.0) { "+" } else { "" };
        let percent = self.relative().map(|relative| {
            if relative.is_finite() {
                format!("{:+.1}%", relative * 100.0)
            } else {
                "new".to_owned()
            }
        });
        [
            before,
            after,
            format!("{sign}{}", shown(self.absolute())),
            percent.unwrap_or_default(),
        ]
    }

    fn sentence(&self) -> String {
        let [before, after, _, percent] = self.for_people();
        let subject = format!("{} {}", self.name, self.metric).replace("wall_ns", "Wall time");
        let noise = if self.is_within_noise() == Some(true) {
            ", within noise"
        } else {
            ""
        };
        format!(
            "{} went from {before} to {after} ({percent}{noise}).",
            subject.trim_start()
        )
    }
}

/// A limit on how much a metric may grow: `10%`, `running_ns=10%`, `fsync=25%` or `fsync:calls=0%`.
#[derive(Debug, Clone)]
pub struct Gate {
    metric: String,
    percent: f64,
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (metric, limit) = text.rsplit_once('=').unwrap_or(("wall_ns", text));
        match limit
            .strip_suffix('%')
            .and_then(|percent| percent.parse::<f64>().ok())
        {
            Some(percent) if percent >= 0.0 && percent.is_finite() => Ok(Self {
                metric: metric.to_owned(),
                percent,
            }),
            _ => Err(Error::Usage(
                "write a limit like 10%, running_ns=10% or fsync:calls=0%".to_owned(),
            )),
        }
    }
}

impl Gate {
    fn applies_to(&self, change: &Change) -> bool {
        let is_metric = |metric: &str| {
            change.metric == metric || change.metric.strip_suffix("_ns") == Some(metric)
        };
        let last_name = change
            .name
            .rsplit(" > ")
            .next()
            .filter(|_| change.kind == Kind::Task);
        let has_name = |name: &str| match self.metric.strip_prefix(name) {
            Some("") => change.metric == change.kind.main_metric(),
            rest => rest
                .and_then(|rest| rest.strip_prefix(':'))
                .is_some_and(is_metric),
        };
        if change.kind == Kind::Run {
            is_metric(&self.metric)
        } else {
            has_name(&change.name) || last_name.is_some_and(has_name)
        }
    }
}

/// Changes, largest first.
pub struct Diff(Vec<Change>);

impl Diff {
    pub fn new(before: &[Run], after: &[Run]) -> Self {
        let runs: Vec<&Run> = before.iter().chain(after).collect();
        let names = TaskNames::new(before, after);
        let mut all = BTreeMap::new();
        let mut known = HashSet::new();
        for (index, run) in runs.iter().enumerate() {
            for measure in &run.measures {
                known.insert((index, measure.kind, &measure.metric));
                let key = (measure.kind, names.of(measure), &measure.metric);
                let (latest, values) = all
                    .entry(key)
                    .or_insert_with(|| (measure, vec![None; runs.len()]));
                if values[index].is_none() {
                    *latest = measure;
                }
                values[index] =
                    Some(values[index].map_or(measure.value, |sum| measure.combined_with(sum)));
            }
        }
        let change = |((kind, name, metric), (latest, values)): (
            (Kind, String, &String),
            (&Measure, ByRun),
        )| {
            let is_zero =
                |index| kind.is_zero_if_absent() && known.contains(&(index, kind, metric));
            let [before, after] = [0..before.len(), before.len()..runs.len()].map(|side| {
                Side::of(
                    &side
                        .filter_map(|index| values[index].or(is_zero(index).then_some(0.0)))
                        .collect::<Vec<_>>(),
                )
            });
            let link = values[runs.len() - 1]
                .map(|_| latest.link)
                .unwrap_or_default();
            Change {
                kind,
                name,
                metric: metric.clone(),
                unit: latest.unit,
                is_echo: latest.is_echo,
                link,
                before,
                after,
            }
        };
        let mut changes: Vec<Change> = all.into_iter().map(change).collect();
        changes.order_by(|left, right| {
            let [left, right] = [left, right].map(Change::rank);
            left.0.cmp(&right.0).then(left.1.total_cmp(&right.1))
        });
        Self(changes)
    }

    /// Every row, with numbers as numbers.
    pub fn table(&self) -> Table {
        let texts = ["kind", "name", "metric"].map(|name| (name, Unit::Text));
        let numbers = [
            "before",
            "after",
            "change",
            "relative",
            "before_stddev",
            "after_stddev",
            "within_noise",
        ];
        let mut table =
            Table::new(&[&texts[..], &numbers.map(|name| (name, Unit::Number))].concat());
        for change in &self.0 {
            let sides = [change.before, change.after];
            let mut cells = cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric.as_str()
            ];
            cells.extend(sides.map(|side| change.cell(side.map(|side| side.mean))));
            cells.extend(cells![change.cell(change.absolute()), change.relative()]);
            cells.extend(sides.map(|side| change.cell(side.and_then(|side| side.deviation))));
            cells.push(change.is_within_noise().into());
            table.push(cells);
        }
        table
    }

    /// The rows that changed, each in its own unit.
    pub fn table_for_people(&self) -> Table {
        let texts = ["kind", "name", "metric"].map(|name| (name, Unit::Text));
        let numbers =
            ["before", "after", "change", "relative", "noise"].map(|name| (name, Unit::Number));
        let mut table = Table::new(&[&texts[..], &numbers].concat());
        for change in self
            .0
            .iter()
            .filter(|change| change.absolute().is_some_and(|size| size != 0.0))
        {
            let mut cells = cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric_for_people()
            ];
            cells.extend(change.for_people().map(Cell::from));
            cells.push(
                change
                    .is_within_noise()
                    .filter(|&is_noise| is_noise)
                    .map(|_| "within")
                    .into(),
            );
            table.push(cells);
        }
        if self.0.iter().any(|change| change.absolute().is_none()) {
            table.notes.push(
                "What only one side measured is left out here; CSV and JSON have it.".to_owned(),
            );
        }
        table
    }

    /// The rows of one unit, so that they can be sorted by any column. They lead to their evidence in the last run.
    pub fn table_in(&self, unit: Unit) -> Table {
        let texts = ["kind", "name", "metric"].map(|name| (name, Unit::Text));
        let numbers = ["before", "after", "change"].map(|name| (name, unit));
        let mut table = Table::new(&[&texts[..], &numbers, &[("relative", Unit::Share)]].concat())
            .with_total(Total::None, &["before", "after", "change"]);
        let is_telling = |change: &&Change| {
            [change.before, change.after]
                .iter()
                .flatten()
                .any(|side| side.mean != 0.0)
        };
        for change in self
            .0
            .iter()
            .filter(|change| change.unit == unit)
            .filter(is_telling)
        {
            let mut cells = cells![
                change.kind.name(),
                change.name.as_str(),
                change.metric_for_people()
            ];
            cells.extend(
                [change.before, change.after].map(|side| change.cell(side.map(|side| side.mean))),
            );
            cells.extend(cells![
                change.cell(change.absolute()),
                change.relative().filter(|share| share.is_finite())
            ]);
            *table.push(cells) = change.link;
        }
        table
    }

    /// The change in wall time, as a sentence.
    pub fn headline(&self) -> Option<String> {
        let is_wall = |change: &&Change| change.kind == Kind::Run && change.metric == "wall_ns";
        self.0
            .iter()
            .find(is_wall)
            .filter(|wall| wall.absolute().is_some())
            .map(Change::sentence)
    }

    /// A sentence for each row that grew past the gate by more than noise.
    pub fn breaches(&self, gate: &Gate) -> Result<Vec<String>> {
        let gated: Vec<_> = self
            .0
            .iter()
            .filter(|change| gate.applies_to(change) && change.relative().is_some())
            .collect();
        if gated.is_empty() {
            let metric = &gate.metric;
            return Err(Error::Unanswerable(format!(
                "{metric:?} is not measured on both sides; --format csv lists what is"
            )));
        }
        let is_over = |change: &&Change| {
            change.relative() > Some(gate.percent / 100.0) && change.is_within_noise() != Some(true)
        };
        Ok(gated
            .into_iter()
            .filter(is_over)
            .map(|change| format!("{} The limit is {}%.", change.sentence(), gate.percent))
            .collect())
    }
}

/// Ids differ between runs, so a task goes by its place in the tree, and by its command line where that tells it apart.
struct TaskNames<'a> {
    /// Each run is of one command, but the commands have different names.
    hides_root: bool,
    /// Command lines that both sides have. Those with temporary names in them do not recur, and are summed.
    shared: HashSet<(&'a [String], &'a str)>,
}

impl<'a> TaskNames<'a> {
    fn new(before: &'a [Run], after: &'a [Run]) -> Self {
        let tasks = |runs: &'a [Run]| {
            runs.iter()
                .flat_map(|run| &run.measures)
                .filter(|found| found.kind == Kind::Task)
        };
        let roots = [before, after].map(|runs| {
            tasks(runs)
                .filter_map(|task| task.path.first())
                .collect::<BTreeSet<_>>()
        });
        let hides_root = roots.iter().all(|roots| roots.len() == 1) && roots[0] != roots[1];
        let [before, after] = [before, after].map(|runs| {
            let placed = |task: &'a Measure| {
                Some((
                    task.path.get(usize::from(hides_root)..)?,
                    task.cmdlines[0].as_deref()?,
                ))
            };
            tasks(runs).filter_map(placed).collect::<HashSet<_>>()
        });
        let mut variants = HashMap::<&[String], u32>::new();
        for (path, _) in before.union(&after) {
            *variants.entry(path).or_default() += 1;
        }
        Self {
            hides_root,
            shared: before
                .intersection(&after)
                .filter(|(path, _)| variants[path] > 1)
                .copied()
                .collect(),
        }
    }

    fn of(&self, measure: &Measure) -> String {
        let hidden = usize::from(self.hides_root && measure.kind == Kind::Task);
        let path = measure.path.get(hidden..).unwrap_or_default();
        let mut parts: Vec<&str> = std::iter::repeat_n("[command]", hidden)
            .chain(path.iter().map(String::as_str))
            .collect();
        // A compiler's own command line names a temporary file, but that of its driver names the source.
        let telling = measure
            .cmdlines
            .iter()
            .enumerate()
            .find_map(|(steps_up, cmdline)| {
                let place = (
                    &path[..path.len().checked_sub(steps_up)?],
                    cmdline.as_deref()?,
                );
                Some((parts.len().checked_sub(steps_up + 1)?, place.1))
                    .filter(|_| self.shared.contains(&place))
            });
        if let Some((index, cmdline)) = telling {
            parts[index] = cmdline;
        }
        parts.join(" > ")
    }
}

//! How one metric differs between the two sides, and how that reads.

use super::measure::Kind;
use super::noise::Side;
use super::profiles::SELF_WEIGHT;
use crate::table::{Cell, Link, Unit};

/// A larger number may not fit an `i64`.
const LARGEST_INTEGER: f64 = 9e18;

pub(super) struct Change {
    pub kind: Kind,
    pub name: String,
    pub metric: String,
    pub unit: Unit,
    /// True if it only repeats the change of others, as a wait for children does.
    pub is_echo: bool,
    /// True if another row of the same name has the very same values, so that people need not see this one.
    pub is_copy: bool,
    /// Leads to the evidence in the last run.
    pub link: Link,
    /// A side is `None` if its traces do not measure the metric.
    pub before: Option<Side>,
    pub after: Option<Side>,
}

/// Changes are listed by this, with `false` first, and within one group by their weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Group {
    is_unchanged: bool,
    is_noise: bool,
    /// Times come first, since they can be compared with each other.
    is_not_time: bool,
    /// Sums and echoes come after the changes that caused them.
    is_indirect: bool,
}

impl Change {
    pub fn absolute(&self) -> Option<f64> {
        Some(self.after?.mean - self.before?.mean)
    }

    /// It is infinite for something that is new.
    pub fn relative(&self) -> Option<f64> {
        let absolute = self.absolute()?;
        if absolute == 0.0 {
            return Some(0.0);
        }
        Some(absolute / self.before?.mean.abs())
    }

    pub fn is_within_noise(&self) -> Option<bool> {
        self.before?.is_within_noise_of(self.after?)
    }

    /// Users may write a metric with or without its `_ns`.
    pub fn has_metric(&self, written: &str) -> bool {
        self.metric == written || self.metric_for_people() == written
    }

    pub fn group(&self) -> Group {
        Group {
            is_unchanged: self.size() == 0.0,
            is_noise: self.is_within_noise() == Some(true),
            is_not_time: self.unit != Unit::Duration,
            is_indirect: self.is_echo || matches!(self.kind, Kind::Run | Kind::Cpu),
        }
    }

    /// A time, or the weight of a function, weighs what it changed by. A count weighs by how many standard errors of a
    /// Poisson process it moved, so that going from 1 to 2 is less than going from 900 to 1,200.
    pub fn weight(&self) -> f64 {
        if self.unit == Unit::Duration || self.metric == SELF_WEIGHT {
            return self.size();
        }
        let sides = [self.before, self.after].into_iter().flatten();
        let larger = sides.map(|side| side.mean.abs()).fold(1.0, f64::max);
        self.size() / larger.sqrt()
    }

    fn size(&self) -> f64 {
        self.absolute().map_or(0.0, f64::abs)
    }

    /// Durations and whole numbers become integers.
    pub fn cell(&self, value: Option<f64>) -> Cell {
        let Some(value) = value else {
            return Cell::Empty;
        };
        let is_whole = value.fract() == 0.0 && value.abs() < LARGEST_INTEGER;
        if self.unit == Unit::Duration || is_whole {
            Cell::Int(value.round() as i64)
        } else {
            value.into()
        }
    }

    pub fn mean_cell(&self, side: Option<Side>) -> Cell {
        self.cell(side.map(|side| side.mean))
    }

    pub fn deviation_cell(&self, side: Option<Side>) -> Cell {
        self.cell(side.and_then(|side| side.deviation))
    }

    pub fn metric_for_people(&self) -> &str {
        self.metric.strip_suffix("_ns").unwrap_or(&self.metric)
    }

    /// The mean of a side, with its standard deviation if it has several runs.
    pub fn side_for_people(&self, side: Option<Side>) -> String {
        let mean = self.mean_cell(side).for_people(self.unit);
        match side.and_then(|side| side.deviation) {
            Some(deviation) => format!(
                "{mean} ± {}",
                self.cell(Some(deviation)).for_people(self.unit)
            ),
            None => mean,
        }
    }

    pub fn absolute_for_people(&self) -> String {
        let sign = if self.absolute() > Some(0.0) { "+" } else { "" };
        format!("{sign}{}", self.cell(self.absolute()).for_people(self.unit))
    }

    pub fn relative_for_people(&self) -> String {
        match self.relative() {
            Some(relative) if relative.is_finite() => format!("{:+.1}%", relative * 100.0),
            Some(_) => "new".to_owned(),
            None => String::new(),
        }
    }

    pub fn sentence(&self) -> String {
        let subject = format!("{} {}", self.name, self.metric).replace("wall_ns", "Wall time");
        let subject = subject.trim_start();
        let before = self.side_for_people(self.before);
        let after = self.side_for_people(self.after);
        let percent = self.relative_for_people();
        let noise = if self.is_within_noise() == Some(true) {
            ", within noise"
        } else {
            ""
        };
        format!("{subject} went from {before} to {after} ({percent}{noise}).")
    }
}

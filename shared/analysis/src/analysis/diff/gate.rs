//! Limits on how much a metric may grow.

use std::str::FromStr;

use super::change::Change;
use super::measure::Kind;
use crate::{Error, Result};

/// A limit on how much a metric may grow: `10%`, `running_ns=10%`, `fsync=25%` or `fsync:calls=0%`.
#[derive(Debug, Clone)]
pub struct Gate {
    pub(super) metric: String,
    pub(super) percent: f64,
    /// True if the gate's name is that of a system call.
    is_on_call: bool,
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
                is_on_call: false,
            }),
            _ => Err(Error::Usage(
                "write a limit like 10%, running_ns=10% or fsync:calls=0%".to_owned(),
            )),
        }
    }
}

impl Gate {
    /// Tells the gate which names are those of system calls. It can then pass if no run makes its call, which it could
    /// not otherwise tell from a misspelt name.
    #[must_use]
    pub fn knowing_calls(mut self, is_call: impl Fn(&str) -> bool) -> Self {
        self.is_on_call = is_call(self.as_call().0);
        self
    }

    /// The name of the gate's system call, if it has one and limits one of these metrics of it.
    pub(super) fn call_among(&self, metrics: &[String]) -> Option<&str> {
        let (call, written) = self.as_call();
        let is_written =
            |metric: &String| metric == written || metric.strip_suffix("_ns") == Some(written);
        (self.is_on_call && metrics.iter().any(is_written)).then_some(call)
    }

    /// The name and the metric, if the gate is read as one on a system call.
    fn as_call(&self) -> (&str, &str) {
        let whole = (self.metric.as_str(), Kind::Syscall.main_metric());
        self.metric.split_once(':').unwrap_or(whole)
    }

    /// The limit as a share: 0.1 is 10%.
    pub(super) fn limit(&self) -> f64 {
        self.percent / 100.0
    }

    pub(super) fn applies_to(&self, change: &Change) -> bool {
        if change.kind == Kind::Run {
            return change.has_metric(&self.metric);
        }
        if self.names(&change.name, change) {
            return true;
        }
        // A function may also go by its name without the place that tells it from its namesakes.
        if change.kind == Kind::Function
            && let Some((own_name, _)) = change.name.rsplit_once(" (")
        {
            return self.names(own_name, change);
        }
        // A task may also go by its own name, without those of its ancestors.
        let own_name = change.name.rsplit(" > ").next().unwrap_or_default();
        change.kind == Kind::Task && self.names(own_name, change)
    }

    /// True if the gate reads `NAME:METRIC` with the change's metric, or just `NAME` and that metric is the main one.
    fn names(&self, name: &str, change: &Change) -> bool {
        match self.metric.strip_prefix(name) {
            None => false,
            // A function's main metric is its weight, or its samples if it has no other weight.
            Some("") if change.kind == Kind::Function => !change.is_echo,
            Some("") => change.metric == change.kind.main_metric(),
            Some(rest) => rest
                .strip_prefix(':')
                .is_some_and(|metric| change.has_metric(metric)),
        }
    }
}

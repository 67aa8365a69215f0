//! What is known of a profile's findings.

use serde::{Deserialize, Serialize};

use crate::analysis::stacks::Measure;
use crate::analysis::why::finding::Kind;
use crate::analysis::why::hot::HotFunction;
use crate::model::Catalog;
use crate::table::Unit;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ProfileFacts {
    pub spent: Spent,
    pub quantity: Quantity,
    /// The name of the process, if the profile has several.
    pub process: Option<String>,
    /// True if it is of one thread's samples, in a trace that has slices too.
    pub is_beside_path: bool,
    pub weight: f64,
    pub share: f64,
    /// `None` unless the weight is a time, or can be turned into one.
    pub cost_ns: Option<i64>,
    /// False if the samples have no times, so that there is no moment to show.
    pub is_timed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Spent {
    InFunction(Box<HotFunction>),
    InCollector,
    InUnnamedCode {
        module: Option<String>,
    },
    /// In an interpreter, whose native stacks do not show the script's functions.
    InInterpreter,
    /// In many functions, none of which has much.
    Widely,
}

/// What a profile's weights measure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Quantity {
    /// Only running threads were sampled.
    CpuTime,
    /// Threads may have been sampled while they waited too.
    Time,
    Contention,
    Bytes,
    BytesInUse,
    /// Allocations or page faults, with the event's name.
    Objects(String),
    Other(String),
}

impl Quantity {
    pub(super) fn of(measure: &Measure, catalog: &Catalog) -> Self {
        let event = measure.name();
        let begins_with = |starts: &[&str]| starts.iter().any(|start| event.starts_with(start));
        let unit = measure.unit_in(catalog);
        if event.ends_with("(negative)") {
            Self::Other(event.to_owned())
        } else if measure.follows_cpu_time() || event.starts_with("cpu (") {
            Self::CpuTime
        } else if begins_with(&["delay", "contentions"]) {
            Self::Contention
        } else if unit == Unit::Bytes && event.starts_with("inuse") {
            Self::BytesInUse
        } else if unit == Unit::Bytes {
            Self::Bytes
        } else if begins_with(&["alloc", "inuse", "objects"]) || event.contains("faults") {
            Self::Objects(event.to_owned())
        } else if unit == Unit::Duration
            || begins_with(&["samples", "wall", "time", "before", "after", "@"])
        {
            Self::Time
        } else {
            Self::Other(event.to_owned())
        }
    }

    pub(super) fn is_time(&self) -> bool {
        matches!(self, Self::CpuTime | Self::Time)
    }

    pub(super) fn kind(&self) -> Kind {
        match self {
            Self::CpuTime | Self::Time => Kind::Cpu,
            Self::Contention => Kind::Lock,
            Self::Bytes | Self::BytesInUse | Self::Objects(_) => Kind::Memory,
            Self::Other(_) => Kind::Event,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ProfileNote {
    OnlySamples,
    MayBeWaiting,
    /// Threads were sampled while they waited, and some stacks do not show whether they did.
    IncludesWaits,
    /// Hot functions are listed among the findings of slices.
    BesideSlices,
    Idle {
        percent: i64,
    },
    /// V8's `(program)`.
    InEngine {
        percent: i64,
    },
    TooFewSamples,
}

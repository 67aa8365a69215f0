//! The requests behind the findings, the critical path and the comparison of two runs.

use serde::{Deserialize, Serialize};
use tracewell::analysis::diff::Run;
use tracewell::analysis::stacks::{CallTree, TreeRequest};
use tracewell_view::timeline::{Camera, Target};

use crate::protocol::Range;

/// Each says what it is answered with.
#[derive(Serialize, Deserialize)]
pub enum Inquiry {
    /// `Option<Findings>`, which is `None` if it would take long.
    Findings(Focus),
    /// Walks the path, which the worker keeps. [`Walk`].
    Walk(Focus),
    /// `PathScene`.
    PathScene(Camera),
    /// For the pointer at a time on the path. `Option<Spot>`.
    PathSpot(i64),
    /// The same for a click.
    PathPick(i64),
    /// `Parallelism`.
    Parallelism(Camera),
    /// `Run`.
    Measure(Option<Range>),
    /// `CallTree`.
    Stacks(TreeRequest, Option<Range>),
    /// Each run has a worker of its own, so the page passes on what the one before answered. `()`.
    RunBefore(Run),
    StacksBefore(TreeRequest, CallTree),
}

/// What is to be explained: the target, or else the range, or else the whole trace.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Focus {
    pub target: Option<Target>,
    pub range: Option<Range>,
    /// However long it takes.
    pub insists: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Findings {
    pub top: Vec<Finding>,
    pub notes: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub share: String,
    pub summary: String,
    pub evidence: Option<Target>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Walk {
    Done,
    NoEnd,
    TooLong,
}

//! What a finding states when slices and flows explain it.

use serde::{Deserialize, Serialize};

use crate::model::{State, TaskId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SliceFacts {
    Outlier(Box<Outlier>),
    InSlices(Box<SliceTime>),
    /// Time in slices of several names, none of which is a finding by itself.
    InSmallSlices {
        names: i64,
        largest: NamedTime,
    },
    /// Time between the sending of flows and the work that they lead to.
    AwaitedFlows {
        name: String,
        count: i64,
        /// Who sent the slowest of them.
        sender: TaskId,
    },
}

/// A slice's name, and the argument that tells it from others of that name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    pub name: String,
    pub argument: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NamedTime {
    pub name: String,
    pub time_ns: i64,
}

/// One thread's time in slices of one name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SliceTime {
    /// It has an argument only if all of the slices share it.
    pub label: Label,
    /// Slices that lie inside another of the name are not counted.
    pub count: i64,
    /// True if other slices of this name have findings of their own.
    pub is_rest: bool,
    /// The argument of the longest slice, if the label has none.
    pub longest: Option<String>,
    /// The part of the time that is in no slices of other names.
    pub self_ns: i64,
    /// How many slices of the same name lie inside these, and have their self time in `self_ns` too.
    pub nested: i64,
    /// The time of one slice that has most of it, if there are several.
    pub in_one_ns: Option<i64>,
    /// The innermost of the names that have most of the time inside the slices.
    pub largest_inside: Option<NamedTime>,
    /// The names, inside or around these slices, whose time is left out because they have findings of their own.
    pub not_counting: Vec<String>,
    /// For slices with no argument, a slice around them that has one.
    pub within: Option<Caller>,
    pub is_on_path: bool,
    /// True if the thread has too many different slices for all of their time to be told apart.
    pub is_lower_bound: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Caller {
    pub label: Label,
    /// How much of the finding's time lies in it.
    pub time_ns: i64,
}

/// One slice that took far longer than comparable ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Outlier {
    pub label: Label,
    pub dur_ns: i64,
    /// How many slices were compared, itself included.
    pub count: i64,
    pub median_ns: i64,
    pub is_first: bool,
    pub in_slices: Option<InnerDifference>,
    pub in_kernel: Option<Difference<Activity>>,
}

/// Where among its own slices an outlier's extra time lies.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum InnerDifference {
    Child {
        difference: Difference<Label>,
        count: i64,
        usual_count: i64,
    },
    SelfTime,
}

/// Something on which an outlier spent more time than its like.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Difference<What> {
    pub what: What,
    pub time_ns: i64,
    pub usual_ns: i64,
}

/// What a thread did, according to the kernel's events or to samples.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Activity {
    Call {
        name: String,
        object: Option<String>,
    },
    State {
        state: State,
        /// The hottest function, if the thread was running.
        function: Option<String>,
    },
    /// The trace has only samples, so the times of the difference are those of the whole slice.
    Sampled { function: String },
}

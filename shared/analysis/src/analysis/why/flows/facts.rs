//! What a finding states when slices and flows explain it.

use serde::{Deserialize, Serialize};

use crate::model::TaskId;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum SliceFacts {
    Outlier {
        name: String,
        count: i64,
        median_ns: i64,
        longest_ns: i64,
    },
    /// Self time in the slices of one name.
    InSlice { name: String },
    /// Self time in slices of several names, none of which is a finding by itself.
    InSmallSlices {
        names: i64,
        largest: String,
        largest_ns: i64,
    },
    /// Time between the sending of flows and the work that they lead to.
    AwaitedFlows {
        name: String,
        count: i64,
        /// Who sent the slowest of them.
        sender: TaskId,
    },
}

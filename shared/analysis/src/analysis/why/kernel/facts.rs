//! What a finding states when the kernel's events explain it.

use serde::{Deserialize, Serialize};

use crate::analysis::why::finding::Part;
use crate::model::TaskId;

/// `other_tasks` counts the tasks of other names that share the cost. It is 0 if their part is too small to mention.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum KernelFacts {
    Ran {
        other_tasks: i64,
        functions: Vec<Part>,
        command: Option<Command>,
    },
    WaitedForCpu {
        other_tasks: i64,
        /// Who had the CPU during the longest wait.
        rival: Option<Rival>,
    },
    MadeCalls {
        other_tasks: i64,
        busiest: Vec<CallCount>,
    },
    /// The finding's kind says what for.
    Waited {
        other_tasks: i64,
        calls: i64,
        longest_call: Option<NamedCall>,
    },
    ForkStorm {
        processes: usize,
    },
    Throttled,
    /// The longest of `count` waits for one thing, in a trace that has no path.
    Stall {
        waiter: TaskId,
        object: Option<String>,
        holder: Option<TaskId>,
        count: i64,
        total_ns: i64,
    },
}

/// Tells a task apart from others of the same name.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    /// Its command line, shortened if it is long.
    pub text: String,
    /// Its part of the finding's cost. `None` if it has all of it.
    pub cost_ns: Option<i64>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Rival {
    /// `None` for a task outside the recording.
    pub task: Option<TaskId>,
    pub cpu: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedCall {
    pub name: String,
    /// Its file, pipe, socket or futex.
    pub object: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CallCount {
    pub name: String,
    pub calls: i64,
    pub errors: i64,
    /// The mean, for a call that moves bytes.
    pub bytes_each: Option<i64>,
}

//! The totals of one task, and the row of the table that shows them.

use super::sums::{Recorded, Sums};
use crate::cells;
use crate::model::{Catalog, Owner, State, Task, TaskId};
use crate::table::{Cell, Column, Role, Total, Unit};

/// A chain of parents that is longer than this can only be a loop, in a damaged file.
const MAX_ANCESTORS: usize = 1000;

/// Where one thread's time went. `None` means that the trace cannot tell.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskTotals {
    pub running_ns: Option<i64>,
    pub runnable_ns: Option<i64>,
    pub sleeping_ns: Option<i64>,
    pub blocked_ns: Option<i64>,
    pub unsplit_ns: Option<i64>,
    pub switches: Option<i64>,
    pub voluntary_switches: Option<i64>,
    pub involuntary_switches: Option<i64>,
    pub migrations: Option<i64>,
    pub wakeups: Option<i64>,
    /// The longest wait for a CPU.
    pub wait_max_ns: Option<i64>,
    pub syscalls: Option<i64>,
    pub syscall_ns: Option<i64>,
    pub peak_rss_bytes: Option<i64>,
    pub slices: Option<i64>,
    pub slice_ns: Option<i64>,
}

impl TaskTotals {
    pub(super) fn new(sums: &Sums, recorded: Recorded) -> Self {
        let time_in = |state: State| Some(sums.schedule?.state_ns[state as usize]);
        let observed = sums.schedule.filter(|schedule| schedule.is_observed);
        let with_reasons = observed.filter(|schedule| !schedule.lacks_reasons);
        let with_cpus = observed.filter(|schedule| !schedule.lacks_cpus);
        let knows_wakeups = recorded.wakeups && (observed.is_some() || sums.wakeups > 0);
        Self {
            running_ns: time_in(State::Running),
            runnable_ns: time_in(State::Runnable),
            sleeping_ns: time_in(State::Sleeping),
            blocked_ns: time_in(State::Blocked),
            unsplit_ns: time_in(State::Unsplit),
            switches: observed.map(|schedule| schedule.switches as i64),
            voluntary_switches: with_reasons
                .map(|schedule| schedule.switches.saturating_sub(schedule.preemptions) as i64),
            involuntary_switches: with_reasons.map(|schedule| schedule.preemptions as i64),
            migrations: with_cpus.map(|schedule| schedule.migrations as i64),
            wakeups: knows_wakeups.then_some(sums.wakeups as i64),
            wait_max_ns: observed.and_then(|schedule| schedule.wait_max_ns),
            syscalls: recorded.syscalls.then_some(sums.syscalls as i64),
            syscall_ns: sums.syscall_ns,
            peak_rss_bytes: None,
            slices: recorded.slices.then_some(sums.slices as i64),
            slice_ns: sums.slice_ns,
        }
    }

    /// A source gives a task's total under the name of a column. This finds the field that such a total replaces.
    pub(super) fn field_of_column(&mut self, column: &str) -> Option<&mut Option<i64>> {
        Some(match column {
            "running_ns" => &mut self.running_ns,
            "runnable_ns" => &mut self.runnable_ns,
            "sleeping_ns" => &mut self.sleeping_ns,
            "blocked_ns" => &mut self.blocked_ns,
            "unsplit_ns" => &mut self.unsplit_ns,
            "switches" => &mut self.switches,
            "voluntary_switches" => &mut self.voluntary_switches,
            "involuntary_switches" => &mut self.involuntary_switches,
            "migrations" => &mut self.migrations,
            "wakeups" => &mut self.wakeups,
            "wait_max_ns" => &mut self.wait_max_ns,
            "syscalls" => &mut self.syscalls,
            "syscall_ns" => &mut self.syscall_ns,
            "peak_rss_bytes" => &mut self.peak_rss_bytes,
            "slices" => &mut self.slices,
            "slice_ns" => &mut self.slice_ns,
            _ => return None,
        })
    }

    /// One cell for each of [`columns`].
    pub(super) fn cells(&self, catalog: &Catalog, id: TaskId, task: &Task) -> Vec<Cell> {
        let running_ns_per = |count: Option<i64>| self.running_ns?.checked_div(count?);
        cells![
            catalog.pid_of(Owner::Task(id)),
            task.tid,
            task.name.as_deref(),
            self.running_ns,
            self.runnable_ns,
            self.sleeping_ns,
            self.blocked_ns,
            self.unsplit_ns,
            self.switches,
            self.voluntary_switches,
            self.involuntary_switches,
            self.migrations,
            self.wakeups,
            self.wait_max_ns,
            running_ns_per(self.switches),
            running_ns_per(self.migrations),
            self.syscalls,
            self.syscall_ns,
            parent_pid(catalog, task),
            task.cmdline.as_deref(),
            task.start_ns,
            task.end_ns,
            task.exit_status,
            self.peak_rss_bytes,
            self.slices,
            self.slice_ns,
        ]
    }
}

/// The columns that the table has for every trace.
pub fn columns() -> Vec<Column> {
    let id = |name| Column::new(name, Unit::Id);
    let count = |name| Column::new(name, Unit::Count);
    let duration = |name| Column::new(name, Unit::Duration);
    let time_in = |name, state| duration(name).with_role(Role::TimeIn(state));
    let running_ns_per = |name, count| duration(name).totalled(Total::ratio("running_ns", count));
    vec![
        id("pid"),
        id("tid"),
        Column::new("name", Unit::Text).with_role(Role::Label),
        time_in("running_ns", State::Running),
        time_in("runnable_ns", State::Runnable),
        time_in("sleeping_ns", State::Sleeping),
        time_in("blocked_ns", State::Blocked),
        time_in("unsplit_ns", State::Unsplit),
        count("switches"),
        count("voluntary_switches").detail(),
        count("involuntary_switches").detail(),
        count("migrations").detail(),
        count("wakeups").detail(),
        duration("wait_max_ns").totalled(Total::Max).detail(),
        running_ns_per("avg_atom_ns", "switches").detail(),
        running_ns_per("avg_per_cpu_ns", "migrations").detail(),
        count("syscalls"),
        duration("syscall_ns").titled("in syscalls"),
        id("ppid").detail(),
        Column::new("cmdline", Unit::Text)
            .with_role(Role::CommandLine)
            .titled("command"),
        Column::new("start_ns", Unit::Time)
            .totalled(Total::Earliest)
            .detail(),
        Column::new("end_ns", Unit::Time)
            .totalled(Total::Latest)
            .detail(),
        id("exit_status").detail(),
        Column::new("peak_rss_bytes", Unit::Bytes)
            .totalled(Total::Max)
            .detail(),
        count("slices"),
        duration("slice_ns").titled("in slices"),
    ]
}

/// The process that started the task's process. That is the first ancestor outside the task's own process.
fn parent_pid(catalog: &Catalog, task: &Task) -> Option<i64> {
    let parent_of = |task: &Task| catalog.task(task.parent?);
    let creator = std::iter::successors(parent_of(task), |ancestor| parent_of(ancestor))
        .take(MAX_ANCESTORS)
        .find(|ancestor| ancestor.process != task.process)?;
    catalog.process(creator.process?)?.pid
}

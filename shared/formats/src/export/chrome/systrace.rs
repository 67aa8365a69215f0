//! Prints context switches and wakeups as lines of ftrace text.

use std::io::{self, Write};

use crate::export::ids::Ids;
use crate::export::schedule::{self, Change};
use crate::model::{Actor, Catalog, Owner, TaskId};
use crate::table::printable;
use crate::time::format_seconds;

/// Readers split a line at spaces and `=`, and skip it if it begins with `#`.
fn one_word(name: &str) -> String {
    let is_syntax = |letter: char| letter.is_whitespace() || matches!(letter, '=' | '#');
    printable(name).replace(is_syntax, "_")
}

/// Gives a task its true name back, if [`write_line`] changed it. Perfetto prefers the names in these lines to those in
/// metadata events, keeps the last one, and reads a name of several words only from the first column.
pub(super) fn write_true_name(
    out: &mut Vec<u8>,
    ts_ns: i64,
    cpu: u32,
    task: TaskId,
    ids: &Ids,
    catalog: &Catalog,
) -> io::Result<()> {
    let (tid, name) = schedule::identify(Actor::Task(task), ids, catalog);
    let word = one_word(name);
    let name = printable(name);
    // Only a name with both a CPU's `[` and the `: ` after a time could pass for the columns that follow it.
    if word == name || (name.contains('[') && name.contains(": ")) {
        return Ok(());
    }
    let pid = ids.pid(Owner::Task(task));
    let seconds = format_seconds(ts_ns);
    write!(
        out,
        " {name:>15}-{tid} ({pid:5}) [{cpu:03}] d..2 {seconds}: "
    )?;
    writeln!(
        out,
        "task_rename: pid={tid} oldcomm={word} newcomm={name} oom_score_adj=0"
    )
}

/// The model has no priorities or interrupt flags, so the line has the usual ones.
pub(super) fn write_line(
    out: &mut Vec<u8>,
    ts_ns: i64,
    cpu: u32,
    change: &Change,
    ids: &Ids,
    catalog: &Catalog,
) -> io::Result<()> {
    let identify = |actor: Actor| {
        let (tid, name) = schedule::identify(actor, ids, catalog);
        (tid, one_word(name))
    };
    let current = change.current();
    let (tid, name) = identify(current);
    let pid = current
        .task()
        .map_or(tid, |task| ids.pid(Owner::Task(task)));
    let seconds = format_seconds(ts_ns);
    write!(
        out,
        "{name:>16}-{tid} ({pid:5}) [{cpu:03}] d..2 {seconds}: "
    )?;
    match *change {
        Change::Switch { leaving, next, .. } => {
            let (state, _) = schedule::linux_state(leaving);
            let (next_tid, next_name) = identify(next);
            write!(
                out,
                "sched_switch: prev_comm={name} prev_pid={tid} prev_prio=120 prev_state={state} "
            )?;
            writeln!(
                out,
                "==> next_comm={next_name} next_pid={next_tid} next_prio=120"
            )
        }
        Change::Wakeup { task, .. } => {
            let (tid, name) = identify(Actor::Task(task));
            writeln!(
                out,
                "sched_waking: comm={name} pid={tid} prio=120 target_cpu={cpu:03}"
            )
        }
    }
}

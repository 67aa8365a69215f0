//! What the D script of Intel's SEAPI prints on macOS: `TIME KIND FIELD…`, with tabs between them
//! and numbers in bare hexadecimal. DTrace empties one CPU's buffer at a time, so the lines are not
//! in time order.

use rustc_hash::FxHashMap;

use super::tracepoint::hex;
use super::{Files, Format};
use crate::build::{Builder, Label, Leaving, WakePhase};
use crate::model::{Actor, Args, ArgsWriter, Owner, StackId, TaskId, TrackKind};
use crate::sorting::Sorting;
use crate::source::Head;
use crate::{Position, Result, WarningKind};

pub(super) const FORMAT: Format =
    Format::new("dtrace", "the DTrace text of Intel SEAPI", sniff, import);

const KINDS: [&str; 13] = [
    "off", "wkp", "e", "r", "arg", "ie", "ir", "io", "ustack", "kstack", "jstack", "m", "args",
];

fn time_and_kind(line: &str) -> Option<(i64, &str)> {
    let mut fields = line.splitn(3, '\t');
    let ts_ns = hex(fields.next()?)?.try_into().ok()?;
    let kind = fields.next()?;
    let _ = fields.next()?;
    (KINDS.contains(&kind) || kind.starts_with("dtHook")).then_some((ts_ns, kind))
}

fn sniff(head: &Head) -> bool {
    head.lines()
        .take(10)
        .any(|line| time_and_kind(line).is_some())
}

fn import(files: &Files<'_>, trace: &mut Builder) -> Result<()> {
    // An event's text is its line and the indented frames that follow it.
    let mut lines = files.first().lines();
    let mut text = String::new();
    let mut events = Vec::new();
    while let Some(line) = lines.next_line()? {
        let is_frame = line.text.starts_with([' ', '\t']) && !events.is_empty();
        match time_and_kind(line.text) {
            Some((ts_ns, _)) => events.push((ts_ns, line.position, text.len()..text.len())),
            None if line.text.trim().is_empty() => continue,
            None if is_frame => {}
            None => {
                trace.warn(
                    WarningKind::Damaged,
                    line.position,
                    "a line that is not an event was skipped",
                );
                continue;
            }
        }
        text.extend([line.text.trim_end_matches(' '), "\n"]);
        if let Some((_, _, range)) = events.last_mut() {
            range.end = text.len();
        }
    }
    lines.report_damage_or_cut(trace.warnings());
    events.order_by_key(|&(ts_ns, ..)| ts_ns);
    let note = "The script prints the ticks of the Mac's clock. They are taken to be nanoseconds, as on Intel Macs.";
    trace.source().notes.push(note.to_owned());
    let mut open = FxHashMap::default();
    for (ts_ns, position, range) in events {
        let (line, frames) = text[range].split_once('\n').unwrap_or_default();
        let fields: Vec<_> = line.split('\t').skip(1).collect();
        match report(ts_ns, &fields, frames, &mut open, trace) {
            Some(()) => trace.count_events(1),
            None => trace.warn(
                WarningKind::Damaged,
                position,
                "an event that lacks a field was skipped",
            ),
        }
    }
    if trace.source().events == 0 {
        return Err(files
            .first()
            .invalid(Position::Whole, "holds no DTrace events"));
    }
    Ok(())
}

/// Reports one event, or returns `None` if it lacks a field. The kinds are: `off` for a context
/// switch, `wkp` for a wakeup, `e` and `r` for the entry to and return from a call, `arg` for an
/// argument of that call, and `ie` and `ir` for an interrupt.
///
/// `open` collects the arguments of each task's calls that have not returned yet.
fn report(
    ts_ns: i64,
    fields: &[&str],
    frames: &str,
    open: &mut FxHashMap<TaskId, Vec<ArgsWriter>>,
    trace: &mut Builder,
) -> Option<()> {
    let cpu_of = |cpu| u32::try_from(hex(cpu)?).ok();
    match *fields {
        [
            "off",
            cpu,
            old_tid,
            old_priority,
            old_name,
            new_tid,
            new_priority,
            new_name,
            ..,
        ] => {
            let old = actor(old_tid, old_priority, old_name, trace)?;
            let new = actor(new_tid, new_priority, new_name, trace)?;
            // The script does not say why a thread left, so its time off the CPU is unsplit.
            trace.switch(ts_ns, cpu_of(cpu)?, old, Leaving::Unknown, new);
        }
        ["wkp", waker_pid, waker_tid, _, _, _, pid, tid, ..] => {
            let waker = task(waker_pid, waker_tid, trace)?;
            let woken = task(pid, tid, trace)?;
            trace.wakeup(ts_ns, woken, Actor::Task(waker), WakePhase::Done);
        }
        ["e", pid, tid, domain, name, ..] => {
            let task = task(pid, tid, trace)?;
            let label = Label {
                name: trace.string(name),
                category: trace.string(domain),
            };
            let track = trace.task_track(task, TrackKind::Slices);
            open.entry(task).or_default().push(ArgsWriter::default());
            trace.begin(track, ts_ns, label, Args::NONE);
        }
        ["r", pid, tid, _, name, ..] => {
            let task = task(pid, tid, trace)?;
            let name = trace.string(name);
            let track = trace.task_track(task, TrackKind::Slices);
            let args = open.entry(task).or_default().pop();
            trace.end(track, ts_ns, name, args.unwrap_or_default().args());
        }
        ["arg", pid, tid, key, value, ..] => {
            let task = task(pid, tid, trace)?;
            let innermost_call = open.get_mut(&task)?.last_mut()?;
            innermost_call.text(key, value);
        }
        [edge @ ("ie" | "ir"), _, _, _, cpu, module, function, ..] => {
            let track = trace.track(Owner::Cpu(cpu_of(cpu)?), TrackKind::Slices, "interrupts");
            let label = Label {
                name: trace.string(function),
                category: trace.string(module),
            };
            if edge == "ie" {
                trace.begin(track, ts_ns, label, Args::NONE);
            } else {
                trace.end(track, ts_ns, label.name, Args::NONE);
            }
        }
        [kind @ ("ustack" | "kstack" | "jstack"), pid, tid, ..] => {
            let task = task(pid, tid.trim_end_matches(':'), trace)?;
            let stack = parse_stack(frames, trace);
            let track = trace.track(Owner::Task(task), TrackKind::Samples, kind);
            trace.sample(track, ts_ns, stack, 1);
        }
        [kind, pid, tid, ref rest @ ..]
            if matches!(kind, "io" | "m" | "args") || kind.starts_with("dtHook") =>
        {
            let task = task(pid, tid, trace)?;
            report_instant(ts_ns, task, kind, rest, trace)?;
        }
        _ => return None,
    }
    Some(())
}

/// Reads frames such as ``libsystem.dylib`write+0xa``, one a line, the innermost first.
fn parse_stack(frames: &str, trace: &mut Builder) -> StackId {
    let mut stack = StackId::EMPTY;
    for frame in frames.lines().rev().map(str::trim) {
        let (module, function) = frame.split_once('`').unwrap_or(("", frame));
        let function = function
            .rsplit_once("+0x")
            .map_or(function, |(name, _)| name);
        let function = trace.string(function);
        let module = trace.string(module);
        stack = trace.frame(stack, function, module);
    }
    stack
}

/// I/O events and markers have a name as their first field. Other instants are named by their kind.
fn report_instant(
    ts_ns: i64,
    task: TaskId,
    kind: &str,
    fields: &[&str],
    trace: &mut Builder,
) -> Option<()> {
    let (name, rest) = match kind {
        "io" | "m" => fields.split_first()?,
        _ => (&kind, fields),
    };
    let mut args = ArgsWriter::default();
    if !rest.is_empty() {
        let key = if kind == "io" { "path" } else { "data" };
        args.text(key, &rest.join("\t"));
    }
    let track = trace.task_track(task, TrackKind::Instants);
    let name = trace.string(name);
    trace.instant(track, ts_ns, name.into(), args.args());
    Some(())
}

fn task(pid: &str, tid: &str, trace: &mut Builder) -> Option<TaskId> {
    let pid = hex(pid)? as i64;
    let task = trace.task(hex(tid)? as i64);
    trace.set_pid(task, pid);
    Some(task)
}

/// One side of a context switch. macOS idles in `kernel_task`, at priority 0.
fn actor(tid: &str, priority: &str, name: &str, trace: &mut Builder) -> Option<Actor> {
    if name == "kernel_task" && hex(priority)? == 0 {
        return Some(Actor::Idle);
    }
    let task = trace.task(hex(tid)? as i64);
    trace.name_task(task, name);
    Some(Actor::Task(task))
}

#[cfg(test)]
mod tests {
    use tracewell_testing::{import_bytes, ints, table};

    #[test]
    fn numbers_are_hexadecimal_and_lines_may_be_out_of_order() {
        let trace = import_bytes(
            "300\toff\t0\t1a\t1f\tDemo App\t65\t0\tkernel_task\n\
             100\toff\t0\t65\t0\tkernel_task\t1a\t1f\tDemo App\n\
             110\te\t10\t1a\tdemo\tencode\n\
             120\targ\t10\t1a\tbytes\t4096\n\
             130\tr\t10\t1a\tdemo\tencode\n",
        );
        let tasks = table(&trace, "tasks");
        assert_eq!(
            ints(&tasks, ("name", "Demo App"), ["pid", "tid", "running_ns"]),
            [0x10, 0x1a, 0x200].map(Some)
        );
        assert_eq!(tasks.rows.len(), 1);
        let switches = ["switches", "voluntary_switches", "involuntary_switches"];
        assert_eq!(
            ints(&tasks, ("name", "Demo App"), switches),
            [Some(1), None, None]
        );
        assert_eq!(
            ints(&table(&trace, "slices"), ("name", "encode"), ["total_ns"]),
            [Some(0x20)]
        );
    }
}

//! Names under which the tasks of different runs can be compared.
//!
//! Ids differ between runs, so a task goes by its place in the process tree, such as `make > cc > cc1`. Where several
//! tasks have the same place, a command line that both sides have tells them apart: `make > cc a.c > cc1`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::measure::{Kind, Measure, Run};

/// A place in the process tree, and the command line of a task there.
type Placed<'a> = (&'a [String], &'a str);

pub(super) struct TaskNames<'a> {
    /// True if each side ran one command, and their names differ. Both are then called `[command]`.
    hides_root: bool,
    /// The command lines that tell tasks apart. One with a temporary name in it is on one side only, and so is not here.
    telling: HashSet<Placed<'a>>,
}

impl<'a> TaskNames<'a> {
    pub fn new(before: &'a [Run], after: &'a [Run]) -> Self {
        let roots_before = roots(before);
        let roots_after = roots(after);
        let hides_root =
            roots_before.len() == 1 && roots_after.len() == 1 && roots_before != roots_after;

        let before = command_lines(before, hides_root);
        let after = command_lines(after, hides_root);
        let mut lines_at_place = HashMap::<&[String], u32>::new();
        for (place, _) in before.union(&after) {
            *lines_at_place.entry(place).or_default() += 1;
        }
        let on_both_sides = before.intersection(&after);
        let telling = on_both_sides
            .filter(|(place, _)| lines_at_place[place] > 1)
            .copied()
            .collect();
        Self {
            hides_root,
            telling,
        }
    }

    pub fn of(&self, measure: &Measure) -> String {
        let mut parts = Vec::new();
        let mut path = &measure.path[..];
        if self.hides_root && measure.kind == Kind::Task {
            parts.push("[command]");
            path = path.get(1..).unwrap_or_default();
        }
        parts.extend(path.iter().map(String::as_str));

        // The task's own command line is tried first, and then its parent's. A compiler's own names a temporary file,
        // but that of its driver names the source.
        for (steps_up, cmdline) in measure.cmdlines.iter().enumerate() {
            if let Some(cmdline) = cmdline.as_deref()
                && let Some(depth) = path.len().checked_sub(steps_up)
                && let Some(index) = parts.len().checked_sub(steps_up + 1)
                && self.telling.contains(&(&path[..depth], cmdline))
            {
                parts[index] = cmdline;
                break;
            }
        }
        parts.join(" > ")
    }
}

fn tasks(runs: &[Run]) -> impl Iterator<Item = &Measure> {
    let measures = runs.iter().flat_map(|run| &run.measures);
    measures.filter(|measure| measure.kind == Kind::Task)
}

/// The names of the outermost tasks.
fn roots(runs: &[Run]) -> BTreeSet<&String> {
    tasks(runs).filter_map(|task| task.path.first()).collect()
}

fn command_lines(runs: &[Run], hides_root: bool) -> HashSet<Placed<'_>> {
    let mut lines = HashSet::new();
    for task in tasks(runs) {
        let [own_cmdline, _] = &task.cmdlines;
        if let Some(place) = task.path.get(usize::from(hides_root)..)
            && let Some(cmdline) = own_cmdline
        {
            lines.insert((place, cmdline.as_str()));
        }
    }
    lines
}

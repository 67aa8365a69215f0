//! Two call trees as one: the differential flame graph.

use super::tree::lay_out;
use super::{CallTree, Paths};
use crate::table::{Cell, Unit};

const MAX_NODES: usize = 100_000;

pub struct TreeChanges {
    /// Each stack weighs what it does on its heavier side, so that what has gone shows as well as what is new.
    #[doc(hidden)]
    pub tree: CallTree,
    /// For each node, its total before and its total after, as means over the runs.
    #[doc(hidden)]
    pub totals: Vec<[f64; 2]>,
    /// The same for the stacks that end there.
    selves: Vec<[f64; 2]>,
    #[doc(hidden)]
    pub all: [f64; 2],
}

impl TreeChanges {
    /// Functions are matched by name, since two builds of a program are often two files.
    pub fn new(before: &[CallTree], after: &[CallTree]) -> Self {
        let mut paths = Paths::new(Vec::new());
        let mut selves = vec![[0.0; 2]];
        for (side, runs) in [before, after].into_iter().enumerate() {
            for tree in runs {
                let placed = place(tree, &mut paths);
                selves.resize(paths.nodes.len(), [0.0; 2]);
                for (node, weight) in placed.into_iter().zip(self_weights(tree)) {
                    selves[node][side] += weight as f64 / runs.len() as f64;
                }
                for note in &tree.notes {
                    if !paths.notes.contains(note) {
                        paths.notes.push(note.clone());
                    }
                }
            }
        }
        let mut totals = selves.clone();
        for index in (1..paths.nodes.len()).rev() {
            let node = &mut paths.nodes[index];
            let own = totals[index];
            node.self_weight = selves[index][0].max(selves[index][1]).ceil() as i64;
            totals[node.parent] = [0, 1].map(|side| totals[node.parent][side] + own[side]);
        }
        let (tree, drawn) = lay_out(paths, MAX_NODES);
        let [drawn_totals, selves] =
            [&totals, &selves].map(|all| drawn.iter().map(|&node| all[node]).collect());
        let unit = after.first().map_or(Unit::Count, |tree| tree.unit);
        Self {
            tree: CallTree { unit, ..tree },
            totals: drawn_totals,
            selves,
            all: totals[Paths::ROOT],
        }
    }

    /// From -1 for a frame that has gone to 1 for one that is new.
    #[doc(hidden)]
    pub fn growth([before, after]: [f64; 2]) -> f64 {
        (after - before) / before.max(after).max(f64::MIN_POSITIVE)
    }

    #[doc(hidden)]
    pub fn describe(&self, [before, after]: [f64; 2]) -> String {
        let [from, to] =
            [before, after].map(|mean| Cell::Int(mean.round() as i64).for_people(self.tree.unit));
        let noun = if self.tree.unit == Unit::Count {
            " samples"
        } else {
            ""
        };
        let change = if before > 0.0 {
            format!("{:+.1}%", (after / before - 1.0) * 100.0)
        } else {
            "new".to_owned()
        };
        format!("{from} to {to}{noun} ({change})")
    }

    /// `outer;inner BEFORE AFTER` for each stack, as `difffolded.pl` writes and `flamegraph.pl` reads.
    pub fn folded(&self) -> String {
        let mut stack = Vec::new();
        let mut text = String::new();
        for (node, [before, after]) in self.tree.nodes.iter().zip(&self.selves) {
            stack.truncate(node.depth as usize);
            stack.push(
                self.tree.functions[node.function as usize]
                    .name
                    .replace(';', ":")
                    .replace(['\n', '\r'], " "),
            );
            if node.self_weight > 0 {
                text += &format!("{} {before:.0} {after:.0}\n", stack.join(";"));
            }
        }
        text
    }
}

/// Adds a tree's nodes to `paths`, and returns where each of them is there.
fn place(tree: &CallTree, paths: &mut Paths) -> Vec<usize> {
    let mut placed = Vec::with_capacity(tree.nodes.len());
    for node in &tree.nodes {
        let parent = node
            .parent
            .map_or(Paths::ROOT, |parent| placed[parent as usize]);
        let name = &tree.functions[node.function as usize].name;
        placed.push(paths.named_child(parent, name));
    }
    placed
}

/// The total of each node, less those of its children. So the weight of a frame that was too light to be in the tree
/// stays with the frame that called it.
fn self_weights(tree: &CallTree) -> Vec<i64> {
    let mut weights: Vec<i64> = tree.nodes.iter().map(|node| node.total).collect();
    for node in &tree.nodes {
        if let Some(parent) = node.parent {
            weights[parent as usize] -= node.total;
        }
    }
    weights
}

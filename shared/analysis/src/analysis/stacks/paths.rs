//! Gathers a trace's stacks into a trie of functions, each node with the weight that ends there.

use rustc_hash::FxHashMap;

use super::{Function, Measure};
use crate::Result;
use crate::analysis::Query;
use crate::analysis::slices::Callers;
use crate::model::{Flags, OrderedRows, StackId, StringId, Track, TrackId, TrackKind};

const NO_STACK: &str = "[unknown]";

#[derive(Clone, Copy, Default)]
#[doc(hidden)]
pub struct PathNode {
    /// Always a smaller index than the node's own.
    pub parent: usize,
    pub function: usize,
    pub self_weight: i64,
}

/// Node 0 is the root, and stands for no function.
#[doc(hidden)]
pub struct Paths {
    pub nodes: Vec<PathNode>,
    pub functions: Vec<Function>,
    pub notes: Vec<String>,
    /// The node for each pair of a parent node and a function.
    children: FxHashMap<(usize, usize), usize>,
    by_name: FxHashMap<Function, usize>,
    /// The function for each pair of a name's and a module's string id.
    by_id: FxHashMap<(StringId, StringId), usize>,
}

impl Paths {
    pub const ROOT: usize = 0;

    pub(super) fn new(functions: Vec<Function>) -> Self {
        Self {
            nodes: vec![PathNode::default()],
            functions,
            notes: Vec::new(),
            children: FxHashMap::default(),
            by_name: FxHashMap::default(),
            by_id: FxHashMap::default(),
        }
    }

    /// With `by_thread`, each stack begins with the name of its thread.
    pub async fn gather(query: &Query, measure: &Measure, by_thread: bool) -> Result<Self> {
        let mut paths = Self::new(Vec::new());
        let tracks: Vec<_> = match measure {
            Measure::Samples(event) => query
                .tracks(TrackKind::Samples)
                .filter(|(_, track)| track.name == *event)
                .collect(),
            Measure::OffCpu => query.tracks(TrackKind::OffCpuSamples).collect(),
            Measure::Slices => query
                .tracks(TrackKind::Slices)
                .chain(query.tracks(TrackKind::AsyncSlices))
                .filter(|(_, track)| !track.is_summary())
                .collect(),
        };
        let mut known = FxHashMap::default();
        let mut unfinished = 0;
        for (id, track) in tracks {
            let root = if by_thread {
                paths.thread_node(query, track)
            } else {
                Self::ROOT
            };
            match measure {
                Measure::Slices => unfinished += paths.add_slices(query, id, track, root).await?,
                _ => {
                    paths
                        .add_samples(query, id, track, root, &mut known)
                        .await?;
                }
            }
        }
        if unfinished > 0 {
            paths.notes.push(format!(
                "slices that never end count up to the end of the trace ({unfinished})"
            ));
        }
        Ok(paths)
    }

    /// The same weights, with each stack read from its leaf to its root.
    pub async fn inverted(self, query: &Query) -> Self {
        let mut inverted = Self {
            notes: self.notes,
            ..Self::new(self.functions)
        };
        for (leaf, weighed) in self
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.self_weight != 0)
        {
            let mut from = leaf;
            let mut to = Self::ROOT;
            let mut depth = 0;
            while from != Self::ROOT {
                to = inverted.child(to, self.nodes[from].function);
                from = self.nodes[from].parent;
                depth += 1;
            }
            inverted.add(to, weighed.self_weight);
            query.pause(depth).await;
        }
        inverted
    }

    /// For each node, its own weight plus that of all the nodes below it.
    pub fn totals(&self) -> Vec<i64> {
        let mut totals: Vec<i64> = self.nodes.iter().map(|node| node.self_weight).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent] = totals[node.parent].saturating_add(totals[index]);
        }
        totals
    }

    /// The nodes that weigh anything, each before its children, with its depth from 0. Heavier siblings come first.
    pub fn preorder(&self, totals: &[i64]) -> Vec<(usize, u32)> {
        let mut by_parent: Vec<usize> = (1..self.nodes.len())
            .filter(|&node| totals[node] > 0)
            .collect();
        // Lightest first, since they are taken from the end.
        by_parent.sort_unstable_by_key(|&node| {
            let PathNode {
                parent, function, ..
            } = self.nodes[node];
            (
                parent,
                totals[node],
                std::cmp::Reverse(&self.functions[function]),
            )
        });
        let children = |parent: usize, depth: u32| {
            let first = by_parent.partition_point(|&node| self.nodes[node].parent < parent);
            let siblings = by_parent[first..]
                .iter()
                .take_while(move |&&node| self.nodes[node].parent == parent);
            siblings.map(move |&node| (node, depth))
        };
        let mut order = Vec::with_capacity(by_parent.len());
        let mut unvisited = Vec::from_iter(children(Self::ROOT, 0));
        while let Some((node, depth)) = unvisited.pop() {
            order.push((node, depth));
            unvisited.extend(children(node, depth + 1));
        }
        order
    }

    /// `known` remembers the node of each stack under each root, so that a stack is walked only once.
    async fn add_samples(
        &mut self,
        query: &Query,
        id: TrackId,
        track: &Track,
        root: usize,
        known: &mut FxHashMap<(usize, StackId), usize>,
    ) -> Result<()> {
        let mut weights = FxHashMap::<StackId, i64>::default();
        let is_time = track.kind == TrackKind::OffCpuSamples;
        let scan = query.scan(id, |row, _| {
            let weight = weights.entry(row.as_sample().stack()).or_default();
            *weight = weight.saturating_add(if is_time {
                row.dur_ns
            } else {
                row.as_sample().samples().max(0)
            });
        });
        scan.await?;
        let mut unplaced = Vec::new();
        for (leaf, weight) in weights {
            // Walk towards the callers until a stack has a node already, and then make nodes on the way back.
            let mut stack = leaf;
            while stack != StackId::EMPTY && !known.contains_key(&(root, stack)) {
                let frame = query.trace.frame(stack)?;
                unplaced.push((stack, frame));
                stack = frame.caller;
            }
            query.pause(unplaced.len() as u64 + 1).await;
            let mut node = known.get(&(root, stack)).copied().unwrap_or(root);
            while let Some((stack, frame)) = unplaced.pop() {
                let function = self.function_by_id(query, frame.function, frame.module)?;
                node = self.child(node, function);
                known.insert((root, stack), node);
            }
            if leaf == StackId::EMPTY {
                node = self.named_child(root, NO_STACK);
            }
            self.add(node, weight);
        }
        Ok(())
    }

    /// Treats nested slices as stacks, and returns the number of unfinished slices.
    async fn add_slices(
        &mut self,
        query: &Query,
        id: TrackId,
        track: &Track,
        root: usize,
    ) -> Result<u64> {
        if !query.catalog().is_timed(track) {
            return Ok(0);
        }
        let mut rows = OrderedRows::new(
            track
                .lane_ids(id)
                .map(|lane| query.trace.rows(lane, query.span).clipped()),
        )?;
        let mut latest_in_lane = vec![root; track.lanes.len()];
        let mut callers = Callers::new(track);
        let mut unfinished = 0;
        while let Some((row, cursor)) = rows.next_row()? {
            let lane = cursor.id().lane.index as usize;
            // A nested slice lies in the latest slice of the lane above its own.
            let parent = if lane > 0 && track.lanes[lane].depth > 0 {
                latest_in_lane[lane - 1]
            } else {
                callers
                    .lane_around(&row)
                    .map_or(root, |lane| latest_in_lane[lane])
            };
            callers.begin(lane, &row);
            let function = self.function_by_id(query, row.name_id(), StringId::EMPTY)?;
            latest_in_lane[lane] = self.child(parent, function);
            self.add(latest_in_lane[lane], row.as_slice().self_ns().max(0));
            unfinished += u64::from(row.has(Flags::UNFINISHED));
            query.pause(1).await;
        }
        Ok(unfinished)
    }

    fn thread_node(&mut self, query: &Query, track: &Track) -> usize {
        let task = track
            .owner
            .task()
            .and_then(|task| query.catalog().task(task));
        let name = task.and_then(|task| {
            task.name
                .clone()
                .or(task.tid.map(|tid| format!("thread {tid}")))
        });
        name.map_or(Self::ROOT, |name| self.named_child(Self::ROOT, &name))
    }

    fn add(&mut self, node: usize, weight: i64) {
        self.nodes[node].self_weight = self.nodes[node].self_weight.saturating_add(weight);
    }

    fn child(&mut self, parent: usize, function: usize) -> usize {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(PathNode {
                parent,
                function,
                self_weight: 0,
            });
            self.nodes.len() - 1
        })
    }

    pub(super) fn named_child(&mut self, parent: usize, name: &str) -> usize {
        let function = self.function(name, "");
        self.child(parent, function)
    }

    fn function_by_id(&mut self, query: &Query, name: StringId, module: StringId) -> Result<usize> {
        if let Some(&function) = self.by_id.get(&(name, module)) {
            return Ok(function);
        }
        let function = self.function(&query.trace.text(name)?, &query.trace.text(module)?);
        self.by_id.insert((name, module), function);
        Ok(function)
    }

    fn function(&mut self, name: &str, module: &str) -> usize {
        let function = Function {
            name: name.to_owned(),
            module: module.to_owned(),
        };
        *self.by_name.entry(function).or_insert_with_key(|function| {
            self.functions.push(function.clone());
            self.functions.len() - 1
        })
    }
}

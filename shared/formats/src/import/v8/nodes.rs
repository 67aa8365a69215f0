//! The nodes of a profile's tree, and the stacks that they stand for.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::intervals::Intervals;
use crate::build::Builder;
use crate::import::json::{file_name, nanos};
use crate::model::{Definition, Owner, StackId, TaskId, TrackKind};
use crate::table::Unit;
use crate::{Position, WarningKind};

const MILLISECOND: i64 = 1_000_000;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub id: Option<i64>,
    parent: Option<i64>,
    pub children: Option<Vec<i64>>,
    call_frame: Option<CallFrame>,
    // An old node has these members in place of a call frame, and counts them from 1.
    function_name: Option<String>,
    url: Option<String>,
    line_number: Option<i64>,
    column_number: Option<i64>,
    /// How many samples ended in this node.
    hit_count: Option<i64>,
    /// The milliseconds spent in this node, which the oldest profiles have in place of a count.
    self_time: Option<f64>,
    /// The bytes that this node allocated, in a heap profile.
    self_size: Option<i64>,
}

/// A function, and where it begins. Lines and columns count from 0, and -1 means unknown.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: Option<String>,
    url: Option<String>,
    line_number: Option<i64>,
    column_number: Option<i64>,
}

impl Node {
    fn into_call_frame(self) -> CallFrame {
        let from_zero = |number: Option<i64>| number?.checked_sub(1);
        self.call_frame.unwrap_or(CallFrame {
            function_name: self.function_name,
            url: self.url,
            line_number: from_zero(self.line_number),
            column_number: from_zero(self.column_number),
        })
    }
}

impl CallFrame {
    fn called_by(&self, caller: StackId, trace: &mut Builder) -> StackId {
        let name = match self.function_name.as_deref() {
            Some("(root)") => return caller,
            None | Some("") => "(anonymous)",
            Some(name) => name,
        };
        let url = self.url.as_deref().unwrap_or_default();
        let from_one = |number: Option<i64>| number.map_or(0, |number| number.saturating_add(1));
        let definition = Definition::new(
            trace.string(url),
            from_one(self.line_number),
            from_one(self.column_number),
        );
        let function = trace.string(name);
        let module = trace.string(file_name(url));
        trace.defined_frame(caller, function, module, definition)
    }
}

#[derive(Default)]
pub struct Nodes {
    /// The nodes that no sample has reached yet. Once one does, the node moves to `stacks`.
    frames: FxHashMap<i64, CallFrame>,
    parents: FxHashMap<i64, i64>,
    stacks: FxHashMap<i64, StackId>,
}

impl Nodes {
    pub(super) fn add(&mut self, nodes: Vec<Node>) {
        for node in nodes {
            let id = node.id.unwrap_or(0);
            for &child in node.children.iter().flatten() {
                self.parents.insert(child, id);
            }
            if let Some(parent) = node.parent {
                self.parents.insert(id, parent);
            }
            self.frames.insert(id, node.into_call_frame());
        }
    }

    /// Reports samples, each of which is a node's id.
    pub(super) fn report(
        &mut self,
        samples: impl Iterator<Item = i64>,
        times_ns: &[i64],
        intervals: &mut Intervals,
        trace: &mut Builder,
    ) {
        let mut skipped = 0;
        for (index, node) in samples.enumerate() {
            let stack = self.stack(node, trace);
            let ts_ns = times_ns.get(index);
            if let Some(&ts_ns) = ts_ns {
                intervals.add(ts_ns, stack, trace);
            }
            skipped += u64::from(ts_ns.is_none() || stack.is_none());
        }
        trace.warn_many(
            WarningKind::Damaged,
            Position::Whole,
            "skipped a sample whose time or stack is not in the profile",
            skipped,
        );
    }

    /// Reports the total that each node holds, for a profile that has no samples. All are at `ts_ns`.
    pub(super) fn report_totals(
        &mut self,
        nodes: Vec<Node>,
        task: TaskId,
        event: &str,
        ts_ns: i64,
        trace: &mut Builder,
    ) {
        let mut totals = Vec::new();
        for node in &nodes {
            let (amount, unit) = match (node.hit_count, node.self_time, node.self_size) {
                (Some(samples), ..) => (samples, Unit::Count),
                (_, Some(millis), _) => (nanos(millis, MILLISECOND), Unit::Duration),
                (_, _, bytes) => (bytes.unwrap_or(0), Unit::Bytes),
            };
            if amount > 0 {
                totals.push((node.id.unwrap_or(0), amount, unit));
            }
        }
        self.add(nodes);
        for (node, amount, unit) in totals {
            let stack = self.stack(node, trace).unwrap_or(StackId::EMPTY);
            let event = match unit {
                Unit::Duration => "time",
                Unit::Bytes => "bytes",
                _ => event,
            };
            let track = trace.track(Owner::Task(task), TrackKind::Samples, event);
            if unit == Unit::Count {
                trace.sample(track, ts_ns, stack, amount);
            } else {
                trace.track_mut(track).unit = unit;
                trace.weighted_sample(track, ts_ns, stack, 0, amount);
            }
            trace.count_events(1);
        }
    }

    /// The stack that ends in `node`. This walks up to the first ancestor whose stack is known, and
    /// then builds the stacks of the nodes on the way back down.
    fn stack(&mut self, node: i64, trace: &mut Builder) -> Option<StackId> {
        let mut next = Some(node);
        let mut unseen = Vec::new();
        while let Some((id, frame)) = next.and_then(|id| self.frames.remove_entry(&id)) {
            unseen.push((id, frame));
            next = self.parents.get(&id).copied();
        }
        let mut caller = next
            .and_then(|id| self.stacks.get(&id).copied())
            .unwrap_or(StackId::EMPTY);
        for (id, frame) in unseen.into_iter().rev() {
            caller = frame.called_by(caller, trace);
            self.stacks.insert(id, caller);
        }
        self.stacks.get(&node).copied()
    }
}

//! V8's CPU profile: a tree of call frames, and samples that name its nodes. Traces and
//! `.cpuprofile` files hold it.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::build::Builder;
use crate::model::{StackId, TrackId};
use crate::{Position, WarningKind};

/// A tree is linked by `parent` in traces, and by `children` in `.cpuprofile` files.
#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    id: u64,
    call_frame: CallFrame,
    parent: Option<u64>,
    children: Vec<u64>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame {
    function_name: String,
    url: String,
}

#[derive(Default)]
pub struct Nodes {
    /// The nodes that no sample has reached yet. Once one does, the node moves to `stacks`.
    frames: FxHashMap<u64, CallFrame>,
    parents: FxHashMap<u64, u64>,
    stacks: FxHashMap<u64, StackId>,
}

impl Nodes {
    pub fn add(&mut self, nodes: Vec<Node>) {
        for node in nodes {
            for child in node.children {
                self.parents.insert(child, node.id);
            }
            if let Some(parent) = node.parent {
                self.parents.insert(node.id, parent);
            }
            self.frames.insert(node.id, node.call_frame);
        }
    }

    /// Reports samples, each of which is a node's id. Each delta is the microseconds since the
    /// sample before. `now_ns` is the time of the last sample so far, and is moved on.
    pub fn report(
        &mut self,
        samples: &[u64],
        deltas: &[f64],
        now_ns: &mut i64,
        track: TrackId,
        trace: &mut Builder,
    ) {
        let mut skipped = samples.len().saturating_sub(deltas.len()) as u64;
        for (&node, delta) in samples.iter().zip(deltas) {
            *now_ns = now_ns.saturating_add((delta * 1e3).round() as i64);
            match self.stack(node, trace) {
                Some(stack) => trace.sample(track, *now_ns, stack, 1),
                None => skipped += 1,
            }
        }
        trace.warn_many(
            WarningKind::Damaged,
            Position::Whole,
            "skipped a sample whose time or stack is not in the profile",
            skipped,
        );
    }

    /// The stack that ends in `node`. This walks up to the first ancestor whose stack is known, and
    /// then builds the stacks of the nodes on the way back down.
    fn stack(&mut self, node: u64, trace: &mut Builder) -> Option<StackId> {
        let mut next = Some(node);
        let mut unseen = Vec::new();
        while let Some((id, frame)) = next.and_then(|id| self.frames.remove_entry(&id)) {
            unseen.push((id, frame));
            next = self.parents.get(&id).copied();
        }
        let mut caller = next
            .and_then(|id| self.stacks.get(&id).copied())
            .unwrap_or(StackId::EMPTY);
        for (id, CallFrame { function_name, url }) in unseen.into_iter().rev() {
            if function_name != "(root)" {
                let function = trace.string(if function_name.is_empty() {
                    "(anonymous)"
                } else {
                    &function_name
                });
                let module = trace.string(url.rsplit('/').next().unwrap_or_default());
                caller = trace.frame(caller, function, module);
            }
            self.stacks.insert(id, caller);
        }
        self.stacks.get(&node).copied()
    }
}

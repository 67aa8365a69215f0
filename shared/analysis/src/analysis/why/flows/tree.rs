//! Sums slices into a call tree, in one pass, counting only the given parts of the time.
//!
//! Slices with the same name and the same parent node share a node. A long slice gets a node of its own instead, so that
//! its arguments can be read later and its time told from that of its namesakes. Each moment goes to the open slice that
//! began last, as self time does in `slices`.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::analysis::Query;
use crate::model::{Flags, LaneId, OrderedRows, RowId, StringId};
use crate::sorting::Sorting;
use crate::time::Span;

/// Beyond this many nodes, short slices in new places are summed without their names.
const MAX_NODES: usize = if cfg!(test) { 1000 } else { 500_000 };
/// When a slice ends, at most this many of those that began inside it and outlast it are kept open.
const MAX_OUTLASTING: usize = 32;
const ROWS_PER_PAUSE: u64 = 1024;

/// The slices that have one name and one chain of callers.
pub struct Node {
    /// A parent comes before its children in [`Tree::nodes`].
    pub parent: Option<usize>,
    /// An index into [`Tree::names`].
    pub name: usize,
    /// False if one of its callers has the same name.
    pub is_outermost: bool,
    /// True if it stands for one slice only.
    pub is_single: bool,
    pub count: i64,
    /// How many more slices share it because they lie directly inside one of the same name.
    pub nested: i64,
    pub self_ns: i64,
    pub longest: Slice,
    /// From the start of its first slice to the end of its last.
    pub hull: Span,
}

#[derive(Clone, Copy)]
pub struct Slice {
    pub id: RowId,
    pub name: StringId,
    pub span: Span,
}

#[derive(Default)]
pub struct Tree {
    pub nodes: Vec<Node>,
    pub names: Vec<StringId>,
    /// True if a limit was reached, so that some names have less time than they should.
    pub is_partial: bool,
}

impl Tree {
    /// `parts` are in time order and do not overlap. A slice of at least `long_ns` gets a node of its own.
    pub async fn read(
        query: &Query,
        lanes: &[LaneId],
        parts: &[Span],
        long_ns: i64,
    ) -> Result<Self> {
        let Some(hull) = parts.iter().copied().reduce(Span::union) else {
            return Ok(Self::default());
        };
        let mut sweep = Sweep {
            parts,
            long_ns: long_ns.max(1),
            now_ns: hull.start_ns,
            ..Sweep::default()
        };
        let mut rows = OrderedRows::new(lanes.iter().map(|&lane| query.trace.rows(lane, hull)))?;
        let mut rows_read = 0u64;
        while let Some((row, cursor)) = rows.next_row()? {
            if !row.has(Flags::UNFINISHED) {
                let start_ns = row.start_ns.max(hull.start_ns);
                let end_ns = row.end_ns().min(hull.end_ns).max(start_ns);
                sweep.begin(Slice {
                    id: cursor.id(),
                    name: row.name_id(),
                    span: Span::new(start_ns, end_ns),
                });
            }
            rows_read += 1;
            if rows_read.is_multiple_of(ROWS_PER_PAUSE) {
                query.pause(ROWS_PER_PAUSE).await;
            }
        }
        sweep.advance_to(hull.end_ns);
        Ok(sweep.tree)
    }

    /// The time spent in any slice.
    pub fn total_ns(&self) -> i64 {
        self.nodes.iter().map(|node| node.self_ns).sum()
    }

    /// Given a time for each node, adds to each that of all nodes below it.
    pub fn with_descendants(&self, mut times_ns: Vec<i64>) -> Vec<i64> {
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                times_ns[parent] += times_ns[index];
            }
        }
        times_ns
    }

    pub fn self_times_ns(&self) -> Vec<i64> {
        self.nodes.iter().map(|node| node.self_ns).collect()
    }

    /// For each node, whether it is one of `tops` or lies below one.
    pub fn at_or_below(&self, tops: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut is_inside = vec![false; self.nodes.len()];
        for top in tops {
            is_inside[top] = true;
        }
        for (index, node) in self.nodes.iter().enumerate() {
            is_inside[index] |= node.parent.is_some_and(|parent| is_inside[parent]);
        }
        is_inside
    }
}

struct OpenSlice {
    slice: Slice,
    node: usize,
    /// The first end among this slice and those that were open when it began.
    first_end_ns: i64,
}

#[derive(PartialEq, Eq, Hash)]
struct NodeKey {
    parent: Option<usize>,
    name: StringId,
    single: Option<RowId>,
}

/// Goes forward through time, and keeps the stack of open slices.
#[derive(Default)]
struct Sweep<'p> {
    tree: Tree,
    /// The parts that are not over yet.
    parts: &'p [Span],
    long_ns: i64,
    now_ns: i64,
    open: Vec<OpenSlice>,
    /// How many slices of each name are open.
    open_by_name: Vec<u32>,
    node_indexes: FxHashMap<NodeKey, usize>,
    name_indexes: FxHashMap<StringId, usize>,
}

impl Sweep<'_> {
    #[inline]
    fn begin(&mut self, slice: Slice) {
        self.advance_to(slice.span.start_ns);
        let reaches =
            |part: &Span| part.start_ns <= self.now_ns || part.start_ns < slice.span.end_ns;
        if self.parts.first().is_some_and(reaches) {
            self.open_slice(slice, 1);
        }
    }

    /// `count` is 0 for a slice that has been counted before.
    #[inline]
    fn open_slice(&mut self, slice: Slice, count: i64) {
        let parent = self.open.last().map(|open| open.node);
        let index = self.node_for(parent, slice);
        let node = &mut self.tree.nodes[index];
        // A slice that directly calls itself shares its caller's node.
        if parent == Some(index) {
            node.nested += count;
        } else {
            node.count += count;
            node.hull = node.hull.union(slice.span);
            if slice.span.duration_ns() > node.longest.span.duration_ns() {
                node.longest = slice;
            }
        }
        self.open_by_name[node.name] += 1;
        let callers_end_ns = self.open.last().map_or(i64::MAX, |open| open.first_end_ns);
        self.open.push(OpenSlice {
            slice,
            node: index,
            first_end_ns: callers_end_ns.min(slice.span.end_ns),
        });
    }

    #[inline]
    fn node_for(&mut self, parent: Option<usize>, slice: Slice) -> usize {
        if let Some(parent) = parent
            && self.tree.nodes[parent].longest.name == slice.name
        {
            return parent;
        }
        let is_long = slice.span.duration_ns() >= self.long_ns;
        let key = NodeKey {
            parent,
            name: slice.name,
            single: is_long.then_some(slice.id),
        };
        if let Some(&index) = self.node_indexes.get(&key) {
            return index;
        }
        let limit = if is_long { 2 * MAX_NODES } else { MAX_NODES };
        let is_unnamed = slice.name == StringId::EMPTY && !is_long;
        if self.tree.nodes.len() >= limit && !is_unnamed {
            self.tree.is_partial = true;
            let unnamed = Slice {
                name: StringId::EMPTY,
                span: Span::new(self.now_ns, self.now_ns),
                ..slice
            };
            return self.node_for(parent, unnamed);
        }
        self.add_node(key, slice)
    }

    fn add_node(&mut self, key: NodeKey, slice: Slice) -> usize {
        let name = *self.name_indexes.entry(slice.name).or_insert_with(|| {
            self.tree.names.push(slice.name);
            self.open_by_name.push(0);
            self.tree.names.len() - 1
        });
        let index = self.tree.nodes.len();
        self.tree.nodes.push(Node {
            parent: key.parent,
            name,
            is_outermost: self.open_by_name[name] == 0,
            is_single: key.single.is_some(),
            count: 0,
            nested: 0,
            self_ns: 0,
            longest: slice,
            hull: slice.span,
        });
        self.node_indexes.insert(key, index);
        index
    }

    #[inline]
    fn advance_to(&mut self, ts_ns: i64) {
        while let Some(end_ns) = self.open.last().map(|open| open.first_end_ns)
            && end_ns <= ts_ns
        {
            self.charge_until(end_ns);
            self.close_ended();
        }
        self.charge_until(ts_ns);
    }

    /// Closes the slices that end now. One that outlasts its parent is opened again, below the slices that remain.
    #[inline]
    fn close_ended(&mut self) {
        let now_ns = self.now_ns;
        let mut outlasting = Vec::new();
        while let Some(open) = self.open.pop_if(|open| open.first_end_ns <= now_ns) {
            self.open_by_name[self.tree.nodes[open.node].name] -= 1;
            if open.slice.span.end_ns > now_ns {
                outlasting.push(open.slice);
            }
        }
        if outlasting.len() > MAX_OUTLASTING {
            self.tree.is_partial = true;
            outlasting.order_by_key(|slice| Reverse(slice.span.end_ns));
            outlasting.truncate(MAX_OUTLASTING);
            outlasting.order_by_key(|slice| Reverse(slice.span.start_ns));
        }
        while let Some(slice) = outlasting.pop() {
            self.open_slice(slice, 0);
        }
    }

    /// Gives the time until `ts_ns`, as far as it lies in the parts, to the innermost open slice.
    #[inline]
    fn charge_until(&mut self, ts_ns: i64) {
        let mut counted_ns = 0;
        while let Some((part, later)) = self.parts.split_first() {
            let from_ns = part.start_ns.max(self.now_ns);
            counted_ns += part.end_ns.min(ts_ns).saturating_sub(from_ns).max(0);
            if part.end_ns > ts_ns {
                break;
            }
            self.parts = later;
        }
        if let Some(innermost) = self.open.last() {
            self.tree.nodes[innermost.node].self_ns += counted_ns;
        }
        self.now_ns = self.now_ns.max(ts_ns);
    }
}

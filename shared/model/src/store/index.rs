//! A lane's index: a tree whose leaves are chunks, and whose inner nodes each carry a summary of all below them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::columns::{ColumnReader, ColumnWriter};
use super::{BlockReader, BlockRef, PackedArgs, decode_rows};
use crate::Result;
use crate::model::{Flags, Mark, Row};
use crate::time::Span;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(from = "NodeFields", into = "NodeFields")]
pub struct Node {
    /// From the first start to the last end.
    pub span: Span,
    pub first_ordinal: u64,
    pub rows: u64,
    /// The number of levels below it: 0 for a chunk.
    pub height: u8,
    /// The columns of its summary are `2^shift` ns wide.
    pub shift: u8,
    /// The rows of a chunk, or the children of an inner node.
    pub block: BlockRef,
    /// The arguments of a chunk, or the summary of an inner node; either may be absent.
    pub side: BlockRef,
}

/// A node as it is stored: its fields in order, with a span and a block as two numbers each.
type NodeFields = [i64; 10];

impl From<Node> for NodeFields {
    fn from(node: Node) -> Self {
        let BlockRef(block_offset, block_length) = node.block;
        let BlockRef(side_offset, side_length) = node.side;
        [
            node.span.start_ns,
            node.span.end_ns,
            node.first_ordinal as i64,
            node.rows as i64,
            node.height.into(),
            node.shift.into(),
            block_offset as i64,
            block_length.into(),
            side_offset as i64,
            side_length.into(),
        ]
    }
}

impl From<NodeFields> for Node {
    fn from(fields: NodeFields) -> Self {
        let [
            start_ns,
            end_ns,
            first_ordinal,
            rows,
            height,
            shift,
            block_offset,
            block_length,
            side_offset,
            side_length,
        ] = fields;
        Self {
            span: Span::new(start_ns, end_ns),
            first_ordinal: first_ordinal.max(0) as u64,
            rows: rows.max(0) as u64,
            height: height as u8,
            shift: shift as u8,
            block: BlockRef(block_offset as u64, block_length as u32),
            side: BlockRef(side_offset as u64, side_length as u32),
        }
    }
}

impl Node {
    pub fn is_leaf(&self) -> bool {
        self.height == 0
    }

    /// Whether its summary is fine enough for columns of `2^shift` ns.
    pub fn serves(&self, shift: u8) -> bool {
        !self.is_leaf() && !self.side.is_absent() && self.shift <= shift
    }

    /// The block that must be read to draw this node at that shift.
    pub fn block_for(&self, shift: u8) -> BlockRef {
        if self.serves(shift) {
            self.side
        } else {
            self.block
        }
    }
}

pub(super) fn encode_children(children: &[Node], out: &mut Vec<u8>) {
    let mut columns = ColumnWriter::new(out, children.len());
    for field in 0..NodeFields::default().len() {
        columns.put(children.iter().map(|&child| NodeFields::from(child)[field]));
    }
}

fn decode_children(bytes: &[u8]) -> Option<Vec<Node>> {
    let mut columns = ColumnReader::new(bytes)?;
    let mut children = vec![NodeFields::default(); columns.entries()];
    for field in 0..NodeFields::default().len() {
        columns.fill(&mut children, |child, value| child[field] = value)?;
    }
    Some(children.into_iter().map(Node::from).collect())
}

pub(super) fn encode_summary(marks: &[Mark], out: &mut Vec<u8>) {
    let marks = marks.iter();
    let mut columns = ColumnWriter::new(out, marks.len());
    // A start is stored as the gap since the previous end.
    columns.put(marks.clone().scan(0, |last_end_ns, mark| {
        let gap_ns = mark.start_ns.wrapping_sub(*last_end_ns);
        *last_end_ns = mark.end_ns;
        Some(gap_ns)
    }));
    columns.put(
        marks
            .clone()
            .map(|mark| mark.end_ns.wrapping_sub(mark.start_ns)),
    );
    columns.put(marks.clone().map(|mark| mark.rows as i64));
    columns.put(marks.clone().map(|mark| mark.covered_ns));
    columns.put_smooth(marks.clone().map(|mark| mark.ordinal as i64));
    columns.put(marks.clone().map(|mark| mark.longest_ns));
    columns.put(marks.clone().map(|mark| mark.name.into()));
    columns.put(marks.clone().map(|mark| mark.extra.into()));
    columns.put(marks.clone().map(|mark| mark.flags.0.into()));
    for index in 0..3 {
        columns.put(marks.clone().map(|mark| mark.measures[index]));
    }
}

fn decode_summary(bytes: &[u8]) -> Option<Vec<Mark>> {
    let mut columns = ColumnReader::new(bytes)?;
    let mut marks = vec![Mark::default(); columns.entries()];
    columns.fill(&mut marks, |mark, gap| mark.start_ns = gap)?;
    let mut end_ns = 0i64;
    columns.fill(&mut marks, |mark, length| {
        mark.start_ns = end_ns.wrapping_add(mark.start_ns);
        end_ns = mark.start_ns.wrapping_add(length);
        mark.end_ns = end_ns;
    })?;
    columns.fill(&mut marks, |mark, rows| mark.rows = rows as u64)?;
    columns.fill(&mut marks, |mark, covered_ns| mark.covered_ns = covered_ns)?;
    columns.fill(&mut marks, |mark, ordinal| mark.ordinal = ordinal as u64)?;
    columns.fill(&mut marks, |mark, longest_ns| mark.longest_ns = longest_ns)?;
    columns.fill(&mut marks, |mark, name| mark.name = name as u32)?;
    columns.fill(&mut marks, |mark, extra| mark.extra = extra as u32)?;
    columns.fill(&mut marks, |mark, flags| mark.flags = Flags(flags as u16))?;
    for index in 0..3 {
        columns.fill(&mut marks, |mark, measure| mark.measures[index] = measure)?;
    }
    Some(marks)
}

fn decode_new_rows(bytes: &[u8]) -> Option<Vec<Row>> {
    let mut rows = Vec::new();
    decode_rows(bytes, &mut rows)?;
    Some(rows)
}

impl BlockReader {
    /// The children of an inner node, of which there is at least one. The checks keep a damaged index from looping or repeating itself.
    pub fn children(&self, node: &Node) -> Result<Arc<Vec<Node>>> {
        let children = self.cached(node.block, decode_children)?;
        let end = children.iter().try_fold(node.first_ordinal, |next, child| {
            let is_sound =
                child.height < node.height && child.first_ordinal == next && child.rows > 0;
            if is_sound {
                next.checked_add(child.rows)
            } else {
                None
            }
        });
        if children.is_empty() || end != Some(node.first_ordinal + node.rows) {
            return Err(self.damaged("its index contradicts itself"));
        }
        Ok(children)
    }

    pub fn summary(&self, node: &Node) -> Result<Arc<Vec<Mark>>> {
        self.cached(node.side, decode_summary)
    }

    pub fn rows(&self, leaf: &Node) -> Result<Arc<Vec<Row>>> {
        self.cached(leaf.block, decode_new_rows)
    }

    /// The rows of a chunk, for a caller that will not ask for them again.
    /// They are cached only where drawing may want them too.
    pub fn rows_once(&self, leaf: &Node) -> Result<Arc<Vec<Row>>> {
        if self.serves_drawing() {
            self.rows(leaf)
        } else {
            self.decode(leaf.block, decode_new_rows).map(Arc::new)
        }
    }

    pub fn args(&self, leaf: &Node) -> Result<Arc<PackedArgs>> {
        if leaf.side.is_absent() {
            Ok(Arc::default())
        } else {
            self.cached(leaf.side, PackedArgs::decode)
        }
    }

    pub fn decode_args(&self, leaf: &Node) -> Result<PackedArgs> {
        if leaf.side.is_absent() {
            Ok(PackedArgs::default())
        } else {
            self.decode(leaf.side, PackedArgs::decode)
        }
    }
}

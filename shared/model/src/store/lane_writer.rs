//! Writes one lane, front to back, keeping only the last chunk and the last node of each level in memory.
//!
//! A full chunk is written and becomes a node of level 0. When a level is full and gets one more node, the nodes that it
//! has are written as the children of a new node, which goes to the level above. For example, 20 chunks give three
//! nodes with 8, 8 and 4 children, under one root.

use super::index::{encode_children, encode_summary};
use super::{BlockRef, BlockWriter, Chunk, Node};
use crate::Result;
use crate::model::{Actor, Args, Lane, Mark, Row, State, Summary, TrackKind};

/// The most children that a node of the index has.
const FANOUT: usize = 8;

/// What lanes add to their track's `count` and `busy_ns`.
#[derive(Default, Clone, Copy)]
pub struct Tally {
    pub count: u64,
    pub busy_ns: i64,
}

pub struct LaneWriter {
    kind: TrackKind,
    depth: u32,
    chunk: Chunk,
    sealed_rows: u64,
    /// `levels[h]` gathers the nodes of height `h`.
    levels: Vec<Level>,
    tally: Tally,
}

struct Level {
    nodes: Vec<Node>,
    summary: Summary,
}

impl Level {
    fn new(kind: TrackKind) -> Self {
        Self {
            nodes: Vec::new(),
            summary: Summary::new(kind, 0),
        }
    }
}

impl LaneWriter {
    pub fn new(kind: TrackKind, depth: u32) -> Self {
        Self {
            kind,
            depth,
            chunk: Chunk::default(),
            sealed_rows: 0,
            levels: Vec::new(),
            tally: Tally::default(),
        }
    }

    /// `row` starts no earlier than the last one ends.
    #[inline]
    pub fn push(&mut self, row: Row, args: Args<'_>, blocks: &mut BlockWriter<'_>) -> Result<()> {
        // A full chunk is sealed only when the next row comes, because until then its last row can still gain children.
        if self.chunk.is_full() {
            self.seal_chunk(blocks)?;
        }
        self.chunk.push(row, args);
        Ok(())
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut Row> {
        self.chunk.rows.last_mut()
    }

    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.chunk.rows.last().map_or(i64::MIN, Row::end_ns)
    }

    /// `None` if no row was pushed.
    pub fn finish(
        mut self,
        blocks: &mut BlockWriter<'_>,
        tally: &mut Tally,
    ) -> Result<Option<Lane>> {
        if self.chunk.rows.is_empty() {
            return Ok(None);
        }
        let root = if self.levels.is_empty() {
            self.write_chunk(blocks, true)?
        } else {
            self.seal_chunk(blocks)?;
            // Sealing a level can add another above it, so the number of levels is not known ahead.
            let mut height = 0;
            while height + 1 < self.levels.len() {
                self.seal_level(height, blocks)?;
                height += 1;
            }
            self.write_level(height, blocks, true)?.0
        };
        tally.count = tally.count.saturating_add(self.tally.count);
        tally.busy_ns = tally.busy_ns.saturating_add(self.tally.busy_ns);
        Ok(Some(Lane {
            depth: self.depth,
            root,
        }))
    }

    fn write_chunk(&mut self, blocks: &mut BlockWriter<'_>, is_root: bool) -> Result<Node> {
        let Chunk { rows, args } = &self.chunk;
        for row in rows {
            let is_busy = match self.kind {
                TrackKind::Cpu => row.as_cpu().actor() != Actor::Idle,
                TrackKind::States => row.as_state().state() == State::Running,
                _ => self.depth == 0,
            };
            self.tally.count = self.tally.count.saturating_add(self.kind.count_of(row));
            let busy_ns = if is_busy { row.dur_ns } else { 0 };
            self.tally.busy_ns = self.tally.busy_ns.saturating_add(busy_ns);
        }
        let block = blocks
            .area(is_root)
            .put(|out| self.chunk.encode_rows(out))?;
        let side = if args.is_empty() {
            BlockRef::ABSENT
        } else {
            blocks.put(|out| args.encode(out))?
        };
        let span = rows[0].span().union(rows[rows.len() - 1].span());
        Ok(Node {
            span,
            first_ordinal: self.sealed_rows,
            rows: rows.len() as u64,
            height: 0,
            shift: 0,
            block,
            side,
        })
    }

    fn seal_chunk(&mut self, blocks: &mut BlockWriter<'_>) -> Result<()> {
        let node = self.write_chunk(blocks, false)?;
        self.add_node(node, blocks)?;
        if blocks.summarises {
            let kind = self.kind;
            let summary = &mut self.levels[0].summary;
            let marks = self
                .chunk
                .rows
                .iter()
                .zip(self.sealed_rows..)
                .filter_map(|(row, at)| Mark::of(kind, row, at));
            for mark in marks {
                summary.push(mark);
            }
            summary.coarsen(0, crate::sizes::summary_marks());
        }
        self.sealed_rows += node.rows;
        self.chunk.clear();
        Ok(())
    }

    fn add_node(&mut self, node: Node, blocks: &mut BlockWriter<'_>) -> Result<()> {
        let height = usize::from(node.height);
        match self.levels.get(height) {
            None => self.levels.push(Level::new(self.kind)),
            Some(level) if level.nodes.len() == FANOUT => self.seal_level(height, blocks)?,
            Some(_) => {}
        }
        self.levels[height].nodes.push(node);
        Ok(())
    }

    fn write_level(
        &mut self,
        height: usize,
        blocks: &mut BlockWriter<'_>,
        is_root: bool,
    ) -> Result<(Node, Summary)> {
        let empty = Level::new(self.kind);
        let Level { nodes, summary } = std::mem::replace(&mut self.levels[height], empty);
        let summarises = blocks.summarises;
        let area = blocks.area(is_root);
        let node = Node {
            span: nodes[0].span.union(nodes[nodes.len() - 1].span),
            first_ordinal: nodes[0].first_ordinal,
            rows: nodes.iter().map(|node| node.rows).sum(),
            height: height as u8 + 1,
            shift: summary.shift,
            block: area.put(|out| encode_children(&nodes, out))?,
            side: if summarises {
                area.put_with(area.summary_codec, |out| {
                    encode_summary(&summary.marks, out);
                })?
            } else {
                BlockRef::ABSENT
            },
        };
        Ok((node, summary))
    }

    fn seal_level(&mut self, height: usize, blocks: &mut BlockWriter<'_>) -> Result<()> {
        let (node, summary) = self.write_level(height, blocks, false)?;
        self.add_node(node, blocks)?;
        let parent = &mut self.levels[height + 1].summary;
        parent.coarsen(summary.shift, crate::sizes::summary_marks());
        for mark in summary.marks {
            parent.push(mark);
        }
        parent.coarsen(0, crate::sizes::summary_marks());
        Ok(())
    }
}

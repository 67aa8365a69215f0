//! Reads a trace from its blocks, wherever they are: in memory after an import, or in a `.twl` file.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::overlaps::LastSweep;
use super::{
    ArgsWriter, Catalog, Cursor, Frame, Lane, LaneId, Row, RowId, StackId, StringId, Track,
};
use crate::Result;
use crate::event::Originals;
use crate::store::{self, BlockReader, BlockRef, Node};
use crate::table::Table;
use crate::time::Span;

/// A trace that has been imported or opened. Clones share its data, so they are cheap.
#[derive(Clone)]
pub struct Trace {
    catalog: Arc<Catalog>,
    #[doc(hidden)]
    pub blocks: Arc<BlockReader>,
    /// For each source that has them.
    #[doc(hidden)]
    pub originals: Arc<[Originals]>,
    pub(super) last_sweep: Arc<LastSweep>,
}

impl Trace {
    #[doc(hidden)]
    pub fn new(catalog: Catalog, blocks: BlockReader) -> Self {
        Self {
            catalog: Arc::new(catalog),
            blocks: Arc::new(blocks),
            originals: Arc::default(),
            last_sweep: Arc::default(),
        }
    }

    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    #[doc(hidden)]
    pub fn catalog_mut(&mut self) -> &mut Catalog {
        self.last_sweep = Arc::default();
        Arc::make_mut(&mut self.catalog)
    }

    pub fn text(&self, id: StringId) -> Result<Arc<str>> {
        self.paged(&self.catalog.string_pages, id.0, store::decode_strings)
    }

    pub fn frame(&self, id: StackId) -> Result<Frame> {
        let frame = self.paged(&self.catalog.frame_pages, id.0, store::decode_frames)?;
        if id != StackId::EMPTY && frame.caller >= id {
            Err(self.blocks.damaged("a stack loops"))
        } else {
            Ok(frame)
        }
    }

    /// The frames of a stack, innermost first.
    pub fn frames(&self, mut stack: StackId) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        while stack != StackId::EMPTY {
            let frame = self.frame(stack)?;
            frames.push(frame);
            stack = frame.caller;
        }
        Ok(frames)
    }

    /// The tables of that name that the sources gave ready-made.
    pub fn tables(&self, name: &str) -> Result<Vec<Table>> {
        let named = self
            .catalog
            .tables
            .iter()
            .filter(|(known, _)| known == name);
        named.map(|&(_, block)| self.blocks.json(block)).collect()
    }

    /// The rows of a lane that lie in `span` or reach into it, in time order.
    pub fn rows(&self, lane: LaneId, span: Span) -> Cursor {
        Cursor::new(self, lane, span)
    }

    /// How many rows all [`Cursor`]s have read so far, as a sign of progress.
    pub fn rows_scanned(&self) -> u64 {
        self.blocks.rows_scanned.load(Ordering::Relaxed)
    }

    pub fn row(&self, id: RowId) -> Result<Option<Row>> {
        let Some((leaf, index)) = self.leaf_with(id)? else {
            return Ok(None);
        };
        Ok(self.blocks.rows(&leaf)?.get(index).copied())
    }

    pub fn args(&self, id: RowId) -> Result<ArgsWriter> {
        let mut args = ArgsWriter::default();
        if let Some((leaf, index)) = self.leaf_with(id)? {
            args.extend(self.blocks.args(&leaf)?.get(index));
        }
        Ok(args)
    }

    /// The last row of a lane that starts at or before `ts_ns`. Its neighbours have the ordinals next to its own.
    pub fn row_at_or_before(&self, lane: LaneId, ts_ns: i64) -> Result<Option<(RowId, Row)>> {
        let Some(leaf) = self.leaf_at_or_before(lane, ts_ns)? else {
            return Ok(None);
        };
        let rows = self.blocks.rows(&leaf)?;
        let started = rows.partition_point(|row| row.start_ns <= ts_ns);
        let Some(index) = started.checked_sub(1) else {
            return Ok(None);
        };
        let ordinal = leaf.first_ordinal + index as u64;
        Ok(Some((RowId { lane, ordinal }, rows[index])))
    }

    #[doc(hidden)]
    pub fn lane(&self, id: LaneId) -> Option<(&Track, &Lane)> {
        let track = self.catalog.track(id.track)?;
        Some((track, track.lanes.get(id.index as usize)?))
    }

    pub(super) fn leaf_at_or_before(&self, lane: LaneId, ts_ns: i64) -> Result<Option<Node>> {
        match self.lane(lane) {
            Some((_, found)) if found.span().start_ns <= ts_ns => {
                let leaf = self.descend(found.root, |child| child.span.start_ns <= ts_ns)?;
                Ok(Some(leaf))
            }
            _ => Ok(None),
        }
    }

    /// The chunk that holds a row, and the index of the row in it.
    fn leaf_with(&self, id: RowId) -> Result<Option<(Node, usize)>> {
        let Some((_, lane)) = self
            .lane(id.lane)
            .filter(|(_, lane)| id.ordinal < lane.rows())
        else {
            return Ok(None);
        };
        let leaf = self.descend(lane.root, |child| child.first_ordinal <= id.ordinal)?;
        Ok(Some((
            leaf,
            id.ordinal.saturating_sub(leaf.first_ordinal) as usize,
        )))
    }

    /// Follows the last child that `is_not_past` holds for, down to a chunk.
    fn descend(&self, mut node: Node, is_not_past: impl Fn(&Node) -> bool) -> Result<Node> {
        while !node.is_leaf() {
            let children = self.blocks.children(&node)?;
            node = children[children.partition_point(&is_not_past).saturating_sub(1)];
        }
        Ok(node)
    }

    /// Reads the string or the frame with this id from the page that holds it.
    fn paged<T: Clone + Send + Sync + 'static>(
        &self,
        pages: &[BlockRef],
        id: u32,
        decode: fn(&[u8]) -> Option<Vec<T>>,
    ) -> Result<T> {
        let missing = || {
            self.blocks
                .damaged("a row names a string or stack that is not there")
        };
        let page = pages
            .get(id as usize / store::PAGE_ENTRIES)
            .ok_or_else(missing)?;
        self.blocks
            .cached(*page, decode)?
            .get(id as usize % store::PAGE_ENTRIES)
            .cloned()
            .ok_or_else(missing)
    }
}

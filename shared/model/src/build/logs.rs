//! Puts rows in time order, in bounded memory: a stable sort whose runs spill to scratch space.
//!
//! Each track has a log, to which rows are appended as they are reported. When all logs together exceed the memory
//! budget, each large log sorts its rows and writes them out as a run. Reading a log merges its runs.
//!
//! For example, a log gets rows at the times 5, 1, 3, and spills the run `1 3 5`. It then gets 7, 6 and spills again.
//! `6 7` continues the first run, so it is appended to it, and a source that is nearly in order ends up with few runs.
//! A row at 2 is still in memory when the log is read, and is merged with the run to give `1 2 3 5 6 7`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use super::short_logs::{ShortLog, ShortLogs};
use crate::model::{Args, Row};
use crate::source::ScratchSpace;
use crate::store::{self, BlockReader, BlockRef, BlockWriter, Chunk, PackedArgs, ScratchBlocks};
use crate::{Error, Result};

/// Touching fresh memory costs more than spilling does, so the budget is just large enough to keep spilled runs long.
fn budget_bytes_for(logs: usize) -> usize {
    logs.clamp(128, 1024) * crate::sizes::budget_bytes_per_log()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LogId(u32);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// By start, then as reported.
    Start,
    /// Parents before their children: by start, longest first, then by their nesting depth.
    Nesting,
}

type Key = (i64, Reverse<i64>, i64);

impl Order {
    #[inline]
    fn key(self, row: &Row) -> Key {
        match self {
            Self::Start => (row.start_ns, Reverse(0), 0),
            Self::Nesting => (row.start_ns, Reverse(row.dur_ns), row.nesting_depth()),
        }
    }
}

/// A log that has a buffer of its own.
struct Log {
    order: Order,
    pending: Chunk,
    pending_bytes: usize,
    /// Each run is sorted; each entry is a block of rows and one of arguments.
    runs: Vec<Vec<(BlockRef, BlockRef)>>,
    /// The key of the last row of the last run.
    last_spilled: Option<Key>,
}

impl Log {
    fn new(order: Order, pending: Chunk) -> Self {
        Self {
            order,
            pending,
            pending_bytes: 0,
            runs: Vec::new(),
            last_spilled: None,
        }
    }

    /// Takes the rows that are in memory as a run. The rows stay where they are, and only their indices are sorted.
    fn sort_pending(&mut self) -> Run {
        let chunk = std::mem::take(&mut self.pending);
        let order = self.order;
        self.pending_bytes = 0;
        let mut permutation = Vec::new();
        if !chunk.rows.is_sorted_by_key(|row| order.key(row)) {
            permutation.extend(
                chunk
                    .rows
                    .iter()
                    .zip(0..)
                    .map(|(row, index)| (row.start_ns, index)),
            );
            permutation.sort_by_key(|&(start_ns, _)| start_ns);
            for ties in permutation
                .chunk_by_mut(|left, right| left.0 == right.0)
                .filter(|ties| ties.len() > 1)
            {
                ties.sort_by_key(|&(_, index)| order.key(&chunk.rows[index as usize]));
            }
        }
        Run {
            chunk,
            permutation,
            next: 0,
            unread: Vec::new().into_iter(),
        }
    }

    fn spill(&mut self, blocks: &mut BlockWriter<'_>) -> Result<()> {
        let mut sorted = self.sort_pending();
        let mut chunk = Chunk::default();
        let mut run = Vec::with_capacity(1);
        let continues = sorted
            .peek()
            .zip(self.last_spilled)
            .is_some_and(|(first, last)| last <= self.order.key(first));
        while let Some(&row) = sorted.peek() {
            chunk.push(row, sorted.chunk.args.get(sorted.index()));
            sorted.next += 1;
            if chunk.is_full() || sorted.peek().is_none() {
                run.push((
                    blocks.put(|out| chunk.encode_rows(out))?,
                    blocks.put(|out| chunk.args.encode(out))?,
                ));
                self.last_spilled = Some(self.order.key(&row));
                chunk.clear();
            }
        }
        self.pending = sorted.chunk;
        self.pending.clear();
        match self.runs.last_mut() {
            Some(last) if continues => last.append(&mut run),
            _ => {
                // Most logs of a trace with many tasks never have a second run.
                self.runs.reserve_exact(usize::from(self.runs.is_empty()));
                self.runs.push(run);
            }
        }
        Ok(())
    }
}

/// Where a log's rows are. Each log begins short, and becomes long when it outgrows that.
#[derive(Clone, Copy)]
enum Place {
    Short(ShortLog),
    /// An index of [`Logs::long`].
    Long(u32),
}

#[derive(Clone, Copy)]
struct Entry {
    order: Order,
    has_halves: bool,
    place: Place,
}

impl Entry {
    /// Leaves the log empty, and in [`Order::Nesting`].
    fn take(&mut self, short_logs: &ShortLogs, long_logs: &mut [Log]) -> Log {
        let order = std::mem::replace(&mut self.order, Order::Nesting);
        self.has_halves = false;
        match &mut self.place {
            Place::Short(short) => Log::new(order, short_logs.unpack(std::mem::take(short))),
            Place::Long(index) => std::mem::replace(
                &mut long_logs[*index as usize],
                Log::new(Order::Nesting, Chunk::default()),
            ),
        }
    }
}

/// Many logs of rows that share one memory budget.
pub(super) struct Logs {
    /// Indexed by `LogId`.
    entries: Vec<Entry>,
    short: ShortLogs,
    long: Vec<Log>,
    /// The size of the rows that the long logs hold in memory.
    pending_bytes: usize,
    budget_bytes: usize,
    writer: BlockWriter<'static>,
    reader: Arc<BlockReader>,
    failure: Option<Error>,
    /// A buffer that the builder reuses, to save an allocation for each row.
    pub spare_bytes: Vec<u8>,
}

impl Logs {
    pub fn new(space: &ScratchSpace) -> Self {
        let ScratchBlocks { writer, reader } = ScratchBlocks::new(space, false);
        Self {
            entries: Vec::new(),
            short: ShortLogs::default(),
            long: Vec::new(),
            pending_bytes: 0,
            budget_bytes: budget_bytes_for(0),
            writer,
            reader: Arc::new(reader),
            failure: None,
            spare_bytes: Vec::new(),
        }
    }

    pub fn create(&mut self, order: Order) -> LogId {
        self.entries.push(Entry {
            order,
            has_halves: false,
            place: Place::Short(ShortLog::default()),
        });
        LogId(self.entries.len() as u32 - 1)
    }

    /// Says that a log holds begins and ends, which pair in the order reported where their times tie.
    #[inline]
    pub fn keep_halves(&mut self, id: LogId) {
        let entry = &mut self.entries[id.0 as usize];
        if entry.has_halves {
            return;
        }
        entry.has_halves = true;
        entry.order = Order::Start;
        if let Place::Long(index) = entry.place {
            let log = &mut self.long[index as usize];
            log.order = Order::Start;
            log.last_spilled = None;
        }
    }

    pub fn has_halves(&self, id: LogId) -> bool {
        self.entries[id.0 as usize].has_halves
    }

    #[inline]
    pub fn push(&mut self, id: LogId, row: Row, args: Args<'_>) {
        match self.entries[id.0 as usize].place {
            Place::Long(index) => self.push_to_long(index, row, args),
            Place::Short(log) => self.push_to_short(id, log, row, args),
        }
    }

    #[inline]
    fn push_to_long(&mut self, index: u32, row: Row, args: Args<'_>) {
        let log = &mut self.long[index as usize];
        let bytes = size_of::<Row>() + args.0.len();
        log.pending.push(row, args);
        log.pending_bytes += bytes;
        self.pending_bytes += bytes;
        if self.pending_bytes > self.budget_bytes {
            self.spill();
        }
    }

    #[inline(never)]
    fn push_to_short(&mut self, id: LogId, mut short: ShortLog, row: Row, args: Args<'_>) {
        let entry = &mut self.entries[id.0 as usize];
        if self.short.has_room(short, args) {
            self.short.push(&mut short, row, args);
            entry.place = Place::Short(short);
            return;
        }

        let index = self.long.len() as u32;
        entry.place = Place::Long(index);
        let mut log = Log::new(entry.order, self.short.unpack(short));
        let args_bytes: usize = (0..log.pending.rows.len())
            .map(|row| log.pending.args.get(row).0.len())
            .sum();
        log.pending_bytes = log.pending.rows.len() * size_of::<Row>() + args_bytes;
        self.pending_bytes += log.pending_bytes;
        self.long.push(log);
        self.budget_bytes = budget_bytes_for(self.long.len());
        self.push_to_long(index, row, args);
    }

    /// Spills the large logs. The small ones stay in memory, since together they hold at most half the budget.
    #[cold]
    fn spill(&mut self) {
        let small_bytes = self.budget_bytes / 2 / self.long.len();
        for log in &mut self.long {
            // Room is kept for the next run, but not by a log that has gone quiet.
            if log.pending.rows.capacity() > 4 * log.pending.rows.len() {
                log.pending.shrink();
            }
            if log.pending_bytes <= small_bytes {
                continue;
            }
            self.pending_bytes -= log.pending_bytes;
            if let Err(error) = log.spill(&mut self.writer) {
                self.failure.get_or_insert(error);
            }
        }
    }

    /// Empties a log, which can then be filled again in [`Order::Nesting`].
    pub fn take_sorted(&mut self, id: LogId) -> Result<Sorted> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        let log = self.entries[id.0 as usize].take(&self.short, &mut self.long);
        self.pending_bytes -= log.pending_bytes;
        Unsorted(log, self.reader.clone()).sort()
    }

    pub fn into_unsorted(self, ids: &[LogId]) -> Result<impl Iterator<Item = Unsorted> + Send> {
        let Self {
            mut entries,
            short,
            mut long,
            reader,
            failure,
            ..
        } = self;
        let take = move |id: &LogId| {
            Unsorted(
                entries[id.0 as usize].take(&short, &mut long),
                reader.clone(),
            )
        };
        match failure {
            Some(error) => Err(error),
            None => Ok(ids.iter().map(take)),
        }
    }
}

pub(super) struct Unsorted(Log, Arc<BlockReader>);

impl Unsorted {
    pub fn sort(self) -> Result<Sorted> {
        let Self(mut log, reader) = self;
        let newest = log.sort_pending();
        let spilled = log.runs.into_iter().map(|run| Run {
            unread: run.into_iter(),
            ..Run::default()
        });
        let mut sorted = Sorted {
            order: log.order,
            runs: spilled.chain([newest]).collect(),
            waiting: BinaryHeap::new(),
            current: None,
            reader,
        };
        for (index, run) in sorted.runs.iter_mut().enumerate() {
            if let Some(row) = run.head(&sorted.reader)? {
                sorted.waiting.push(Reverse((log.order.key(&row), index)));
            }
        }
        Ok(sorted)
    }
}

#[derive(Default)]
struct Run {
    chunk: Chunk,
    /// The start and the index of each row of the chunk, in sorted order. Empty if the chunk is sorted already.
    permutation: Vec<(i64, u32)>,
    next: usize,
    unread: std::vec::IntoIter<(BlockRef, BlockRef)>,
}

impl Run {
    #[inline]
    fn index(&self) -> usize {
        self.permutation
            .get(self.next)
            .map_or(self.next, |&(_, index)| index as usize)
    }

    #[inline]
    fn peek(&self) -> Option<&Row> {
        self.chunk.rows.get(self.index())
    }

    #[inline]
    fn head(&mut self, reader: &BlockReader) -> Result<Option<Row>> {
        if self.next == self.chunk.rows.len()
            && let Some((rows, args)) = self.unread.next()
        {
            reader.decode(rows, |bytes| {
                store::decode_rows(bytes, &mut self.chunk.rows)
            })?;
            self.chunk.args = reader.decode(args, PackedArgs::decode)?;
            self.next = 0;
        }
        Ok(self.peek().copied())
    }
}

/// A merge of sorted runs, in which the older run wins a tie.
pub(super) struct Sorted {
    order: Order,
    runs: Vec<Run>,
    /// The heads of all runs but the current one.
    waiting: BinaryHeap<Reverse<(Key, usize)>>,
    current: Option<usize>,
    reader: Arc<BlockReader>,
}

impl Sorted {
    #[inline]
    pub fn next_row(&mut self) -> Result<Option<(Row, Args<'_>)>> {
        let mut head = None;
        if let Some(index) = self.current {
            self.runs[index].next += 1;
            head = self.runs[index]
                .head(&self.reader)?
                .map(|row| (self.order.key(&row), index));
        }
        // Usually the current run also has the next row, and the heap is left alone.
        self.current = match (head, self.waiting.peek_mut()) {
            (Some(head), Some(mut first)) if first.0 < head => {
                Some(std::mem::replace(&mut first.0, head).1)
            }
            (Some((_, index)), _) => Some(index),
            (None, first) => first.map(|first| PeekMut::pop(first).0.1),
        };
        Ok(self.row())
    }

    #[inline]
    fn row(&self) -> Option<(Row, Args<'_>)> {
        let run = &self.runs[self.current?];
        Some((*run.peek()?, run.chunk.args.get(run.index())))
    }
}

/// Sorts an importer's own records by time, for sources whose scheduling events come out of order.
#[doc(hidden)]
pub struct Sorter {
    logs: Logs,
    log: LogId,
}

impl Sorter {
    pub fn new(space: &ScratchSpace) -> Self {
        let mut logs = Logs::new(space);
        Self {
            log: logs.create(Order::Start),
            logs,
        }
    }

    #[inline]
    pub fn push(&mut self, ts_ns: i64, record: &[u8]) {
        self.logs.push(
            self.log,
            Row {
                start_ns: ts_ns,
                ..Row::default()
            },
            Args(record),
        );
    }

    pub fn finish(mut self) -> Result<SortedRecords> {
        self.logs.take_sorted(self.log).map(SortedRecords)
    }
}

#[doc(hidden)]
pub struct SortedRecords(Sorted);

impl SortedRecords {
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<(i64, &[u8])>> {
        Ok(self.0.next_row()?.map(|(row, args)| (row.start_ns, args.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_runs_merge_as_a_stable_sort_would() {
        let mut records: Vec<(i64, [u8; 4])> = (0..50_000u32)
            .map(|n| (i64::from(n * 7919 % 1000), n.to_le_bytes()))
            .collect();
        let mut sorter = Sorter::new(&ScratchSpace::default());
        for (ts_ns, record) in records.iter() {
            sorter.push(*ts_ns, record);
        }
        assert!(sorter.logs.long[0].runs.len() > 2);

        let mut sorted = sorter.finish().unwrap();
        records.sort_by_key(|&(ts_ns, _)| ts_ns);
        for (ts_ns, record) in &records {
            assert_eq!(
                sorted.next_record().unwrap(),
                Some((*ts_ns, record.as_slice()))
            );
        }
        assert_eq!(sorted.next_record().unwrap(), None);
    }
}
